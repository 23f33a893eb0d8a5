//! The messages that go through Envoy's queues.
//!
//! During a reload, two releases of the module share the queues. So, as with stored values, the
//! variants, their fields and their order are a format. A release ignores what it cannot decode.

use serde::{Deserialize, Serialize};

use crate::flows::Signal;
use crate::protocol::http::HeaderEdit;
use crate::state::Key;

/// Asks an instance of either kind to show that it is alive.
pub const LIVENESS_CHECK: &[u8] = &[];

/// For the instance that runs exchanges.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message<'a> {
    Signal {
        exchange: u64,
        signal: Signal,
    },
    Published {
        topic: Key,
        signal: Signal,
    },
    /// A chunk of a response, from the inner instance.
    Chunk {
        exchange: u64,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
        end: bool,
    },
    /// The exchange's response has more to write than one callback may.
    Write {
        exchange: u64,
    },
    /// Release 0.1.0 sends this to itself. It keeps its place in the format.
    StartCallouts,
}

/// For the inner instance of paired mode: lets a held request go on.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume<'a> {
    pub context: u32,
    pub edits: Vec<HeaderEdit>,
    /// The body, if it was not ready when the outer instance had its last chance to write it.
    #[serde(borrow, with = "serde_bytes")]
    pub body: Option<&'a [u8]>,
    pub relay_response: bool,
}
