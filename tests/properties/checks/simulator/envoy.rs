//! Two workers that run the module's real host layer, in virtual time.

use std::collections::BTreeSet;
use std::rc::Rc;

use mcp_bridge::protocol::http;
use mcp_bridge::state::Millis;
use serde_json::Value;

use super::super::Dice;
use super::filter_manager::FilterManager;
use super::process::{Dispatch, Process, WORKERS};
use super::sandbox::{Context, Sandbox, Vm};
use super::server::{Close, Request, Response, Server};
use super::stream::{Framing, Stream};

const ROUTE_TIMEOUT: Millis = 100_000;

/// Far more steps or ticks than any script needs at a stretch.
const MAX_STEPS: usize = 100_000;
const MAX_TICKS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Single,
    Paired,
    PairedInOneVm,
}

/// What the operator has chosen.
pub struct Deployment {
    pub mode: Mode,
    /// The plugin's configuration, but for its role.
    pub settings: Value,
    /// Each stream gets one of these, as it does from the filters of its route.
    pub buffer_limits: Vec<usize>,
    pub has_get_helper: bool,
}

pub struct Envoy<'a> {
    pub process: Rc<Process>,
    pub server: Server,
    pub streams: Vec<Stream>,
    /// The bodies of the responses to callouts, which an exchange may relay whatever they hold.
    pub callout_bodies: BTreeSet<Vec<u8>>,
    /// Every choice but where bodies are cut.
    pub dice: Dice<'a>,
    cuts: Dice<'a>,
    deployment: Deployment,
    /// Each worker's root contexts for new streams, in the order of the filter chain.
    chains: [Vec<Context>; WORKERS],
    /// Root contexts of earlier configurations, which are shut down when their streams have ended.
    draining: Vec<Context>,
    callouts: Vec<Flight>,
    vms: Vec<Rc<Vm>>,
    sandboxes: Vec<Rc<Sandbox>>,
}

struct Flight {
    root: Context,
    token: u32,
    response: Response,
    deadline: Millis,
}

/// Something that can happen at once.
#[derive(Clone, Copy)]
pub enum Step {
    WakeUp { worker: usize },
    Frame { stream: usize },
    CalloutResponse { flight: usize },
}

impl Mode {
    /// The role and the `vm_id` of each filter.
    fn filters(self) -> &'static [(&'static str, usize)] {
        match self {
            Self::Single => &[("single", 0)],
            Self::Paired => &[("outer", 0), ("inner", 1)],
            Self::PairedInOneVm => &[("outer", 0), ("inner", 0)],
        }
    }
}

/// Traffic and time.
impl<'a> Envoy<'a> {
    pub fn new(deployment: Deployment, server: Server, dice: Dice<'a>, cuts: Dice<'a>) -> Self {
        let mut envoy = Self {
            process: Rc::default(),
            server,
            streams: Vec::new(),
            callout_bodies: BTreeSet::new(),
            dice,
            cuts,
            deployment,
            chains: Default::default(),
            draining: Vec::new(),
            callouts: Vec::new(),
            vms: Vec::new(),
            sandboxes: Vec::new(),
        };
        envoy.process.now.set(1_800_000_000_000);
        envoy.reload(true);
        envoy
    }

    pub fn now(&self) -> Millis {
        self.process.now.get()
    }

    pub fn admit(&mut self, worker: usize, mut request: Request) {
        use Framing::{AddedTrailers, Http1, Http2, Http2WithTrailers};
        let framings = [Http1, Http2, Http1, Http2, Http2WithTrailers, AddedTrailers];
        let (client_framing, server_framing) =
            (self.dice.pick(&framings), self.dice.pick(&framings));
        if !request.body.is_empty() && !self.dice.one_in(4) {
            request.head.add(http::CONTENT_LENGTH, request.body.len().to_string());
        }
        let limit = self.dice.pick(&self.deployment.buffer_limits);
        let filters = FilterManager::new(&self.process, &self.chains[worker], limit);
        filters.set_property("source/address", self.dice.pick(&[b"192.0.2.1:1", b"192.0.2.2:1"]));
        let mut stream = Stream::new(filters, request, server_framing);
        stream.begin(self.deployment.has_get_helper, client_framing, &mut self.cuts);
        self.streams.push(stream);
        self.follow_through();
    }

    pub fn steps(&self) -> Vec<Step> {
        let wake_ups = self.process.wake_ups.borrow();
        let workers = ready(wake_ups.iter().map(|posted| !posted.is_empty()));
        let streams = ready(self.streams.iter().map(Stream::can_step));
        let flights = ready(self.callouts.iter().map(|flight| flight.response.is_over()));
        (workers.map(|worker| Step::WakeUp { worker }))
            .chain(streams.map(|stream| Step::Frame { stream }))
            .chain(flights.map(|flight| Step::CalloutResponse { flight }))
            .collect()
    }

    pub fn take(&mut self, step: Step) {
        match step {
            Step::WakeUp { worker } => {
                let posted = self.process.wake_ups.borrow_mut()[worker].pop_front();
                let (root, queue) = posted.expect("a wake-up");
                root.wake_up(queue);
            }
            Step::Frame { stream } => self.streams[stream].step(),
            Step::CalloutResponse { flight } => {
                let Flight { root, token, response, .. } = self.callouts.remove(flight);
                root.give_callout_response(token, response);
            }
        }
        self.follow_through();
    }

    /// Takes the steps that are `wanted` until none is left.
    pub fn settle(&mut self, wanted: impl Fn(Step) -> bool) {
        for _ in 0..MAX_STEPS {
            let Some(step) = self.steps().into_iter().find(|&step| wanted(step)) else { return };
            self.take(step);
        }
        panic!("the exchanges keep each other busy for ever");
    }

    pub fn disconnect(&mut self, stream: usize) {
        self.streams[stream].close();
        self.follow_through();
    }

    pub fn continue_stream(&mut self, stream: usize) {
        let (events, close) = self.server.more(&mut self.dice);
        self.streams[stream].hear_more(events.as_bytes(), close, &mut self.cuts);
    }

    /// Lets time pass. Peers may be as slow as they like, but a queue is never slower than a timer.
    pub fn advance(&mut self, span: Millis) {
        let end = self.now() + span;
        for _ in 0..MAX_TICKS {
            self.settle(|step| matches!(step, Step::WakeUp { .. }));
            let Some(now) = self.next_deadline().filter(|&next| next <= end) else {
                return self.process.now.set(end);
            };
            self.process.now.set(now);
            while let Some(flight) = self.callouts.iter().position(|each| each.deadline <= now) {
                self.callouts[flight].response.close = Close::Breaks;
                self.take(Step::CalloutResponse { flight });
            }
            for stream in &mut self.streams {
                if stream.route_deadline.take_if(|at| *at <= now).is_some() {
                    stream.time_out();
                }
            }
            self.sandboxes.iter().for_each(|sandbox| sandbox.tick_where_due());
            self.follow_through();
        }
        panic!("a timer spins");
    }

    pub fn has_traffic(&self) -> bool {
        !self.callouts.is_empty() || self.streams.iter().any(Stream::is_open)
    }

    fn next_deadline(&self) -> Option<Millis> {
        let routes = self.streams.iter().filter_map(|stream| stream.route_deadline);
        let ticks = self.sandboxes.iter().filter_map(|sandbox| sandbox.next_tick());
        routes.chain(ticks).chain(self.callouts.iter().map(|flight| flight.deadline)).min()
    }

    /// Does what the last callbacks have led to outside their own streams.
    fn follow_through(&mut self) {
        let now = self.now();
        for root in self.draining.extract_if(.., |root| !root.has_streams()) {
            root.shut_down();
        }
        for Dispatch { root, token, callout } in self.process.dispatched.take() {
            assert!(root.exists(), "Envoy cancels the callout of a root context that it deletes");
            let request = Request { head: callout.headers, body: callout.body };
            let response = self.server.respond(request, &mut self.dice);
            self.callout_bodies.insert(response.body.clone());
            self.callouts.push(Flight { root, token, response, deadline: now + callout.timeout });
        }
        for stream in self.streams.iter_mut().filter(|stream| stream.is_open()) {
            if let Some(request) = stream.take_forwarded() {
                stream.route_deadline = Some(now + ROUTE_TIMEOUT);
                stream.hear(self.server.respond(request, &mut self.dice), &mut self.cuts);
            }
        }
    }
}

/// The life of VMs and configurations.
impl Envoy<'_> {
    /// Loads the configuration again. A new module runs in new VMs.
    pub fn reload(&mut self, is_new_module: bool) {
        for worker in 0..WORKERS {
            self.load(worker, |_| is_new_module);
        }
    }

    /// One VM of the worker traps, and Envoy starts another in its place.
    pub fn trap(&mut self, worker: usize) {
        let sandbox = self.dice.pick(&self.chains[worker]).sandbox();
        sandbox.trap().iter().for_each(|stream| stream.close());
        self.callouts.retain(|flight| flight.root.exists());
        self.load(worker, Sandbox::has_trapped);
    }

    /// Removes the filter from the configuration.
    pub fn unload(&mut self) {
        self.draining.extend(self.chains.iter_mut().flat_map(std::mem::take));
        self.follow_through();
    }

    pub fn has_root_contexts(&self) -> bool {
        self.sandboxes.iter().any(|sandbox| sandbox.has_roots())
    }

    /// Frees the VMs' memory, and none of Envoy's own.
    pub fn drop_vms(&mut self) {
        self.sandboxes.iter().for_each(|sandbox| _ = sandbox.trap());
        self.vms.clear();
    }

    fn load(&mut self, worker: usize, needs_new_vm: impl Fn(&Sandbox) -> bool) {
        let old = std::mem::take(&mut self.chains[worker]);
        let mut sandboxes: Vec<Rc<Sandbox>> = Vec::new();
        for (place, &(role, vm_id)) in self.deployment.mode.filters().iter().enumerate() {
            if vm_id == sandboxes.len() {
                let kept = old.get(place).map(Context::sandbox).filter(|own| !needs_new_vm(own));
                sandboxes.push(kept.unwrap_or_else(|| self.start_vm(worker, vm_id)));
            }
            let mut settings = self.deployment.settings.clone();
            settings["role"] = role.into();
            self.chains[worker].push(sandboxes[vm_id].configure(settings.to_string()));
        }
        self.draining.extend(old);
        self.follow_through();
    }

    fn start_vm(&mut self, worker: usize, vm_id: usize) -> Rc<Sandbox> {
        let (vm, sandbox) = Sandbox::start(&self.process, worker, vm_id);
        self.vms.push(vm);
        self.sandboxes.push(Rc::clone(&sandbox));
        sandbox
    }
}

impl Drop for Envoy<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A second panic in a destructor would hide the first.
            std::mem::forget(std::mem::take(&mut self.vms));
        } else {
            self.drop_vms();
        }
    }
}

fn ready(flags: impl Iterator<Item = bool>) -> impl Iterator<Item = usize> {
    flags.enumerate().filter_map(|(index, is_ready)| is_ready.then_some(index))
}
