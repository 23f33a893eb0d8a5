//! One HTTP stream on its way through Envoy's filter chain, which holds one or two Wasm filters.
//!
//! Callbacks nest here as they do in Envoy. Where Envoy would touch freed memory or silently lose
//! a write, this panics.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use mcp_bridge::flows::LocalReply;
use mcp_bridge::host::Direction::{self, Request, Response};
use mcp_bridge::host::{Frame, Verdict};
use mcp_bridge::protocol::http::{self, Headers};

use super::process::Process;
use super::sandbox::{Callback, Context};

const BACKEND_LATENCY: &str = "response/backend_latency";
pub const CODE_DETAILS: &str = "response/code_details";

/// What a peer sends.
pub enum Part {
    Head {
        head: Headers,
        end: bool,
    },
    Chunk {
        bytes: Vec<u8>,
        end: bool,
    },
    Trailers,
    /// An empty last chunk, from which a neighbour has moved the end to trailers of its own.
    EndWithAddedTrailers,
}

/// What has come out of the chain.
#[derive(Clone, Default)]
pub struct Received {
    pub head: Option<Headers>,
    pub body: Vec<u8>,
    pub is_complete: bool,
}

pub struct FilterManager {
    process: Rc<Process>,
    /// In the order in which a request meets them.
    filters: Vec<Context>,
    buffer_limit: usize,
    request: RefCell<Half>,
    response: RefCell<Half>,
    properties: RefCell<BTreeMap<String, Vec<u8>>>,
    is_closed: Cell<bool>,
    /// Envoy keeps a local reply back until a callback of the request has returned.
    is_in_request_callback: Cell<bool>,
    prepared_reply: Cell<Option<(LocalReply, &'static str)>>,
}

/// One direction of the stream.
#[derive(Default)]
struct Half {
    head: Option<Headers>,
    /// The chunk that is going through the chain.
    chunk: Vec<u8>,
    /// All filters share it.
    buffer: Option<Vec<u8>>,
    /// Passing the limit fails the stream. Otherwise it only slows the sender down.
    is_limit_fatal: bool,
    is_over_limit: bool,
    has_sender_ended: bool,
    has_trailers: bool,
    /// In the order in which this direction meets them.
    filters: Vec<FilterState>,
    received: Received,
}

#[derive(Clone, Copy, Default)]
struct FilterState {
    iteration: Iteration,
    has_passed_head: bool,
    has_seen_end: bool,
    /// Its last verdict on a chunk was `Pause`.
    is_buffering: bool,
    body: BodyPointer,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Iteration {
    #[default]
    Continue,
    Stop,
    StopAll,
}

/// What a filter's calls on the body act on, while it is not buffering.
#[derive(Clone, Copy, Default)]
enum BodyPointer {
    #[default]
    Null,
    To(Data),
    Dangling,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Data {
    Chunk,
    Buffer,
}

/// Who has put bytes into the buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Peer,
    Filter,
}

impl Half {
    fn bytes(&mut self, data: Data) -> &mut Vec<u8> {
        match data {
            Data::Chunk => &mut self.chunk,
            Data::Buffer => self.buffer.get_or_insert_default(),
        }
    }

    fn body_of(&self, place: usize) -> Option<Data> {
        match self.filters[place] {
            FilterState { is_buffering: true, .. } => Some(Data::Buffer),
            FilterState { body: BodyPointer::To(data), .. } => Some(data),
            FilterState { body: BodyPointer::Null, .. } => None,
            _ => panic!("use after free: the body is touched after its chunk was discarded"),
        }
    }
}

/// What the connections do.
impl FilterManager {
    pub fn new(process: &Rc<Process>, roots: &[Context], buffer_limit: usize) -> Rc<Self> {
        let half = || {
            let filters = vec![FilterState::default(); roots.len()];
            RefCell::new(Half { filters, ..Half::default() })
        };
        Rc::new_cyclic(|this| Self {
            process: Rc::clone(process),
            filters: (roots.iter().enumerate())
                .map(|(filter, root)| root.create_stream(this.clone(), filter))
                .collect(),
            buffer_limit,
            request: half(),
            response: half(),
            properties: RefCell::default(),
            is_closed: Cell::new(false),
            is_in_request_callback: Cell::new(false),
            prepared_reply: Cell::new(None),
        })
    }

    pub fn receive(&self, direction: Direction, part: Part) {
        let mut half = self.half(direction);
        match part {
            Part::Head { head, end } => {
                (half.head, half.has_sender_ended) = (Some(head), end);
                drop(half);
                self.pass_head(direction, 0, end);
            }
            Part::Chunk { bytes, end } => {
                (half.chunk, half.has_sender_ended) = (bytes, end);
                drop(half);
                self.pass_data(direction, 0, Data::Chunk, end);
            }
            Part::Trailers => {
                (half.has_trailers, half.has_sender_ended) = (true, true);
                drop(half);
                self.pass_trailers(direction, 0);
            }
            Part::EndWithAddedTrailers => {
                (half.chunk, half.has_trailers, half.has_sender_ended) = (Vec::new(), true, true);
                drop(half);
                // Otherwise the trailers wait for the filter that has stopped the chunk to resume.
                match (self.pass_data(direction, 0, Data::Chunk, false), direction) {
                    (Iteration::Continue, _) | (Iteration::Stop, Request) => {
                        self.pass_trailers(direction, 0);
                    }
                    _ => self.process.reach("hidden trailers"),
                }
            }
        }
    }

    pub fn received(&self, direction: Direction) -> RefMut<'_, Received> {
        RefMut::map(self.half(direction), |half| &mut half.received)
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.get()
    }

    /// Whether a response has begun, from the server or in its place.
    pub fn has_response(&self) -> bool {
        self.response.borrow().head.is_some()
    }

    pub fn has_server_ended(&self) -> bool {
        self.response.borrow().has_sender_ended
    }

    pub fn close(&self) {
        if !self.is_closed.replace(true) {
            self.filters.iter().for_each(Context::close_stream);
        }
    }
}

/// What the filters do. `filter` is a place in the request's order.
impl FilterManager {
    pub fn property(&self, path: &str) -> Option<Vec<u8>> {
        if path == BACKEND_LATENCY {
            return self.has_server_ended().then(|| vec![1]);
        }
        self.properties.borrow().get(path).cloned()
    }

    pub fn set_property(&self, path: &str, value: &[u8]) {
        self.properties.borrow_mut().insert(path.to_owned(), value.to_vec());
    }

    pub fn with_head<T>(
        &self,
        direction: Direction,
        filter: usize,
        action: impl FnOnce(&mut Headers) -> T,
    ) -> T {
        let half = &mut *self.half(direction);
        let has_passed = half.filters[self.place(direction, filter)].has_passed_head;
        assert!(!has_passed, "the {direction:?}'s head is touched after it has gone on");
        action(half.head.as_mut().expect("the head is touched before it has come"))
    }

    pub fn read_body(&self, direction: Direction, filter: usize, size: usize) -> Vec<u8> {
        let mut half = self.half(direction);
        let data = half.body_of(self.place(direction, filter)).expect("a body to read");
        half.bytes(data)[..size].to_vec()
    }

    pub fn replace_body(&self, direction: Direction, filter: usize, body: &[u8]) {
        let mut half = self.half(direction);
        let data = half.body_of(self.place(direction, filter)).expect("a body to write to");
        *half.bytes(data) = body.to_vec();
        if data == Data::Buffer {
            half.is_over_limit = false;
            drop(half);
            self.check_limit(direction, Writer::Filter);
            if !self.is_open() {
                self.process.reach("re-entry");
            }
        }
    }

    pub fn resume(&self, direction: Direction, filter: usize) {
        self.continue_from(direction, self.place(direction, filter));
    }

    pub fn send_local_reply(&self, reply: LocalReply, details: &str) {
        if !self.is_open() {
            return;
        }
        self.set_property(CODE_DETAILS, details.as_bytes());
        let LocalReply { status, headers, body } = reply;
        let head = headers
            .with(http::STATUS, status.to_string())
            .with(http::CONTENT_LENGTH, body.len().to_string());
        if !self.has_response() {
            self.receive(Response, Part::Head { head, end: body.is_empty() });
            if !body.is_empty() {
                self.receive(Response, Part::Chunk { bytes: body, end: true });
            }
            return;
        }
        // Once a response has entered the chain, a local reply skips the filters.
        if self.received(Response).head.is_none() {
            *self.received(Response) = Received { head: Some(head), body, is_complete: true };
        }
        self.close();
    }
}

/// Iteration. `place` is in the direction's own order.
impl FilterManager {
    fn half(&self, direction: Direction) -> RefMut<'_, Half> {
        match direction {
            Request => self.request.borrow_mut(),
            Response => self.response.borrow_mut(),
        }
    }

    fn state(&self, direction: Direction, place: usize) -> RefMut<'_, FilterState> {
        RefMut::map(self.half(direction), |half| &mut half.filters[place])
    }

    /// Turns one direction's order into the other's.
    fn place(&self, direction: Direction, filter: usize) -> usize {
        match direction {
            Request => filter,
            Response => self.filters.len() - 1 - filter,
        }
    }

    /// The server answers only a whole request, so any earlier response is a local reply.
    fn is_aborted(&self, direction: Direction) -> bool {
        !self.is_open() || (direction == Request && self.has_response())
    }

    /// `None` if the direction has been aborted, before the callback or by it.
    fn call(&self, direction: Direction, place: usize, frame: Frame) -> Option<Verdict> {
        let context = &self.filters[self.place(direction, place)];
        if self.is_aborted(direction) {
            return None;
        }
        let verdict = context.call(Callback::Other, |filter| {
            self.is_in_request_callback.set(direction == Request);
            let verdict = filter.on_frame(context.id, direction, frame);
            self.is_in_request_callback.set(false);
            verdict
        });
        if let Some((reply, details)) = self.prepared_reply.take() {
            self.send_local_reply(reply, details);
        }
        verdict.filter(|_| !self.is_aborted(direction))
    }

    fn pass_head(&self, direction: Direction, from: usize, end: bool) {
        for place in from..self.filters.len() {
            self.state(direction, place).has_seen_end = end;
            let Some(verdict) = self.call(direction, place, Frame::Head { end }) else { return };
            let mut state = self.state(direction, place);
            if verdict != Verdict::Continue {
                // Only single mode is loaded with `allow_on_headers_stop_iteration`.
                let has_flag = self.filters.len() == 1;
                state.iteration = if has_flag { Iteration::Stop } else { Iteration::StopAll };
                return;
            }
            state.has_passed_head = true;
        }
        let head = self.half(direction).head.clone();
        self.received(direction).head = head;
        self.end_if(direction, end);
    }

    /// Says how the data was stopped, if it was.
    fn pass_data(&self, direction: Direction, from: usize, data: Data, end: bool) -> Iteration {
        for place in from..self.filters.len() {
            let state = *self.state(direction, place);
            if state.iteration == Iteration::StopAll {
                self.half(direction).is_limit_fatal = false;
                self.buffer(direction, data, Writer::Peer);
                return Iteration::StopAll;
            }
            if state.has_seen_end || !self.filter_data(direction, place, data, end) {
                let has_resumed = self.state(direction, place).iteration == Iteration::Continue;
                return if has_resumed { Iteration::StopAll } else { Iteration::Stop };
            }
        }
        if self.is_aborted(direction) {
            return Iteration::StopAll;
        }
        let mut half = self.half(direction);
        let bytes = std::mem::take(half.bytes(data));
        half.is_over_limit &= data != Data::Buffer;
        assert!(half.received.head.is_some(), "a chunk has overtaken its head");
        assert!(!half.received.is_complete || bytes.is_empty(), "a chunk follows the end");
        half.received.body.extend(bytes);
        drop(half);
        self.end_if(direction, end);
        Iteration::Continue
    }

    /// Says whether the data goes on to the next filter.
    fn filter_data(&self, direction: Direction, place: usize, data: Data, end: bool) -> bool {
        self.state(direction, place).has_seen_end = end;
        let shown = if self.state(direction, place).is_buffering { Data::Buffer } else { data };
        if self.state(direction, place).is_buffering {
            self.half(direction).is_limit_fatal = true;
            self.buffer(direction, data, Writer::Peer);
        }
        self.state(direction, place).body = BodyPointer::To(shown);
        let size = self.half(direction).bytes(shown).len();
        let Some(verdict) = self.call(direction, place, Frame::Body { size, end }) else {
            return false;
        };
        let mut state = self.state(direction, place);
        let was_stopped = state.iteration == Iteration::Stop;
        state.is_buffering = verdict == Verdict::Pause;
        if verdict == Verdict::Continue {
            state.body = BodyPointer::Null;
        } else {
            (state.body, state.iteration) = (BodyPointer::Dangling, Iteration::Stop);
        }
        drop(state);
        match verdict {
            Verdict::Continue if !was_stopped => return true,
            Verdict::Continue => {
                self.buffer(direction, data, Writer::Filter);
                self.continue_from(direction, place);
            }
            Verdict::Pause => {
                self.half(direction).is_limit_fatal = true;
                self.buffer(direction, data, Writer::Filter);
            }
            Verdict::Discard if end => _ = self.half(direction).bytes(Data::Buffer),
            Verdict::Discard => {}
        }
        false
    }

    fn pass_trailers(&self, direction: Direction, from: usize) {
        for place in from..self.filters.len() {
            if self.state(direction, place).iteration == Iteration::StopAll {
                return;
            }
            let Some(verdict) = self.call(direction, place, Frame::Trailers) else { return };
            if verdict != Verdict::Continue {
                self.state(direction, place).iteration = Iteration::Stop;
                return;
            }
            if self.state(direction, place).iteration == Iteration::Stop {
                return self.continue_from(direction, place);
            }
        }
        self.end_if(direction, !self.is_aborted(direction));
    }

    fn continue_from(&self, direction: Direction, place: usize) {
        if self.is_aborted(direction) {
            return;
        }
        let mut half = self.half(direction);
        assert!(half.head.is_some(), "the {direction:?} is resumed before it has begun");
        let before = half.filters[place];
        half.filters[place].iteration = Iteration::Continue;
        half.filters[place].has_passed_head = true;
        let (has_buffer, has_trailers) = (half.buffer.is_some(), half.has_trailers);
        let end = half.has_sender_ended && !has_trailers;
        drop(half);
        // A filter that has stopped all iteration has not seen the body yet.
        let next = if before.iteration == Iteration::StopAll { place } else { place + 1 };
        if !before.has_passed_head {
            self.pass_head(direction, place + 1, end && !has_buffer);
        }
        if has_buffer {
            self.pass_data(direction, next, Data::Buffer, end);
        }
        if has_trailers {
            self.pass_trailers(direction, next);
        }
    }

    fn buffer(&self, direction: Direction, data: Data, writer: Writer) {
        if data == Data::Chunk {
            let mut half = self.half(direction);
            let chunk = std::mem::take(&mut half.chunk);
            half.bytes(Data::Buffer).extend(chunk);
            drop(half);
            self.check_limit(direction, writer);
        }
    }

    fn check_limit(&self, direction: Direction, writer: Writer) {
        let mut half = self.half(direction);
        let size = half.bytes(Data::Buffer).len();
        let was_over = std::mem::replace(&mut half.is_over_limit, size > self.buffer_limit);
        if was_over || !half.is_over_limit || !half.is_limit_fatal {
            return;
        }
        let (status, details) = match direction {
            Request => {
                assert_eq!(self.filters.len(), 1, "paired mode carries a request of any size");
                (413, "request_payload_too_large")
            }
            Response => {
                let is_excused = writer == Writer::Peer || half.has_sender_ended;
                assert!(is_excused, "{size} bytes pass the buffer limit, and not as a last write");
                (500, "response_payload_too_large")
            }
        };
        drop(half);
        self.process.reach(details);
        let reply = LocalReply { status, headers: Headers::default(), body: details.into() };
        if self.is_in_request_callback.get() {
            return self.prepared_reply.set(Some((reply, details)));
        }
        self.send_local_reply(reply, details);
    }

    fn end_if(&self, direction: Direction, end: bool) {
        if !end {
            return;
        }
        let mut half = self.half(direction);
        let left = half.buffer.as_ref().map_or(0, Vec::len);
        assert_eq!(left, 0, "the {direction:?} has ended with a write left in Envoy's buffer");
        half.received.is_complete = true;
        drop(half);
        if direction == Response {
            self.close();
        }
    }
}
