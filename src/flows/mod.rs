//! One flow for each kind of HTTP exchange: events in, actions out.
//!
//! The flows are `async` functions, so that each reads from top to bottom. Nothing runs them but
//! [`Task::handle`], once for each event.
//!
//! To follow a `tools/call`, read `dispatch`, `post`, and then `passed`, `legacy_client::call` or
//! `modern_client::call`. Each module here imports only those that are listed ahead of it.

mod attempt;

mod legacy_client;
mod modern_client;
mod passed;

mod get_or_delete;
mod post;
mod preflight;
mod second_hop;
mod unread_call;

mod dispatch;
mod upkeep;

pub use crate::client::ClientRequest;
pub use crate::runtime::event::{
    Action, Callout, CalloutId, Credentials, Event, LocalReply, Resource, Signal, StreamAction,
};
pub use crate::runtime::platform::Platform;
pub use crate::runtime::stats::Stat;
pub use crate::runtime::task::Task;
pub use crate::runtime::worker::Runtime;
pub use crate::server::session::reaper::{reap_idle_sessions, reaper_interval};
pub use dispatch::{recognize, start};
pub use second_hop::start_second_hop;
pub use unread_call::UnreadCall;
pub use upkeep::{prepare, reclaim_if_unchanged};
