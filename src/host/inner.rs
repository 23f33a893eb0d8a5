//! The inner instance of paired mode. It has no logic of its own: it holds a request's head while
//! the outer instance reads the body, and reads a response's body while the outer one holds the head.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::calls::{self, Buffer, Direction, Frame, HeaderMap, Host, Operation, Verdict};
use super::pair::{self, InnerStream, Instruction, RelayTarget};
use super::platform::HostPlatform;
use super::queue::{LIVENESS_CHECK, Message, Resume};
use super::slot::{LIVENESS_TIMEOUT, WorkerSlot};
use crate::config::Config;
use crate::flows::{LocalReply, Platform};
use crate::state;
use crate::state::process::Process;
use crate::state::workers::WorkerRecord;

pub struct InnerRelay {
    platform: Rc<HostPlatform>,
    config: Config,
    slot: OnceCell<WorkerSlot>,
    has_met_outer: Cell<bool>,
    has_warned: Cell<bool>,
    /// A stream that is not here has had no instruction, but may get one with its response's head.
    streams: RefCell<FxHashMap<u32, State>>,
}

enum State {
    HoldingRequest(RelayTarget),
    /// The response has had no chunk yet. `body` goes into the request's next body callback.
    Resumed {
        body: Option<Vec<u8>>,
        relay: Option<RelayTarget>,
    },
    Relaying(RelayTarget),
    Passing,
}

impl InnerRelay {
    pub fn new(host: Rc<dyn Host>, config: Config) -> Self {
        let platform = HostPlatform::new(host);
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
            (Direction::Request, Frame::Body { .. }) => return self.write_request_body(context),
            (Direction::Response, Frame::Body { size, end }) => self.relay(context, size, end),
            (Direction::Response, Frame::Trailers) => self.relay(context, 0, true),
            _ => {}
        }
        Verdict::Continue
    }

    pub fn on_stream_closed(&self, context: u32) {
        self.streams.borrow_mut().remove(&context);
    }

    pub fn on_tick(&self) {
        self.host().set_tick_period(0);
        if let Some(slot) = self.slot.get() {
            slot.reclaim_from_silent();
        }
    }

    pub fn on_message(&self, message: &[u8]) {
        if let (LIVENESS_CHECK, Some(slot)) = (message, self.slot.get()) {
            WorkerRecord::update(self.host(), slot.id, |_| {});
        }
        let Some(Resume { context, edits, body, relay_response }) = state::decode(message) else {
            return;
        };
        match self.streams.borrow_mut().get_mut(&context) {
            Some(state @ &mut State::HoldingRequest(target)) => {
                let relay = relay_response.then_some(target);
                *state = State::Resumed { body: body.map(Vec::from), relay };
            }
            _ => return,
        }
        if self.host().select_context(context) {
            let edit = Operation::EditHeaders(Direction::Request, edits);
            self.perform(context, vec![edit, Operation::Resume(Direction::Request)]);
        }
    }

    fn on_request(&self, context: u32) -> Verdict {
        let Some(instruction) = Instruction::given(self.host()) else {
            return self.on_request_without_instruction();
        };
        self.has_met_outer.set(true);
        let Instruction::Hold(target) = instruction else { return Verdict::Continue };
        if !self.claim_stream(context) {
            self.streams.borrow_mut().insert(context, State::Passing);
            return Verdict::Continue;
        }
        self.streams.borrow_mut().insert(context, State::HoldingRequest(target));
        Verdict::Pause
    }

    /// Returns false if the inner instance of another pair in the chain already serves the stream.
    fn claim_stream(&self, context: u32) -> bool {
        if InnerStream::announced(self.host()).is_some() {
            return false;
        }
        let slot = self.slot.get_or_init(|| {
            self.host().set_tick_period(LIVENESS_TIMEOUT);
            WorkerSlot::claim(&self.platform)
        });
        InnerStream { queue: slot.queue, context }.announce(self.host());
        true
    }

    fn on_request_without_instruction(&self) -> Verdict {
        if self.has_met_outer.get() {
            return Verdict::Continue;
        }
        let request = self.host().headers(HeaderMap::Stream(Direction::Request));
        if !pair::always_has_instruction(&request)
            || self.config.endpoint(&request, || self.platform.route_name()).is_none()
        {
            return Verdict::Continue;
        }
        if !self.has_warned.replace(true) {
            self.platform.warn(pair::NO_OUTER);
        }
        self.host().send_http_response(&LocalReply::internal_error(pair::NO_OUTER));
        Verdict::Pause
    }

    /// Envoy calls this on resuming, with a buffer that may then grow to any size.
    fn write_request_body(&self, context: u32) -> Verdict {
        let body = match self.streams.borrow_mut().get_mut(&context) {
            Some(State::Resumed { body, .. }) => body.take(),
            _ => None,
        };
        let write = body.map(|body| Operation::ReplaceBody(Direction::Request, body));
        if self.perform(context, Vec::from_iter(write)) {
            Verdict::Continue
        } else {
            Verdict::Pause
        }
    }

    fn relay(&self, context: u32, size: usize, end: bool) {
        let Some(RelayTarget { queue, exchange }) = self.relay_target(context) else { return };
        let bytes = &self.host().read(Buffer::Stream(Direction::Response), size);
        self.host().enqueue(queue, &state::encode(&Message::Chunk { exchange, bytes, end }));
        if size > 0 {
            self.host().replace_body(Direction::Response, &[]);
        }
    }

    /// By a response's first chunk the outer instance has seen its head, and may have given a new
    /// instruction.
    fn relay_target(&self, context: u32) -> Option<RelayTarget> {
        let mut streams = self.streams.borrow_mut();
        let target = match streams.get(&context) {
            Some(State::Relaying(target)) => return Some(*target),
            Some(State::Passing) => return None,
            Some(State::HoldingRequest(_) | State::Resumed { relay: None, .. }) => None,
            Some(State::Resumed { .. }) => self.instructed_target(),
            None => self.instructed_target().filter(|_| self.claim_stream(context)),
        };
        streams.insert(context, target.map_or(State::Passing, State::Relaying));
        target
    }

    fn instructed_target(&self) -> Option<RelayTarget> {
        match Instruction::given(self.host())? {
            Instruction::Hold(target) => Some(target),
            Instruction::Pass => None,
        }
    }

    fn perform(&self, context: u32, operations: Vec<Operation>) -> bool {
        calls::perform(self.host(), operations, &|| self.streams.borrow().contains_key(&context))
    }
}
