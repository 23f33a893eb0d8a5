//! The calls that the module makes to Envoy, and the terms of Envoy's callbacks.

use std::borrow::Cow;

use crate::flows::{Callout, LocalReply};
use crate::protocol::http::{HeaderEdit, Headers};
use crate::state::{Millis, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderMap {
    Stream(Direction),
    CalloutResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    Stream(Direction),
    CalloutResponse,
    PluginConfiguration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Critical,
}

/// The part of a request or a response that a callback is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Head { end: bool },
    Body { size: usize, end: bool },
    Trailers,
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

/// No call may panic, because a trap ends all traffic on its worker. Calls on a stream act on the
/// selected context, which is at first the one that the callback is for.
pub trait Host: Store {
    fn now(&self) -> Millis;
    fn random(&self) -> [u8; 16];
    fn log(&self, severity: Severity, message: &str);
    fn define_metric(&self, name: &str, is_gauge: bool) -> Option<u32>;
    fn increment_metric(&self, metric: u32, change: i64);
    fn record_metric(&self, metric: u32, value: u64);
    /// Zero stops the tick.
    fn set_tick_period(&self, period: Millis);
    /// Lets Envoy delete a root context that has put off its shutdown.
    fn finish_shutdown(&self);

    fn register_queue(&self, name: &str) -> Option<u32>;
    fn enqueue(&self, queue: u32, message: &[u8]);
    fn dequeue(&self, queue: u32) -> Option<Vec<u8>>;
    /// Returns the token that the response will come with.
    fn dispatch_http_call(&self, callout: &Callout) -> Option<u32>;

    /// Says whether the context exists.
    fn select_context(&self, context: u32) -> bool;
    fn property(&self, path: &[&str]) -> Option<Vec<u8>>;
    fn set_property(&self, name: &str, value: &[u8]);
    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>>;
    fn headers(&self, map: HeaderMap) -> Headers;
    /// Says whether Envoy took the edit.
    fn edit_header(&self, direction: Direction, edit: &HeaderEdit) -> bool;
    fn read(&self, buffer: Buffer, size: usize) -> Vec<u8>;

    /// This is the one call that can re-enter the VM: if the body passes the stream's buffer
    /// limit, Envoy fails the stream and runs its callbacks before the call returns.
    fn replace_body(&self, direction: Direction, body: &[u8]);

    /// Envoy does these three once the callback has returned.
    fn resume(&self, direction: Direction);
    fn reset(&self);
    fn send_http_response(&self, reply: &LocalReply);
}

/// A change to a stream. They are decided first and made afterwards, while no state is borrowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    EditHeaders(Direction, Vec<HeaderEdit>),
    ReplaceBody(Direction, Vec<u8>),
    Resume(Direction),
    Reset,
    SendHttpResponse(LocalReply),
    /// The same, with the held response's status and headers ahead of these.
    SendHeldHead {
        headers: Headers,
        body: Vec<u8>,
    },
    SetProperty(&'static str, Vec<u8>),
    SetTextProperty(&'static str, Cow<'static, str>),
    Enqueue(u32, Vec<u8>),
}

/// Makes the changes in order. It stops, and returns false, if Envoy refuses one or `is_open` says
/// that one has ended the stream.
pub fn perform(host: &dyn Host, operations: Vec<Operation>, is_open: &dyn Fn() -> bool) -> bool {
    for operation in operations {
        match operation {
            Operation::EditHeaders(direction, edits) => {
                if !edits.iter().all(|edit| host.edit_header(direction, edit)) {
                    host.reset();
                    return false;
                }
            }
            Operation::ReplaceBody(direction, body) => {
                host.replace_body(direction, &body);
                if !body.is_empty() && !is_open() {
                    return false;
                }
            }
            Operation::Resume(direction) => host.resume(direction),
            Operation::Reset => host.reset(),
            Operation::SendHttpResponse(reply) => host.send_http_response(&reply),
            Operation::SendHeldHead { headers, body } => {
                let head = host.headers(HeaderMap::Stream(Direction::Response));
                let headers = head.without_framing().or(&headers);
                host.send_http_response(&LocalReply { status: head.status(), headers, body });
            }
            Operation::SetProperty(name, value) => host.set_property(name, &value),
            Operation::SetTextProperty(name, text) => host.set_property(name, text.as_bytes()),
            Operation::Enqueue(queue, message) => host.enqueue(queue, &message),
        }
    }
    true
}
