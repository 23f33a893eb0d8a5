//! Which chunk of a body is its last.
//!
//! Envoy does not always say. A filter that adds trailers, as the decompressor does, takes the end
//! mark off the last chunk. The trailers should follow, but Envoy runs no callback for them while a
//! response's head is held, or once a request's chunk has reached the inner instance of a pair.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::calls::{Frame, Host};
use crate::state::Millis;

/// Longer than the 200 ms that `ext_proc` may hold a chunk by default.
pub const WAIT_FOR_MORE: Millis = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    NotLast,
    /// The server has ended, so this is the last unless another follows within [`WAIT_FOR_MORE`].
    ProbablyLast,
    Last,
}

#[derive(Clone, Copy, Default)]
pub struct ResponseEnd {
    /// What is left of the `content-length`.
    unread: Option<u64>,
    has_had_chunk: bool,
}

impl ResponseEnd {
    pub fn new(content_length: Option<u64>) -> Self {
        Self { unread: content_length, has_had_chunk: false }
    }

    /// Call it in the frame's own callback.
    pub fn position_of(&mut self, host: &dyn Host, frame: Frame, chunk: &[u8]) -> Position {
        let is_first = !std::mem::replace(&mut self.has_had_chunk, true);
        self.unread = self.unread.and_then(|unread| unread.checked_sub(chunk.len() as u64));
        if frame.is_last() || self.unread == Some(0) {
            Position::Last
        } else if self.unread.is_some() || !has_server_ended(host) {
            Position::NotLast
        } else if chunk.is_empty() || (is_first && is_whole_json(chunk)) {
            // Over HTTP/1.1 the end comes as an empty chunk.
            Position::Last
        } else {
            Position::ProbablyLast
        }
    }
}

/// Envoy knows the server's latency only once it has had the server's last byte.
pub fn has_server_ended(host: &dyn Host) -> bool {
    host.property(&["response", "backend_latency"]).is_some()
}

pub fn is_whole_json(chunk: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(chunk).is_ok()
}
