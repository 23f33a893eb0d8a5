//! One flow for each kind of HTTP exchange: events in, actions out.
//!
//! The flows are `async` functions, so that each reads from top to bottom. Nothing runs them but
//! [`Task::handle`], once for each event.
//!
//! To follow a legacy client's `tools/call`, read `dispatch`, `legacy_client::post` and
//! `legacy_client::call`. Each module here imports only those that are listed ahead of it.

mod client_request;

mod policy;
mod quirks;

mod parts;

// What the flows share.
mod peers;

mod era;
mod notification_relay;
mod tool_cache;

mod untranslated;

// The flows.
mod legacy_client;
mod modern_client;

mod passthrough;
mod preflight;
mod unread_call;

mod dispatch;
mod upkeep;

pub use crate::runtime::event::{
    Action, Callout, CalloutId, Credentials, Event, LocalReply, Resource, Signal, StreamAction,
};
pub use crate::runtime::platform::Platform;
pub use crate::runtime::stats::Stat;
pub use crate::runtime::task::Task;
pub use crate::runtime::worker::Runtime;
pub use client_request::ClientRequest;
pub use dispatch::{recognize, start};
pub use modern_client::reaper::{reap_idle_sessions, reaper_interval};
pub use unread_call::UnreadCall;
pub use upkeep::{prepare, reclaim_if_unchanged};
