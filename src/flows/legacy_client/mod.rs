//! A legacy client in front of a modern server.

mod answer;
mod call;
mod get_stream;
mod held_call;
mod initialize;
mod listen;
mod post;
mod questions;
mod sent_call;
mod session_changes;
mod subscribe;
mod task_polling;

pub use get_stream::{get, open_http_sse};
pub use initialize::{is_initialize, serve as initialize};
pub use post::serve;
pub use session_changes::delete;
