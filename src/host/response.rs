//! A stream's response, as a state machine that turns actions into host operations.
//!
//! A body that is written in a chunk's own callback may have any size. Any other write goes into
//! the buffer of a paused chunk, and Envoy fails the stream if that passes its limit. A filter cannot
//! read the limit, and filters beside it can lower it. So such a write is kept to what is sure to
//! fit, except for a stream's last, which has no alternative.

use super::calls::Direction::Response;
use super::calls::{Frame, Operation, Verdict};
use super::pair::{Instruction, RelayTarget};
use crate::flows::LocalReply;
use crate::protocol::http::{HeaderEdit, Headers};

/// The smallest buffer limit that the bridge supports.
pub const MIN_BUFFER_LIMIT: usize = 1024;

#[derive(Debug, Default)]
pub struct ResponseWriter {
    state: State,
    /// The inner instance takes the chunks out of Envoy, and sends them by queue.
    is_relayed: bool,
    server: ServerProgress,
    /// The exchange will write at times of its own, so each chunk is paused on.
    is_kept_open: bool,
    /// Once a chunk has been paused on: the most that Envoy's buffer is known to take.
    buffer_room: Option<usize>,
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
    EndedAtHead,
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
    pub fn start_relay(&mut self, target: RelayTarget, operations: &mut Vec<Operation>) {
        if matches!(self.state, State::Held) && !self.is_relayed {
            operations.push(Instruction::Hold(target).give());
            self.is_relayed = true;
        }
    }

    pub fn release(&mut self) {
        self.state = State::Passing;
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

    pub fn finish(&mut self, edits: Vec<HeaderEdit>, body: Vec<u8>) -> Operation {
        self.state = State::Whole(body);
        Operation::EditHeaders(Response, edits)
    }

    pub fn begin(&mut self, edits: Vec<HeaderEdit>) -> Operation {
        self.state = State::StreamBehindHead(Outbox::default());
        Operation::EditHeaders(Response, edits)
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

    /// What has been written goes out first, as far as it can.
    pub fn reset(&mut self, operations: &mut Vec<Operation>) {
        match self.outbox() {
            Some(outbox) => outbox.then = AfterWriting::Reset,
            None => self.leave(Operation::Reset, operations),
        }
    }

    pub fn reply(&mut self, mut reply: LocalReply, operations: &mut Vec<Operation>) {
        reply.headers = reply.headers.or(&self.local_reply_headers);
        self.leave(Operation::SendHttpResponse(reply), operations);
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
        !matches!(self.state, State::Passing)
    }

    pub fn has_made_last_write(&self) -> bool {
        self.is_kept_open && self.server == ServerProgress::Ended && !self.is_watched()
    }

    pub fn is_relayed(&self) -> bool {
        self.is_relayed
    }

    pub fn unwritten_bytes(&self) -> usize {
        match &self.state {
            State::StreamBehindHead(outbox) | State::Stream(outbox) => outbox.len(),
            State::Whole(body) | State::WholeAfterHead(body) => body.len(),
            State::Passing | State::Observed | State::Held => 0,
        }
    }

    /// What a stream can still take if its server ends it, should Envoy's limit be `assumed_limit`.
    pub fn last_write_room(&self, assumed_limit: usize) -> usize {
        assumed_limit.max(self.buffer_room.unwrap_or(0)).saturating_sub(self.unwritten_bytes())
    }

    /// Whether there is work that needs a callback outside the stream's own.
    pub fn wants_callback(&self) -> bool {
        let (State::StreamBehindHead(outbox) | State::Stream(outbox)) = &self.state else {
            return false;
        };
        match (outbox.then, self.server) {
            (AfterWriting::Reset, _) => true,
            _ if self.buffer_room.is_none() => false,
            (_, ServerProgress::Sending) => outbox.len() > 0,
            (then, _) => then == AfterWriting::End,
        }
    }

    /// Notes a frame that has reached this instance, ahead of the exchange's reaction to it.
    pub fn note_frame(&mut self, frame: Frame) {
        match frame {
            Frame::Head { end: true } => self.server = ServerProgress::EndedAtHead,
            Frame::Body { end: true, .. } | Frame::Trailers => self.note_end(),
            Frame::Head { .. } | Frame::Body { .. } => {}
        }
        // After a pause, Envoy puts a chunk into its buffer before it calls the filter.
        if let (Some(room), Frame::Body { size, .. }) = (&mut self.buffer_room, frame) {
            *room = size.max(*room);
        }
    }

    pub fn note_end(&mut self) {
        self.server = ServerProgress::Ended;
    }
}

/// The transitions. `frame` is `None` outside the response's own callbacks.
impl ResponseWriter {
    /// Carries out what the exchange has asked for, as far as this callback allows.
    pub fn advance(&mut self, frame: Option<Frame>, operations: &mut Vec<Operation>) -> Verdict {
        let has_ended = self.server != ServerProgress::Sending;
        match std::mem::take(&mut self.state) {
            state @ (State::Passing | State::Observed) => {
                self.state = state;
                self.stop_relay(operations);
                Verdict::Continue
            }
            State::Held => {
                self.state = State::Held;
                self.take_frame(frame, operations)
            }
            State::Whole(body) => self.send_whole(body, frame, operations),
            State::WholeAfterHead(body) if frame.is_none() => {
                self.state = State::WholeAfterHead(body);
                Verdict::Pause
            }
            State::WholeAfterHead(body) if frame == Some(Frame::Trailers) && !body.is_empty() => {
                self.leave(Operation::Reset, operations);
                Verdict::Pause
            }
            State::WholeAfterHead(body) => {
                operations.push(Operation::ReplaceBody(Response, body));
                Verdict::Continue
            }
            State::StreamBehindHead(outbox) if outbox.then == AfterWriting::End && has_ended => {
                self.send_whole(outbox.bytes, frame, operations)
            }
            State::StreamBehindHead(outbox) => self.send_head(outbox, frame, operations),
            State::Stream(outbox) => self.stream(outbox, frame, operations),
        }
    }

    /// Keeps a frame from the client. The exchange has read it.
    fn take_frame(&mut self, frame: Option<Frame>, operations: &mut Vec<Operation>) -> Verdict {
        let Some(Frame::Body { size, end }) = frame else { return Verdict::Pause };
        if size > 0 {
            operations.push(Operation::ReplaceBody(Response, Vec::new()));
        }
        if !end && !self.is_kept_open {
            return Verdict::Discard;
        }
        self.buffer_room.get_or_insert(MIN_BUFFER_LIMIT);
        Verdict::Pause
    }

    fn send_whole(
        &mut self,
        body: Vec<u8>,
        frame: Option<Frame>,
        operations: &mut Vec<Operation>,
    ) -> Verdict {
        let is_at_chunk = matches!(frame, Some(Frame::Body { .. }));
        let fits = match self.buffer_room {
            Some(room) => body.len() <= room,
            None => is_at_chunk,
        };
        match self.server {
            ServerProgress::Ended if fits => {
                operations.push(Operation::ReplaceBody(Response, body))
            }
            ServerProgress::Ended if self.is_relayed && self.buffer_room.is_none() => {
                self.state = State::WholeAfterHead(body);
            }
            ServerProgress::EndedAtHead if body.is_empty() => {}
            // A local reply may have any size, and need not wait for the server's end.
            _ => {
                let headers = std::mem::take(&mut self.local_reply_headers);
                self.leave(Operation::SendHeldHead { headers, body }, operations);
                return Verdict::Pause;
            }
        }
        if frame.is_none() {
            operations.push(Operation::Resume(Response));
        }
        Verdict::Continue
    }

    fn send_head(
        &mut self,
        outbox: Outbox,
        frame: Option<Frame>,
        operations: &mut Vec<Operation>,
    ) -> Verdict {
        match frame {
            Some(Frame::Head { .. }) if outbox.then != AfterWriting::Reset => {
                if !self.is_kept_open {
                    self.stop_relay(operations);
                }
                self.state = State::Stream(outbox);
                Verdict::Continue
            }
            // Resuming the head brings a body callback, if the server has sent a chunk.
            None if self.is_relayed && self.buffer_room.is_none() => {
                operations.push(Operation::Resume(Response));
                self.state = State::Stream(outbox);
                Verdict::Pause
            }
            // The first write takes the head along.
            _ => self.stream(outbox, frame, operations),
        }
    }

    fn stream(
        &mut self,
        mut outbox: Outbox,
        frame: Option<Frame>,
        operations: &mut Vec<Operation>,
    ) -> Verdict {
        let has_ended = self.server != ServerProgress::Sending;
        let can_write = self.buffer_room.is_some() || matches!(frame, Some(Frame::Body { .. }));
        let is_complete = outbox.then == AfterWriting::End && has_ended;
        let must_reset = match outbox.then {
            AfterWriting::Reset => outbox.len() == 0 || has_ended || !can_write,
            AfterWriting::End => frame == Some(Frame::Trailers) && !can_write && outbox.len() > 0,
            AfterWriting::StayOpen => frame == Some(Frame::Trailers) && !can_write,
        };
        if must_reset {
            self.leave(Operation::Reset, operations);
            return Verdict::Pause;
        }
        // Once a paused stream has been resumed, only resuming it again sends Envoy's buffer.
        if is_complete && frame.is_some() != self.buffer_room.is_some() {
            if can_write {
                operations.push(Operation::ReplaceBody(Response, outbox.take(usize::MAX)));
            }
            if frame.is_none() {
                operations.push(Operation::Resume(Response));
            }
            return Verdict::Continue;
        }
        let verdict = match (frame, self.buffer_room) {
            (Some(Frame::Body { end: false, .. }), None) if !self.is_kept_open => {
                operations.push(Operation::ReplaceBody(Response, outbox.take(usize::MAX)));
                Verdict::Continue
            }
            (None, Some(room)) if !has_ended && outbox.len() > 0 => {
                operations.push(Operation::ReplaceBody(Response, outbox.take(room)));
                operations.push(Operation::Resume(Response));
                Verdict::Pause
            }
            _ => self.take_frame(frame, operations),
        };
        self.state = State::Stream(outbox);
        verdict
    }

    fn stop_relay(&mut self, operations: &mut Vec<Operation>) {
        if std::mem::take(&mut self.is_relayed) && self.server == ServerProgress::Sending {
            operations.push(Instruction::Pass.give());
        }
    }

    /// Answers or resets the stream, after which nothing more is written.
    fn leave(&mut self, last: Operation, operations: &mut Vec<Operation>) {
        if std::mem::take(&mut self.is_relayed) {
            operations.push(Instruction::Pass.give());
        }
        operations.push(last);
        self.state = State::Passing;
    }
}
