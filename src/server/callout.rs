//! Callouts: requests that go straight to the server's cluster, for one client request and with its
//! headers. They skip later filters and the route's rewrites.

use super::response::ServerResponse;
use crate::client::Exchange;
use crate::policy::Approved;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::{json, mirror};
use crate::runtime::cause::Cause;
use crate::runtime::event::{Callout, Credentials};
use crate::runtime::inbox::{CalloutFailure, Inbox};
use crate::runtime::stop::Stop;
use crate::state::upstream_sessions::CalloutTarget;

pub type CalloutResult = Result<ServerResponse, CalloutFailure>;

pub fn target(exchange: &Exchange) -> CalloutTarget {
    let (request, settings) = (&exchange.request, &exchange.request.server.callout);
    CalloutTarget {
        cluster: settings.cluster.clone().unwrap_or_else(|| exchange.route_cluster().to_owned()),
        authority: settings.authority.clone().unwrap_or_else(|| request.authority().into()),
        path: settings.path.as_ref().unwrap_or(&request.path).clone(),
    }
}

/// A POST of the bridge's own, with the client's headers less those of MCP, and then `edits`.
pub fn own_request(exchange: &Exchange, edits: &[HeaderEdit], body: String) -> Callout {
    let is_mcp = |name: &str| {
        mirror::is_mirror(name) || name == http::SESSION_ID || name == http::PROTOCOL_VERSION
    };
    let headers = exchange.request.headers.filtered(|name| !is_mcp(name)).edited(edits);
    post(exchange, &headers, body.into_bytes())
}

/// A client's request. Only one that the route has let through may be sent this way.
pub fn of_approved(
    exchange: &Exchange,
    request: Approved,
    credentials: Option<&Credentials>,
) -> Callout {
    let (headers, body) = exchange.request.message_for(request, credentials);
    Callout { timeout: exchange.limits().input_timeout_ms, ..post(exchange, &headers, body) }
}

pub async fn call(exchange: &Exchange, callout: Callout) -> Result<CalloutResult, Stop> {
    let task = &exchange.task;
    let deadline = task.start_callout(callout);
    match task.wait(Some(deadline), Inbox::take_callout).await? {
        Some(Ok((head, body))) => ServerResponse::of_callout(task, head, body).map(Ok),
        Some(Err(failure)) => Ok(Err(failure)),
        None => Ok(Err(CalloutFailure::Silent)),
    }
}

/// The error for a callout that got no response. The operator is told too.
pub fn explain(exchange: &Exchange, failure: CalloutFailure) -> Stop {
    let (cause, problem) = match failure {
        CalloutFailure::Silent => (Cause::Unavailable, "was not answered in time"),
        CalloutFailure::Transport => {
            (Cause::CalloutFailed, "did not reach the server, or its reply was too large")
        }
    };
    Stop::failed(warn(exchange, "a", problem)).because(cause)
}

/// Tells the operator of a callout that has failed, and returns the same words.
pub fn warn(exchange: &Exchange, which: &'static str, problem: &str) -> String {
    let settings = &exchange.request.server.callout;
    let remedy = match (&settings.cluster, &settings.authority, &settings.path) {
        (None, None, None) => {
            "If the server is up: callouts skip the route's rewrites and added headers, so set callout.authority, callout.path and callout.headers, or a callout.cluster that leads back to the listener"
        }
        _ => {
            "Check that the server is up and lets this caller in, and that the callout settings match the route"
        }
    };
    let cluster = json::quote(&target(exchange).cluster);
    let advice = format!("{which} callout to the cluster {cluster} {problem}. {remedy}");
    exchange.warn(which, &advice);
    format!("In mcp-bridge, {advice}")
}

fn post(exchange: &Exchange, headers: &Headers, body: Vec<u8>) -> Callout {
    let CalloutTarget { cluster, authority, path } = target(exchange);
    let mut own = Headers::default();
    own.add(http::METHOD, "POST");
    own.add(http::PATH, http::join_target(&path, &exchange.request.query));
    own.add(http::AUTHORITY, authority);
    own.add(http::CONTENT_TYPE, http::JSON);
    own.add(http::ACCEPT, http::JSON_OR_EVENT_STREAM);
    own.add(http::ACCEPT_ENCODING, "identity");
    let is_of_body = |name: &str| name == http::CONTENT_ENCODING || name == http::LAST_EVENT_ID;
    let headers = own
        .or(&exchange.request.server.callout.added_headers())
        .or(&headers.without_framing().filtered(|name| !is_of_body(name)));
    Callout { cluster, headers, body, timeout: exchange.limits().callout_timeout_ms }
}
