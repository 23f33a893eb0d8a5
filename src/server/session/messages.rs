//! The bridge's own messages in a session. The client has not asked for them, so none of their
//! failures is the client's.

use super::handshake;
use super::lease::{Storage, UpstreamSession};
use super::owner::Holder;
use crate::protocol::cookies;
use crate::protocol::error::RpcError;
use crate::protocol::http::HeaderEdit;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::meta::LogLevel;
use crate::protocol::method::Method;
use crate::runtime::cause::Cause;
use crate::runtime::event::{Callout, Signal};
use crate::runtime::stats::Loss;
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::server::callout::CalloutResult;
use crate::server::classify::{self, Reply};
use crate::server::probe::PROBE_TIMEOUT;
use crate::server::response::ignore_requests;
use crate::server::{callout, hop, http_sse, send};
use crate::state::Millis;

/// Each answer copies the client's headers, and one chunk can hold thousands of requests.
const MAX_ANSWERS_AT_ONCE: usize = 64;

/// A change goes to every worker.
const MAX_CHANGE_BYTES: usize = 4096;

/// A `ping` succeeds, and any other request fails. `post` puts the answer into the session.
pub fn answer_at_once(
    task: &TaskHandle,
    request: &Request<'_>,
    id: Json<'_>,
    post: impl FnOnce(String) -> Option<Callout>,
) {
    if task.new_callouts() >= MAX_ANSWERS_AT_ONCE {
        return;
    }
    let answer = match request.method {
        Method::Ping => jsonrpc::result(id.raw(), "{}"),
        _ => jsonrpc::error(Some(id.raw()), &RpcError::method_not_found(&request.method_name)),
    };
    if let Some(post) = post(answer) {
        task.start_unawaited_callout(post);
    }
}

impl UpstreamSession<'_> {
    /// The server's reply, if there is one.
    pub async fn request(&self, method: Method, params: &str) -> Result<Option<Reply>, Stop> {
        let (exchange, id) = (self.owner.exchange, self.owner.exchange.fresh_id());
        let timeout = match method {
            Method::Ping => PROBE_TIMEOUT.min(exchange.limits().callout_timeout_ms),
            _ => exchange.limits().callout_timeout_ms,
        };
        let request = jsonrpc::request(Some(&id), method, params);
        let Ok(mut response) = handshake::post_in(exchange, &self.record, request, timeout).await?
        else {
            return Ok(None);
        };
        let (first, status) = (response.peek().await?, response.status);
        let read = |answer: &Response<'_>| Reply::of_response(status, answer);
        let answer =
            response.read_answer(&exchange.responder, &id, &mut ignore_requests, read).await?;
        Ok(Some(answer.unwrap_or(first)))
    }

    /// A GET in the session, whose response comes whole.
    pub async fn get(&self, edits: &[HeaderEdit], timeout: Millis) -> Result<CalloutResult, Stop> {
        let mut get = Callout { timeout, ..self.callout(String::new()) };
        get.headers = get.headers.edited(edits);
        send::call_in_session(self.owner.exchange, get, self.record.location.is_replicated).await
    }

    /// A level is set for the whole session, so the server is told to send all and each request
    /// gets what it asked for.
    pub async fn enable_logs(&mut self) -> Result<(), Stop> {
        if self.record.needs_log_level && self.may_call_out() {
            let params = format!(r#"{{"level":"{}"}}"#, LogLevel::MOST_VERBOSE.as_str());
            let reply = self.request(Method::SetLevel, &params).await?;
            if !reply.is_some_and(|reply| classify::is_from_other_replica(&reply)) {
                self.update(|record| record.needs_log_level = false);
            }
        }
        Ok(())
    }

    /// Tells the server that nobody waits for the request with this id any more.
    pub async fn cancel(&self, id: &str) -> Result<(), Stop> {
        let (exchange, notification) = (self.owner.exchange, jsonrpc::cancellation(id));
        let timeout = exchange.limits().callout_timeout_ms;
        handshake::post_in(exchange, &self.record, notification, timeout).await.map(drop)
    }

    /// Gives the owner's listens a notification of a change that has come on a call's stream.
    pub fn announce_change(&self, notification: &Request<'_>) {
        let text = match notification.method {
            Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged => {
                jsonrpc::request(None, notification.method, "{}")
            }
            // In a session of this request's own, the listens are other callers'.
            Method::ResourceUpdated
                if self.storage == Storage::Table
                    && notification.json.raw().len() <= MAX_CHANGE_BYTES =>
            {
                notification.json.raw().to_owned()
            }
            _ => return,
        };
        self.owner.exchange.task.publish(self.owner.key, Signal::Changed(text));
    }

    /// Answers a request from the server that the client cannot be asked.
    pub fn answer_server(&self, request: &Request<'_>, id: Json<'_>) {
        answer_at_once(&self.owner.exchange.task, request, id, |body| self.post(body));
    }

    /// Sends a message whose fate is of no interest.
    pub fn tell(&self, message: String) {
        if let Some(post) = self.post(message) {
            self.owner.exchange.task.start_unawaited_callout(post);
        }
    }

    fn post(&self, body: String) -> Option<Callout> {
        match self.is_http_sse() {
            true => Some(http_sse::to_endpoint(self.owner.exchange, self.callout(body))?.0),
            false => Some(self.callout(body)),
        }
    }

    /// Sends the client's answer to a question. `credentials` edit those of the call.
    pub async fn answer(&self, response: String, credentials: &[HeaderEdit]) -> Result<(), Stop> {
        let exchange = self.owner.exchange;
        let others = credentials.iter().filter(|(name, _)| name != cookies::COOKIE).cloned();
        let edits: Vec<_> = others.chain(self.headers()).collect();
        let post = callout::own_request(exchange, &edits, response);
        match send::call_in_session(exchange, post, self.record.location.is_replicated).await? {
            Ok(receipt) if receipt.is_success() => Ok(()),
            Ok(refusal) => {
                let problem = format!("got status {}", refusal.status);
                let why = callout::warn(exchange, "an answer's", &problem);
                Err(Stop::failed(why).because(Cause::CalloutFailed))
            }
            Err(failure) => Err(callout::explain(exchange, failure)),
        }
    }

    /// Tells the operator what a client that could speak the server's revision would have kept.
    pub fn report_losses(&self, method: Method) {
        let (exchange, request) = (self.owner.exchange, &self.owner.exchange.request);
        if self.record.id.is_none() {
            return;
        }
        exchange.debug(format_args!("the session is {}", self.owner.describe()));
        if self.is_new
            && self.owner.client.inputs.any()
            && !(request.server.input_requests && hop::is_known_available(exchange))
        {
            let why = "it cannot ask a modern client for elicitation, sampling or roots";
            exchange.report_avoidable_loss(Loss::DroppedCapability, why);
        }
        let is_per_request = self.owner.holder == Holder::Request
            && request.server.anonymous_sessions.is_some()
            && method != Method::Discover;
        if is_per_request {
            let why = "each request with no credentials gets a session of its own, so no state carries over. Give the client a credential, or remove the setting anonymous_sessions";
            exchange.report_avoidable_loss(Loss::DiscardedSession, why);
        }
        let is_second_client = method == Method::Discover
            || self.record.location.opened_from != self.owner.tenant.address;
        if is_second_client
            && !self.is_new
            && self.owner.holder == Holder::Caller
            && request.principal.is_empty()
        {
            let why = "a second client with the same credentials returns no cookie, and so shares a session and its state. Set a principal that tells the callers apart";
            exchange.report_avoidable_loss(Loss::SharedSession, why);
        }
    }
}
