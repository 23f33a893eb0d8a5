//! The client as the flows see it: who it is, and sending it a message by whichever stream is open.

pub mod channel;
pub mod cors;
mod exchange;
pub mod held_call_ref;
pub mod identity;
pub mod quirks;
pub mod request;
pub mod request_log;
mod responder;
pub mod session;

pub use exchange::{Exchange, Watch};
pub use request::ClientRequest;
pub use responder::{Phase, Responder};
