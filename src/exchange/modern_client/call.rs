//! A modern request that goes to a legacy server by its route.

use super::handshake::{self, Declined, OrDeclined};
use super::resumption::Resumption;
use super::strict::{self, ModernRequest};
use super::unchanged;
use super::upstream_session::{Kind, RequestOutcome, UpstreamSession};
use crate::exchange::parts::{Exchange, ServerResponse, Upstream, Watch};
use crate::exchange::policy::{Approved, Checked, Passage};
use crate::exchange::runtime::body::Body;
use crate::exchange::runtime::budget::Permit;
use crate::exchange::runtime::event::Callout;
use crate::exchange::runtime::stats::{Ending, Outcome};
use crate::exchange::runtime::stop::Stop;
use crate::exchange::tool_cache::{self, CheckedCall};
use crate::exchange::{era, peers, quirks};
use crate::protocol::cookies;
use crate::protocol::error::METHOD_NOT_FOUND;
use crate::protocol::json::{Document, Json, Pieces};
use crate::protocol::jsonrpc::{self, Message, Request, Response};
use crate::protocol::listen::Filter;
use crate::protocol::meta::{self, LogLevel};
use crate::protocol::method::Method;
use crate::protocol::sse;
use crate::translate::to_modern::{self, Audience};
use crate::translate::{envelope, tools};

pub struct Call<'a> {
    pub exchange: &'a Exchange,
    pub session: UpstreamSession<'a>,
    /// As the client wrote it.
    pub id: String,
    passage: Passage,
    method: Method,
    progress_token: Option<String>,
    log_level: Option<LogLevel>,
    has_cursor: bool,
    /// The client can open a URL for its user, who has not just declined to.
    takes_urls: bool,
    /// It has failed in a way that a lost session might explain.
    doubts_session: bool,
    /// What stands upstream for the id and the progress token.
    alias: String,
    /// Set once the call has been forwarded.
    checked: Option<Checked>,
    /// The server may be working on the request.
    is_running: bool,
    /// The server has refused it in its modern form, so it can only be repeated.
    is_trip_spent: bool,
    permit: Permit,
}

/// How a request that the server has refused unrun is sent again.
#[derive(Clone, Copy)]
enum Repeat {
    /// The server has been upgraded.
    AsModern,
    /// The request has shown that the route lets its caller through.
    InNewSession,
    InRenewedSession,
    /// A balancer chose a replica, which may not have been the session's.
    OnOtherReplica,
}

/// The server's response, translated.
struct Answer {
    message: String,
    error_code: Option<i32>,
    blames_session: bool,
}

/// The way there.
impl<'a> Call<'a> {
    pub fn new(
        session: UpstreamSession<'a>,
        passage: Passage,
        request: &ModernRequest<'_>,
    ) -> Result<Self, Stop> {
        let (exchange, message) = (session.caller.exchange, &request.message);
        let id = message.id.map_or("null", Json::raw).to_owned();
        let progress_token = message.meta(meta::PROGRESS_TOKEN).map(|token| token.raw().to_owned());
        Ok(Self {
            permit: exchange
                .task
                .account
                .reserve(2 * id.len() + progress_token.as_ref().map_or(0, String::len))?,
            takes_urls: message.method.takes_input()
                && session.caller.client.inputs.elicits_by_url()
                && !to_modern::has_declined(message),
            doubts_session: false,
            exchange,
            session,
            id,
            passage,
            method: message.method,
            progress_token,
            log_level: request.envelope.and_then(|envelope| envelope.log_level),
            has_cursor: message.method == Method::ListTools && message.param("cursor").is_some(),
            alias: exchange.fresh_id(),
            checked: None,
            is_running: false,
            is_trip_spent: false,
        })
    }

    /// Checks the request against policy and translates it. It is forwarded, unless it has made its
    /// trip already and can only be repeated.
    pub async fn send(
        &mut self,
        request: &Request<'_>,
        is_trip_spent: bool,
    ) -> Result<OrDeclined<()>, Stop> {
        if self.session.kind == Kind::Unopened {
            let checked = self.check_without_session(request).await?;
            return self.forward(checked, self.legacy_body(Some(request))).map(Ok);
        }
        if is_trip_spent {
            // Later filters saw the headers as the client sent them.
            self.checked = Some(self.exchange.gate(Passage::ModernToUnknown).check(Some(request))?);
            self.is_trip_spent = true;
            return Ok(Ok(()));
        }
        let checked = match self.check_in_session(request).await? {
            Ok(checked) => checked,
            Err(declined) => return Ok(Err(declined)),
        };
        self.enable_logs().await?;
        self.forward(checked, self.legacy_body(Some(request))).map(Ok)
    }

    /// For a listen with nothing to deliver.
    pub fn send_ping(&mut self, checked: Checked) -> Result<(), Stop> {
        self.forward(checked, self.legacy_body(None))
    }

    pub fn approve(&self, checked: Checked, body: String) -> Approved {
        self.exchange.gate(self.passage).translated(checked, body).with(self.session.headers())
    }

    fn forward(&mut self, checked: Checked, body: String) -> Result<(), Stop> {
        self.permit.grow(checked.heap_bytes())?;
        self.exchange.forward(self.approve(checked.clone(), body), Watch::Response);
        self.checked = Some(checked);
        self.is_running = self.session.kind != Kind::Unopened;
        Ok(())
    }

    fn are_headers_promised(&self) -> bool {
        self.exchange.request.server.policy_headers
            || self.passage == Passage::ModernToFormerlyModern
    }

    /// A server with no sessions will run the request, and lists its tools without one. Any other
    /// refuses it, and it is checked again before it is repeated.
    async fn check_without_session(&self, request: &Request<'_>) -> Result<Checked, Stop> {
        if !self.are_headers_promised() {
            return self.exchange.gate(self.passage).check(Some(request));
        }
        if peers::keeps_sessions(self.exchange) != Some(true) {
            let call = self.check(request).await?;
            if !call.lacks_definition {
                return Ok(call.checked);
            }
            if !tool_cache::was_list_refused(self.exchange) {
                return Err(tool_cache::no_definition());
            }
        }
        self.exchange.gate(Passage::ModernToSessionless).check(Some(request))
    }

    async fn check_in_session(
        &mut self,
        request: &Request<'_>,
    ) -> Result<OrDeclined<Checked>, Stop> {
        let mut call = self.check(request).await?;
        if call.lacks_definition
            && self.session.request(Method::Ping, "{}").await? == RequestOutcome::SessionGone
        {
            if let Err(declined) = self.session.renew().await? {
                return Ok(Err(declined));
            }
            call = self.check(request).await?;
        }
        if call.lacks_definition && self.exchange.request.server.policy_headers {
            return Err(tool_cache::no_definition());
        }
        Ok(Ok(call.checked))
    }

    async fn check(&self, request: &Request<'_>) -> Result<CheckedCall, Stop> {
        let page_request = |_: &Upstream, id: &str, params: Pieces| {
            self.session.callout(jsonrpc::request(Some(id), Method::ListTools, &params.object()))
        };
        tool_cache::check(self.exchange, self.passage, request, &page_request)
            .await
            .map_err(strict::with_modern_status)
    }

    /// What the bridge answers by itself, a discovery or a listen with nothing to deliver, still
    /// takes the route, so that its policy applies and a lost session shows.
    fn travels_as_ping(&self) -> bool {
        matches!(self.method, Method::Discover | Method::Listen)
    }

    fn legacy_body(&self, request: Option<&Request<'_>>) -> String {
        match request.filter(|_| !self.travels_as_ping()) {
            Some(request) => envelope::unwrap(request, &self.alias),
            None => jsonrpc::request(Some(&self.alias), Method::Ping, "{}"),
        }
    }

    /// A level is set for the whole session, so the server is told to send all and each request
    /// gets what it asked for.
    async fn enable_logs(&mut self) -> Result<(), Stop> {
        if self.log_level.is_some() && self.session.record.needs_log_level {
            let params = format!(r#"{{"level":"{}"}}"#, LogLevel::MOST_VERBOSE.as_str());
            if self.session.request(Method::SetLevel, &params).await? != RequestOutcome::SessionGone
            {
                self.session.update(|stored| stored.needs_log_level = false);
            }
        }
        Ok(())
    }
}

/// The way back.
impl Call<'_> {
    /// Waits for the server's response, and gives it to the client. `body` is the client's request.
    pub async fn finish(&mut self, body: Option<Body>) -> Ending {
        let ending = self.receive(body).await;
        let must_check_session = self.doubts_session
            && self.session.kind == Kind::Shared
            && self.session.record.id.is_some();
        if !self.is_running && !must_check_session {
            return ending;
        }
        self.exchange.responder.conclude(ending);
        self.exchange.task.outlive_stream();
        if must_check_session {
            let _ = Box::pin(self.session.forget_if_broken()).await;
        }
        if !self.is_running {
            return Ok(Outcome::Failed);
        }
        // It must arrive ahead of the DELETE of a session that ends with this request.
        let cancellation = self.session.callout(jsonrpc::cancellation(&self.alias));
        let _ = self.session.caller.upstream.call(cancellation).await;
        Ok(Outcome::Abandoned)
    }

    async fn receive(&mut self, body: Option<Body>) -> Ending {
        let (exchange, responder) = (self.exchange, &self.exchange.responder);
        if self.is_trip_spent {
            return Box::pin(self.repeat(body, Repeat::InNewSession)).await;
        }
        let mut response = exchange.response(None).await?;
        let is_unopened = self.session.kind == Kind::Unopened;
        self.doubts_session = quirks::may_mean_lost_session(response.status)
            && self.session.caller.upstream.has_sent_response();
        if !response.may_be_json_rpc() && !response.may_refuse_session() {
            // After a gateway's timeout the server goes on working, for a client that has given up.
            self.is_running &= response.status >= 500;
            if matches!(response.status, 401 | 403) && self.session.is_new {
                peers::revoke_admission(exchange);
            }
            return response.relay_failure(responder).await;
        }
        let is_refusal = response.may_refuse_session();
        self.is_running = !is_refusal;
        // A repeat skips policy, so it must never follow a refusal that policy made.
        let is_from_server =
            (is_refusal || is_unopened) && self.session.caller.upstream.has_sent_response();
        if is_unopened && is_from_server {
            peers::admit(exchange);
        }
        if is_refusal && is_from_server {
            let refusal = response.whole_body().await?;
            if let Some(repeat) = self.repeat_after(&response, &refusal)? {
                self.doubts_session = false;
                return Box::pin(self.repeat(body, repeat)).await;
            }
            response.put_back(refusal);
        } else if is_refusal && exchange.platform().is_response_from_upstream() {
            exchange.warn("rerouted", "removing the Mcp-* headers sent a request to another cluster than its session's. To keep them for the route, set policy_headers");
        }
        drop(body);
        self.session.note_cookies(&response.head);
        // Any other waits for its response, so that an unknown method can still get its 404.
        let may_take_long = self.method == Method::CallTool
            || self.progress_token.is_some()
            || (self.method.takes_input() && self.log_level.is_some());
        if response.is_event_stream()
            && may_take_long
            && !self.travels_as_ping()
            && responder.can_stream()
        {
            responder.begin_stream();
        }
        self.relay(response).await
    }

    /// `None` if the server may have run the request, or would refuse it again.
    fn repeat_after(
        &self,
        response: &ServerResponse,
        refusal: &Body,
    ) -> Result<Option<Repeat>, Stop> {
        let has_session = self.session.record.id.is_some();
        let is_gone = quirks::is_session_gone(has_session, response.status, refusal)?;
        // A balancer sets its cookie when it has had to choose a replica.
        let was_balanced = response.head.has(cookies::SET_COOKIE);
        self.session.caller.has_seen_balancer.set(was_balanced);
        Ok(match self.session.kind {
            _ if era::holds_modern_error(refusal)? => Some(Repeat::AsModern),
            Kind::Unopened if is_gone || !quirks::was_read(refusal)? => Some(Repeat::InNewSession),
            _ if is_gone && has_session && was_balanced => Some(Repeat::OnOtherReplica),
            _ => is_gone.then_some(Repeat::InRenewedSession),
        })
    }

    /// Sends again, by callout, a request that the server refused without running it.
    async fn repeat(&mut self, body: Option<Body>, how: Repeat) -> Ending {
        let (exchange, upstream) = (self.exchange, &self.session.caller.upstream);
        let parsed = body.as_ref().map(Body::parse).transpose()?;
        let request = match parsed.as_ref().and_then(|parsed| parsed.message()) {
            Some(Message::Request(request)) => Some(request),
            _ => None,
        };
        let seen_by_policy = self
            .checked
            .take()
            .ok_or_else(|| Stop::failed("The call has been repeated already"))?;
        let prepared = match (how, &request) {
            (Repeat::AsModern, _) => Err(Declined::Modern),
            (Repeat::InNewSession, Some(request)) => self.open_and_check(request).await?,
            (Repeat::OnOtherReplica, _) if self.session.is_on_another_replica().await? => {
                Ok(seen_by_policy.clone())
            }
            _ => self.session.renew().await?.map(|()| seen_by_policy.clone()),
        };
        let checked = match (prepared, body.as_ref().zip(parsed.as_ref())) {
            (Ok(checked), _) => checked,
            (Err(Declined::Modern), Some((body, parsed))) => {
                self.session.forget();
                return unchanged::repeat(exchange, body, parsed).await;
            }
            (Err(declined), _) => return declined.ending(exchange).await,
        };
        if self.are_headers_promised() && !checked.agrees_with(&seen_by_policy, &exchange.request) {
            return exchange.responder.redirect_to_same_url();
        }
        self.enable_logs().await?;
        let repeat =
            upstream.repeat(self.approve(checked, self.legacy_body(request.as_ref())), None);
        drop(parsed);
        drop(body);
        self.is_running = true;
        let attempts = handshake::callout_attempts(&self.session.record);
        let mut response = upstream
            .call(Callout { attempts, ..repeat })
            .await?
            .map_err(|failure| upstream.explain(failure))?;
        if response.may_be_json_rpc() {
            self.relay(response).await
        } else {
            response.end_unanswered(&exchange.responder).await
        }
    }

    async fn open_and_check(&mut self, request: &Request<'_>) -> Result<OrDeclined<Checked>, Stop> {
        if self.session.kind == Kind::Unopened {
            if let Err(declined) = self.session.renew().await? {
                return Ok(Err(declined));
            }
            self.session.report_losses(self.method);
        }
        self.check_in_session(request).await
    }

    async fn relay(&mut self, mut response: ServerResponse) -> Ending {
        let (exchange, responder) = (self.exchange, &self.exchange.responder);
        let audience = Audience {
            alias: &self.alias,
            progress_token: self.progress_token.as_deref(),
            log_level: self.log_level,
        };
        let mut on_request = |message: &Request<'_>| {
            self.session.announce_change(message);
            let notification = self
                .take_notification(message)
                .and_then(|message| to_modern::notification(message, audience));
            notification.map_or(Ok(()), |notification| responder.queue_notification(&notification))
        };
        let translate = |answer: &Response<'_>| {
            if let (Ok(result), Method::ListTools) = (answer.outcome, self.method) {
                tool_cache::learn(exchange, !self.has_cursor, result, tools::facts(result));
            }
            let asking =
                to_modern::url_requests(answer, self.identity()).filter(|_| self.takes_urls);
            Answer {
                error_code: answer
                    .error_code()
                    .filter(|_| asking.is_none())
                    .map(to_modern::error_code),
                blames_session: quirks::blames_session(answer),
                message: asking.unwrap_or_else(|| to_modern::response(answer, self.identity())),
            }
        };
        let mut answer =
            response.read_answer(responder, &self.alias, &mut on_request, translate).await?;
        let mut resumption = Resumption::default();
        while answer.is_none()
            && let Some(resumed) = Box::pin(resumption.resume(&self.session, &response)).await?
        {
            response = resumed;
            answer =
                response.read_answer(responder, &self.alias, &mut on_request, translate).await?;
        }
        self.is_running &= answer.is_none();
        let Some(Answer { message, error_code, blames_session }) = answer else {
            return response.end_unanswered(responder).await;
        };
        self.doubts_session = blames_session;
        let status = if error_code == Some(METHOD_NOT_FOUND) { 404 } else { 200 };
        // A server that fails at `ping` has still let the caller in.
        if self.travels_as_ping() && (!response.may_refuse_session() || status == 404) {
            return if self.method == Method::Listen {
                self.end_empty_listen()
            } else {
                self.answer_discovery()
            };
        }
        responder.respond(if response.is_success() { status } else { response.status }, message);
        responder.log.note_error(error_code);
        Ok(Outcome::of(error_code.is_none()))
    }

    /// Acts on a message from the server, and returns it if it is a notification.
    pub fn take_notification<'m>(&self, message: &'m Request<'m>) -> Option<&'m Request<'m>> {
        if let Some(id) = message.id {
            self.session.answer_server(message, id);
            return None;
        }
        if message.method == Method::ToolsChanged {
            tool_cache::mark_stale(self.exchange);
        }
        Some(message)
    }
}

/// The results that the bridge makes itself.
impl Call<'_> {
    pub fn answer_discovery(&self) -> Ending {
        self.exchange.responder.respond(200, self.own_result(&self.session.record.discovered)?);
        Ok(Outcome::Bridged)
    }

    /// Answers a listen that can deliver nothing.
    pub fn end_empty_listen(&self) -> Ending {
        let acknowledgement =
            sse::message(&to_modern::acknowledgement(&Filter::default(), &self.id));
        self.exchange.responder.end_with_events(acknowledgement + &self.end_of_listen()?);
        Ok(Outcome::Bridged)
    }

    /// The event that tells the client that the server has ended the subscription.
    pub fn end_of_listen(&self) -> Result<String, Stop> {
        Ok(sse::message(&self.own_result(&to_modern::subscription_meta(&self.id).object())?))
    }

    fn own_result(&self, result: &str) -> Result<String, Stop> {
        let result = Document::parse(result.as_bytes())
            .map_err(|syntax| Stop::failed(syntax.to_string()))?;
        Ok(to_modern::own_result(result.root(), self.identity()))
    }

    fn identity(&self) -> to_modern::Call<'_> {
        to_modern::Call {
            id: &self.id,
            method: self.method,
            server_info: &self.session.record.server_info,
        }
    }
}
