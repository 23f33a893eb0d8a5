//! Peers as people run them: servers that make tasks, odd servers, browsers, and what the SDKs tolerate.

mod cookies;
mod era_detection;
mod extensions;
mod fixtures;
mod handshakes;
mod input_rounds;
mod local_replies;
mod lost_sessions;
mod mirror_headers;
mod notifications;
mod open_streams;
mod polled_streams;
mod preflights;
mod request_ids;
mod scripted_sdks;
mod task_endings;
mod task_server;
mod tasks;
mod tool_lists;
mod url_elicitation;
