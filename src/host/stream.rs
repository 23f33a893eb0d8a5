//! One HTTP stream: what its frames mean to its exchange, and what the exchange's actions do to it.

use super::calls::{Direction, Frame, Host, LateWrite, Verdict};
use super::pair::{self, RelayTarget};
use super::request::{Forward, RequestWriter};
use super::response::ResponseWriter;
use crate::protocol::http::Headers;
use crate::runtime::event::{Event, LocalReply, StreamAction};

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
        let request = match relay_target {
            Some(target) if has_body => {
                let owes_instruction = pair::always_has_instruction(head);
                RequestWriter::HeldByInner { target, inner: None, owes_instruction }
            }
            _ => RequestWriter::held(head.content_length()),
        };
        Self::with(request, relay_target)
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

    /// What a frame means to the exchange.
    pub fn read(&mut self, host: &dyn Host, direction: Direction, frame: Frame) -> Option<Event> {
        let (size, end) = (frame.size(), frame.is_last());
        let read_chunk = || host.read_body(direction, size);
        match (direction, frame) {
            (Direction::Request, _) if !self.request.is_held() => None,
            (Direction::Request, Frame::Head { .. }) => Some(Event::Wake),
            (Direction::Request, _) => {
                if !self.request.find_inner(host) {
                    return Some(Event::Misconfigured(pair::NO_INNER));
                }
                let end = self.request.count_chunk(size, end);
                Some(Event::RequestBody { chunk: read_chunk(), end })
            }
            (Direction::Response, _) if !self.response.is_watched() => None,
            (Direction::Response, Frame::Head { .. }) => {
                self.awaits_translated_response = false;
                self.response.note_frame(frame);
                Some(Event::ResponseHead { headers: host.headers(direction), end })
            }
            (Direction::Response, _) => {
                self.response.note_frame(frame);
                let is_direct = !self.response.is_relayed();
                is_direct.then(|| Event::ResponseBody { chunk: read_chunk(), end })
            }
        }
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
                    let request = &self.request;
                    response
                        .hold(matches!(request, RequestWriter::HeldByInner { inner: Some(_), .. }));
                }
                self.forward = Some(Forward { edits, body, relay_response: watch });
            }
            StreamAction::Reply(reply) => self.reply = Some(reply),
            StreamAction::AddToLocalReplies(headers) => response.add_to_local_replies(headers),
            StreamAction::EditResponseHead(edits) => host.edit_headers(Direction::Response, &edits),
            StreamAction::Release => response.release(),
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
    pub fn advance(&mut self, host: &dyn Host, callback: Callback) -> (Verdict, Option<LateWrite>) {
        if let Some(reply) = self.reply.take_if(|_| !self.request.is_about_to_end()) {
            self.response.reply(host, reply);
            self.drop_request();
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
            (None, None) => self.advance_response(host, callback.frame(Direction::Response)),
        };
        self.has_buffered |= verdict == Verdict::Pause
            && matches!(callback, Callback::Stream(_, Frame::Body { .. }));
        (verdict, self.response.late_write.take())
    }

    fn advance_response(&mut self, host: &dyn Host, frame: Option<Frame>) -> Verdict {
        let body_follows = frame == Some(Frame::Head { end: false });
        if let (true, Some(target)) = (body_follows, self.relay_target) {
            self.response.start_relay(host, target);
        }
        let verdict = self.response.advance(host, frame);
        if body_follows {
            self.response.check_for_buffering_neighbour(host);
        }
        verdict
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
