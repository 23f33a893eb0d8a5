//! The `server/discover` callout, and what a server's answers say of its era.

use std::rc::Rc;

use super::table::Evidence;
use crate::flows::parts::{Exchange, ServerResponse, Upstream, ignore_requests};
use crate::flows::peers;
use crate::protocol::error::{
    HEADER_MISMATCH, INVALID_PARAMS, MISSING_CAPABILITY, UNSUPPORTED_VERSION,
};
use crate::protocol::http::Headers;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::Response;
use crate::protocol::meta;
use crate::protocol::method::Method;
use crate::runtime::event::Callout;
use crate::runtime::inbox::CalloutFailure;
use crate::runtime::stats::Stat;
use crate::runtime::stop::Stop;
use crate::state::Millis;
use crate::translate::envelope::Envelope;
use crate::translate::handshake::Discovery;

/// A callout may come back through the bridge. A request with this id starts no further probe.
pub const PROBE_ID: &str = "\"mcp-bridge-probe\"";
const PROBE_TIMEOUT: Millis = 3000;

pub struct Probe {
    pub evidence: Evidence,
    /// The head and the result of a successful discovery.
    pub discovered: Option<(Rc<Headers>, String)>,
}

pub async fn send(exchange: &Exchange, upstream: &Upstream) -> Result<Probe, Stop> {
    let envelope = Envelope::anonymous();
    let body = envelope.request(PROBE_ID, Method::Discover, Pieces::default());
    let callout = upstream.own_request(&envelope.headers(Some(Method::Discover)), body);
    let finding = |evidence| Probe { evidence, discovered: None };
    let (probe, outcome) =
        match upstream.call(Callout { timeout: PROBE_TIMEOUT, ..callout }).await? {
            Err(CalloutFailure::Silent) => (finding(Evidence::ProbeUnanswered), "silent"),
            Ok(response) if !matches!(response.status, 502..=504) => {
                let is_server_error = response.status >= 500;
                let probe = read(exchange, response).await?;
                peers::note_probe_miss(
                    exchange,
                    probe.evidence == Evidence::ProbeUnanswered && !is_server_error,
                );
                let outcome = if probe.discovered.is_some() { "discovered" } else { "not_modern" };
                (probe, outcome)
            }
            Ok(_) | Err(CalloutFailure::Transport) => {
                (finding(Evidence::ProbeBlocked), "transport_failed")
            }
        };
    exchange.task.count(|server| Stat::Probes { server, outcome });
    if matches!(outcome, "silent" | "transport_failed") {
        let advice = format!(
            "the era probe to the cluster {} ended as {outcome}, so the clients' own requests must show the era. Check that the server is up and its certificate trusted. If it ignores server/discover, set upstream_era",
            json::quote(&upstream.target().cluster)
        );
        exchange.warn("probe", &advice);
    }
    Ok(probe)
}

async fn read(exchange: &Exchange, mut response: ServerResponse) -> Result<Probe, Stop> {
    if matches!(response.status, 300..=399 | 401 | 403 | 407 | 408 | 421 | 429 | 431)
        || response.head.has("www-authenticate")
    {
        return Ok(Probe { evidence: Evidence::ProbeBlocked, discovered: None });
    }
    let head = Rc::clone(&response.head);
    // A server that is failing says nothing of its era, whatever the form of its error.
    let refused =
        if response.status < 500 { Evidence::ProbeRefused } else { Evidence::ProbeUnanswered };
    let judge = |answer: &Response<'_>| match Discovery::of(answer) {
        Discovery::Modern(result) => Probe {
            evidence: Evidence::Discovered,
            discovered: Some((head, result.raw().to_owned())),
        },
        Discovery::Incompatible(_) => Probe { evidence: Evidence::Discovered, discovered: None },
        Discovery::NotModern => Probe { evidence: refused, discovered: None },
    };
    let answered =
        response.read_answer(&exchange.responder, PROBE_ID, &mut ignore_requests, judge).await?;
    // The legacy transport prescribes 400 for an unknown version, and no form for its body.
    let evidence =
        if response.status == 400 { Evidence::ProbeRefused } else { Evidence::ProbeUnanswered };
    Ok(answered.unwrap_or(Probe { evidence, discovered: None }))
}

/// Whether an error is one that only a modern server raises.
pub fn is_modern_error(response: &Response<'_>) -> bool {
    match response.error_code() {
        Some(HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION) => true,
        Some(INVALID_PARAMS) => response.error_message().is_some_and(|text| {
            text.contains(meta::PROTOCOL_VERSION) || text.contains("_meta envelope")
        }),
        _ => false,
    }
}

/// Whether a response at 400 may be a legacy server's refusal of a modern request. Most refuse
/// before they read the id, and the others blame the request as a whole.
pub fn may_be_legacy_refusal(response: &Response<'_>) -> bool {
    let is_about_call = matches!(response.error_code(), None | Some(INVALID_PARAMS))
        && !response.id.is_none_or(Json::is_null);
    !is_about_call && !is_modern_error(response)
}
