//! Envoy's side of one Wasm VM on one worker: its contexts, its ticks and its host calls.
//!
//! It also panics wherever the `proxy-wasm` crate would.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use mcp_bridge::flows::{Callout, LocalReply};
use mcp_bridge::host::{Direction, Filter, Host};
use mcp_bridge::protocol::http::{HeaderEdit, Headers};
use mcp_bridge::runtime::stats::StatKind;
use mcp_bridge::state::{Millis, Store};

use super::filter_manager::FilterManager;
use super::process::{Dispatch, Process};
use super::server::{Close, Response};

/// A root context or a stream's.
#[derive(Clone)]
pub struct Context {
    pub sandbox: Weak<Sandbox>,
    pub id: u32,
}

/// The VM's memory: the filter of each root context.
pub type Vm = RefCell<BTreeMap<u32, Filter>>;

/// The crate keeps its table of streams borrowed during every other callback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callback {
    TickOrQueue,
    Other,
}

pub struct Sandbox {
    pub worker: usize,
    process: Rc<Process>,
    vm_id: usize,
    vm: Weak<Vm>,
    this: Weak<Self>,
    has_trapped: Cell<bool>,
    /// Contexts and callouts are numbered from this.
    last_id: Cell<u32>,
    roots: RefCell<BTreeMap<u32, Root>>,
    streams: RefCell<BTreeMap<u32, StreamContext>>,
    selected: Cell<u32>,
    running: Cell<Option<Callback>>,
    /// What is done once the running callback has returned.
    deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    callout_response: RefCell<Option<Response>>,
}

#[derive(Default)]
struct Root {
    tick_period: Millis,
    next_tick: Option<Millis>,
    has_put_off_shutdown: bool,
    has_finished_shutdown: bool,
}

#[derive(Clone)]
struct StreamContext {
    root: u32,
    stream: Weak<FilterManager>,
    /// The filter's place in the chain.
    filter: usize,
}

impl Context {
    /// Runs a callback, and then what it has deferred. `None` if the context or its VM is gone.
    pub fn call<T>(&self, kind: Callback, callback: impl FnOnce(&Filter) -> T) -> Option<T> {
        let sandbox = self.sandbox.upgrade().filter(|sandbox| sandbox.has_context(self.id))?;
        let (outer, outer_kind) =
            (sandbox.selected.replace(self.id), sandbox.running.replace(Some(kind)));
        assert!(outer_kind != Some(Callback::Other), "the crate cannot be re-entered here");
        let filter = sandbox.vm.upgrade()?.borrow()[&sandbox.selected_root()].clone();
        let outcome = callback(&filter);
        sandbox.selected.set(outer);
        sandbox.running.set(outer_kind);
        while let Some(action) = sandbox.next_deferred() {
            action();
        }
        Some(outcome)
    }

    pub fn wake_up(&self, queue: u32) {
        // Envoy finds a queue's VM through its configuration, which may be gone by now.
        let is_shutting_down = |root: &Root| root.has_put_off_shutdown;
        if !self.sandbox().roots.borrow().get(&self.id).is_some_and(is_shutting_down) {
            self.call(Callback::TickOrQueue, |filter| filter.on_queue_ready(queue));
        }
    }

    pub fn exists(&self) -> bool {
        self.sandbox.upgrade().is_some_and(|sandbox| sandbox.has_context(self.id))
    }

    pub fn sandbox(&self) -> Rc<Sandbox> {
        self.sandbox.upgrade().expect("every VM is kept until the run ends")
    }

    pub fn create_stream(&self, stream: Weak<FilterManager>, filter: usize) -> Self {
        let sandbox = self.sandbox();
        let context = sandbox.context(sandbox.next_id());
        let entry = StreamContext { root: self.id, stream, filter };
        sandbox.streams.borrow_mut().insert(context.id, entry);
        context
    }

    pub fn close_stream(&self) {
        self.call(Callback::Other, |filter| filter.on_stream_closed(self.id));
        self.sandbox().streams.borrow_mut().remove(&self.id);
    }

    pub fn has_streams(&self) -> bool {
        self.sandbox().streams.borrow().values().any(|stream| stream.root == self.id)
    }

    pub fn shut_down(&self) {
        let sandbox = self.sandbox();
        match self.call(Callback::Other, Filter::on_shutdown) {
            Some(false) => {
                sandbox.process.reach("shutdown put off");
                sandbox.edit_root(self.id, |root| root.has_put_off_shutdown = true);
            }
            _ => sandbox.delete_root(self.id),
        }
    }

    pub fn give_callout_response(&self, token: u32, response: Response) {
        let size = (response.close == Close::Ends).then_some(response.body.len());
        self.sandbox().callout_response.replace(Some(response));
        self.call(Callback::Other, |filter| filter.on_callout_response(token, size));
        self.sandbox().callout_response.take();
    }
}

impl Sandbox {
    /// The VM's filters own its sandbox.
    pub fn start(process: &Rc<Process>, worker: usize, vm_id: usize) -> (Rc<Vm>, Rc<Self>) {
        super::log::install();
        let vm = Rc::default();
        let sandbox = Rc::new_cyclic(|this| Self {
            worker,
            process: Rc::clone(process),
            vm_id,
            vm: Rc::downgrade(&vm),
            this: this.clone(),
            has_trapped: Cell::new(false),
            last_id: Cell::new(0),
            roots: RefCell::default(),
            streams: RefCell::default(),
            selected: Cell::new(0),
            running: Cell::new(None),
            deferred: RefCell::default(),
            callout_response: RefCell::default(),
        });
        (vm, sandbox)
    }

    pub fn configure(self: &Rc<Self>, configuration: String) -> Context {
        let root = self.context(self.next_id());
        self.roots.borrow_mut().insert(root.id, Root::default());
        self.selected.set(root.id);
        let filter = Filter::configure(self.clone(), root.id, configuration.as_bytes()).unwrap();
        self.vm.upgrade().expect("a running VM").borrow_mut().insert(root.id, filter);
        root
    }

    fn delete_root(&self, id: u32) {
        if self.roots.borrow_mut().remove(&id).is_some() {
            self.vm.upgrade().expect("a running VM").borrow_mut().remove(&id);
        }
    }

    /// No callback runs again. Returns the streams that were open.
    pub fn trap(&self) -> Vec<Rc<FilterManager>> {
        self.has_trapped.set(true);
        self.roots.take();
        self.streams.take().values().filter_map(|context| context.stream.upgrade()).collect()
    }

    pub fn has_trapped(&self) -> bool {
        self.has_trapped.get()
    }

    pub fn has_roots(&self) -> bool {
        !self.roots.borrow().is_empty()
    }

    pub fn next_tick(&self) -> Option<Millis> {
        self.roots.borrow().values().filter_map(|root| root.next_tick).min()
    }

    pub fn tick_where_due(&self) {
        let now = self.now();
        let ids: Vec<_> = self.roots.borrow().keys().copied().collect();
        for id in ids {
            if self.roots.borrow()[&id].next_tick.is_some_and(|at| at <= now) {
                self.edit_root(id, |root| root.next_tick = Some(now + root.tick_period));
                self.context(id).call(Callback::TickOrQueue, Filter::on_tick);
                if self.roots.borrow()[&id].has_finished_shutdown {
                    self.delete_root(id);
                }
            }
        }
    }

    fn next_id(&self) -> u32 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    fn context(&self, id: u32) -> Context {
        Context { sandbox: self.this.clone(), id }
    }

    fn has_context(&self, id: u32) -> bool {
        self.roots.borrow().contains_key(&id) || self.streams.borrow().contains_key(&id)
    }

    fn edit_root(&self, id: u32, edit: impl FnOnce(&mut Root)) {
        edit(self.roots.borrow_mut().get_mut(&id).expect("a root context"));
    }

    fn selected_root(&self) -> u32 {
        let selected = self.selected.get();
        self.streams.borrow().get(&selected).map_or(selected, |stream| stream.root)
    }

    fn selected_stream(&self) -> Option<(Rc<FilterManager>, usize)> {
        let context = self.streams.borrow().get(&self.selected.get())?.clone();
        Some((context.stream.upgrade()?, context.filter))
    }

    fn stream(&self) -> (Rc<FilterManager>, usize) {
        self.selected_stream().expect("a call on a stream, while no open stream is selected")
    }

    fn defer(&self, action: impl FnOnce(&FilterManager, usize) + 'static) {
        let (stream, filter) = self.stream();
        self.deferred.borrow_mut().push_back(Box::new(move || action(&stream, filter)));
    }

    fn next_deferred(&self) -> Option<Box<dyn FnOnce()>> {
        self.deferred.borrow_mut().pop_front()
    }

    /// The VM cannot know which late write will re-enter it, so each one does: a stream that has
    /// had no frame is closed. That changes nothing, but panics if any state is left borrowed.
    fn check_that_reentry_is_safe(&self) {
        let vm = self.vm.upgrade().expect("a running VM");
        vm.borrow()[&self.selected_root()].on_stream_closed(u32::MAX);
    }
}

impl Store for Sandbox {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        self.process.stores[self.vm_id].get(key)
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        // A VM that has trapped is dropped when the run ends, but no destructor may take effect.
        self.has_trapped() || self.process.stores[self.vm_id].set(key, value, version)
    }
}

impl Host for Sandbox {
    fn now(&self) -> Millis {
        self.process.now.get()
    }

    fn random_seed(&self) -> Option<[u8; 32]> {
        [self.process.random(), self.process.random()].concat().try_into().ok()
    }

    fn define_metric(&self, name: &str, kind: StatKind) -> Option<u32> {
        Some(self.process.define_metric(name, kind == StatKind::Gauge))
    }

    fn increment_metric(&self, metric: u32, change: i64) {
        if !self.has_trapped() {
            self.process.increment_metric(metric, change);
        }
    }

    fn record_metric(&self, metric: u32, value: u64) {
        if !self.has_trapped() {
            self.process.record_metric(metric, value);
        }
    }

    fn set_tick_period(&self, period: Millis) {
        self.edit_root(self.selected_root(), |root| {
            root.tick_period = period;
            root.next_tick = (period > 0).then(|| self.now() + period);
        });
    }

    fn finish_shutdown(&self) {
        self.edit_root(self.selected.get(), |root| {
            assert!(root.has_put_off_shutdown && !root.has_finished_shutdown);
            root.has_finished_shutdown = true;
        });
    }

    fn register_queue(&self, name: &str) -> Option<u32> {
        Some(self.process.register_queue(self.vm_id, name, self.context(self.selected_root())))
    }

    fn enqueue(&self, queue: u32, message: &[u8]) {
        assert!(!message.is_empty(), "the crate reads an empty message as none");
        self.process.enqueue(queue, message);
    }

    fn dequeue(&self, queue: u32) -> Option<Vec<u8>> {
        self.process.dequeue(queue)
    }

    fn dispatch_http_call(&self, callout: &Callout) -> Option<u32> {
        assert!(!callout.cluster.is_empty(), "an exchange lost its cluster with its stream");
        let is_roots = self.running.get() == Some(Callback::TickOrQueue);
        assert!(is_roots, "the crate would give the response to a stream");
        assert!(callout.timeout > 0, "Envoy takes 0 for no timeout");
        // This Envoy has no cluster that leads back to its listener.
        if callout.cluster == mcp_bridge::state::hop::CLUSTER {
            return None;
        }
        let (root, token) = (self.context(self.selected_root()), self.next_id());
        let dispatch = Dispatch { root, token, callout: callout.clone() };
        self.process.dispatched.borrow_mut().push(dispatch);
        Some(token)
    }

    fn callout_response(&self, body_size: usize) -> (Headers, Vec<u8>) {
        let response = self.callout_response.take().expect("a response");
        (response.head, response.body[..body_size].to_vec())
    }

    fn select_context(&self, context: u32) -> bool {
        let exists = self.has_context(context);
        if exists {
            self.selected.set(context);
        }
        exists
    }

    fn property(&self, path: &[&str]) -> Option<Vec<u8>> {
        self.selected_stream()?.0.property(&path.join("/")).filter(|value| !value.is_empty())
    }

    fn set_property(&self, name: &str, value: &[u8]) {
        self.stream().0.set_property(name, value);
    }

    fn header(&self, direction: Direction, name: &str) -> Option<Vec<u8>> {
        self.headers(direction).get(name).map(Vec::from)
    }

    fn headers(&self, direction: Direction) -> Headers {
        let (stream, filter) = self.stream();
        stream.with_head(direction, filter, |head| head.clone())
    }

    fn edit_headers(&self, direction: Direction, edits: &[HeaderEdit]) {
        let (stream, filter) = self.stream();
        if !edits.is_empty() {
            stream.with_head(direction, filter, |head| *head = std::mem::take(head).edited(edits));
        }
    }

    fn read_body(&self, direction: Direction, size: usize) -> Vec<u8> {
        let (stream, filter) = self.stream();
        if size == 0 { Vec::new() } else { stream.read_body(direction, filter, size) }
    }

    fn replace_body(&self, direction: Direction, body: &[u8]) {
        if self.running.get() == Some(Callback::TickOrQueue) {
            self.check_that_reentry_is_safe();
        }
        let (stream, filter) = self.stream();
        stream.replace_body(direction, filter, body);
    }

    fn resume(&self, direction: Direction) {
        self.defer(move |stream, filter| stream.resume(direction, filter));
    }

    fn reset(&self) {
        self.defer(|stream, _| stream.close());
    }

    fn send_http_response(&self, reply: &LocalReply) {
        let reply = reply.clone();
        self.defer(move |stream, _| stream.send_local_reply(reply, "mcp_bridge"));
    }
}
