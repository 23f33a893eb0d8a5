//! A legacy client in front of a modern server.

mod answer;
mod call;
mod delivery;
mod get_stream;
mod handshake;
mod held_call;
mod held_call_ref;
mod listen;
mod post;
mod sent_call;
mod session;
mod session_changes;
mod subscribe;

pub use get_stream::{get, open_http_sse};
pub use handshake::answer_initialize;
pub use post::{post, serve};
pub use session_changes::delete;
