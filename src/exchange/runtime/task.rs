//! Runs one exchange: files each event in its inbox, lets it go on, and collects its actions.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::body::{Body, Chunks};
use super::budget::{self, Account, Permit};
use super::event::{Action, Callout, CalloutId, Event, Resource, Signal, StreamAction};
use super::stats::Stat;
use super::stop::Stop;
use super::worker::Runtime;
use crate::config::Limits;
use crate::protocol::error::RpcError;
use crate::protocol::http::Headers;
use crate::state::table::{Change, Table, Value};
use crate::state::{Address, Key, Millis};

/// An exchange takes its signals as they come, so this many wait only if something is wrong.
const MAX_SIGNALS: usize = 256;

/// Envoy's own timer runs this much longer than the exchange's, so that silence is told from failure.
const CALLOUT_MARGIN: Millis = 500;

/// The host's side of an exchange.
pub struct Task {
    handle: Rc<TaskHandle>,
    future: Option<Pin<Box<dyn Future<Output = ()>>>>,
    /// For what the exchange has written and the host still holds.
    unwritten: Permit,
}

/// An exchange's side of its [`Task`].
pub struct TaskHandle {
    pub runtime: Rc<Runtime>,
    pub address: Address,
    pub account: Rc<Account>,
    server_name: Rc<str>,
    inbox: RefCell<Inbox>,
    actions: RefCell<Vec<Action>>,
    deadline: Cell<Option<Millis>>,
    /// The clock, read at most once for each event.
    now: Cell<Option<Millis>>,
    last_write_room: Cell<usize>,
}

/// What has arrived for an exchange, and has not been taken yet.
pub struct Inbox {
    request: Chunks,
    has_request_ended: bool,
    response_head: Option<Headers>,
    /// `None` once nothing reads the response any more.
    response: Option<Chunks>,
    has_response_ended: bool,
    /// Responses to earlier callouts than this are dropped.
    latest_callout: CalloutId,
    callout: Option<Result<(Headers, Body), CalloutFailure>>,
    /// `None` while the exchange has no use for signals.
    signals: Option<VecDeque<(Signal, Permit)>>,
    /// The digest of the id by which the client can cancel the exchange.
    cancellable_as: Option<Key>,
    outlives_stream: bool,
    defers_interruptions: bool,
    closed: Option<Closure>,
    interruption: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closure {
    Ordinary,
    /// Envoy could not take what was last written.
    CutShort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalloutFailure {
    Silent,
    Transport,
}

impl Task {
    pub(in crate::exchange) fn new<F: Future<Output = ()> + 'static>(
        runtime: &Rc<Runtime>,
        account: Rc<Account>,
        address: Address,
        server_name: Rc<str>,
        has_body: bool,
        run: impl FnOnce(Rc<TaskHandle>) -> F,
    ) -> Self {
        let inbox = Inbox {
            request: Chunks::new(&account),
            has_request_ended: !has_body,
            response_head: None,
            response: Some(Chunks::new(&account)),
            has_response_ended: false,
            latest_callout: CalloutId::default(),
            callout: None,
            signals: None,
            cancellable_as: None,
            outlives_stream: false,
            defers_interruptions: false,
            closed: None,
            interruption: None,
        };
        let unwritten = account.empty_permit(Resource::Bytes);
        let handle = Rc::new(TaskHandle {
            runtime: Rc::clone(runtime),
            address,
            account,
            server_name,
            inbox: RefCell::new(inbox),
            actions: RefCell::default(),
            deadline: Cell::new(None),
            now: Cell::new(None),
            last_write_room: Cell::new(0),
        });
        Self { future: Some(Box::pin(run(Rc::clone(&handle)))), handle, unwritten }
    }

    /// `last_write_room` is what the client's stream can still take once the server has ended it.
    pub fn handle(&mut self, event: Event, last_write_room: usize) -> Vec<Action> {
        let (Some(future), handle) = (&mut self.future, &self.handle) else { return Vec::new() };
        handle.now.set(None);
        handle.deadline.set(None);
        handle.last_write_room.set(last_write_room);
        handle.file(event);
        if future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            self.future = None;
            handle.finish();
        }
        handle.actions.take()
    }

    /// When the exchange wants an [`Event::Wake`].
    pub fn deadline(&self) -> Option<Millis> {
        self.handle.deadline.get().filter(|_| !self.is_finished())
    }

    pub fn is_finished(&self) -> bool {
        self.future.is_none()
    }

    pub fn charge_unwritten(&mut self, bytes: usize) {
        self.unwritten.take_over(bytes);
    }

    /// For a refusal that Envoy has made, and that the operator can prevent.
    pub fn report_refusal(&self, reason: &'static str, advice: &str) {
        self.handle.count_refusal(reason);
        self.handle
            .runtime
            .warn(reason, format_args!("server {}: {advice}", self.handle.server_name));
    }
}

/// Acting.
impl TaskHandle {
    pub fn act(&self, action: StreamAction) {
        if let StreamAction::Write(events) = &action {
            self.last_write_room.update(|room| room.saturating_sub(events.len()));
        }
        self.actions.borrow_mut().push(Action::Stream(action));
    }

    pub fn send(&self, to: Address, signal: Signal) {
        self.actions.borrow_mut().push(Action::Send(to, signal));
    }

    /// Tells the sender of a signal that it was not taken.
    pub fn bounce(&self, signal: &Signal) {
        if let Some((sender, receipt)) = signal.bounce() {
            self.send(sender, receipt);
        }
    }

    pub fn publish(&self, topic: Key, signal: Signal) {
        self.actions.borrow_mut().push(Action::Publish(topic, signal));
    }

    pub fn subscribe(&self, topic: Key) {
        self.actions.borrow_mut().push(Action::Subscribe(topic));
    }

    /// Returns the time by which its response is due.
    pub fn start_callout(&self, mut callout: Callout) -> Millis {
        let deadline = self.now() + callout.timeout;
        callout.timeout += CALLOUT_MARGIN;
        let inbox = &mut *self.inbox.borrow_mut();
        inbox.latest_callout.0 += 1;
        inbox.callout = None;
        self.actions.borrow_mut().push(Action::Callout { callout, id: Some(inbox.latest_callout) });
        deadline
    }

    pub fn start_unawaited_callout(&self, callout: Callout) {
        self.actions.borrow_mut().push(Action::Callout { callout, id: None });
    }

    /// How many callouts the current event has led to.
    pub fn new_callouts(&self) -> usize {
        self.actions
            .borrow()
            .iter()
            .filter(|action| matches!(action, Action::Callout { .. }))
            .count()
    }

    pub fn count(&self, stat: impl FnOnce(Rc<str>) -> Stat) {
        self.runtime.platform.count(stat(Rc::clone(&self.server_name)), 1);
    }

    pub fn count_refusal(&self, reason: &'static str) {
        self.count(|server| Stat::Refusals { server, reason });
    }

    pub fn table(&self, capacity: usize) -> Table<'_> {
        Table { store: self.runtime.store(), capacity, now: self.now() }
    }

    /// Updates a table's entry, and counts an eviction.
    pub fn update<T: Value>(
        &self,
        capacity: usize,
        key: Key,
        edit: impl FnMut(&mut Option<T>),
    ) -> Change {
        let change = self.table(capacity).update(key, edit);
        if let Change::Evicted(..) = change {
            self.runtime.platform.count(Stat::Evictions { table: T::TABLE }, 1);
        }
        change
    }
}

/// Asking and waiting.
impl TaskHandle {
    pub fn limits(&self) -> &Limits {
        &self.runtime.config.limits
    }

    pub fn now(&self) -> Millis {
        let now = self.now.get().unwrap_or_else(|| self.runtime.platform.now());
        self.now.set(Some(now));
        now
    }

    /// What the client's stream can still take once the server has ended it.
    pub fn last_write_room(&self) -> usize {
        self.last_write_room.get()
    }

    pub fn has_response_ended(&self) -> bool {
        self.inbox.borrow().has_response_ended
    }

    /// Waits until `ready` finds what it wants in the inbox. `None` once the deadline has passed.
    pub async fn wait<T>(
        &self,
        deadline: Option<Millis>,
        mut ready: impl FnMut(&mut Inbox) -> Option<T>,
    ) -> Result<Option<T>, Stop> {
        poll_fn(|_| {
            self.check_interruption()?;
            let found = ready(&mut self.inbox.borrow_mut());
            if found.is_some() || deadline.is_some_and(|deadline| self.now() >= deadline) {
                return Poll::Ready(Ok(found));
            }
            self.deadline.set(deadline);
            Poll::Pending
        })
        .await
    }

    pub async fn next_signal(&self, deadline: Millis) -> Result<Option<Signal>, Stop> {
        self.wait(Some(deadline), Inbox::take_signal).await
    }

    /// Waits for another exchange to publish [`Signal::Finished`].
    pub async fn wait_for_other(&self, topic: Key, deadline: Millis) -> Result<(), Stop> {
        self.subscribe(topic);
        self.accept_signals();
        while let Some(signal) =
            self.next_signal(deadline).await?.filter(|each| *each != Signal::Finished)
        {
            self.bounce(&signal);
        }
        self.refuse_signals();
        Ok(())
    }

    /// For work that others depend on. An interruption waits for [`Self::check_interruption`].
    pub async fn uninterrupted<T>(&self, work: impl Future<Output = T>) -> T {
        let was_deferring =
            std::mem::replace(&mut self.inbox.borrow_mut().defers_interruptions, true);
        let outcome = work.await;
        self.inbox.borrow_mut().defers_interruptions = was_deferring;
        outcome
    }

    pub fn check_interruption(&self) -> Result<(), Stop> {
        let inbox = &mut *self.inbox.borrow_mut();
        if inbox.defers_interruptions {
            return Ok(());
        }
        match inbox.interruption.take() {
            Some(stop) => Err(stop),
            None if inbox.closed.is_some() && !inbox.outlives_stream => Err(Stop::Closed),
            None => Ok(()),
        }
    }

    pub fn outlive_stream(&self) {
        self.inbox.borrow_mut().outlives_stream = true;
    }

    pub fn be_cancellable_as(&self, id: Key) {
        self.inbox.borrow_mut().cancellable_as = Some(id);
    }

    pub fn accept_signals(&self) {
        self.inbox.borrow_mut().signals.get_or_insert_default();
    }

    pub fn discard_response_body(&self) {
        self.inbox.borrow_mut().response = None;
    }

    fn refuse_signals(&self) {
        let unread = self.inbox.borrow_mut().signals.take();
        for (signal, _) in unread.iter().flatten() {
            self.bounce(signal);
        }
    }

    fn finish(&self) {
        self.refuse_signals();
        self.account.close();
        let inbox = &mut *self.inbox.borrow_mut();
        inbox.request.take();
        inbox.response_head = None;
        inbox.response = None;
        inbox.callout = None;
    }

    fn file(&self, event: Event) {
        let inbox = &mut *self.inbox.borrow_mut();
        if let Err(stop) = self.file_in(inbox, event) {
            inbox.interruption.get_or_insert(stop);
        }
    }

    fn file_in(&self, inbox: &mut Inbox, event: Event) -> Result<(), Stop> {
        match event {
            Event::Wake => {}
            Event::RequestBody { chunk, end } => {
                if inbox.has_request_ended && !chunk.is_empty() {
                    return Err(
                        RpcError::invalid_request("The body is over its content-length").into()
                    );
                }
                if inbox.request.len() + chunk.len() > self.limits().max_body_bytes {
                    return Err(Stop::request_too_large());
                }
                inbox.request.push(chunk)?;
                inbox.has_request_ended |= end;
            }
            Event::ResponseHead { headers, end } => {
                inbox.response_head = Some(headers);
                inbox.has_response_ended = end;
            }
            Event::ResponseBody { chunk, end } => {
                inbox.has_response_ended = end;
                if let Some(response) = &mut inbox.response {
                    response.push(chunk)?;
                }
            }
            Event::CalloutResponse { id, .. } if id != inbox.latest_callout => {}
            Event::CalloutResponse { response, .. } => {
                // It stands if the body cannot be held, so that an uninterrupted wait ends too.
                inbox.callout = Some(Err(CalloutFailure::Transport));
                if let Some((head, body)) = response {
                    inbox.callout = Some(Ok((head, Body::new(&self.account, body)?)));
                }
            }
            Event::Signal(signal) => return self.file_signal(inbox, signal),
            Event::Misconfigured(fix) => {
                self.runtime.warn("misconfigured", format_args!("{fix}"));
                return Err(Stop::refused(500, "misconfigured", RpcError::internal(fix)));
            }
            Event::Closed { was_cut_short: true } => inbox.closed = Some(Closure::CutShort),
            Event::Closed { was_cut_short: false } => inbox.closed = Some(Closure::Ordinary),
        }
        Ok(())
    }

    fn file_signal(&self, inbox: &mut Inbox, signal: Signal) -> Result<(), Stop> {
        match (&signal, &mut inbox.signals) {
            (Signal::Cancel(id), _) if inbox.cancellable_as == Some(*id) => {
                return Err(Stop::Cancelled);
            }
            (Signal::SessionEnded, _) => return Err(Stop::unknown_session()),
            (Signal::Revoked(resource), _) => return Err(budget::exhausted(*resource)),
            // Only a call takes answers, and the reference that addresses one can be forged.
            (Signal::Answer { .. }, _) if inbox.cancellable_as.is_none() => {}
            (Signal::Cancel(_), _) => {}
            (_, Some(signals)) if signals.len() < MAX_SIGNALS => {
                let permit = self
                    .account
                    .reserve(signal.heap_bytes())
                    .inspect_err(|_| self.bounce(&signal))?;
                signals.push_back((signal, permit));
            }
            _ => self.bounce(&signal),
        }
        Ok(())
    }
}

impl Inbox {
    pub fn has_request_begun(&self) -> bool {
        self.has_request_ended || self.request.len() > 0
    }

    pub fn take_request(&mut self) -> Option<Body> {
        self.has_request_ended.then(|| self.request.take())
    }

    pub fn take_response_head(&mut self) -> Option<Headers> {
        self.response_head.take()
    }

    pub fn unread_response_bytes(&self) -> usize {
        self.response.as_ref().map_or(0, Chunks::len)
    }

    /// What has arrived of the response's body since this was last called.
    pub fn take_response_body(&mut self) -> Option<Body> {
        self.response.as_mut().map(Chunks::take)
    }

    pub fn has_response_ended(&self) -> bool {
        self.has_response_ended
    }

    pub fn take_callout(&mut self) -> Option<Result<(Headers, Body), CalloutFailure>> {
        self.callout.take()
    }

    pub fn take_signal(&mut self) -> Option<Signal> {
        self.signals.as_mut()?.pop_front().map(|(signal, _)| signal)
    }

    pub fn closure(&self) -> Option<Closure> {
        self.closed
    }
}
