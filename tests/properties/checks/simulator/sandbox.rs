//! Envoy's side of one Wasm VM on one worker: its contexts, its ticks and its host calls.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use mcp_bridge::flows::{Callout, LocalReply};
use mcp_bridge::host::{Buffer, Direction, HeaderMap, Host, Severity, Vm};
use mcp_bridge::protocol::http::{HeaderEdit, Headers};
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
    /// What is done once the running callback has returned.
    deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    configuration: RefCell<String>,
    callout_response: RefCell<Option<Response>>,
}

#[derive(Default)]
struct Root {
    tick_period: Millis,
    next_tick: Option<Millis>,
    has_put_off_shutdown: bool,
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
    pub fn call<T>(&self, callback: impl FnOnce(&Vm) -> T) -> Option<T> {
        let sandbox = self.sandbox.upgrade().filter(|sandbox| sandbox.has_context(self.id))?;
        let outer = sandbox.selected.replace(self.id);
        let outcome = callback(&*sandbox.vm.upgrade()?);
        sandbox.selected.set(outer);
        while let Some(action) = sandbox.next_deferred() {
            action();
        }
        Some(outcome)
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
        context.call(|vm| vm.on_stream_created(context.id, self.id));
        context
    }

    pub fn close_stream(&self) {
        assert_ne!(self.call(|vm| vm.on_done(self.id)), Some(false), "a stream must end at once");
        self.sandbox().streams.borrow_mut().remove(&self.id);
    }

    pub fn has_streams(&self) -> bool {
        self.sandbox().streams.borrow().values().any(|stream| stream.root == self.id)
    }

    pub fn shut_down(&self) {
        let sandbox = self.sandbox();
        match self.call(|vm| vm.on_done(self.id)) {
            Some(false) => {
                sandbox.process.reach("shutdown put off");
                sandbox.edit_root(self.id, |root| root.has_put_off_shutdown = true);
            }
            _ => _ = sandbox.roots.borrow_mut().remove(&self.id),
        }
    }

    pub fn give_callout_response(&self, token: u32, response: Response) {
        let size = (response.close == Close::Ends).then_some(response.body.len());
        self.sandbox().callout_response.replace(Some(response));
        self.call(|vm| vm.on_callout_response(self.id, token, size));
        self.sandbox().callout_response.take();
    }
}

impl Sandbox {
    /// The VM owns its sandbox.
    pub fn start(process: &Rc<Process>, worker: usize, vm_id: usize) -> (Rc<Vm>, Rc<Self>) {
        let mut started = None;
        let vm = Rc::new_cyclic(|vm| {
            let sandbox = Rc::new_cyclic(|this| Self {
                worker,
                process: Rc::clone(process),
                vm_id,
                vm: vm.clone(),
                this: this.clone(),
                has_trapped: Cell::new(false),
                last_id: Cell::new(0),
                roots: RefCell::default(),
                streams: RefCell::default(),
                selected: Cell::new(0),
                deferred: RefCell::default(),
                configuration: RefCell::default(),
                callout_response: RefCell::default(),
            });
            Vm::new(started.insert(sandbox).clone())
        });
        (vm, started.expect("just made"))
    }

    pub fn configure(&self, configuration: String) -> Context {
        let (root, size) = (self.context(self.next_id()), configuration.len());
        self.roots.borrow_mut().insert(root.id, Root::default());
        self.configuration.replace(configuration);
        assert_eq!(root.call(|vm| vm.on_configure(root.id, size)), Some(true));
        root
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
                self.context(id).call(|vm| vm.on_tick(id));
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

    /// The VM cannot know which write will re-enter it, so each one does: a stream that has had no
    /// frame is closed. That changes nothing, but panics if the VM has left its state borrowed.
    fn check_that_reentry_is_safe(&self) {
        let (vm, unused) = (self.vm.upgrade().expect("a running VM"), u32::MAX);
        vm.on_stream_created(unused, self.selected_root());
        vm.on_done(unused);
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

    fn random(&self) -> [u8; 16] {
        self.process.random()
    }

    fn log(&self, severity: Severity, message: &str) {
        assert_eq!(severity, Severity::Warning, "{message}");
        assert!(!message.contains(super::SECRET), "a credential is logged: {message}");
    }

    fn define_metric(&self, name: &str, is_gauge: bool) -> Option<u32> {
        Some(self.process.define_metric(name, is_gauge))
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
        let root = self.roots.borrow_mut().remove(&self.selected.get());
        assert!(root.is_some_and(|root| root.has_put_off_shutdown));
    }

    fn register_queue(&self, name: &str) -> Option<u32> {
        Some(self.process.register_queue(self.vm_id, name, self.context(self.selected_root())))
    }

    fn enqueue(&self, queue: u32, message: &[u8]) {
        self.process.enqueue(queue, message);
    }

    fn dequeue(&self, queue: u32) -> Option<Vec<u8>> {
        self.process.dequeue(queue)
    }

    fn dispatch_http_call(&self, callout: &Callout) -> Option<u32> {
        assert!(!callout.cluster.is_empty(), "an exchange lost its cluster with its stream");
        assert!(callout.timeout > 0, "Envoy takes 0 for no timeout");
        let (root, token) = (self.context(self.selected_root()), self.next_id());
        let dispatch = Dispatch { root, token, callout: callout.clone() };
        self.process.dispatched.borrow_mut().push(dispatch);
        Some(token)
    }

    fn select_context(&self, context: u32) -> bool {
        let exists = self.has_context(context);
        if exists {
            self.selected.set(context);
        }
        exists
    }

    fn property(&self, path: &[&str]) -> Option<Vec<u8>> {
        self.selected_stream()?.0.property(&path.join("/"))
    }

    fn set_property(&self, name: &str, value: &[u8]) {
        self.stream().0.set_property(name, value);
    }

    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>> {
        self.headers(map).get(name).map(Vec::from)
    }

    fn headers(&self, map: HeaderMap) -> Headers {
        let HeaderMap::Stream(direction) = map else {
            return self.callout_response.borrow().as_ref().expect("a response").head.clone();
        };
        let (stream, filter) = self.stream();
        stream.with_head(direction, filter, |head| head.clone())
    }

    fn edit_header(&self, direction: Direction, edit: &HeaderEdit) -> bool {
        let (stream, filter) = self.stream();
        let edits = std::slice::from_ref(edit);
        stream.with_head(direction, filter, |head| *head = std::mem::take(head).edited(edits));
        true
    }

    fn read(&self, buffer: Buffer, size: usize) -> Vec<u8> {
        match buffer {
            _ if size == 0 => Vec::new(),
            Buffer::PluginConfiguration => self.configuration.borrow().as_bytes()[..size].to_vec(),
            Buffer::CalloutResponse => {
                self.callout_response.borrow().as_ref().expect("a response").body[..size].to_vec()
            }
            Buffer::Stream(direction) => {
                let (stream, filter) = self.stream();
                stream.read_body(direction, filter, size)
            }
        }
    }

    fn replace_body(&self, direction: Direction, body: &[u8]) {
        if !body.is_empty() {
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
