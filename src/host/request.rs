//! A stream's request: taking its body while its head is held, and sending it on.

use super::body_end;
use super::calls::Direction::Request;
use super::calls::{Frame, Host, LateWrite, Verdict};
use super::pair::{InnerStream, Instruction, RelayTarget};
use super::queue::Message;
use crate::protocol::http::HeaderEdit;

pub enum RequestWriter {
    /// The head is held, and each chunk is taken out of Envoy.
    Held(HeldRequest),
    /// The request has gone on with its own body.
    Passed,
    /// The request has gone on with a body that the exchange has checked. Nothing may follow that.
    Replaced,
    /// The stream is answered or reset in the server's place.
    Dropped,
}

pub struct HeldRequest {
    /// Paired mode: the head has passed this instance, and the inner one holds it.
    pairing: Option<Pairing>,
    /// What is left of the `content-length`.
    unread: Option<u64>,
    /// What to do with the latest chunk, unless the request is forwarded at it.
    verdict: Option<Verdict>,
    /// A chunk has been paused on, so Envoy's buffer is there and has its limit.
    has_paused: bool,
}

pub struct Pairing {
    pub target: RelayTarget,
    /// Known once the head has passed.
    pub inner: Option<InnerStream>,
    /// Even if the request passes, the inner instance must be told that the outer one has run.
    pub owes_instruction: bool,
}

pub struct Forward {
    pub edits: Vec<HeaderEdit>,
    pub body: Option<Vec<u8>>,
    pub relay_response: bool,
}

impl HeldRequest {
    /// Trailers bring no buffer to write the body into, so some chunk before them must leave one.
    fn verdict_on(&self, chunk: &[u8], end: bool) -> Verdict {
        if self.pairing.is_none() {
            let may_be_last = end || self.unread.is_none_or(|unread| unread == 0);
            return if may_be_last { Verdict::Pause } else { Verdict::Discard };
        }
        // A chunk that reaches the inner instance leaves a buffer with no limit, but if it is the last
        // it can hide the trailers. So with no length only the first goes on, if more must follow.
        if end || self.unread.is_some() {
            Verdict::Continue
        } else if self.verdict.is_some() {
            Verdict::Discard
        } else if body_end::is_whole_json(chunk) {
            Verdict::Pause
        } else {
            Verdict::Continue
        }
    }
}

impl RequestWriter {
    pub fn held(content_length: Option<u64>, pairing: Option<Pairing>) -> Self {
        Self::Held(HeldRequest {
            pairing,
            unread: content_length,
            verdict: None,
            has_paused: false,
        })
    }

    pub fn is_held(&self) -> bool {
        matches!(self, Self::Held(_))
    }

    pub fn is_held_by_inner(&self) -> bool {
        matches!(
            self,
            Self::Held(HeldRequest { pairing: Some(Pairing { inner: Some(_), .. }), .. })
        )
    }

    /// Call it once the head has passed this instance. False if a pair's inner instance is missing.
    pub fn find_inner(&mut self, host: &dyn Host) -> bool {
        let Self::Held(HeldRequest { pairing: Some(pairing), .. }) = self else { return true };
        pairing.inner = pairing.inner.or_else(|| InnerStream::announced(host));
        pairing.inner.is_some()
    }

    /// Notes a chunk, and says whether it completes the body.
    ///
    /// The chunk that reaches the `content-length` does, though trailers or an empty chunk may
    /// follow. That lets the new body be written in a chunk's own callback, where it has no limit.
    pub fn note_chunk(&mut self, chunk: &[u8], end: bool) -> bool {
        let Self::Held(held) = self else { return end };
        held.unread = held.unread.map(|unread| unread.saturating_sub(chunk.len() as u64));
        held.verdict = Some(held.verdict_on(chunk, end));
        end || held.unread == Some(0)
    }

    /// For a frame that the exchange has not forwarded the request at.
    pub fn hold(&mut self, host: &dyn Host, frame: Frame) -> Verdict {
        if frame.size() > 0 && !matches!(self, Self::Passed) {
            host.replace_body(Request, &[]);
        }
        match (self, frame) {
            (Self::Held(HeldRequest { pairing: Some(pairing), .. }), Frame::Head { .. }) => {
                Instruction::Hold(pairing.target).give(host);
                Verdict::Continue
            }
            (Self::Held(held), _) => {
                let verdict = held.verdict.unwrap_or(Verdict::Pause);
                held.has_paused |= verdict == Verdict::Pause && matches!(frame, Frame::Body { .. });
                verdict
            }
            (Self::Passed | Self::Replaced, _) => Verdict::Continue,
            (Self::Dropped, _) => Verdict::Discard,
        }
    }

    /// `frame` is `None` outside the request's own callbacks.
    pub fn forward(
        &mut self,
        host: &dyn Host,
        Forward { edits, mut body, relay_response }: Forward,
        frame: Option<Frame>,
    ) -> Option<LateWrite> {
        let next = if body.is_some() { Self::Replaced } else { Self::Passed };
        let Self::Held(HeldRequest { pairing, has_paused, .. }) = std::mem::replace(self, next)
        else {
            return None;
        };
        let is_at_chunk = matches!(frame, Some(Frame::Body { .. }));
        if let Some(body) = body.take_if(|_| is_at_chunk && !has_paused) {
            host.replace_body(Request, &body);
        }
        match pairing {
            Some(Pairing { inner: Some(InnerStream { queue, context }), .. }) => {
                let body = body.as_deref();
                Message::Resume { context, edits, body, relay_response }.send(host, queue);
                return None;
            }
            // Only one outer instance can read a response, so that of a second pair must be told too.
            Some(pairing) if pairing.owes_instruction || relay_response => {
                Instruction::Pass.give(host);
            }
            _ => {}
        }
        host.edit_headers(Request, &edits);
        match (body, frame) {
            (Some(body), None) if has_paused => {
                return Some(LateWrite { direction: Request, body });
            }
            (Some(body), Some(_)) if has_paused => host.replace_body(Request, &body),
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
