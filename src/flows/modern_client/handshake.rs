//! Opening a session with a legacy server.

use super::caller::Caller;
use crate::flows::client_request::ClientRequest;
use crate::flows::parts::{Exchange, ServerResponse, Upstream, Watch, ignore_requests};
use crate::flows::policy::{Checked, Passage};
use crate::flows::{era, peers};
use crate::protocol::cookies;
use crate::protocol::error::excerpt;
use crate::protocol::http::{self, HeaderEdit};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{self, Response};
use crate::protocol::listen::Offers;
use crate::protocol::method::Method;
use crate::protocol::revision::{self, Revision};
use crate::runtime::event::Callout;
use crate::runtime::inbox::CalloutFailure;
use crate::runtime::stats::{Ending, Stat};
use crate::runtime::stop::Stop;
use crate::state::Millis;
use crate::state::upstream_sessions::UpstreamRecord;
use crate::translate::handshake;

/// Enough to meet each of a few replicas, if the cluster takes them in turn.
const REPLICA_ATTEMPTS: usize = 8;

/// Why a handshake gave no session.
pub enum Declined {
    /// The server has been upgraded.
    Modern,
    Refused {
        /// The server's words.
        said: String,
        /// A revision that it says it has.
        retry_at: Option<Revision>,
    },
    /// The server left the callout's stream open, so the handshake must take the route, in place of
    /// the client's next try.
    NeedsRoute,
    Unanswered(Box<ServerResponse>),
    Failed(Stop),
}

/// The result of work that may have to open a session first.
pub type OrDeclined<T> = Result<T, Declined>;

impl Declined {
    /// Whether a legacy server itself has failed a handshake that went on the route.
    pub fn has_reached_server(&self, upstream: &Upstream) -> bool {
        let is_of_handshake = match self {
            Self::Refused { .. } => true,
            Self::Unanswered(response) => response.may_be_json_rpc(),
            Self::Modern | Self::NeedsRoute | Self::Failed(_) => false,
        };
        is_of_handshake && upstream.has_sent_response()
    }

    pub async fn ending(self, exchange: &Exchange) -> Ending {
        let stop = match self {
            Self::Modern => {
                era::report(exchange, era::Evidence::LegacyRefused);
                Stop::failed("The server has just been upgraded: send the request again")
            }
            Self::NeedsRoute => return exchange.responder.redirect_to_same_url(),
            Self::Refused { said, .. } => {
                Stop::failed(format!("The legacy server refused the bridge's initialize: {said}"))
            }
            Self::Unanswered(mut response) => {
                return response.end_unanswered(&exchange.responder).await;
            }
            Self::Failed(stop) => stop,
        };
        Err(stop.with_status(502))
    }
}

/// How a handshake that is needed gets to the server.
pub enum Opener {
    /// It takes the place of the client's request, whose headers have been checked.
    Route(Passage, Checked),
    /// Only for a caller whom the route has let through.
    Callout,
    /// The request goes first, with no session, to show that the route lets it through.
    Later,
}

/// The headers that put a request into a session.
pub fn session_headers(record: &UpstreamRecord, request: &ClientRequest) -> Vec<HeaderEdit> {
    let version = Some(record.version.clone().into()).filter(|_| !record.version.is_empty());
    let mut edits = vec![
        (http::PROTOCOL_VERSION.into(), version),
        (http::SESSION_ID.into(), record.id.clone().map(Into::into)),
    ];
    if let Some(location) = record.location.as_ref().filter(|location| !location.cookies.is_empty())
    {
        let own = request.headers.text(cookies::COOKIE).unwrap_or_default();
        edits.push(http::set(cookies::COOKIE, cookies::merged(&own, &location.cookies)));
    }
    edits
}

/// A POST of the bridge's own in a session.
pub fn callout(caller: &Caller<'_>, record: &UpstreamRecord, body: String) -> Callout {
    let callout =
        caller.upstream.own_request(&session_headers(record, &caller.exchange.request), body);
    Callout { attempts: callout_attempts(record), ..callout }
}

pub fn callout_attempts(record: &UpstreamRecord) -> usize {
    let is_replicated = record.location.as_ref().is_some_and(|location| location.is_replicated);
    if is_replicated && record.id.is_some() { REPLICA_ATTEMPTS } else { 1 }
}

pub async fn open(
    caller: &Caller<'_>,
    route: Option<(Passage, Checked)>,
) -> Result<OrDeclined<UpstreamRecord>, Stop> {
    let (exchange, upstream) = (caller.exchange, &caller.upstream);
    let mut opened = initialize(caller, route, Revision::NEWEST_LEGACY).await?;
    if let Err(Declined::Refused { retry_at: Some(revision), .. }) = opened {
        opened = Box::pin(initialize(caller, None, revision)).await?;
    }
    let Ok(record) = opened else { return Ok(opened) };

    exchange.task.count(|server| Stat::UpstreamSessionsOpened { server });
    peers::note_handshake(exchange, record.id.is_some());
    let initialized = callout(caller, &record, jsonrpc::request(None, Method::Initialized, "{}"));
    // If this is lost, the server says so at the first request.
    match exchange.task.uninterrupted(upstream.call(initialized)).await {
        Ok(Ok(response)) if response.is_turned_away() => {
            upstream.warn_of(
                "the notifications/initialized",
                &format!("got status {}", response.status),
            );
        }
        Ok(Err(failure)) => _ = upstream.explain(failure),
        _ => {}
    }
    Ok(Ok(record))
}

async fn initialize(
    caller: &Caller<'_>,
    route: Option<(Passage, Checked)>,
    revision: Revision,
) -> Result<OrDeclined<UpstreamRecord>, Stop> {
    let (exchange, upstream) = (caller.exchange, &caller.upstream);
    let (id, is_on_route) = (exchange.fresh_id(), route.is_some());
    let initialize = handshake::initialize_request(&id, &caller.client, revision);
    let mut response = match route {
        Some((passage, checked)) => {
            let sessionless = [http::unset(http::PROTOCOL_VERSION), http::unset(http::SESSION_ID)];
            exchange.forward(
                exchange.gate(passage).translated(checked, initialize).with(sessionless),
                Watch::Response,
            );
            exchange
                .response(Some(exchange.task.now() + exchange.limits().callout_timeout_ms))
                .await?
        }
        None => match upstream.call(upstream.own_request(&[], initialize)).await? {
            Ok(response) if response.is_turned_away() && !response.head.has("www-authenticate") => {
                upstream.warn_of("the initialize", &format!("got status {}", response.status));
                response
            }
            Ok(response) => response,
            Err(CalloutFailure::Silent) if !peers::leaves_streams_open(exchange) => {
                upstream.explain(CalloutFailure::Silent);
                peers::note_stream_end(exchange, true);
                return Ok(Err(Declined::NeedsRoute));
            }
            Err(failure) => return Ok(Err(Declined::Failed(upstream.explain(failure)))),
        },
    };
    if !response.may_be_json_rpc() {
        return Ok(Err(Declined::Unanswered(Box::new(response))));
    }
    // A callout skips policy, so it must never follow a refusal that policy made.
    let may_retry = !is_on_route || response.is_success() || upstream.has_sent_response();
    let session_id = response.head.text(http::SESSION_ID).map(String::from);
    let read = |answer: &Response<'_>| match (
        answer.outcome,
        handshake::revision_to_retry(answer, revision),
    ) {
        (Ok(result), _) => describe(result, session_id, exchange.task.now()),
        (Err(_), None) if era::is_modern_error(answer) => Err(Declined::Modern),
        (Err(_), retry_at) => Err(Declined::Refused {
            said: excerpt(&answer.error_message().unwrap_or_default()).to_owned(),
            retry_at: retry_at.filter(|_| may_retry),
        }),
    };
    let Some(opened) =
        response.read_answer(&exchange.responder, &id, &mut ignore_requests, read).await?
    else {
        return Ok(Err(Declined::Unanswered(Box::new(response))));
    };
    if is_on_route && opened.is_ok() {
        peers::note_stream_end(exchange, response.was_left_open);
    }
    // Without a session the record serves all anonymous callers, so it must hold nobody's cookies.
    let cookies = response.head.has(http::SESSION_ID).then(|| cookies::updated("", &response.head));
    let location = Some(caller.location(cookies.unwrap_or_default()));
    Ok(opened.map(|record| UpstreamRecord { location, ..record }))
}

/// The record before any handshake.
pub fn no_session() -> UpstreamRecord {
    UpstreamRecord {
        id: None,
        version: String::new(),
        server_info: String::new(),
        discovered: String::new(),
        offers: Offers::default(),
        needs_log_level: false,
        has_listener: false,
        requests_in_flight: 0,
        last_used: 0,
        location: None,
    }
}

fn describe(result: Json<'_>, id: Option<String>, now: Millis) -> OrDeclined<UpstreamRecord> {
    let version = result
        .get("protocolVersion")
        .and_then(Json::as_str)
        .filter(|text| revision::is_legacy_version(text));
    let version = version.ok_or_else(|| Declined::Refused {
        said: "its result names no legacy revision".to_owned(),
        retry_at: None,
    })?;
    // Without a session the server cannot tie a GET stream to anything.
    let offers = if id.is_some() { handshake::offers(result) } else { Offers::default() };
    Ok(UpstreamRecord {
        server_info: result
            .get("serverInfo")
            .filter(|info| info.is_object())
            .map_or("", Json::raw)
            .to_owned(),
        discovered: handshake::discover_result(result, offers),
        needs_log_level: id.is_some() && handshake::has_capability(result, "logging"),
        last_used: now,
        id,
        version: version.into_owned(),
        offers,
        ..no_session()
    })
}
