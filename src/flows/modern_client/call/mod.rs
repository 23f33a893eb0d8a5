//! A modern request that goes to a legacy server by its route. This file sends it, `receive` decides
//! whether to repeat it, and `relay` translates the response.

mod receive;
mod relay;

use super::handshake::OrDeclined;
use super::resumption::{self, ResumptionPoint};
use super::strict::{self, ModernRequest};
use super::upstream_session::{Kind, RequestOutcome, UpstreamSession};
use crate::flows::parts::{Exchange, Upstream, Watch};
use crate::flows::peers;
use crate::flows::policy::{Approved, Checked, Passage};
use crate::flows::tool_cache::{self, CheckedCall};
use crate::protocol::json::{Json, Pieces};
use crate::protocol::jsonrpc::{self, Request};
use crate::protocol::meta::{self, LogLevel};
use crate::protocol::method::Method;
use crate::runtime::budget::Permit;
use crate::runtime::stop::Stop;
use crate::state::fetches::Failure;
use crate::translate::{envelope, to_modern};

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
    /// The integer that the server gets in place of the client's id and progress token.
    alias: String,
    /// Set once the call has been forwarded.
    checked: Option<Checked>,
    /// The server may be working on the request.
    is_running: bool,
    /// It has been forwarded in its modern form and refused, so it can now go only by callout.
    is_trip_spent: bool,
    /// Set for a retry that only fetches the rest of an earlier stream.
    resumes: Option<ResumptionPoint>,
    permit: Permit,
}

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
            resumes: None,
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

    /// Forwards a retry as the GET that resumes its call's stream.
    pub async fn send_as_resumption(
        &mut self,
        request: &Request<'_>,
        point: ResumptionPoint,
    ) -> Result<(), Stop> {
        let checked = self.check(request).await?.checked;
        let get = self
            .approve(checked, String::new())
            .with(resumption::get_headers(&point.last_event_id));
        self.exchange.forward(get, Watch::Response);
        self.permit.grow(point.last_event_id.len() + 2 * point.cookies.len())?;
        self.alias.clone_from(&point.alias);
        self.resumes = Some(point);
        Ok(())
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

    /// Whether later filters rely on the mirror headers of this request.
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
        // Some servers give sessions and still run a call that has none, so the check is skipped
        // only after the server has demanded a session of this caller.
        if peers::keeps_sessions(self.exchange) != Some(true) || !self.is_session_demanded() {
            let call = self.check(request).await?;
            if !call.lacks_definition {
                return Ok(call.checked);
            }
            if !self.is_session_demanded() {
                return Err(self.refuse_unchecked().await);
            }
        }
        self.exchange.gate(Passage::ModernToSessionless).check(Some(request))
    }

    /// Whether the server has refused this caller its tool list for want of a session.
    fn is_session_demanded(&self) -> bool {
        match tool_cache::last_failure(self.exchange) {
            Some(Failure::NoSession) => true,
            Some(Failure::NotFound) => peers::gave_session_last_time(self.exchange) == Some(true),
            Some(Failure::Challenged | Failure::Other) | None => false,
        }
    }

    async fn refuse_unchecked(&self) -> Stop {
        let headers = self.session.headers();
        Box::pin(tool_cache::refuse_unchecked(self.exchange, self.passage, headers)).await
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
            return Err(self.refuse_unchecked().await);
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
