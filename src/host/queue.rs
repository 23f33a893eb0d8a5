//! What the instances of one process send each other.
//!
//! During a reload they may be of two releases, and postcard can misread another's bytes in silence.
//! So each message starts with a version, and one of another version is dropped.

use serde::{Deserialize, Serialize};

use super::body_end::Position;
use super::calls::Host;
use crate::protocol::http::HeaderEdit;
use crate::runtime::event::Signal;
use crate::state::{self, Key};

/// Raise it in a release that changes [`Message`], [`Signal`] or the types in `pair.rs`. Messages
/// that had no version began with a number below 5.
pub const VERSION: u8 = 5;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message<'a> {
    /// From a worker to itself: it has deferred one piece of work to this callback.
    RunDeferred,
    Signal {
        exchange: u64,
        signal: Signal,
    },
    Published {
        topic: Key,
        signal: Signal,
    },
    /// From the inner instance: a chunk of a response, or its trailers.
    Relayed {
        exchange: u64,
        /// `None` for the trailers.
        #[serde(borrow, with = "serde_bytes")]
        chunk: Option<&'a [u8]>,
        position: Position,
    },
    /// To the inner instance: lets a held request go on.
    Resume {
        context: u32,
        edits: Vec<HeaderEdit>,
        /// The body, if it was not ready when the outer instance had its last chance to write it.
        #[serde(borrow, with = "serde_bytes")]
        body: Option<&'a [u8]>,
        relay_response: bool,
    },
}

impl Message<'_> {
    pub fn send(&self, host: &dyn Host, queue: u32) {
        host.enqueue(queue, &encode(self));
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, vec![VERSION]).unwrap_or_default()
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    state::decode(bytes.strip_prefix(&[VERSION])?)
}
