//! A legacy GET or DELETE that names no session of the bridge's.

use super::legacy_client;
use crate::client::{Exchange, Watch};
use crate::policy::{Approved, Passage};
use crate::runtime::stats::{Ending, Outcome};
use crate::server::classify::Status;
use crate::server::{self, NotRun, probe, profile};
use crate::state::profiles::Finding;

pub async fn serve(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let checked = exchange.gate(Passage::NO_MESSAGE).check(None)?;
    // A browser's GET of a page that happens to be named `mcp` is none of the bridge's business.
    let wants_stream = request.session_id().is_none() && request.headers.accepts_event_stream();
    let known = || profile::finding(exchange, &profile::server(exchange), request.opens_sse);
    if !wants_stream || known() == Some(Finding::Legacy) {
        exchange.forward(checked.untranslated(None), Watch::Nothing);
        return Ok(Outcome::Passed);
    }
    let body = exchange.read_body().await?;
    let (finding, _) = probe::determine(exchange, request.opens_sse).await?;
    let get = checked.untranslated(Some(&body));
    match (request.opens_sse, finding) {
        (true, Finding::Legacy) => exchange.forward(get, Watch::Nothing),
        (true, _) if finding == Finding::Modern || profile::is_caller_translated(exchange) => {
            return Box::pin(legacy_client::open_http_sse(exchange)).await;
        }
        (true, _) => return try_http_sse(exchange, get).await,
        (false, Finding::Modern) => return ask_modern_server(exchange, get).await,
        (false, _) => exchange.forward(get, Watch::Nothing),
    }
    Ok(Outcome::Passed)
}

/// Clients find the authorization server by the challenge to such a GET, so the server must see it.
async fn ask_modern_server(exchange: &Exchange, get: Approved) -> Ending {
    let response = server::send_on_route(exchange, get, None).await?;
    if response.is_blocked() || !response.is_from_server(exchange) {
        return exchange.responder.release(Outcome::Passed);
    }
    exchange.responder.refuse_stream()
}

/// The probe has not shown the era. If the server has no such stream, the client's next try is bridged.
async fn try_http_sse(exchange: &Exchange, get: Approved) -> Ending {
    let response = server::send_on_route(exchange, get, None).await?;
    if response.kind() != Status::Unsupported || !response.is_from_server(exchange) {
        return exchange.responder.release(Outcome::Passed);
    }
    profile::set_caller_translated(exchange, true);
    Err(server::redirect(exchange, NotRun::of_handshake(response)))
}
