//! The parts that a flow works with: the client's request, the responder that answers it, the
//! upstream that takes callouts, and the server's response.

pub mod cors;
mod exchange;
mod request_log;
mod responder;
mod server_response;
mod upstream;

pub use exchange::{Exchange, Watch};
pub use responder::Phase;
pub use server_response::{Part, ServerResponse, ignore_requests};
pub use upstream::Upstream;
