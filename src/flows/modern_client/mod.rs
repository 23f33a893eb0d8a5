//! A modern client. In front of a legacy server the bridge is the modern server that it expects.

mod call;
mod caller;
mod handshake;
mod listen;
mod post;
pub mod reaper;
mod resumption;
mod strict;
mod unchanged;
mod upstream_session;

pub use post::{post, serve};
pub use unchanged::{passage_to_modern, watch_for_rollback};
