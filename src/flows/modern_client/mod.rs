//! A modern client in front of a legacy server. The bridge is the modern server that it expects.

mod strict;

mod request;

mod questions;
mod resumption;

mod relay;

mod held_call;

mod call;

mod discover;
mod listen;
mod retry;

mod serve;

pub use resumption::has_servers_request_state;
pub use serve::{has_session_state, report_state_loss, serve};
