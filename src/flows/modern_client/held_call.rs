//! A call that does not depend on its client's stream: it goes by the second hop, or to an HTTP+SSE
//! server. When the server asks a question, the client gets `input_required`, and this exchange
//! holds the call for the retry. From then on it speaks to the client through each retry's exchange.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use super::questions::{Question, Questions, Ticket};
use super::relay::{self, Answer, Relay};
use super::request::ModernRequest;
use super::resumption;
use crate::policy::{Approved, Checked};
use crate::protocol::error::RpcError;
use crate::protocol::http::HeaderEdit;
use crate::protocol::jsonrpc::{self, Message, Request};
use crate::protocol::method::Method;
use crate::runtime::body::Body;
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::event::{Credentials, Interest, Resource, Signal};
use crate::runtime::inbox::{Inbox, Source};
use crate::runtime::peer::{CHECK_INTERVAL, Link};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::runtime::task::Beside;
use crate::server::first_hop::FirstHop;
use crate::server::session::{Membership, UpstreamSession};
use crate::server::{self, NotRun, ServerResponse, callout, hop, http_sse};
use crate::state::hop::Cargo;
use crate::state::{Address, Key, Millis};
use crate::translate::to_modern;

/// Questions that a tool puts together reach the client in one round.
const GATHERING: Millis = 25;

pub struct HeldCall<'a> {
    request: &'a ModernRequest<'a>,
    checked: Checked,
    /// What the `requestState` is sealed for.
    binding: Key,
    client: RefCell<Client<'a>>,
    /// The exchange that carries the request, unless the server has only HTTP+SSE.
    carrier: RefCell<Option<Link>>,
    /// The holder of the session's GET.
    holder: RefCell<Option<Link>>,
    questions: RefCell<Questions>,
    /// When the client is given the questions, if it has a request open.
    ask_at: Cell<Millis>,
    round: Cell<usize>,
    check_at: Cell<Millis>,
}

/// Which of the client's requests is open.
enum Client<'a> {
    First(FirstHop<'a>),
    Retry(Link),
    None { until: Millis, _permit: Option<Permit> },
}

fn broken_off() -> Stop {
    Stop::failed("The server's stream was broken off before its response")
        .because(Cause::EndedEarly)
}

/// Whether a call must go this way.
pub async fn is_needed(
    request: &ModernRequest<'_>,
    session: &UpstreamSession<'_>,
) -> Result<bool, Stop> {
    // Without a session, a server cannot tie an answer to its question.
    let may_ask = request.method.takes_input() && session.record.id.is_some();
    Ok(session.is_http_sse() || (may_ask && session.owner.can_be_asked().await?))
}

impl<'a> HeldCall<'a> {
    pub async fn new(
        request: &'a ModernRequest<'a>,
        session: &UpstreamSession<'_>,
        checked: Checked,
        binding: Key,
    ) -> Result<Self, Stop> {
        let first_hop = request.take_first_hop(checked.clone(), session).await?;
        if session.is_http_sse()
            && !first_hop.passes_route(request.ping(checked.clone(), session)).await?
        {
            return Err(first_hop.after_denial());
        }
        Ok(Self {
            request,
            checked,
            binding,
            client: RefCell::new(Client::First(first_hop)),
            carrier: RefCell::default(),
            holder: RefCell::default(),
            questions: RefCell::default(),
            ask_at: Cell::new(0),
            round: Cell::new(0),
            check_at: Cell::new(request.exchange.task.now() + CHECK_INTERVAL),
        })
    }

    /// Returns the server's response as soon as its head has come.
    pub async fn send(
        &self,
        relay: &mut Relay<'_, '_>,
        call: Approved,
        earlier: Option<NotRun>,
    ) -> Result<ServerResponse, Stop> {
        let (exchange, task) = (self.request.exchange, &self.request.exchange.task);
        server::spend_on_second_hop(exchange, earlier, &call)?;
        self.holder.take();
        let takes_questions = self.request.method.takes_input()
            && relay.session.owner.client.inputs.any()
            && exchange.request.server.input_requests;
        let joining = relay.session.join_stream(&self.checked, Interest::Call { takes_questions });
        if let Membership::Member(holder) = joining.await? {
            self.holder.replace(Some(holder));
        }
        if relay.session.is_http_sse() {
            let started = http_sse::start(exchange, callout::of_approved(exchange, call, None));
            return started.await?.map_err(|failure| server::explain(exchange, failure));
        }
        self.expect_response(hop::send(exchange, call, Cargo::Call).await?);
        // A server that answers in JSON sends its head last. The client's cookie cannot wait for it.
        let has_news = |inbox: &mut Inbox| {
            let has_head = inbox.response(Source::Ride).head.is_some();
            (has_head || inbox.has_message()).then_some(has_head)
        };
        let deadline = task.now() + task.limits().keepalive_ms.min(CHECK_INTERVAL);
        if task.wait(Some(deadline), has_news).await? != Some(true) {
            relay.note_state();
        }
        let response = self.during(relay.session, ServerResponse::of_ride(task)).await?;
        match &*self.client.borrow() {
            Client::First(first_hop) if response.is_denied_by_proxy(exchange) => {
                Err(first_hop.after_denial())
            }
            _ => Ok(response),
        }
    }

    fn expect_response(&self, carrier: Address) {
        let task = &self.request.exchange.task;
        task.expect_ride(carrier);
        self.carrier.replace(Some(Link::new(task, carrier)));
    }

    pub async fn give_to_client(
        &self,
        relay: &mut Relay<'_, '_>,
        mut response: ServerResponse,
    ) -> Ending {
        let (exchange, task) = (self.request.exchange, &self.request.exchange.task);
        if !response.may_be_json_rpc() {
            return response.relay_failure(&exchange.responder).await;
        }
        let answer: Answer = loop {
            let session = &*relay.session;
            let mut on_request = |message: &Request<'_>| self.on_message(session, message, false);
            let reading = relay.read_answer(&mut response, &mut on_request);
            if let Some(answer) = self.during(session, reading).await? {
                break answer;
            }
            let Some(last_event_id) = relay.resumption.point_after(task, &response) else {
                return response.end_unanswered(&exchange.responder).await;
            };
            drop(response);
            self.during(relay.session, relay.resumption.pause(task)).await?;
            let get = hop::as_get(exchange, self.checked.clone()).with(relay.session.headers());
            let get = get.with(resumption::get_headers(&last_event_id));
            let carrier = hop::try_to_send(exchange, get, Cargo::Call).await?;
            self.expect_response(carrier.ok_or_else(broken_off)?);
            response = self.during(relay.session, ServerResponse::of_ride(task)).await?;
            if !response.is_event_stream() {
                return Err(resumption::refused(&response));
            }
        };
        let status = relay.note_answer(&response, &answer).await;
        let Answer { message, error_code, .. } = answer;
        let _permit = task.account.reserve(message.len())?;
        self.leave_stream();
        let is_open =
            |_: &mut Inbox| (!matches!(*self.client.borrow(), Client::None { .. })).then_some(());
        self.during(relay.session, task.wait(None, is_open)).await?;
        exchange.responder.log.note_error(error_code);
        self.respond(Client::None { until: 0, _permit: None }, status, message).await?;
        Ok(Outcome::of(error_code.is_none()))
    }

    /// An open retry is told why the call has failed.
    pub fn end(self, session: &UpstreamSession<'_>, ending: &Ending) {
        self.leave_stream();
        for question in self.questions.borrow_mut().take(|_| true) {
            let error = RpcError::internal("The client has not answered");
            session.tell(jsonrpc::error(Some(&question.id), &error));
        }
        if let (Client::Retry(retry), Err(Stop::Refused(refusal))) =
            (&*self.client.borrow(), ending)
        {
            let message = jsonrpc::error(Some("null"), &refusal.error);
            retry.send(Signal::Response { status: refusal.status, message });
        }
    }

    /// A question from the GET may be another call's, so it outlives this one's response. If the
    /// client has not been asked yet, it goes back to the holder.
    fn leave_stream(&self) {
        let (holder, from) = (self.holder.take(), self.request.exchange.task.address);
        self.carrier.take();
        let is_over = |question: &Question| {
            question.shared_message.is_none() || (!question.is_asked && holder.is_some())
        };
        for question in self.questions.borrow_mut().take(is_over) {
            if let Some((text, holder)) = question.shared_message.zip(holder.as_ref()) {
                holder.send(Signal::Returned { from, text });
            }
        }
    }

    /// Does `work`, and meanwhile puts the server's questions to the client and takes its answers.
    async fn during<T>(
        &self,
        session: &UpstreamSession<'_>,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        let (task, mut work) = (&self.request.exchange.task, pin!(work));
        loop {
            match task.beside(work.as_mut(), || self.flush()).await? {
                Beside::Done(done) => return Ok(done),
                Beside::Signal(signal) => Box::pin(self.on_signal(session, signal)).await?,
                Beside::Due => Box::pin(self.on_time(session)).await?,
            }
        }
    }

    /// Returns when something is next due.
    fn flush(&self) -> Millis {
        let ask_at = (!self.questions.borrow().is_empty()).then(|| self.ask_at.get());
        let due = match &*self.client.borrow() {
            Client::First(first_hop) => [Some(first_hop.flush()), ask_at],
            Client::Retry(_) => [None, ask_at],
            Client::None { until, .. } => [Some(*until), None],
        };
        due.into_iter().flatten().fold(self.check_at.get(), Millis::min)
    }

    async fn on_time(&self, session: &UpstreamSession<'_>) -> Result<(), Stop> {
        let (task, now) = (&self.request.exchange.task, self.request.exchange.task.now());
        if now >= self.check_at.get() {
            self.check_at.set(now + CHECK_INTERVAL);
            return self.drop_gone(session, |link| link.peer.is_gone_at_check(task));
        }
        if matches!(*self.client.borrow(), Client::None { .. }) {
            let what = "The client has not answered the server's questions in time";
            return Err(Stop::over_limit(200, "input_timeout_ms", what));
        }
        self.ask(session).await
    }

    fn drop_gone(
        &self,
        session: &UpstreamSession<'_>,
        is_gone: impl Fn(&Link) -> bool,
    ) -> Result<(), Stop> {
        // Closing a retry cancels the call, as closing the first request does.
        if matches!(&*self.client.borrow(), Client::Retry(retry) if is_gone(retry)) {
            return Err(Stop::Closed);
        }
        let [has_lost_carrier, has_lost_holder] = [&self.carrier, &self.holder]
            .map(|link| link.borrow_mut().take_if(|own| is_gone(own)).is_some());
        let task = &self.request.exchange.task;
        if (has_lost_carrier || (has_lost_holder && session.is_http_sse()))
            && !task.look(|inbox| inbox.response(Source::Ride).has_ended)
        {
            return Err(broken_off());
        }
        Ok(())
    }

    async fn ask(&self, session: &UpstreamSession<'_>) -> Result<(), Stop> {
        let (exchange, task) = (self.request.exchange, &self.request.exchange.task);
        self.round.update(|round| round + 1);
        if self.round.get() > task.limits().max_input_rounds {
            return Err(Stop::over_limit(
                200,
                "max_input_rounds",
                "The server has asked too often",
            ));
        }
        let permit = task.account.take(Resource::HELD_CALLS, 1)?;
        let (call, alias) = (task.address, self.request.alias.clone());
        let ticket = Ticket { call, round: self.round.get(), alias, session: session.as_held() };
        let (requests, state) =
            (self.questions.borrow_mut().ask(), ticket.to_state(task, self.binding));
        let message = to_modern::questions(&requests, &state, self.request.identity(session));
        exchange.debug(format_args!("held, with the questions of round {}", ticket.round));
        let until = task.now() + task.limits().input_timeout_ms;
        self.respond(Client::None { until, _permit: Some(permit) }, 200, message).await?;
        exchange.responder.log.record_outcome(Outcome::Bridged);
        task.outlive_stream();
        Ok(())
    }

    async fn respond(&self, next: Client<'a>, status: u16, message: String) -> Result<(), Stop> {
        match self.client.replace(next) {
            Client::First(first_hop) => first_hop.respond(status, message).await?,
            Client::Retry(retry) => retry.send(Signal::Response { status, message }),
            Client::None { .. } => {}
        }
        Ok(())
    }

    async fn on_signal(&self, session: &UpstreamSession<'_>, signal: Signal) -> Result<(), Stop> {
        let task = &self.request.exchange.task;
        let is_held = matches!(*self.client.borrow(), Client::None { .. });
        match signal {
            Signal::Message { text, .. } if self.holder.borrow().is_some() => {
                match Body::new(&task.account, text.into_bytes())?.parse()?.message() {
                    Some(Message::Request(message)) => self.on_message(session, &message, true),
                    _ => Ok(()),
                }
            }
            Signal::Retry { from, round, answers, credentials }
                if is_held && round == self.round.get() =>
            {
                self.client.replace(Client::Retry(Link::new(task, from)));
                self.ask_at.set(task.now() + GATHERING);
                self.pass_answers(session, answers, &credentials).await
            }
            other => {
                task.bounce(&other);
                self.drop_gone(session, |link| link.peer.is_gone_by(&other))
            }
        }
    }

    async fn pass_answers(
        &self,
        session: &UpstreamSession<'_>,
        answers: String,
        credentials: &Credentials,
    ) -> Result<(), Stop> {
        let exchange = self.request.exchange;
        let answers = Body::new(&exchange.task.account, answers.into_bytes())?;
        let responses = match answers.parse()?.root() {
            Ok(answers) => self.questions.borrow_mut().answer(answers),
            Err(_) => Vec::new(),
        };
        // The retry is the same caller's, whose token may have been refreshed meanwhile.
        let refreshed: Vec<HeaderEdit> =
            exchange.request.credentials().headers.edits_towards(&credentials.headers);
        for response in responses {
            session.answer(response, &refreshed).await?;
        }
        Ok(())
    }

    fn on_message(
        &self,
        session: &UpstreamSession<'_>,
        message: &Request<'_>,
        is_shared: bool,
    ) -> Result<(), Stop> {
        let (exchange, questions) = (self.request.exchange, &mut *self.questions.borrow_mut());
        if questions.is_empty() {
            self.ask_at.set(exchange.task.now() + GATHERING);
        }
        let may_ask = self.request.method.takes_input() && exchange.request.server.input_requests;
        if may_ask
            && questions.add(&exchange.task, message, session.owner.client.inputs, is_shared)?
        {
            return Ok(());
        }
        if message.method == Method::Cancelled {
            questions.withdraw(message);
        }
        session.announce_change(message);
        let Some(notification) = relay::take_notification(session, message) else { return Ok(()) };
        match &*self.client.borrow() {
            Client::First(first_hop) => {
                let own = to_modern::notification(notification, self.request.audience());
                own.map_or(Ok(()), |own| first_hop.notify(&own).map(drop))
            }
            Client::Retry(retry) => {
                let text = notification.json.raw().to_owned();
                retry.send(Signal::Message { text, question: None });
                Ok(())
            }
            Client::None { .. } => Ok(()),
        }
    }
}
