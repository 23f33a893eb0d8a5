//! Servers that have only the HTTP+SSE transport of 2024-11-05, made to look like any other.
//!
//! An exchange of the second hop holds the GET that is the session. The session's id is the
//! bridge's own, and says where that exchange is and where the server takes messages.

use serde::{Deserialize, Serialize};

use super::callout::{self, CalloutResult};
use super::classify::{Content, Status};
use super::response::ServerResponse;
use super::{hop, profile};
use crate::client::Exchange;
use crate::protocol::http::{self, Headers};
use crate::protocol::jsonrpc::{self, Message};
use crate::runtime::body::Body;
use crate::runtime::event::{Callout, Interest, Signal};
use crate::runtime::inbox::{CalloutFailure, Inbox, Source};
use crate::runtime::stop::Stop;
use crate::state::hop::Cargo;
use crate::state::{self, Address};

const ID_PREFIX: &str = "mcpb-sse.";

/// It is sealed, or a client that wrote it into its cookie could have any path called.
#[derive(Serialize, Deserialize)]
struct Location {
    holder: Address,
    endpoint: String,
}

pub fn is_session(id: &str) -> bool {
    id.starts_with(ID_PREFIX)
}

pub fn is_in_session(callout: &Callout) -> bool {
    callout.headers.text(http::SESSION_ID).is_some_and(|id| is_session(&id))
}

fn location(exchange: &Exchange, id: &str) -> Option<Location> {
    state::hop::open(exchange.task.runtime.store(), b"http+sse", id.strip_prefix(ID_PREFIX)?)
}

/// `None` if another process has opened the session.
pub fn holder(exchange: &Exchange, id: &str) -> Option<Address> {
    location(exchange, id).map(|location| location.holder)
}

/// Whether the server may have refused a POST because its URL takes only the GET, and the bridge
/// could serve such a server.
pub async fn may_want_get(
    exchange: &Exchange,
    response: &mut ServerResponse,
) -> Result<bool, Stop> {
    Ok(matches!(response.status, 400 | 404 | 405)
        && response.is_from_server(exchange)
        && hop::is_available(exchange).await?
        && response.peek().await?.content == Content::NotJsonRpc)
}

/// Returns the new session's id, or `None` if the GET names no endpoint. It is only for a caller
/// whom the route has let through.
pub async fn open(exchange: &Exchange) -> Result<Option<String>, Stop> {
    let get = hop::as_get(exchange, exchange.forwarded().cloned().unwrap_or_default())
        .with([http::unset(http::PROTOCOL_VERSION), http::unset(http::SESSION_ID)]);
    let holder = hop::send(exchange, get, Cargo::HttpSse).await?;
    let joined = hop::join(exchange, holder, Interest::Nothing).await?;
    // Such a server may guard only its GET, whose challenge the client needs in order to sign in.
    let is_refusal = |head: &&Headers| Status::of(head.status()) == Status::Challenge;
    if let Some(head) = joined.as_ref().map(|own| &own.head).filter(is_refusal) {
        return Err(hop::relay_refusal(exchange, head));
    }
    let base = callout::target(exchange).path;
    let endpoint = joined.and_then(|own| http::resolve(&base, &own.endpoint?));
    profile::edit_server(exchange, |profile| profile.is_http_sse = endpoint.is_some());
    let Some(endpoint) = endpoint else {
        exchange.task.send(holder, Signal::Release);
        return Ok(None);
    };
    let (store, location) = (exchange.task.runtime.store(), Location { holder, endpoint });
    Ok(Some([ID_PREFIX, &state::hop::seal(store, b"http+sse", &location)].concat()))
}

pub fn close(exchange: &Exchange, id: &str) {
    if let Some(holder) = holder(exchange, id) {
        exchange.task.send(holder, Signal::Release);
    }
}

/// A POST in a session as the server takes it, and the holder of that session.
pub fn to_endpoint(exchange: &Exchange, post: Callout) -> Option<(Callout, Address)> {
    let Location { holder, endpoint } = location(exchange, &post.headers.text(http::SESSION_ID)?)?;
    let edits = [http::set(http::PATH, endpoint), http::unset(http::SESSION_ID)];
    Some((Callout { headers: post.headers.edited(&edits), ..post }, holder))
}

/// Sends a POST in a session. The response to a request is an event stream with that response alone.
pub async fn start(exchange: &Exchange, post: Callout) -> Result<CalloutResult, Stop> {
    let task = &exchange.task;
    let Some((mut post, holder)) = to_endpoint(exchange, post) else {
        return unknown_session(exchange);
    };
    let body = Body::new(&task.account, post.body)?;
    let id = match body.parse()?.message() {
        Some(Message::Request(request)) => request.id.map(|id| id.raw().to_owned()),
        _ => None,
    };
    post.body = body.bytes;
    let Some(id) = id else { return callout::call(exchange, post).await };
    task.expect_ride(holder);
    if hop::join(exchange, holder, Interest::Response(id)).await?.is_none() {
        return unknown_session(exchange);
    }
    let stream = ServerResponse::of_ride(task).await?;
    // Some servers accept a request only once they have answered it, and may ask a question first.
    let deadline = task.start_callout(post);
    let is_running = |inbox: &mut Inbox| {
        let has_news = inbox.has_message() || inbox.response(Source::Ride).has_ended;
        inbox.take_callout().map(Some).or(has_news.then_some(None))
    };
    Ok(match task.wait(Some(deadline), is_running).await? {
        Some(Some(Ok((head, body)))) if !(200..300).contains(&head.status()) => {
            Ok(ServerResponse::of_callout(task, head, body)?)
        }
        Some(Some(Err(failure))) => Err(failure),
        Some(Some(_)) => Ok(stream),
        Some(None) => {
            task.look(Inbox::tie_ride_to_callout);
            Ok(stream)
        }
        None => Err(CalloutFailure::Silent),
    })
}

/// The same, but as with any callout the whole response must come within its timeout.
pub async fn call(exchange: &Exchange, post: Callout) -> Result<CalloutResult, Stop> {
    let deadline = exchange.task.now() + post.timeout;
    let started = start(exchange, post).await?;
    let has_ended = |inbox: &mut Inbox| inbox.response(Source::Ride).has_ended.then_some(());
    if started.as_ref().is_ok_and(ServerResponse::is_event_stream)
        && exchange.task.wait(Some(deadline), has_ended).await?.is_none()
    {
        return Ok(Err(CalloutFailure::Silent));
    }
    Ok(started)
}

/// The refusal that a Streamable HTTP server would send, so that the session is replaced alike.
fn unknown_session(exchange: &Exchange) -> Result<CalloutResult, Stop> {
    let head = Headers::default().with(http::STATUS, "404").with(http::CONTENT_TYPE, http::JSON);
    let error = r#"{"code":-32001,"message":"Session not found"}"#;
    let body = jsonrpc::error_as_given(Some("null"), error).into_bytes();
    ServerResponse::of_callout(&exchange.task, head, Body::new(&exchange.task.account, body)?)
        .map(Ok)
}
