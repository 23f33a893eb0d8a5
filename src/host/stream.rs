//! One HTTP stream: what its frames mean to its exchange, and what the exchange's actions do to it.

use super::body_end::{Position, ResponseEnd, WAIT_FOR_MORE};
use super::calls::{Direction, Frame, Host, LateWrite, Verdict};
use super::pair::{self, RelayTarget};
use super::request::{Forward, Pairing, RequestWriter};
use super::response::ResponseWriter;
use crate::protocol::http::Headers;
use crate::runtime::event::{Event, LocalReply, StreamAction};
use crate::state::Millis;

/// Which of Envoy's callbacks is running. That decides which buffers may be touched, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callback {
    Stream(Direction, Frame),
    /// A tick or a queue message.
    Root,
}

impl Callback {
    fn frame(self, wanted: Direction) -> Option<Frame> {
        match self {
            Self::Stream(direction, frame) if direction == wanted => Some(frame),
            _ => None,
        }
    }
}

pub struct Stream {
    request: RequestWriter,
    pub response: ResponseWriter,
    response_end: ResponseEnd,
    /// When the latest chunk of the response will be taken for its last.
    pub presumes_end_at: Option<Millis>,
    /// Set in paired mode.
    relay_target: Option<RelayTarget>,
    forward: Option<Forward>,
    reply: Option<LocalReply>,
    /// The running callback has answered or reset the stream.
    is_answered: bool,
    /// A chunk has been paused on, so Envoy's buffer limit may be what ends the stream.
    pub has_buffered: bool,
    pub awaits_translated_response: bool,
}

impl Stream {
    pub fn new(head: &Headers, has_body: bool, relay_target: Option<RelayTarget>) -> Self {
        let pairing = relay_target.filter(|_| has_body).map(|target| Pairing {
            target,
            inner: None,
            owes_instruction: pair::always_has_instruction(head),
        });
        Self::with(RequestWriter::held(head.content_length(), pairing), relay_target)
    }

    /// For a request that has gone on as it came, and whose response the exchange wants to see.
    pub fn passed(relay_target: Option<RelayTarget>) -> Self {
        let mut stream = Self::with(RequestWriter::Passed, relay_target);
        stream.response.hold(false);
        stream
    }

    fn with(request: RequestWriter, relay_target: Option<RelayTarget>) -> Self {
        Self {
            request,
            response: ResponseWriter::default(),
            response_end: ResponseEnd::default(),
            presumes_end_at: None,
            relay_target,
            forward: None,
            reply: None,
            is_answered: false,
            has_buffered: false,
            awaits_translated_response: false,
        }
    }

    pub fn is_request_held(&self) -> bool {
        self.request.is_held()
    }

    /// The request has not gone on, and no reply has been sent in its place.
    pub fn is_unanswered(&self) -> bool {
        self.request.is_held() || self.reply.is_some()
    }

    /// Whether there is work that needs a callback outside the stream's own.
    pub fn wants_callback(&self) -> bool {
        self.reply.is_some() || self.response.wants_callback()
    }

    /// What a frame of the request means to the exchange.
    pub fn read_request(&mut self, host: &dyn Host, frame: Frame) -> Option<Event> {
        if !self.request.is_held() {
            return None;
        }
        if let Frame::Head { .. } = frame {
            return Some(Event::Wake);
        }
        if !self.request.find_inner(host) {
            return Some(Event::Misconfigured(pair::NO_INNER));
        }
        let chunk = host.read_body(Direction::Request, frame.size());
        let end = self.request.note_chunk(&chunk, frame.is_last());
        Some(Event::RequestBody { chunk, end })
    }

    /// The same for the response.
    pub fn read_response(&mut self, host: &dyn Host, frame: Frame) -> Option<Event> {
        self.response.note_chunk_size(host, frame.size());
        if !self.response.is_watched() {
            return None;
        }
        if let Frame::Head { end } = frame {
            let headers = host.headers(Direction::Response);
            self.awaits_translated_response = false;
            self.response_end = ResponseEnd::new(headers.content_length());
            self.response.note_progress(false, end);
            return Some(Event::ResponseHead { headers, end });
        }
        if self.response.is_relayed() {
            return None;
        }
        let chunk = host.read_body(Direction::Response, frame.size());
        if self.response.is_observed() {
            return Some(Event::ResponseBody { chunk, end: frame.is_last() });
        }
        let position = self.response_end.position_of(host, frame, &chunk);
        self.receive_chunk(host, (frame != Frame::Trailers).then_some(chunk), position)
    }

    /// A chunk of the response, from Envoy or the inner instance. With none, only the end has come.
    pub fn receive_chunk(
        &mut self,
        host: &dyn Host,
        chunk: Option<Vec<u8>>,
        position: Position,
    ) -> Option<Event> {
        self.presumes_end_at = None;
        if self.response.has_server_ended() {
            return None;
        }
        if position == Position::ProbablyLast {
            self.presumes_end_at = Some(host.now() + WAIT_FOR_MORE);
        }
        let end = position == Position::Last;
        self.response.note_progress(chunk.is_some(), end);
        Some(Event::ResponseBody { chunk: chunk.unwrap_or_default(), end })
    }

    pub fn apply(&mut self, host: &dyn Host, callback: Callback, action: StreamAction) {
        let response = &mut self.response;
        match action {
            StreamAction::Forward { edits, body, watch, is_translated } => {
                if callback == Callback::Root && !self.request.find_inner(host) {
                    self.reply = Some(LocalReply::internal_error(pair::NO_INNER));
                }
                self.awaits_translated_response = is_translated;
                if watch {
                    response.hold(self.request.is_held_by_inner());
                }
                self.forward = Some(Forward { edits, body, relay_response: watch });
            }
            StreamAction::Reply(reply) => self.reply = Some(reply),
            StreamAction::AddToLocalReplies(headers) => response.add_to_local_replies(headers),
            StreamAction::EditResponseHead(edits) => host.edit_headers(Direction::Response, &edits),
            StreamAction::Release => response.release(),
            StreamAction::HoldEnd => response.hold_end(),
            StreamAction::Observe => response.observe(),
            StreamAction::Finish { edits, body } => {
                host.edit_headers(Direction::Response, &edits);
                response.finish(body);
            }
            StreamAction::Begin { edits } => {
                host.edit_headers(Direction::Response, &edits);
                response.begin();
            }
            StreamAction::KeepOpen => response.keep_open(),
            StreamAction::Write(events) => response.write(events),
            StreamAction::End => response.end(),
            StreamAction::Reset => {
                self.is_answered |= response.reset(host);
                self.drop_request();
            }
            StreamAction::SetFilterState(name, value) => host.set_property(name, value.as_bytes()),
        }
    }

    /// Does what the exchange has asked for, as far as this callback allows.
    pub fn advance(
        &mut self,
        host: &dyn Host,
        callback: Callback,
        assumed_limit: usize,
    ) -> (Verdict, Option<LateWrite>) {
        if self.reply.is_some() {
            self.drop_request();
            self.forward = None;
        }
        // A reply waits until Envoy has parsed what it has read. Otherwise Envoy would close an
        // HTTP/1.1 connection, for a reply ahead of the request's end or for unsent replies.
        if let Some(reply) = self.reply.take_if(|_| callback.frame(Direction::Request).is_none()) {
            self.response.reply(host, reply);
            self.is_answered = true;
        }
        let (forward, request_frame) = (self.forward.take(), callback.frame(Direction::Request));
        if std::mem::take(&mut self.is_answered) {
            return (Verdict::Discard, None);
        }
        let verdict = match (forward, request_frame) {
            (Some(forward), _) => {
                let late_write = self.request.forward(host, forward, request_frame);
                let is_reset = matches!(self.request, RequestWriter::Dropped);
                return (if is_reset { Verdict::Pause } else { Verdict::Continue }, late_write);
            }
            (None, Some(frame)) => self.request.hold(host, frame),
            (None, None) => {
                let frame = callback.frame(Direction::Response);
                match (frame, self.relay_target) {
                    (Some(Frame::Head { end: false }), Some(target)) => {
                        self.response.start_relay(host, target);
                    }
                    (Some(Frame::Body { size, .. }), _) => {
                        self.response.guard_whole_chunk(host, size, assumed_limit);
                    }
                    _ => {}
                }
                self.response.advance(host, frame)
            }
        };
        self.has_buffered |= verdict == Verdict::Pause
            && matches!(callback, Callback::Stream(_, Frame::Body { .. }));
        (verdict, self.response.late_write.take())
    }

    fn drop_request(&mut self) {
        if self.request.is_held() {
            self.request = RequestWriter::Dropped;
        }
    }
}

pub const NO_FLAG: &str = "mcp-bridge cannot read request bodies: set allow_on_headers_stop_iteration: true in its plugin config, or load it twice, with \"role\": \"outer\" and then \"role\": \"inner\"";

/// Tells a filter that was loaded without `allow_on_headers_stop_iteration` from a slow client:
/// Envoy receives body bytes, and no callback comes.
pub enum FlagCheck {
    /// Reading the request's size is costly, so that waits until the request is known to be held.
    NotBegun,
    /// The request's size at its head.
    Begun(Option<Vec<u8>>),
    /// The body is empty, and so has come already.
    EmptyBody,
}

impl FlagCheck {
    pub fn new(head: &Headers) -> Self {
        if head.content_length() == Some(0) { Self::EmptyBody } else { Self::NotBegun }
    }

    pub fn begin(&mut self, host: &dyn Host) {
        if let Self::NotBegun = self {
            *self = Self::Begun(request_size(host));
        }
    }

    pub fn has_body_arrived(&self, host: &dyn Host) -> bool {
        match self {
            Self::NotBegun => false,
            Self::Begun(size_at_head) => {
                size_at_head.is_none() || *size_at_head != request_size(host)
            }
            Self::EmptyBody => true,
        }
    }
}

fn request_size(host: &dyn Host) -> Option<Vec<u8>> {
    host.property(&["request", "total_size"])
}
