//! The exchanges of one worker thread, and the events that wake them.
//!
//! Envoy defers what a callback does to a stream until the callback returns, and a local reply
//! stops whichever stream the callback belongs to. So one exchange never runs inside another's
//! callback: all that passes between them goes through a queue.

mod admission;
mod deferred;
mod second_hop;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::deferred::{Deferred, Waiter};
use super::body_end::Position;
use super::calls::{Direction, Frame, Host, LateWrite, Verdict};
use super::platform::HostPlatform;
use super::queue::{self, Message};
use super::response::MIN_BUFFER_LIMIT;
use super::slot::{HEARTBEAT_INTERVAL, WorkerSlot};
use super::stream::{self, Callback, FlagCheck, Stream};
use super::timers::Timers;
use crate::config::Config;
use crate::flows::{self, UnreadCall};
use crate::runtime::cause::Cause;
use crate::runtime::event::{Action, Event, LocalReply, Signal};
use crate::runtime::platform::Platform;
use crate::runtime::task::Task;
use crate::runtime::worker::Runtime;
use crate::state::process::Process;
use crate::state::{Address, Key, Millis};

const FLAG_CHECK_INTERVAL: Millis = 500;
const SHUTDOWN_CHECK_INTERVAL: Millis = 200;

/// The gauge of buffered bytes changes with every request, so it is brought up to date this late.
const GAUGE_DELAY: Millis = 100;

/// Nearly every stream's buffer limit is above this.
const USUAL_BUFFER_LIMIT: usize = 16_000;

const BUFFER_LIMIT_ADVICE: &str = "Envoy ended a stream that passed its buffer limit. Raise per_connection_buffer_limit_bytes, the HTTP/2 stream window, or the max_request_bytes of an ext_authz or buffer filter; or load the bridge in paired mode";

const INTERNAL_REDIRECT: &str = "mcp-bridge cannot follow a redirect of a request that it has translated: remove the route's internal_redirect_policy, or route to the URL that the server redirects to";

pub struct Worker {
    /// By stream context. It is first, so that exchanges give back what they hold before the slot.
    running: RefCell<FxHashMap<u32, Box<Running>>>,
    /// By stream context: those that wait for their response, and have no task.
    unread_calls: RefCell<FxHashMap<u32, UnreadCall>>,
    runtime: Rc<Runtime>,
    platform: Rc<HostPlatform>,
    root: u32,
    slot: OnceCell<Option<WorkerSlot>>,
    /// An exchange's number is this plus its context. It is random, so that a late message for the
    /// slot's previous holder matches no exchange.
    first_exchange: u64,
    timers: RefCell<Timers>,
    topics: RefCell<BTreeSet<(Key, u32)>>,
    deferred: RefCell<VecDeque<Deferred>>,
    /// By Envoy's token: who waits for the response, if anyone does.
    callouts: RefCell<BTreeMap<u32, Option<Waiter>>>,
    upkeep: RefCell<BTreeMap<Upkeep, Millis>>,
    /// It drops for good once a stream has shown that its limit is lower.
    assumed_buffer_limit: Cell<usize>,
    /// A body callback has come while the head was held, so the filter is loaded as it must be.
    has_flag: Cell<bool>,
    /// A translated request has just been redirected, and the next stream is that request again.
    expects_redirected_request: Cell<bool>,
}

/// The worker's own timed jobs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Upkeep {
    PublishGauges,
    Heartbeat,
    DeleteIdleUpstreamSessions,
    CheckShutdown,
}

/// An exchange and its stream. Either may outlive the other.
struct Running {
    task: Task,
    stream: Option<Stream>,
    deadline: Option<Millis>,
    topics: Vec<Key>,
    flag_check: Option<FlagCheck>,
    has_write_queued: bool,
    /// The exchange that keeps the response open until all of it is written.
    keeper: Option<Address>,
}

impl Worker {
    pub fn new(platform: Rc<HostPlatform>, config: Config, root: u32) -> Self {
        let worker = Self {
            running: RefCell::default(),
            unread_calls: RefCell::default(),
            runtime: Runtime::new(config, platform.clone()),
            first_exchange: platform.random_number() >> 16,
            platform,
            root,
            slot: OnceCell::new(),
            timers: RefCell::default(),
            topics: RefCell::default(),
            deferred: RefCell::default(),
            callouts: RefCell::default(),
            upkeep: RefCell::default(),
            assumed_buffer_limit: Cell::new(USUAL_BUFFER_LIMIT),
            has_flag: Cell::new(false),
            expects_redirected_request: Cell::new(false),
        };
        flows::prepare(&worker.runtime);
        worker
            .schedule(Upkeep::DeleteIdleUpstreamSessions, flows::reaper_interval(&worker.runtime));
        worker
    }

    fn host(&self) -> &dyn Host {
        &*self.platform.host
    }

    /// The first call claims it.
    fn slot(&self) -> Option<&WorkerSlot> {
        let claim = || {
            let slot = WorkerSlot::claim(&self.platform)?;
            Process::announce(self.host(), slot.id.slot, slot.queue);
            self.runtime.budget.attach(slot.id);
            self.schedule(Upkeep::Heartbeat, HEARTBEAT_INTERVAL);
            Some(slot)
        };
        self.slot.get_or_init(claim).as_ref()
    }

    pub fn on_frame(&self, context: u32, direction: Direction, frame: Frame) -> Verdict {
        if let (Direction::Request, Frame::Head { end }) = (direction, frame) {
            if self.expects_redirected_request.replace(false) && self.refuse_if_redirected() {
                return Verdict::Pause;
            }
            if let Some(verdict) = self.admit(context, !end) {
                return verdict;
            }
        } else if let (Direction::Response, Frame::Head { .. }) = (direction, frame) {
            self.check_status_of_unread_call(context);
        }
        self.run(context, Callback::Stream(direction, frame), |running| {
            let stream = running.stream.as_mut()?;
            let is_head = matches!(frame, Frame::Head { .. });
            if direction == Direction::Request {
                if !is_head && running.flag_check.take().is_some() {
                    self.has_flag.set(true);
                }
                return stream.read_request(self.host(), frame);
            }
            if stream.is_unanswered() {
                // Envoy or an earlier filter has answered in the exchange's place.
                return self.close(running);
            }
            if is_head && std::mem::take(&mut stream.has_buffered) {
                self.check_buffer_limit(&running.task);
            }
            stream.read_response(self.host(), frame)
        })
    }

    pub fn on_stream_closed(&self, context: u32) {
        if let Some(call) = self.take_unread_call(context) {
            self.start_task_of(context, call);
        }
        self.run(context, Callback::Root, |running| self.close(running));
    }

    pub fn on_tick(&self) {
        let mut due = self.timers.borrow_mut().take_due(self.host());
        // Upkeep goes first, while the callback still counts as the root context's.
        if due.remove(&self.root) {
            self.do_upkeep();
        }
        for context in due {
            self.wake(context, |running| Some(self.event_at_deadline(running)));
        }
    }

    fn event_at_deadline(&self, running: &mut Running) -> Event {
        let host = self.host();
        running.deadline = None;
        if running.flag_check.take_if(|check| check.has_body_arrived(host)).is_some() {
            return Event::Misconfigured(stream::NO_FLAG);
        }
        let has_ended =
            |stream: &&mut Stream| stream.presumes_end_at.is_some_and(|at| at <= host.now());
        let ended = running.stream.as_mut().filter(has_ended);
        ended
            .and_then(|stream| stream.receive_chunk(host, None, Position::Last))
            .unwrap_or(Event::Wake)
    }

    pub fn on_queue_ready(&self, queue: u32) {
        let message = self.host().dequeue(queue).unwrap_or_default();
        match queue::decode(&message) {
            Some(Message::RunDeferred) => _ = self.run_next_deferred(),
            Some(Message::Signal { signal: Signal::GiveWay { resource, group }, .. }) => {
                self.runtime.budget.revoke_from(resource, group);
                self.serve_budget();
            }
            Some(Message::Signal { exchange, signal }) => {
                drop(message);
                self.deliver(self.context_of(exchange), signal);
            }
            Some(Message::Published { topic, signal }) => {
                let topics = self.topics.borrow();
                let members: Vec<_> =
                    topics.range((topic, 0)..=(topic, u32::MAX)).copied().collect();
                drop(topics);
                for (_, context) in members {
                    self.deliver(context, signal.clone());
                }
            }
            Some(Message::Relayed { exchange, chunk, position }) => {
                self.wake(self.context_of(exchange), |running| {
                    let stream = running.stream.as_mut()?;
                    stream.receive_chunk(self.host(), chunk.map(Vec::from), position)
                });
            }
            Some(Message::Resume { .. }) | None => {
                log::debug!("dropped a message of another version")
            }
        }
    }

    /// Envoy would cancel the callouts of a deleted context, such as the DELETE of a session whose
    /// request has just ended. So the worker stays until it has nothing left to do.
    pub fn on_shutdown(&self) -> bool {
        let is_idle = self.callouts.borrow().is_empty()
            && self.deferred.borrow().is_empty()
            && self.running.borrow().is_empty()
            && self.unread_calls.borrow().is_empty();
        if is_idle {
            self.host().set_tick_period(0);
        } else {
            self.schedule(Upkeep::CheckShutdown, SHUTDOWN_CHECK_INTERVAL);
        }
        is_idle
    }

    fn address_of(&self, slot: &WorkerSlot, context: u32) -> Address {
        Address { slot: slot.id.slot, exchange: self.first_exchange + u64::from(context) }
    }

    /// No stream has context zero.
    fn context_of(&self, exchange: u64) -> u32 {
        u32::try_from(exchange.wrapping_sub(self.first_exchange)).unwrap_or(0)
    }

    fn close(&self, running: &mut Running) -> Option<Event> {
        let stream = running.stream.take()?;
        let was_cut_short = stream.has_buffered && self.check_buffer_limit(&running.task);
        if was_cut_short && stream.response.has_made_last_write() {
            self.assumed_buffer_limit.set(MIN_BUFFER_LIMIT);
        }
        if stream.awaits_translated_response && self.platform.has_redirected_internally() {
            self.expects_redirected_request.set(true);
            running.task.report_refusal(Cause::InternalRedirect, INTERNAL_REDIRECT);
        }
        Some(Event::Closed { was_cut_short })
    }

    /// Its exchange ended with the first stream, so nothing could translate its response.
    fn refuse_if_redirected(&self) -> bool {
        let original_url = self.host().header(Direction::Request, "x-envoy-original-url");
        let is_redirected = original_url.is_some_and(|url| !url.is_empty());
        if is_redirected {
            self.host().send_http_response(&LocalReply::internal_error(INTERNAL_REDIRECT));
        }
        is_redirected
    }

    /// Says whether Envoy has failed the stream for its buffer limit, and if so tells the operator.
    fn check_buffer_limit(&self, task: &Task) -> bool {
        let has_passed = self.platform.has_passed_buffer_limit();
        if has_passed {
            task.report_refusal(Cause::BufferLimit, BUFFER_LIMIT_ADVICE);
        }
        has_passed
    }

    fn deliver(&self, context: u32, signal: Signal) {
        let is_running = |running: &Running| !running.task.is_finished();
        if self.running.borrow().get(&context).is_some_and(|running| is_running(running)) {
            self.wake(context, |_| Some(Event::Signal(signal)));
        } else if let Some((sender, receipt)) = signal.bounce() {
            self.send(sender, receipt);
        }
    }

    /// Runs an exchange from a callback of the root context.
    fn wake(&self, context: u32, event: impl FnOnce(&mut Running) -> Option<Event>) {
        self.run(context, Callback::Root, |running| {
            if running.stream.is_none() || !self.host().select_context(context) {
                running.stream = None;
                self.host().select_context(self.root);
            }
            event(running)
        });
    }

    fn run(
        &self,
        context: u32,
        callback: Callback,
        event: impl FnOnce(&mut Running) -> Option<Event>,
    ) -> Verdict {
        let mut all = self.running.borrow_mut();
        let Some(running) = all.get_mut(&context) else { return Verdict::Continue };
        let event = event(running);
        let (verdict, late_write) = self.step(context, running, callback, event);
        if running.task.is_finished() && running.stream.is_none() {
            all.remove(&context);
        }
        drop(all);
        self.serve_budget();
        if let Some(LateWrite { direction, body }) = late_write {
            self.host().replace_body(direction, &body);
            // The write may have failed the stream.
            if self.running.borrow().get(&context).is_some_and(|own| own.stream.is_some()) {
                self.host().resume(direction);
            }
        }
        verdict
    }

    fn step(
        &self,
        context: u32,
        running: &mut Running,
        callback: Callback,
        event: Option<Event>,
    ) -> (Verdict, Option<LateWrite>) {
        let limit = self.assumed_buffer_limit.get();
        if let Some(event) = event {
            let room = running.stream.as_ref().map_or(0, |own| own.response.last_write_room(limit));
            for action in running.task.handle(event, room) {
                self.perform(context, running, callback, action);
            }
        }
        let mut outcome = (Verdict::Continue, None);
        let mut unwritten_bytes = 0;
        if let Some(stream) = &mut running.stream {
            outcome = stream.advance(self.host(), callback, limit);
            unwritten_bytes = stream.response.unwritten_bytes();
            if stream.wants_callback() && !running.has_write_queued {
                running.has_write_queued = true;
                self.defer(Deferred::Write { context });
            }
        }
        if let Some(keeper) = running.keeper.take_if(|_| unwritten_bytes == 0) {
            self.send(keeper, Signal::Release);
        }
        running.task.charge_unwritten(unwritten_bytes);
        self.update_deadline(context, running);
        outcome
    }

    fn perform(&self, context: u32, running: &mut Running, callback: Callback, action: Action) {
        match action {
            Action::Stream(action) => {
                if let Some(stream) = &mut running.stream {
                    stream.apply(self.host(), callback, action);
                }
            }
            Action::Callout { callout, id } => {
                self.defer(Deferred::Callout(callout, id.map(|id| Waiter { context, id })));
            }
            Action::Subscribe(topic) => {
                if self.topics.borrow_mut().insert((topic, context)) {
                    running.topics.push(topic);
                }
            }
            Action::Publish(topic, signal) => {
                let message = queue::encode(&Message::Published { topic, signal });
                for queue in Process::load(self.host()).queues() {
                    self.host().enqueue(queue, &message);
                }
            }
            Action::Send(to, signal) => self.send(to, signal),
            Action::ReleaseWhenWritten(keeper) => running.keeper = Some(keeper),
        }
    }

    /// An address may come from a client, so only a queue of the bridge's own is ever written to.
    fn send(&self, to: Address, signal: Signal) {
        if let Some(queue) = Process::load(self.host()).queue(to.slot) {
            Message::Signal { exchange: to.exchange, signal }.send(self.host(), queue);
        } else if let Some((sender, receipt)) = signal.bounce() {
            self.send(sender, receipt);
        }
    }

    fn update_deadline(&self, context: u32, running: &mut Running) {
        if !running.stream.as_ref().is_some_and(Stream::is_request_held) {
            running.flag_check = None;
        } else if let Some(check) = &mut running.flag_check {
            check.begin(self.host());
        }
        let mut deadline = running.task.deadline();
        if let (Some(own), Some(_)) = (deadline, &running.flag_check) {
            deadline = Some(own.min(self.host().now() + FLAG_CHECK_INTERVAL));
        }
        let presumed_end = running.stream.as_ref().and_then(|stream| stream.presumes_end_at);
        let deadline = deadline.into_iter().chain(presumed_end).min();
        if deadline != running.deadline {
            let mut timers = self.timers.borrow_mut();
            if let Some(old) = std::mem::replace(&mut running.deadline, deadline) {
                timers.remove(old, context);
            }
            if let Some(new) = deadline {
                timers.add(new, context, self.host());
            }
        }
        if running.task.is_finished() {
            for topic in std::mem::take(&mut running.topics) {
                self.topics.borrow_mut().remove(&(topic, context));
            }
        }
    }

    /// Sends the budget's signals, and has its gauge brought up to date soon.
    fn serve_budget(&self) {
        for (to, signal) in self.runtime.budget.take_signals() {
            self.send(to, signal);
        }
        if self.runtime.budget.has_unpublished_bytes() {
            self.schedule(Upkeep::PublishGauges, GAUGE_DELAY);
        }
    }

    /// Does nothing if the job is scheduled already.
    fn schedule(&self, job: Upkeep, delay: Millis) {
        self.upkeep.borrow_mut().entry(job).or_insert_with(|| {
            let due = self.host().now() + delay;
            self.timers.borrow_mut().add(due, self.root, self.host());
            due
        });
    }

    /// A worker that was presumed dead also takes back its holdings and its signals.
    fn show_liveness(&self) {
        let Some(slot) = self.slot() else { return };
        self.runtime.budget.publish();
        if Process::load(self.host()).queue(slot.id.slot).is_none() {
            Process::announce(self.host(), slot.id.slot, slot.queue);
        }
        slot.reclaim_from_silent();
    }

    fn do_upkeep(&self) {
        let now = self.host().now();
        let due: Vec<_> = self.upkeep.borrow_mut().extract_if(.., |_, due| *due <= now).collect();
        for (job, _) in due {
            match job {
                Upkeep::PublishGauges => self.runtime.budget.publish(),
                Upkeep::Heartbeat => {
                    self.show_liveness();
                    self.schedule(job, HEARTBEAT_INTERVAL);
                }
                Upkeep::DeleteIdleUpstreamSessions => {
                    let (deletions, delay) = flows::reap_idle_sessions(&self.runtime);
                    for deletion in &deletions {
                        self.start_callout(deletion, None);
                    }
                    self.schedule(job, delay);
                }
                Upkeep::CheckShutdown => {
                    // The queues of a module that has been replaced wake nobody.
                    while self.run_next_deferred() {}
                    if self.on_shutdown() {
                        self.host().finish_shutdown();
                    }
                }
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.running.get_mut().clear();
        self.unread_calls.get_mut().clear();
        self.runtime.budget.publish();
    }
}
