//! Runs one exchange: files each event in its inbox, lets it go on, and collects its actions.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::budget::{Account, Permit};
use super::cause::Cause;
use super::event::{Action, Callout, Event, Resource, Signal, StreamAction};
use super::inbox::{Inbox, Source};
use super::stats::{LogField, Stat};
use super::stop::Stop;
use super::worker::Runtime;
use crate::config::Limits;
use crate::state::table::{Change, Table, Value};
use crate::state::{Address, Key, Millis};

/// Envoy's own timer runs this much longer than the exchange's, so that silence is told from failure.
const CALLOUT_MARGIN: Millis = 500;

/// Forwarding a call takes this many, and growing the list would cost more than its spare room.
const USUAL_ACTIONS: usize = 8;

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
    /// Its first reading. An exchange that reads a body takes that with the request's head.
    began: Cell<Option<Millis>>,
    has_failed: Cell<bool>,
    last_write_room: Cell<usize>,
    is_at_response_head: Cell<bool>,
}

/// What [`TaskHandle::beside`] has met first.
pub enum Beside<T> {
    Done(T),
    Signal(Signal),
    Due,
}

impl Task {
    pub fn new<F: Future<Output = ()> + 'static>(
        runtime: &Rc<Runtime>,
        account: Rc<Account>,
        address: Address,
        server_name: Rc<str>,
        has_body: bool,
        run: impl FnOnce(Rc<TaskHandle>) -> F,
    ) -> Self {
        let inbox = Inbox::new(&account, has_body, runtime.config.limits.max_body_bytes);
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
            began: Cell::new(None),
            has_failed: Cell::new(false),
            last_write_room: Cell::new(0),
            is_at_response_head: Cell::new(false),
        });
        Self { future: Some(Box::pin(run(Rc::clone(&handle)))), handle, unwritten }
    }

    /// `last_write_room` is what the client's stream can still take once the server has ended it.
    pub fn handle(&mut self, event: Event, last_write_room: usize) -> Vec<Action> {
        let (Some(future), handle) = (&mut self.future, &self.handle) else { return Vec::new() };
        handle.now.set(None);
        handle.deadline.set(None);
        handle.last_write_room.set(last_write_room);
        handle.is_at_response_head.set(matches!(event, Event::ResponseHead { .. }));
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
    pub fn report_refusal(&self, cause: Cause, advice: &str) {
        self.handle.count_refusal(cause);
        self.handle.report_failure(cause, None);
        self.handle
            .runtime
            .warn(cause.reason(), format_args!("server {}: {advice}", self.handle.server_name));
    }
}

/// Acting.
impl TaskHandle {
    pub fn act(&self, action: StreamAction) {
        if let StreamAction::Write(events) = &action {
            self.last_write_room.update(|room| room.saturating_sub(events.len()));
        } else if let StreamAction::Forward { .. } = action {
            self.account.note_forwarded();
        }
        let actions = &mut *self.actions.borrow_mut();
        if actions.is_empty() {
            actions.reserve(USUAL_ACTIONS);
        }
        actions.push(Action::Stream(action));
    }

    pub fn send(&self, to: Address, signal: Signal) {
        self.actions.borrow_mut().push(Action::Send(to, signal));
    }

    pub fn release_when_written(&self, keeper: Address) {
        self.actions.borrow_mut().push(Action::ReleaseWhenWritten(keeper));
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

    pub fn count_refusal(&self, cause: Cause) {
        self.count(|server| Stat::Refusals { server, reason: cause.reason() });
    }

    /// Only a request's first failure counts, because any other follows from it.
    pub fn report_failure(&self, cause: Cause, code: Option<i32>) {
        if !self.has_failed.replace(true) {
            self.count(|server| Stat::Failures { server, cause });
            self.log([
                ("mcp_bridge.fault", Some(cause.fault().into())),
                ("mcp_bridge.reason", Some(cause.reason().into())),
                ("mcp_bridge.error_code", code.map(|code| code.to_string().into())),
            ]);
        }
    }

    pub fn log(&self, fields: impl IntoIterator<Item = LogField>) {
        for (name, value) in self.runtime.to_log(fields) {
            self.act(StreamAction::SetFilterState(name, value));
        }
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
            self.runtime.platform.count(Stat::Evictions { table: T::LABEL }, 1);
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
        self.began.update(|began| began.or(Some(now)));
        now
    }

    pub fn age(&self) -> Millis {
        self.began.get().map_or(0, |began| self.now().saturating_sub(began))
    }

    /// What the client's stream can still take once the server has ended it.
    pub fn last_write_room(&self) -> usize {
        self.last_write_room.get()
    }

    /// Only then can the response still pass by itself. Later, its chunks have been taken out of Envoy.
    pub fn is_at_response_head(&self) -> bool {
        self.is_at_response_head.get()
    }

    pub fn has_response_ended(&self) -> bool {
        self.inbox.borrow_mut().response(Source::OwnRoute).has_ended
    }

    pub fn look<T>(&self, read: impl FnOnce(&mut Inbox) -> T) -> T {
        read(&mut self.inbox.borrow_mut())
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

    pub async fn sleep_until(&self, time: Millis) -> Result<(), Stop> {
        self.wait(Some(time), |_| None::<()>).await.map(drop)
    }

    pub async fn next_signal(&self, deadline: Millis) -> Result<Option<Signal>, Stop> {
        self.wait(Some(deadline), Inbox::take_signal).await
    }

    /// Does `work`, and meanwhile gives `serve` each signal, and `None` whenever the work pauses.
    /// It returns `None` once the deadline has passed.
    pub async fn with_signals<T>(
        &self,
        deadline: Millis,
        work: impl Future<Output = Result<T, Stop>>,
        serve: &mut dyn FnMut(Option<Signal>) -> Result<(), Stop>,
    ) -> Result<Option<T>, Stop> {
        let mut work = pin!(work);
        let next_signal = || self.inbox.borrow_mut().take_signal();
        poll_fn(|context| {
            while let Some(signal) = next_signal() {
                serve(Some(signal))?;
            }
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(done.map(Some));
            }
            if self.now() >= deadline {
                return Poll::Ready(Ok(None));
            }
            serve(None)?;
            self.deadline.update(|own| Some(own.map_or(deadline, |own| own.min(deadline))));
            Poll::Pending
        })
        .await
    }

    /// Goes on with `work` until it is done, a signal comes or a time is due. That time is asked for
    /// whenever the work pauses.
    pub async fn beside<T>(
        &self,
        mut work: Pin<&mut impl Future<Output = Result<T, Stop>>>,
        due: impl Fn() -> Millis,
    ) -> Result<Beside<T>, Stop> {
        poll_fn(|context| {
            if let Some(signal) = self.look(Inbox::take_signal) {
                return Poll::Ready(Ok(Beside::Signal(signal)));
            }
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(done.map(Beside::Done));
            }
            let due = due();
            if self.now() >= due {
                return Poll::Ready(Ok(Beside::Due));
            }
            self.deadline.update(|own| Some(own.map_or(due, |own| own.min(due))));
            Poll::Pending
        })
        .await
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

    pub fn discard_response(&self, source: Source) {
        self.inbox.borrow_mut().response(source).discard();
    }

    /// From now on, the responses that `retry_post` passes back are filed.
    pub fn expect_ride(&self, retry_post: Address) {
        self.inbox.borrow_mut().expect_ride(retry_post);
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
        self.inbox.borrow_mut().clear();
    }

    fn file(&self, event: Event) {
        if let Event::Misconfigured(fix) = event {
            self.runtime.warn("misconfigured", format_args!("{fix}"));
        } else if let Event::ResponseHead { headers, .. } = &event {
            self.account.note_response(headers.status());
        }
        let refused = self.inbox.borrow_mut().file(event);
        if let Some((sender, receipt)) = refused {
            self.send(sender, receipt);
        }
    }
}
