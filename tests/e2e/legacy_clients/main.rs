//! A legacy client in front of a 2026-07-28 server.

mod bad_replies;
mod bad_requests;
mod batches;
mod browsers;
mod configuration;
mod fixtures;
mod handshake;
mod header_encoding;
mod http2;
mod large_bodies;
mod pass_through;
mod policy;
mod repeated_lists;
mod requests;
mod results;
mod sdk_clients;
mod sessions;
mod streaming;
mod tool_headers;
mod transport;
