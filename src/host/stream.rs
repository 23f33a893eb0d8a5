//! One HTTP stream: what its frames mean to its exchange, and what the exchange's actions do to it.

use super::calls::{Buffer, Direction, Frame, HeaderMap, Host, Operation, Verdict};
use super::pair::{self, InnerStream, RelayTarget};
use super::request::{Forward, RequestWriter};
use super::response::ResponseWriter;
use crate::flows::{Event, LocalReply, StreamAction};
use crate::protocol::http::Headers;

/// Which of Envoy's callbacks is running. That decides which buffers may be touched, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callback {
    Stream(Direction, Frame),
    /// A tick, a queue message or a callout's response.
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
    operations: Vec<Operation>,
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
            operations: Vec::new(),
            has_buffered: false,
            awaits_translated_response: false,
        }
    }

    pub fn is_request_held(&self) -> bool {
        self.request.is_held()
    }

    /// What a frame means to the exchange.
    pub fn read(&mut self, host: &dyn Host, direction: Direction, frame: Frame) -> Option<Event> {
        let (size, end) = match frame {
            Frame::Head { end } => (0, end),
            Frame::Body { size, end } => (size, end),
            Frame::Trailers => (0, true),
        };
        let read_chunk = || host.read(Buffer::Stream(direction), size);
        match (direction, frame) {
            (Direction::Request, _) if !self.request.is_held() => None,
            (Direction::Request, Frame::Head { .. }) => Some(Event::Wake),
            (Direction::Request, _) => {
                if let RequestWriter::HeldByInner { inner: inner @ None, .. } = &mut self.request {
                    *inner = InnerStream::announced(host);
                    if inner.is_none() {
                        return Some(Event::Misconfigured(pair::NO_INNER));
                    }
                }
                let end = self.request.count_chunk(size, end);
                Some(Event::RequestBody { chunk: read_chunk(), end })
            }
            (Direction::Response, _) if !self.response.is_watched() => None,
            (Direction::Response, Frame::Head { .. }) => {
                self.awaits_translated_response = false;
                self.response.note_frame(frame);
                Some(Event::ResponseHead {
                    headers: host.headers(HeaderMap::Stream(direction)),
                    end,
                })
            }
            (Direction::Response, _) => {
                self.response.note_frame(frame);
                let is_direct = !self.response.is_relayed();
                is_direct.then(|| Event::ResponseBody { chunk: read_chunk(), end })
            }
        }
    }

    pub fn apply(&mut self, action: StreamAction) {
        let (response, operations) = (&mut self.response, &mut self.operations);
        match action {
            StreamAction::Forward { edits, body, watch, is_translated } => {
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
            StreamAction::EditResponseHead(edits) => {
                operations.push(Operation::EditHeaders(Direction::Response, edits))
            }
            StreamAction::Release => response.release(),
            StreamAction::Observe => response.observe(),
            StreamAction::Finish { edits, body } => operations.push(response.finish(edits, body)),
            StreamAction::Begin { edits } => operations.push(response.begin(edits)),
            StreamAction::KeepOpen => response.keep_open(),
            StreamAction::Write(events) => response.write(events),
            StreamAction::End => response.end(),
            StreamAction::Reset => {
                response.reset(operations);
                self.drop_request();
            }
            StreamAction::SetFilterState(name, value) => {
                operations.push(Operation::SetTextProperty(name, value));
            }
        }
    }

    /// What must be done to the stream in this callback, and what the callback returns.
    pub fn advance(&mut self, callback: Callback) -> (Vec<Operation>, Verdict) {
        if let Some(reply) = self.reply.take_if(|_| !self.request.is_about_to_end()) {
            self.response.reply(reply, &mut self.operations);
            self.drop_request();
        }
        let mut operations = std::mem::take(&mut self.operations);
        let is_answered = operations.iter().any(|operation| {
            matches!(operation, Operation::SendHttpResponse(_) | Operation::Reset)
        });
        let request_frame = callback.frame(Direction::Request);
        let request_verdict = match (self.forward.take(), request_frame) {
            _ if is_answered => return (operations, Verdict::Discard),
            (Some(forward), _) => self.request.forward(forward, request_frame, &mut operations),
            (None, Some(frame)) => self.request.hold(frame, &mut operations),
            (None, None) => Verdict::Continue,
        };
        let verdict = match request_frame {
            Some(_) => request_verdict,
            None => self.advance_response(callback.frame(Direction::Response), &mut operations),
        };
        self.has_buffered |= verdict == Verdict::Pause
            && matches!(callback, Callback::Stream(_, Frame::Body { .. }));
        (operations, verdict)
    }

    fn advance_response(
        &mut self,
        frame: Option<Frame>,
        operations: &mut Vec<Operation>,
    ) -> Verdict {
        if let (Some(Frame::Head { end: false }), Some(target)) = (frame, self.relay_target) {
            self.response.start_relay(target, operations);
        }
        self.response.advance(frame, operations)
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
