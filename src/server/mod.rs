//! The server as the flows see it: its profile and tools, what a response means, and sending a
//! request by whichever way is open. Each module imports only those that are listed ahead of it.

pub mod classify;
pub mod era;
pub mod plan;

pub mod profile;

mod response;

pub mod callout;

pub mod hop;
pub mod probe;

pub mod http_sse;

mod send;

pub mod first_hop;
pub mod notification_relay;
pub mod session;
pub mod tools;
pub mod trips;

pub use callout::explain;
pub use response::{Part, ServerResponse, ignore_requests};
pub use send::{
    MAX_RESENDS, NotRun, Purpose, Reason, Reviewed, redirect, review, send, send_on_route,
    spend_on_second_hop,
};
