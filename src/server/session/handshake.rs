//! Opening a session with a legacy server.

use super::owner::{Owner, cookie_name_digest};
use crate::client::{ClientRequest, Exchange};
use crate::policy::Approved;
use crate::protocol::cookies;
use crate::protocol::error::excerpt;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{self, Response};
use crate::protocol::listen::Offers;
use crate::protocol::method::Method;
use crate::protocol::revision::{self, Revision};
use crate::runtime::inbox::CalloutFailure;
use crate::runtime::stats::Stat;
use crate::runtime::stop::Stop;
use crate::server::callout::{self, CalloutResult};
use crate::server::classify::Reply;
use crate::server::era::Evidence;
use crate::server::response::{ServerResponse, ignore_requests};
use crate::server::{http_sse, profile, send};
use crate::state::Millis;
use crate::state::upstream_sessions::{self, Location, Ownership, UpstreamRecord};
use crate::translate::handshake;

const MAX_COOKIE_NAMES: usize = 8;

/// Why a request cannot go on in a session.
pub enum Declined {
    /// The server has refused the handshake as a modern one does.
    Modern,
    Refused {
        /// The server's words.
        said: String,
        /// A revision that it says it has.
        retry_at: Option<Revision>,
    },
    /// The handshake got an HTTP failure, or a reply that is no answer.
    Unanswered(Box<ServerResponse>),
    /// The callout got no response.
    Unreached(CalloutFailure),
    Stopped(Stop),
}

impl From<Stop> for Declined {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

/// Puts an `initialize` in the place of the client's request, whose headers have been checked.
pub type OnRoute<'a> = &'a dyn Fn(String) -> Result<Approved, Stop>;

/// The headers that put a request into a session.
pub fn session_headers(record: &UpstreamRecord, request: &ClientRequest) -> Vec<HeaderEdit> {
    let version = Some(record.version.clone().into()).filter(|_| !record.version.is_empty());
    let mut edits = vec![
        (http::PROTOCOL_VERSION.into(), version),
        (http::SESSION_ID.into(), record.id.clone().map(Into::into)),
    ];
    if !record.location.cookies.is_empty() {
        let own = request.headers.text(cookies::COOKIE).unwrap_or_default();
        edits.push(http::set(cookies::COOKIE, cookies::merged(&own, &record.location.cookies)));
    }
    edits
}

/// Sends a POST of the bridge's own in a session.
pub async fn post_in(
    exchange: &Exchange,
    record: &UpstreamRecord,
    body: String,
    timeout: Millis,
) -> Result<CalloutResult, Stop> {
    let mut post =
        callout::own_request(exchange, &session_headers(record, &exchange.request), body);
    post.timeout = timeout;
    send::call_in_session(exchange, post, record.location.is_replicated).await
}

/// With no `route` the handshake is a callout, which is only for a caller whom the route has let through.
pub async fn open(
    owner: &Owner<'_>,
    route: Option<OnRoute<'_>>,
) -> Result<UpstreamRecord, Declined> {
    let exchange = owner.exchange;
    let record = match initialize(owner, route, Revision::NEWEST_LEGACY).await {
        Err(Declined::Refused { retry_at: Some(revision), .. }) => {
            Box::pin(initialize(owner, None, revision)).await?
        }
        opened => opened?,
    };
    exchange.task.count(|server| Stat::UpstreamSessionsOpened { server });
    profile::note_handshake(exchange, record.id.is_some());
    profile::report(exchange, Evidence::ServedLegacy);
    let initialized = jsonrpc::request(None, Method::Initialized, "{}");
    let sending = post_in(exchange, &record, initialized, exchange.limits().callout_timeout_ms);
    // If this is lost, the server says so at the first request.
    match exchange.task.uninterrupted(sending).await {
        Ok(Ok(response)) if response.has_reached_server() => {
            profile::edit_server(exchange, |profile| profile.is_reached_by_callouts = true);
        }
        Ok(Ok(response)) => {
            let problem = format!("got status {}", response.status);
            callout::warn(exchange, "the notifications/initialized", &problem);
        }
        Ok(Err(failure)) => _ = callout::explain(exchange, failure),
        Err(_) => {}
    }
    Ok(record)
}

async fn initialize(
    owner: &Owner<'_>,
    route: Option<OnRoute<'_>>,
    revision: Revision,
) -> Result<UpstreamRecord, Declined> {
    let (exchange, id) = (owner.exchange, owner.exchange.fresh_id());
    let with_inputs = owner.can_be_asked().await?;
    let request = || handshake::initialize_request(&id, &owner.client, with_inputs, revision);
    let mut response = match route {
        Some(approve) => {
            let sessionless = [http::unset(http::PROTOCOL_VERSION), http::unset(http::SESSION_ID)];
            let deadline = exchange.task.now() + exchange.limits().callout_timeout_ms;
            send::send_on_route(exchange, approve(request())?.with(sessionless), Some(deadline))
                .await?
        }
        None => by_callout(exchange, request()).await?,
    };
    let mut session_id = response.head.text(http::SESSION_ID).map(String::from);
    if Box::pin(http_sse::may_want_get(exchange, &mut response)).await?
        && let Some(id) = Box::pin(http_sse::open(exchange)).await?
    {
        let session = [http::set(http::SESSION_ID, id.clone())];
        let post = callout::own_request(exchange, &session, request());
        response = Box::pin(http_sse::call(exchange, post)).await?.map_err(Declined::Unreached)?;
        session_id = Some(id);
    } else if response.is_success() && profile::server(exchange).is_http_sse {
        profile::edit_server(exchange, |profile| profile.is_http_sse = false);
    }
    if !response.may_be_json_rpc() {
        return Err(Declined::Unanswered(Box::new(response)));
    }
    // A callout skips policy, so it must never follow a refusal that policy made.
    let is_from_server = response.is_success() || response.is_from_server(exchange);
    let status = response.status;
    let read = |answer: &Response<'_>| {
        let retry_at = handshake::revision_to_retry(answer, revision).filter(|_| is_from_server);
        match answer.outcome {
            Ok(result) => describe(result, session_id),
            Err(_)
                if retry_at.is_none() && Reply::of_response(status, answer).is_modern_error() =>
            {
                Err(Declined::Modern)
            }
            Err(_) => {
                let said = excerpt(&answer.error_message().unwrap_or_default()).to_owned();
                Err(Declined::Refused { said, retry_at })
            }
        }
    };
    let answer = response.read_answer(&exchange.responder, &id, &mut ignore_requests, read).await?;
    let mut record = match answer {
        Some(Err(Declined::Modern)) => {
            profile::report(exchange, Evidence::RefusedLegacy);
            return Err(Declined::Modern);
        }
        Some(opened) => opened?,
        None => return Err(Declined::Unanswered(Box::new(response))),
    };
    profile::edit_server(exchange, |profile| match route {
        Some(_) => profile.leaves_streams_open = response.was_left_open,
        None => profile.is_reached_by_callouts = true,
    });
    (record.location, record.ownership) = (location(owner), ownership(owner));
    record.last_used = exchange.task.now();
    keep_cookies(exchange, &mut record, &response.head);
    Ok(record)
}

async fn by_callout(exchange: &Exchange, initialize: String) -> Result<ServerResponse, Declined> {
    let sent = callout::call(exchange, callout::own_request(exchange, &[], initialize)).await?;
    match &sent {
        Ok(response)
            if !response.has_reached_server()
                && !response.head.has("www-authenticate")
                && !profile::server(exchange).is_http_sse =>
        {
            callout::warn(exchange, "the initialize", &format!("got status {}", response.status));
        }
        Err(CalloutFailure::Silent) => {
            profile::edit_server(exchange, |profile| profile.leaves_streams_open = true);
        }
        _ => {}
    }
    sent.map_err(Declined::Unreached)
}

pub fn location(owner: &Owner<'_>) -> Location {
    Location {
        server: owner.exchange.request.server.name.to_string(),
        target: callout::target(owner.exchange),
        opened_from: owner.tenant.address,
        is_replicated: !profile::server(owner.exchange).cookie_names.is_empty(),
        ..Location::default()
    }
}

pub fn ownership(owner: &Owner<'_>) -> Ownership {
    Ownership { credentials: owner.tenant.credentials, ..Ownership::default() }
}

/// Takes in the cookies that `head` sets, and says whether it sets any. A record with no session
/// serves all anonymous callers, so it must hold nobody's cookies.
pub fn keep_cookies(exchange: &Exchange, record: &mut UpstreamRecord, head: &Headers) -> bool {
    if record.id.is_none() || !head.has(cookies::SET_COOKIE) {
        return false;
    }
    let Location { cookies, target, is_replicated, .. } = &mut record.location;
    let (paths, seconds) =
        ([exchange.request.path.as_str(), &target.path], exchange.task.now() / 1000);
    *cookies = cookies::updated(cookies, head, &paths, seconds as i64);
    *is_replicated = true;
    note_cookie_names(exchange, head);
    true
}

/// A cookie that the server's side sets is no credential, and shows that there may be replicas.
pub fn note_cookie_names(exchange: &Exchange, head: &Headers) {
    profile::edit_server(exchange, |profile| {
        let known = &mut profile.cookie_names;
        for name in cookies::set_by(head).map(|cookie| cookie_name_digest(cookie.name())) {
            if !known.contains(&name) && known.len() < MAX_COOKIE_NAMES {
                known.push(name);
            }
        }
    });
}

fn describe(result: Json<'_>, id: Option<String>) -> Result<UpstreamRecord, Declined> {
    let version = result.get("protocolVersion").and_then(Json::as_str);
    let Some(version) = version.filter(|text| revision::is_legacy_version(text)) else {
        let said = "its result names no legacy revision".to_owned();
        return Err(Declined::Refused { said, retry_at: None });
    };
    // Without a session the server cannot tie a GET stream to anything.
    let offers = if id.is_some() { handshake::offers(result) } else { Offers::default() };
    let server_info = result.get("serverInfo").filter(|info| info.is_object());
    Ok(UpstreamRecord {
        server_info: server_info.map_or("", Json::raw).to_owned(),
        discovered: handshake::discover_result(result, offers),
        needs_log_level: id.is_some() && handshake::has_capability(result, "logging"),
        id,
        version: version.into_owned(),
        offers,
        ..UpstreamRecord::default()
    })
}

/// The record as the table keeps it.
pub fn for_table(record: &UpstreamRecord) -> UpstreamRecord {
    let mut stored = record.clone();
    if stored.description_bytes() > upstream_sessions::MAX_BYTES {
        stored.discovered = String::new();
    }
    if stored.description_bytes() > upstream_sessions::MAX_BYTES {
        stored.server_info = String::new();
    }
    stored
}
