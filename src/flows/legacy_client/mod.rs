//! A legacy client in front of a modern server.

mod answer;
mod call;
mod delivery;
mod get_stream;
mod handshake;
mod held_call;
mod held_call_ref;
mod initialize;
mod listen;
mod post;
mod questions;
mod sent_call;
mod session;
mod session_changes;
mod subscribe;
mod task_polling;
mod trips;

pub use get_stream::{get, open_http_sse};
pub use initialize::serve as initialize;
pub use post::{post, serve};
pub use session_changes::delete;
