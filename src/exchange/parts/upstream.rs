//! Callouts: requests that go straight to the server's cluster, for one client request and with its
//! headers. They skip later filters and the route's rewrites.

use std::rc::Rc;

use super::server_response::ServerResponse;
use crate::exchange::client_request::ClientRequest;
use crate::exchange::policy::Approved;
use crate::exchange::runtime::event::{Callout, Credentials};
use crate::exchange::runtime::stop::Stop;
use crate::exchange::runtime::task::{CalloutFailure, Inbox, TaskHandle};
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::mirror;
use crate::state::upstream_sessions::CalloutTarget;

#[derive(Clone)]
pub struct Upstream {
    task: Rc<TaskHandle>,
    request: Rc<ClientRequest>,
    route_cluster: String,
}

pub type CalloutResult = Result<ServerResponse, CalloutFailure>;

impl From<CalloutFailure> for Stop {
    fn from(failure: CalloutFailure) -> Self {
        Self::failed(match failure {
            CalloutFailure::Silent => "The server did not answer the bridge's callout in time",
            CalloutFailure::Transport => {
                "The bridge's callout did not reach the server, or its reply was too large: check the callout setting"
            }
        })
    }
}

impl Upstream {
    pub(super) fn new(
        task: &Rc<TaskHandle>,
        request: &Rc<ClientRequest>,
        route_cluster: String,
    ) -> Self {
        Self { task: Rc::clone(task), request: Rc::clone(request), route_cluster }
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
        let (edits, body) = request.into_parts();
        let mut headers = self.request.headers.clone().edited(&edits);
        if let Some(credentials) = credentials {
            headers =
                headers.filtered(|name| !self.request.is_credential(name)).or(&credentials.headers);
        }
        let callout = self.callout(&headers, body.unwrap_or_default());
        Callout { timeout: self.task.limits().input_timeout_ms, ..callout }
    }

    pub async fn call(&self, callout: Callout) -> Result<CalloutResult, Stop> {
        let deadline = self.task.start_callout(callout);
        let outcome = self.task.wait(Some(deadline), |inbox| self.take_response(inbox)).await?;
        outcome.unwrap_or(Ok(Err(CalloutFailure::Silent)))
    }

    pub fn take_response(&self, inbox: &mut Inbox) -> Option<Result<CalloutResult, Stop>> {
        Some(match inbox.take_callout()? {
            Ok((head, body)) => ServerResponse::of_callout(&self.task, head, body).map(Ok),
            Err(failure) => Ok(Err(failure)),
        })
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
        let headers = own.or(&headers.without_framing().filtered(|name| !is_of_body(name)));
        Callout { cluster, headers, body, timeout: self.task.limits().callout_timeout_ms }
    }
}
