//! The inner instance of paired mode. It has no logic of its own: it holds a request's head while
//! the outer instance reads the body, and reads a response's body while the outer one holds the head.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::body_end::{Position, ResponseEnd};
use super::calls::{Direction, Frame, Host, Verdict};
use super::pair::{self, InnerStream, Instruction, RelayTarget};
use super::platform::HostPlatform;
use super::queue::{self, Message};
use super::slot::{HEARTBEAT_INTERVAL, NO_QUEUE, WorkerSlot};
use crate::config::Config;
use crate::protocol::http::{self, HeaderEdit};
use crate::runtime::event::LocalReply;
use crate::runtime::platform::Platform;
use crate::state::process::Process;
use crate::state::workers::WorkerRecord;

pub struct InnerRelay {
    platform: Rc<HostPlatform>,
    config: Config,
    slot: OnceCell<Option<WorkerSlot>>,
    has_met_outer: Cell<bool>,
    has_warned: Cell<bool>,
    /// A stream that is not here has had no instruction, but may get one with its response's head.
    streams: RefCell<FxHashMap<u32, State>>,
}

enum State {
    HoldingRequest,
    /// `body` goes into the request's next body callback.
    Resumed {
        body: Option<Vec<u8>>,
        relay_response: bool,
    },
    /// The response's head has come, and the outer instance had asked for its body.
    AwaitingChunk(ResponseEnd),
    Relaying(RelayTarget, ResponseEnd),
    /// The last chunk has been relayed.
    Relayed,
    Passing,
}

impl InnerRelay {
    pub fn new(platform: Rc<HostPlatform>, config: Config) -> Self {
        Process::prepare(&*platform, platform.random_number());
        Self {
            platform,
            config,
            slot: OnceCell::new(),
            has_met_outer: Cell::new(false),
            has_warned: Cell::new(false),
            streams: RefCell::default(),
        }
    }

    fn host(&self) -> &dyn Host {
        &*self.platform.host
    }

    pub fn on_frame(&self, context: u32, direction: Direction, frame: Frame) -> Verdict {
        match (direction, frame) {
            (Direction::Request, Frame::Head { end: false }) => return self.on_request(context),
            (Direction::Request, Frame::Body { .. }) => self.write_request_body(context),
            (Direction::Response, Frame::Head { end: false }) => self.note_response_head(context),
            (Direction::Response, Frame::Body { .. } | Frame::Trailers) => {
                self.relay(context, frame)
            }
            _ => {}
        }
        Verdict::Continue
    }

    pub fn on_stream_closed(&self, context: u32) {
        self.streams.borrow_mut().remove(&context);
    }

    pub fn on_tick(&self) {
        if let Some(Some(slot)) = self.slot.get() {
            WorkerRecord::update(self.host(), slot.id, |_| {});
            slot.reclaim_from_silent();
        }
    }

    pub fn on_shutdown(&self) -> bool {
        self.host().set_tick_period(0);
        true
    }

    pub fn on_queue_ready(&self, queue: u32) {
        let bytes = self.host().dequeue(queue).unwrap_or_default();
        if let Some(Message::Resume { context, edits, body, relay_response }) =
            queue::decode(&bytes)
        {
            self.resume(context, &edits, body, relay_response);
        }
    }

    fn resume(
        &self,
        context: u32,
        edits: &[HeaderEdit],
        body: Option<&[u8]>,
        relay_response: bool,
    ) {
        match self.streams.borrow_mut().get_mut(&context) {
            Some(state @ State::HoldingRequest) => {
                *state = State::Resumed { body: body.map(Vec::from), relay_response };
            }
            _ => return,
        }
        if self.host().select_context(context) {
            self.host().edit_headers(Direction::Request, edits);
            self.host().resume(Direction::Request);
        }
    }

    fn on_request(&self, context: u32) -> Verdict {
        let Some(instruction) = Instruction::given(self.host()) else {
            return self.on_request_without_instruction();
        };
        self.has_met_outer.set(true);
        let Instruction::Hold(_) = instruction else { return Verdict::Continue };
        if self.slot().is_none() {
            return self.refuse(NO_QUEUE);
        }
        if !self.claim_stream(context) {
            self.streams.borrow_mut().insert(context, State::Passing);
            return Verdict::Continue;
        }
        self.streams.borrow_mut().insert(context, State::HoldingRequest);
        Verdict::Pause
    }

    fn slot(&self) -> Option<&WorkerSlot> {
        let claim = || {
            self.host().set_tick_period(HEARTBEAT_INTERVAL);
            WorkerSlot::claim(&self.platform)
        };
        self.slot.get_or_init(claim).as_ref()
    }

    /// Returns false if the inner instance of another pair in the chain already serves the stream.
    fn claim_stream(&self, context: u32) -> bool {
        if InnerStream::announced(self.host()).is_some() {
            return false;
        }
        let Some(slot) = self.slot() else { return false };
        InnerStream { queue: slot.queue, context }.announce(self.host());
        true
    }

    fn on_request_without_instruction(&self) -> Verdict {
        if self.has_met_outer.get() {
            return Verdict::Continue;
        }
        let request = self.host().headers(Direction::Request);
        if !pair::always_has_instruction(&request)
            || self.config.endpoint(&request, || self.platform.route_name()).is_none()
        {
            return Verdict::Continue;
        }
        self.refuse(pair::NO_OUTER)
    }

    fn refuse(&self, fix: &str) -> Verdict {
        if !self.has_warned.replace(true) {
            log::warn!("{fix}");
        }
        self.host().send_http_response(&LocalReply::internal_error(fix));
        Verdict::Pause
    }

    /// Envoy calls this on resuming, with a buffer that may then grow to any size.
    fn write_request_body(&self, context: u32) {
        if let Some(State::Resumed { body, .. }) = self.streams.borrow_mut().get_mut(&context)
            && let Some(body) = body.take()
        {
            self.host().replace_body(Direction::Request, &body);
        }
    }

    fn note_response_head(&self, context: u32) {
        if let Some(state @ State::Resumed { relay_response: true, .. }) =
            self.streams.borrow_mut().get_mut(&context)
        {
            let length = self.host().header(Direction::Response, http::CONTENT_LENGTH);
            let length = length.and_then(|text| String::from_utf8(text).ok()?.parse().ok());
            *state = State::AwaitingChunk(ResponseEnd::new(length));
        }
    }

    fn relay(&self, context: u32, frame: Frame) {
        let host = self.host();
        let mut streams = self.streams.borrow_mut();
        let state = self.state_for_chunk(context, streams.remove(&context));
        let state = streams.entry(context).or_insert(state);
        if let State::Relaying(RelayTarget { queue, exchange }, end) = state {
            let bytes = host.read_body(Direction::Response, frame.size());
            let position = end.position_of(host, frame, &bytes);
            let chunk = (frame != Frame::Trailers).then_some(bytes.as_slice());
            Message::Relayed { exchange: *exchange, chunk, position }.send(host, *queue);
            if position == Position::Last {
                *state = State::Relayed;
            }
        }
        if frame.size() > 0 && !matches!(state, State::Passing) {
            host.replace_body(Direction::Response, &[]);
        }
    }

    /// By a response's first chunk the outer instance has seen its head, and may have given a new
    /// instruction.
    fn state_for_chunk(&self, context: u32, state: Option<State>) -> State {
        let (target, end) = match state {
            Some(state @ (State::Relaying(..) | State::Relayed | State::Passing)) => return state,
            Some(State::HoldingRequest | State::Resumed { .. }) => return State::Passing,
            Some(State::AwaitingChunk(end)) => (self.instructed_target(), end),
            None => {
                let target = self.instructed_target().filter(|_| self.claim_stream(context));
                (target, ResponseEnd::default())
            }
        };
        target.map_or(State::Passing, |target| State::Relaying(target, end))
    }

    fn instructed_target(&self) -> Option<RelayTarget> {
        match Instruction::given(self.host())? {
            Instruction::Hold(target) => Some(target),
            Instruction::Pass => None,
        }
    }
}
