//! A stream's request: taking its body while its head is held, and sending it on.

use super::calls::Direction::Request;
use super::calls::{Frame, Host, LateWrite, Verdict};
use super::pair::{InnerStream, Instruction, RelayTarget};
use super::queue::Message;
use crate::protocol::http::HeaderEdit;

#[derive(Debug)]
pub enum RequestWriter {
    /// This instance holds the head, and takes each chunk out of Envoy.
    Held(HeldRequest),
    /// Paired mode: the head has passed this instance, and the inner one holds it.
    HeldByInner {
        target: RelayTarget,
        /// Known once the head has passed.
        inner: Option<InnerStream>,
        /// Even if the request passes, the inner instance must be told that the outer one has run.
        owes_instruction: bool,
    },
    /// The request has gone on with its own body.
    Passed,
    /// The request has gone on with a body that the exchange has checked. Nothing may follow that.
    Replaced,
    /// The stream has been answered or reset in the server's place.
    Dropped,
}

#[derive(Debug)]
pub struct HeldRequest {
    /// What is left of the `content-length`.
    unread: Option<u64>,
    /// The `content-length` has been reached, and the request's end has not come yet.
    is_about_to_end: bool,
    /// The last chunk was paused on, so any callback can write the body.
    has_buffer: bool,
}

pub struct Forward {
    pub edits: Vec<HeaderEdit>,
    pub body: Option<Vec<u8>>,
    pub relay_response: bool,
}

impl RequestWriter {
    pub fn held(content_length: Option<u64>) -> Self {
        Self::Held(HeldRequest {
            unread: content_length,
            is_about_to_end: false,
            has_buffer: false,
        })
    }

    pub fn is_held(&self) -> bool {
        matches!(self, Self::Held(_) | Self::HeldByInner { .. })
    }

    /// Notes a chunk, and says whether it completes the body.
    ///
    /// The chunk that reaches the `content-length` does, though trailers or an empty chunk may
    /// follow. That lets the new body be written in a chunk's own callback, where it has no limit.
    pub fn count_chunk(&mut self, size: usize, end: bool) -> bool {
        let Self::Held(held) = self else { return end };
        held.unread = held.unread.map(|unread| unread.saturating_sub(size as u64));
        held.is_about_to_end = !end && held.unread == Some(0);
        end || held.unread == Some(0)
    }

    /// Envoy closes an HTTP/1.1 connection whose request it answers before the end, so a reply waits
    /// for an end that is about to come.
    pub fn is_about_to_end(&self) -> bool {
        matches!(self, Self::Held(HeldRequest { is_about_to_end: true, .. }))
    }

    /// For a frame that the exchange has not forwarded the request at.
    pub fn hold(&mut self, host: &dyn Host, frame: Frame) -> Verdict {
        if frame.size() > 0 && !matches!(self, Self::Passed) {
            host.replace_body(Request, &[]);
        }
        match (self, frame) {
            // With no length, any chunk may be the last before trailers, which bring no buffer.
            (Self::Held(held), Frame::Body { end, .. }) => {
                held.has_buffer = end || held.unread.is_none_or(|unread| unread == 0);
                if held.has_buffer { Verdict::Pause } else { Verdict::Discard }
            }
            (Self::Held(_), _) => Verdict::Pause,
            (Self::HeldByInner { target, .. }, Frame::Head { .. }) => {
                Instruction::Hold(*target).give(host);
                Verdict::Continue
            }
            (Self::HeldByInner { .. } | Self::Passed | Self::Replaced, _) => Verdict::Continue,
            (Self::Dropped, _) => Verdict::Discard,
        }
    }

    /// Paired mode: says whether the inner instance holds the head, once that has passed this one.
    pub fn find_inner(&mut self, host: &dyn Host) -> bool {
        let Self::HeldByInner { inner, .. } = self else { return true };
        *inner = inner.or_else(|| InnerStream::announced(host));
        inner.is_some()
    }

    /// `frame` is `None` outside the request's own callbacks.
    pub fn forward(
        &mut self,
        host: &dyn Host,
        Forward { edits, mut body, relay_response }: Forward,
        frame: Option<Frame>,
    ) -> Option<LateWrite> {
        let next = if body.is_some() { Self::Replaced } else { Self::Passed };
        if let Some(body) = body.take_if(|_| matches!(frame, Some(Frame::Body { .. }))) {
            host.replace_body(Request, &body);
        }
        let has_buffer = match std::mem::replace(self, next) {
            Self::HeldByInner { inner: Some(InnerStream { queue, context }), .. } => {
                let body = body.as_deref();
                Message::Resume { context, edits, body, relay_response }.send(host, queue);
                return None;
            }
            // Only one outer instance can read a response, so that of a second pair must be told too.
            Self::HeldByInner { owes_instruction, .. } if owes_instruction || relay_response => {
                Instruction::Pass.give(host);
                false
            }
            Self::Held(held) => held.has_buffer,
            _ => false,
        };
        host.edit_headers(Request, &edits);
        match (body, frame) {
            (Some(body), None) if has_buffer => {
                return Some(LateWrite { direction: Request, body });
            }
            (Some(body), Some(_)) if has_buffer => host.replace_body(Request, &body),
            (Some(body), _) if !body.is_empty() => {
                *self = Self::Dropped;
                host.reset();
            }
            (_, None) => host.resume(Request),
            (_, Some(_)) => {}
        }
        None
    }
}
