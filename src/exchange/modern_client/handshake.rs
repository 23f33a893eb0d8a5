//! Opening a session with a legacy server.

use crate::exchange::era;
use crate::exchange::parts::{Exchange, ServerResponse, Upstream, ignore_requests};
use crate::exchange::runtime::stats::{Ending, Stat};
use crate::exchange::runtime::stop::Stop;
use crate::exchange::runtime::task::CalloutFailure;
use crate::protocol::error::excerpt;
use crate::protocol::http::{self, HeaderEdit};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{self, Response};
use crate::protocol::listen::Offers;
use crate::protocol::method::Method;
use crate::protocol::revision;
use crate::state::Millis;
use crate::state::upstream_sessions::UpstreamRecord;
use crate::translate::declaration::Declaration;
use crate::translate::handshake;

/// Why a handshake gave no session.
pub enum Declined {
    /// The server has been upgraded.
    Modern,
    /// With the server's words.
    Refused(String),
    Unanswered(Box<ServerResponse>),
    Failed(CalloutFailure),
}

/// What needs a session, and may find that none can be opened.
pub type OrDeclined<T> = Result<T, Declined>;

impl Declined {
    pub async fn ending(self, exchange: &Exchange) -> Ending {
        let stop = match self {
            Self::Modern => {
                era::report(exchange, era::Evidence::LegacyRefused);
                Stop::failed("The server has just been upgraded: send the request again")
            }
            Self::Refused(said) => {
                Stop::failed(format!("The legacy server refused the bridge's initialize: {said}"))
            }
            Self::Unanswered(mut response) => {
                return response.end_unanswered(&exchange.responder).await;
            }
            Self::Failed(failure) => failure.into(),
        };
        Err(stop.with_status(502))
    }
}

/// The headers that put a request into a session.
pub fn session_headers(record: &UpstreamRecord) -> [HeaderEdit; 2] {
    [
        http::set(http::PROTOCOL_VERSION, record.version.clone()),
        (http::SESSION_ID.into(), record.id.clone().map(Into::into)),
    ]
}

pub async fn open(
    exchange: &Exchange,
    upstream: &Upstream,
    client: &Declaration,
) -> Result<OrDeclined<UpstreamRecord>, Stop> {
    let id = exchange.fresh_id();
    let mut response = match upstream
        .call(upstream.own_request(&[], handshake::initialize_request(&id, client)))
        .await?
    {
        Ok(response) if response.may_be_json_rpc() => response,
        Ok(response) => return Ok(Err(Declined::Unanswered(Box::new(response)))),
        Err(failure) => return Ok(Err(Declined::Failed(failure))),
    };
    let session_id = response.head.text(http::SESSION_ID).map(String::from);
    let read = |answer: &Response<'_>| match answer.outcome {
        Ok(result) => describe(result, session_id, exchange.task.now()),
        Err(_) if era::is_modern_error(answer) => Err(Declined::Modern),
        Err(_) => {
            Err(Declined::Refused(excerpt(&answer.error_message().unwrap_or_default()).to_owned()))
        }
    };
    let record =
        match response.read_answer(&exchange.responder, &id, &mut ignore_requests, read).await? {
            Some(Ok(record)) => record,
            Some(Err(declined)) => return Ok(Err(declined)),
            None => return Ok(Err(Declined::Unanswered(Box::new(response)))),
        };
    exchange.task.count(|server| Stat::UpstreamSessionsOpened { server });
    let initialized = jsonrpc::request(None, Method::Initialized, "{}");
    // If this is lost, the server says so at the first request.
    let _ = upstream.call(upstream.own_request(&session_headers(&record), initialized)).await;
    Ok(Ok(record))
}

fn describe(result: Json<'_>, id: Option<String>, now: Millis) -> OrDeclined<UpstreamRecord> {
    let version = result
        .get("protocolVersion")
        .and_then(Json::as_str)
        .filter(|text| revision::is_legacy_version(text));
    let version = version
        .ok_or_else(|| Declined::Refused("its result names no legacy revision".to_owned()))?;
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
        has_listener: false,
        requests_in_flight: 0,
        last_used: now,
        id,
        version: version.into_owned(),
        offers,
        target: None,
    })
}
