//! What the two instances of paired mode tell each other. It goes through filter state and queues,
//! which no client can read or write.

use serde::{Deserialize, Serialize};

use super::calls::Host;
use super::queue;
use crate::protocol::http::{self, Headers};
use crate::protocol::revision::Revision;

const FROM_OUTER: &str = "mcp_bridge.outer";
const FROM_INNER: &str = "mcp_bridge.inner";

pub const NO_INNER: &str = "mcp-bridge has \"role\": \"outer\" but no partner: load the same release of the module a second time, with \"role\": \"inner\", as the very next filter";
pub const NO_OUTER: &str = "mcp-bridge has \"role\": \"inner\" but no partner ahead of it: the instance with \"role\": \"outer\" must be the filter just before it, and of the same release";

/// From the outer instance to the inner one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Instruction {
    /// Let the request, or its response, pass.
    Pass,
    /// Hold the request's head until a `Resume` comes, and then relay the response's body.
    /// Given after the request has passed, it asks for the relay alone.
    Hold(RelayTarget),
}

/// Where the inner instance sends a response's chunks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RelayTarget {
    pub queue: u32,
    pub exchange: u64,
}

/// Where the inner instance holds a request.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InnerStream {
    pub queue: u32,
    pub context: u32,
}

impl Instruction {
    pub fn give(self, host: &dyn Host) {
        host.set_property(FROM_OUTER, &queue::encode(&self));
    }

    pub fn given(host: &dyn Host) -> Option<Self> {
        queue::decode(&host.property(&[FROM_OUTER])?)
    }
}

impl InnerStream {
    pub fn announce(self, host: &dyn Host) {
        host.set_property(FROM_INNER, &queue::encode(&self));
    }

    pub fn announced(host: &dyn Host) -> Option<Self> {
        queue::decode(&host.property(&[FROM_INNER])?)
    }
}

/// Whether a request to an endpoint always comes with an [`Instruction`], so that one without
/// shows that the outer instance is missing. A modern request may come without.
pub fn always_has_instruction(request: &Headers) -> bool {
    let revision = request.text(http::PROTOCOL_VERSION).and_then(|text| Revision::parse(&text));
    request.get(http::METHOD) == Some(b"POST") && !revision.is_some_and(Revision::is_modern)
}
