//! A stream's response, as a state machine that turns actions into host calls.
//!
//! A body that is written in a chunk's own callback may have any size. Any other write goes into
//! the buffer of a paused chunk, and Envoy fails the stream if that passes its limit. A filter cannot
//! read the limit, and filters beside it can lower it. So such a write is kept to what is sure to
//! fit, except for a stream's last, which has no alternative.

use super::body_end;
use super::calls::Direction::Response;
use super::calls::{Frame, Host, LateWrite, Verdict};
use super::pair::{Instruction, RelayTarget};
use crate::protocol::http::Headers;
use crate::runtime::event::LocalReply;

/// The smallest buffer limit that the bridge supports.
pub const MIN_BUFFER_LIMIT: usize = 1024;

#[derive(Default)]
pub struct ResponseWriter {
    state: State,
    /// The inner instance takes the chunks out of Envoy, and sends them by queue.
    is_relayed: bool,
    server: ServerProgress,
    /// The exchange will write at times of its own, so each chunk is paused on.
    is_kept_open: bool,
    /// Once a chunk has been paused on: the most that Envoy's buffer is known to take.
    buffer_room: Option<usize>,
    /// How many chunks the server has sent.
    chunks: usize,
    pub late_write: Option<LateWrite>,
    /// For a reply that earlier filters do not see.
    local_reply_headers: Headers,
}

#[derive(Debug, Default)]
enum State {
    /// The exchange has no use for the response, or has nothing more to write.
    #[default]
    Passing,
    /// The response passes, and the exchange reads along.
    Observed,
    /// The response passes, but for its last frame.
    HoldingEnd {
        has_paused: bool,
    },
    /// That frame has been paused on, and may go on.
    ReleasedEnd,
    /// The head is held, once it has come.
    Held,
    /// The head is held, and this is the whole body.
    Whole(Vec<u8>),
    /// Paired mode: the head has been resumed, which brings the callback that takes this body.
    WholeAfterHead(Vec<u8>),
    /// The body is what the exchange writes, but the head is still held.
    StreamBehindHead(Outbox),
    Stream(Outbox),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ServerProgress {
    #[default]
    Sending,
    /// The next write to go out will end the stream.
    Ended,
    /// No chunk has come, so there is nothing to write a body into.
    EndedWithoutBody,
}

#[derive(Debug, Default)]
struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    then: AfterWriting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum AfterWriting {
    #[default]
    StayOpen,
    End,
    Reset,
}

impl Outbox {
    fn len(&self) -> usize {
        self.bytes.len() - self.written
    }

    fn take(&mut self, most: usize) -> Vec<u8> {
        if self.len() <= most {
            let mut rest = std::mem::take(&mut self.bytes);
            rest.drain(..std::mem::take(&mut self.written));
            return rest;
        }
        let slice = self.written..self.written + most;
        self.written = slice.end;
        self.bytes.get(slice).unwrap_or_default().to_vec()
    }
}

/// What the exchange asks for.
impl ResponseWriter {
    pub fn hold(&mut self, is_relayed: bool) {
        self.state = State::Held;
        self.is_relayed = is_relayed;
    }

    /// For a request that the inner instance never held: while the head is held here, only that
    /// instance gets the body.
    pub fn start_relay(&mut self, host: &dyn Host, target: RelayTarget) {
        if matches!(self.state, State::Held) && !self.is_relayed {
            Instruction::Hold(target).give(host);
            self.is_relayed = true;
        }
    }

    pub fn release(&mut self) {
        self.state = match self.state {
            State::HoldingEnd { has_paused: true } => State::ReleasedEnd,
            _ => State::Passing,
        };
    }

    pub fn hold_end(&mut self) {
        self.state = State::HoldingEnd { has_paused: false };
    }

    pub fn observe(&mut self) {
        self.state = State::Observed;
    }

    pub fn keep_open(&mut self) {
        self.is_kept_open = true;
    }

    pub fn add_to_local_replies(&mut self, headers: Headers) {
        self.local_reply_headers = headers;
    }

    pub fn finish(&mut self, body: Vec<u8>) {
        self.state = State::Whole(body);
    }

    pub fn begin(&mut self) {
        self.state = State::StreamBehindHead(Outbox::default());
    }

    pub fn write(&mut self, events: String) {
        match self.outbox() {
            Some(outbox) if outbox.bytes.is_empty() => outbox.bytes = events.into_bytes(),
            Some(outbox) => outbox.bytes.extend_from_slice(events.as_bytes()),
            None => {}
        }
    }

    pub fn end(&mut self) {
        if let Some(outbox) = self.outbox() {
            outbox.then = AfterWriting::End;
        }
    }

    /// What has been written goes out first, as far as it can. Says whether the stream is reset now.
    pub fn reset(&mut self, host: &dyn Host) -> bool {
        if let Some(outbox) = self.outbox() {
            outbox.then = AfterWriting::Reset;
            return false;
        }
        self.leave(host);
        host.reset();
        true
    }

    pub fn reply(&mut self, host: &dyn Host, mut reply: LocalReply) {
        reply.headers = reply.headers.or(&self.local_reply_headers);
        self.leave(host);
        host.send_http_response(&reply);
    }

    fn outbox(&mut self) -> Option<&mut Outbox> {
        match &mut self.state {
            State::StreamBehindHead(outbox) | State::Stream(outbox) => Some(outbox),
            _ => None,
        }
    }
}

/// What the worker asks.
impl ResponseWriter {
    pub fn is_watched(&self) -> bool {
        !matches!(self.state, State::Passing | State::HoldingEnd { .. })
    }

    pub fn has_made_last_write(&self) -> bool {
        self.is_kept_open && self.server == ServerProgress::Ended && !self.is_watched()
    }

    pub fn is_observed(&self) -> bool {
        matches!(self.state, State::Observed)
    }

    pub fn is_relayed(&self) -> bool {
        self.is_relayed
    }

    pub fn unwritten_bytes(&self) -> usize {
        match &self.state {
            State::StreamBehindHead(outbox) | State::Stream(outbox) => outbox.len(),
            State::Whole(body) | State::WholeAfterHead(body) => body.len(),
            _ => 0,
        }
    }

    /// What a stream can still take if its server ends it, should Envoy's limit be `assumed_limit`.
    pub fn last_write_room(&self, assumed_limit: usize) -> usize {
        assumed_limit.max(self.buffer_room.unwrap_or(0)).saturating_sub(self.unwritten_bytes())
    }

    pub fn wants_callback(&self) -> bool {
        let (State::StreamBehindHead(outbox) | State::Stream(outbox)) = &self.state else {
            return matches!(self.state, State::Whole(_));
        };
        match (outbox.then, self.server) {
            (AfterWriting::Reset, _) => true,
            _ if self.buffer_room.is_none() => false,
            (_, ServerProgress::Sending) => outbox.len() > 0,
            (then, _) => then == AfterWriting::End,
        }
    }

    pub fn has_server_ended(&self) -> bool {
        self.server != ServerProgress::Sending
    }

    /// Notes how far the server has come, ahead of the exchange's reaction to a frame.
    pub fn note_progress(&mut self, is_chunk: bool, is_last: bool) {
        self.chunks += usize::from(is_chunk);
        if is_last {
            use ServerProgress::{Ended, EndedWithoutBody};
            self.server = if self.chunks > 0 { Ended } else { EndedWithoutBody };
        }
    }

    /// Notes a chunk that has reached this instance.
    pub fn note_chunk_size(&mut self, host: &dyn Host, size: usize) {
        if let Some(room) = &mut self.buffer_room {
            // After a pause, Envoy puts a chunk into its buffer before it calls the filter.
            *room = size.max(*room);
        } else if size > 0 && self.has_server_ended() && !self.is_watched() {
            // The chunk that was taken for the last was not, and the client has its whole response.
            host.replace_body(Response, &[]);
        }
    }

    /// A body that comes whole may have been buffered by a later filter. Its chunk is then Envoy's
    /// buffer itself, and the limit applies. So a translation that is larger goes as a late write, or
    /// as a local reply once the limit has proved to be low.
    pub fn guard_whole_chunk(&mut self, host: &dyn Host, size: usize, assumed_limit: usize) {
        let has_grown = self.unwritten_bytes() > size.max(MIN_BUFFER_LIMIT);
        if has_grown && self.chunks == 1 && !self.is_relayed && body_end::has_server_ended(host) {
            let is_limit_low = assumed_limit == MIN_BUFFER_LIMIT;
            self.buffer_room =
                Some(if is_limit_low { assumed_limit } else { self.unwritten_bytes() });
            self.is_kept_open = true;
        }
    }
}

/// The transitions. `frame` is `None` outside the response's own callbacks.
impl ResponseWriter {
    /// Carries out what the exchange has asked for, as far as this callback allows.
    pub fn advance(&mut self, host: &dyn Host, frame: Option<Frame>) -> Verdict {
        let has_ended = self.has_server_ended();
        match std::mem::take(&mut self.state) {
            state @ (State::Passing | State::Observed) => {
                self.state = state;
                self.stop_relay(host);
                Verdict::Continue
            }
            State::HoldingEnd { has_paused } => {
                let has_paused = has_paused || frame.is_some_and(Frame::is_last);
                self.state = State::HoldingEnd { has_paused };
                self.stop_relay(host);
                if has_paused { Verdict::Pause } else { Verdict::Continue }
            }
            State::ReleasedEnd => {
                host.resume(Response);
                Verdict::Continue
            }
            State::Held => {
                self.state = State::Held;
                self.take_frame(host, frame)
            }
            State::Whole(body) => self.send_whole(host, body, frame),
            State::WholeAfterHead(body) if frame.is_none() => {
                self.state = State::WholeAfterHead(body);
                Verdict::Pause
            }
            State::WholeAfterHead(body) => self.send_body(host, body, frame),
            State::StreamBehindHead(outbox) if outbox.then == AfterWriting::End && has_ended => {
                self.send_whole(host, outbox.bytes, frame)
            }
            State::StreamBehindHead(outbox) => self.send_head(host, outbox, frame),
            State::Stream(outbox) => self.stream(host, outbox, frame),
        }
    }

    /// Keeps a frame from the client. The exchange has read it.
    fn take_frame(&mut self, host: &dyn Host, frame: Option<Frame>) -> Verdict {
        let Some(Frame::Body { size, .. }) = frame else { return Verdict::Pause };
        if size > 0 {
            host.replace_body(Response, &[]);
        }
        if !self.has_server_ended() && !self.is_kept_open {
            return Verdict::Discard;
        }
        self.buffer_room.get_or_insert(MIN_BUFFER_LIMIT);
        Verdict::Pause
    }

    /// In place of the callback's own chunk, or else into the paused buffer.
    fn send_body(&mut self, host: &dyn Host, body: Vec<u8>, frame: Option<Frame>) -> Verdict {
        match frame {
            Some(_) => host.replace_body(Response, &body),
            None => self.late_write = Some(LateWrite { direction: Response, body }),
        }
        Verdict::Continue
    }

    fn send_whole(&mut self, host: &dyn Host, body: Vec<u8>, frame: Option<Frame>) -> Verdict {
        use ServerProgress::{Ended, EndedWithoutBody};
        match (self.server, self.buffer_room, frame) {
            (Ended, None, Some(Frame::Body { .. })) => return self.send_body(host, body, frame),
            (Ended, Some(room), None) if body.len() <= room => {
                return self.send_body(host, body, frame);
            }
            (Ended, Some(room), Some(_)) if body.len() <= room => {
                self.state = State::Whole(body);
                return self.take_frame(host, frame);
            }
            (Ended, None, None) if self.is_relayed => self.state = State::WholeAfterHead(body),
            (EndedWithoutBody, ..) if body.is_empty() => {}
            // A local reply may have any size, and need not wait for the server's end.
            _ => {
                let head = host.headers(Response);
                let (status, headers) = (head.status(), head.without_framing());
                self.reply(host, LocalReply { status, headers, body });
                return Verdict::Pause;
            }
        }
        if frame.is_none() {
            host.resume(Response);
        }
        Verdict::Continue
    }

    fn send_head(&mut self, host: &dyn Host, outbox: Outbox, frame: Option<Frame>) -> Verdict {
        match frame {
            Some(Frame::Head { .. }) if outbox.then != AfterWriting::Reset => {
                if !self.is_kept_open {
                    self.stop_relay(host);
                }
                self.state = State::Stream(outbox);
                Verdict::Continue
            }
            // Resuming the head brings a body callback, if the server has sent a chunk.
            None if self.is_relayed && self.buffer_room.is_none() => {
                host.resume(Response);
                self.state = State::Stream(outbox);
                Verdict::Pause
            }
            // The first write takes the head along.
            _ => self.stream(host, outbox, frame),
        }
    }

    fn stream(&mut self, host: &dyn Host, mut outbox: Outbox, frame: Option<Frame>) -> Verdict {
        let has_ended = self.has_server_ended();
        let can_write = self.buffer_room.is_some() || matches!(frame, Some(Frame::Body { .. }));
        let is_complete = outbox.then == AfterWriting::End && has_ended;
        let must_reset = match outbox.then {
            AfterWriting::Reset => outbox.len() == 0 || has_ended || !can_write,
            AfterWriting::End => frame == Some(Frame::Trailers) && !can_write && outbox.len() > 0,
            AfterWriting::StayOpen => frame == Some(Frame::Trailers) && !can_write,
        };
        if must_reset {
            self.reset(host);
            return Verdict::Pause;
        }
        // Once a paused stream has been resumed, only resuming it again sends Envoy's buffer.
        if is_complete && frame.is_some() != self.buffer_room.is_some() {
            if can_write {
                self.send_body(host, outbox.take(usize::MAX), frame);
            }
            return Verdict::Continue;
        }
        let verdict = match (frame, self.buffer_room) {
            (Some(Frame::Body { .. }), None) if !has_ended && !self.is_kept_open => {
                self.send_body(host, outbox.take(usize::MAX), frame)
            }
            (None, Some(room)) if !has_ended && outbox.len() > 0 => {
                self.send_body(host, outbox.take(room), frame)
            }
            _ => self.take_frame(host, frame),
        };
        self.state = State::Stream(outbox);
        verdict
    }

    fn stop_relay(&mut self, host: &dyn Host) {
        if std::mem::take(&mut self.is_relayed) && self.server == ServerProgress::Sending {
            Instruction::Pass.give(host);
        }
    }

    /// For a stream that is answered or reset, after which nothing more is written.
    fn leave(&mut self, host: &dyn Host) {
        if std::mem::take(&mut self.is_relayed) {
            Instruction::Pass.give(host);
        }
        self.state = State::Passing;
    }
}
