//! Callouts: requests that go straight to the server's cluster, for one client request and with its
//! headers. They skip later filters and the route's rewrites.

use std::rc::Rc;

use super::server_response::ServerResponse;
use crate::flows::client_request::ClientRequest;
use crate::flows::policy::Approved;
use crate::flows::quirks;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::json;
use crate::protocol::mirror;
use crate::runtime::event::{Callout, Credentials};
use crate::runtime::inbox::{CalloutFailure, Inbox};
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::state::upstream_sessions::CalloutTarget;

#[derive(Clone)]
pub struct Upstream {
    task: Rc<TaskHandle>,
    request: Rc<ClientRequest>,
    route_cluster: String,
}

pub type CalloutResult = Result<ServerResponse, CalloutFailure>;

impl Upstream {
    pub(super) fn new(
        task: &Rc<TaskHandle>,
        request: &Rc<ClientRequest>,
        route_cluster: String,
    ) -> Self {
        Self { task: Rc::clone(task), request: Rc::clone(request), route_cluster }
    }

    pub fn route_cluster(&self) -> &str {
        &self.route_cluster
    }

    pub fn target(&self) -> CalloutTarget {
        let (request, settings) = (&self.request, &self.request.server.callout);
        CalloutTarget {
            cluster: settings.cluster.as_ref().unwrap_or(&self.route_cluster).clone(),
            authority: settings.authority.clone().unwrap_or_else(|| request.authority().into()),
            path: settings.path.as_ref().unwrap_or(&request.path).clone(),
        }
    }

    /// Whether the response on the route comes from this server, and not from a later filter or by
    /// another route that the bridge's headers chose.
    pub fn has_sent_response(&self) -> bool {
        let platform = &self.task.runtime.platform;
        platform.is_response_from_upstream()
            && platform.route_cluster().is_some_and(|cluster| cluster == self.route_cluster)
    }

    /// A POST of the bridge's own, with the client's headers less those of MCP, and then `edits`.
    pub fn own_request(&self, edits: &[HeaderEdit], body: String) -> Callout {
        let is_mcp = |name: &str| {
            mirror::is_mirror(name) || name == http::SESSION_ID || name == http::PROTOCOL_VERSION
        };
        let headers = self.request.headers.filtered(|name| !is_mcp(name)).edited(edits);
        self.callout(&headers, body.into_bytes())
    }

    /// The client's request once more. Only one that has passed the route may be sent this way.
    pub fn repeat(&self, request: Approved, credentials: Option<&Credentials>) -> Callout {
        let (headers, body) = request.into_request(&self.request, credentials);
        Callout { timeout: self.task.limits().input_timeout_ms, ..self.callout(&headers, body) }
    }

    /// A callout cannot choose its replica, so one in a replicated session is sent until it meets
    /// the replica that knows the session.
    pub async fn call(&self, callout: Callout) -> Result<CalloutResult, Stop> {
        for _ in 1..callout.attempts {
            let _copy = self.task.account.reserve(callout.body.len())?;
            let mut response = match self.call_once(callout.clone()).await? {
                Ok(response) if response.may_refuse_session() => response,
                other => return Ok(other),
            };
            let refusal = response.whole_body().await?;
            if !quirks::is_session_gone(true, response.status, &refusal)? {
                response.put_back(refusal);
                return Ok(Ok(response));
            }
        }
        self.call_once(callout).await
    }

    /// The error for a callout that got no response. The operator is told too.
    pub fn explain(&self, failure: CalloutFailure) -> Stop {
        let problem = match failure {
            CalloutFailure::Silent => "was not answered in time",
            CalloutFailure::Transport => "did not reach the server, or its reply was too large",
        };
        Stop::failed(self.warn_of("a", problem))
    }

    /// Tells the operator of a callout that has failed, and returns the same words.
    pub fn warn_of(&self, which: &'static str, problem: &str) -> String {
        let settings = &self.request.server.callout;
        let remedy = if settings.cluster.is_some()
            || settings.authority.is_some()
            || settings.path.is_some()
        {
            "Check that the server is up and lets this caller in, and that the callout settings match the route"
        } else {
            "If the server is up: callouts skip the route's rewrites and added headers, so set callout.authority, callout.path and callout.headers, or a callout.cluster that leads back to the listener"
        };
        let advice = format!(
            "{which} callout to the cluster {} {problem}. {remedy}",
            json::quote(&self.target().cluster)
        );
        self.task
            .runtime
            .warn(which, format_args!("server {}: {advice}", self.request.server.name));
        format!("In mcp-bridge, {advice}")
    }

    async fn call_once(&self, callout: Callout) -> Result<CalloutResult, Stop> {
        let deadline = self.task.start_callout(callout);
        match self.task.wait(Some(deadline), Inbox::take_callout).await? {
            Some(Ok((head, body))) => ServerResponse::of_callout(&self.task, head, body).map(Ok),
            Some(Err(failure)) => Ok(Err(failure)),
            None => Ok(Err(CalloutFailure::Silent)),
        }
    }

    fn callout(&self, headers: &Headers, body: Vec<u8>) -> Callout {
        let CalloutTarget { cluster, authority, path } = self.target();
        let mut own = Headers::default();
        own.add(http::METHOD, "POST");
        own.add(http::PATH, http::join_target(&path, &self.request.query));
        own.add(http::AUTHORITY, authority);
        own.add(http::CONTENT_TYPE, http::JSON);
        own.add(http::ACCEPT, http::JSON_OR_EVENT_STREAM);
        own.add(http::ACCEPT_ENCODING, "identity");
        let is_of_body = |name: &str| name == http::CONTENT_ENCODING || name == http::LAST_EVENT_ID;
        let headers = own
            .or(&self.request.server.callout.added_headers())
            .or(&headers.without_framing().filtered(|name| !is_of_body(name)));
        Callout {
            cluster,
            headers,
            body,
            timeout: self.task.limits().callout_timeout_ms,
            attempts: 1,
        }
    }
}
