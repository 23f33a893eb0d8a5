//! The calls that the module makes to Envoy, and the terms of Envoy's callbacks.

use crate::protocol::http::{HeaderEdit, Headers};
use crate::runtime::event::{Callout, LocalReply};
use crate::runtime::stats::StatKind;
use crate::state::{Millis, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// The part of a request or a response that a callback is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Head { end: bool },
    Body { size: usize, end: bool },
    Trailers,
}

impl Frame {
    /// The bytes of the body that it brings.
    pub fn size(self) -> usize {
        if let Self::Body { size, .. } = self { size } else { 0 }
    }

    pub fn is_last(self) -> bool {
        matches!(self, Self::Head { end: true } | Self::Body { end: true, .. } | Self::Trailers)
    }
}

/// What a stream's callback tells Envoy to do with its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Continue,
    /// Holds the frame. A chunk goes into a buffer that later callbacks can write to, but Envoy
    /// fails the stream if that buffer ever passes the stream's limit.
    Pause,
    /// Drops a chunk, and holds what came before it. No limit applies, but the body cannot be
    /// written until the next chunk's callback.
    Discard,
}

/// Calls on a stream act on the selected context, which is at first the one that the callback is
/// for. One on a head that has gone on, or on a body that is neither paused on nor the callback's
/// own, traps the VM.
pub trait Host: Store {
    fn now(&self) -> Millis;
    fn random_seed(&self) -> Option<[u8; 32]>;
    fn define_metric(&self, name: &str, kind: StatKind) -> Option<u32>;
    fn increment_metric(&self, metric: u32, change: i64);
    fn record_metric(&self, metric: u32, value: u64);
    /// Zero stops the tick.
    fn set_tick_period(&self, period: Millis);
    /// Lets Envoy delete a root context that has put off its shutdown.
    fn finish_shutdown(&self);

    fn register_queue(&self, name: &str) -> Option<u32>;
    /// An empty message would be read as none.
    fn enqueue(&self, queue: u32, message: &[u8]);
    fn dequeue(&self, queue: u32) -> Option<Vec<u8>>;
    /// Returns the token that the response will come with. It is for a tick or a queue's callback:
    /// the response to a stream's callout would be lost with the stream.
    fn dispatch_http_call(&self, callout: &Callout) -> Option<u32>;
    fn callout_response(&self, body_size: usize) -> (Headers, Vec<u8>);

    /// Says whether the context exists.
    fn select_context(&self, context: u32) -> bool;
    /// An empty value is read as none.
    fn property(&self, path: &[&str]) -> Option<Vec<u8>>;
    fn set_property(&self, name: &str, value: &[u8]);
    fn header(&self, direction: Direction, name: &str) -> Option<Vec<u8>>;
    fn headers(&self, direction: Direction) -> Headers;
    fn edit_headers(&self, direction: Direction, edits: &[HeaderEdit]);
    fn read_body(&self, direction: Direction, size: usize) -> Vec<u8>;

    /// If Envoy's buffer passes the stream's limit, Envoy fails the stream and runs its callbacks
    /// before this returns, unless a callback of the request is running. Only a tick or a queue's
    /// callback survives that: see [`LateWrite`].
    fn replace_body(&self, direction: Direction, body: &[u8]);

    /// Envoy does these three once the callback has returned.
    fn resume(&self, direction: Direction);
    fn reset(&self);
    fn send_http_response(&self, reply: &LocalReply);
}

/// A body for a paused buffer, which is then resumed. The write can re-enter the VM, so the worker
/// makes it last, from a tick or a queue's callback, and with nothing borrowed.
pub struct LateWrite {
    pub direction: Direction,
    pub body: Vec<u8>,
}
