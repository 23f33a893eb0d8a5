//! Legacy requests that carry no session of the bridge's. Whether they need the bridge depends on
//! the server's era. Those that do not pass byte for byte, but never with a header that lies.

use super::era::{self, Era, Evidence, Purpose};
use super::parts::{Exchange, Watch};
use super::policy::{Approved, Passage};
use super::{legacy_client, modern_client, peers, untranslated};
use crate::config::{Translate, UpstreamEra};
use crate::protocol::http::Headers;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::meta;
use crate::protocol::method::Method;
use crate::runtime::body::{Body, Parsed};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;

pub async fn get_or_delete(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let checked = exchange.gate(Passage::LegacyToLegacy).check(None)?;
    let purpose = if request.opens_sse { Purpose::Open } else { Purpose::Continue };
    let mut body = None;
    // A browser's GET of a page that happens to be named `mcp` is none of the bridge's business.
    if request.session_id().is_none()
        && request.headers.accepts_event_stream()
        && era::known(exchange, purpose).is_none_or(|era| era == Era::Modern)
    {
        body = Some(exchange.read_body().await?);
        let era = era::determine(exchange, purpose).await?;
        if request.opens_sse && era != Era::Legacy {
            if era == Era::Modern || peers::needs_modern(exchange) {
                return Box::pin(legacy_client::open_http_sse(exchange)).await;
            }
            return try_http_sse(exchange, checked.untranslated(body.as_ref())).await;
        }
        if era == Era::Modern {
            return exchange.responder.refuse_stream();
        }
    }
    exchange.forward(checked.untranslated(body.as_ref()), Watch::Nothing);
    Ok(Outcome::Passed)
}

/// The probe has not shown the era. If the server has no such stream, the client's next try is bridged.
async fn try_http_sse(exchange: &Exchange, request: Approved) -> Ending {
    exchange.forward(request, Watch::Response);
    let response = exchange.response(None).await?;
    if !matches!(response.status, 400 | 404 | 405)
        || !exchange.platform().is_response_from_upstream()
    {
        return exchange.responder.release(Outcome::Passed);
    }
    peers::set_needs_modern(exchange, true);
    exchange.responder.redirect_to_same_url()
}

pub async fn post(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let has_session = request.session_id().is_some();
    // With `when_needed`, a session that a dual-era server has given out is left wholly to it.
    let is_left_alone = has_session && request.server.translate == Translate::WhenNeeded;
    // Only the body shows an `initialize`, but a client that waits for `100 Continue` sends none.
    if (has_session || request.headers.expects_continue())
        && let Some(checked) =
            exchange.gate(untranslated::passage_to_legacy(exchange)).check_unread()?
        && matches!(era::known(exchange, Purpose::Continue), Some(Era::Legacy | Era::Unproven))
    {
        return pass(exchange, checked.untranslated(None)).await;
    }
    let body = exchange.read_body().await?;
    let parsed = body.parse()?;
    let message = exchange.responder.note_message(&parsed);
    if let Some(initialize) = message.as_ref().filter(|message| is_initialize(message)) {
        return Box::pin(legacy_client::initialize(exchange, initialize, &body, &parsed)).await;
    }
    if message.is_some_and(|message| message.meta(meta::PROTOCOL_VERSION).is_some()) {
        drop(parsed);
        return Box::pin(modern_client::serve(exchange, body)).await;
    }
    // A form or any other POST that is not JSON-RPC is no reason to send a probe with its cookies.
    let era = match may_be_mcp(&request.headers, &body, &parsed) {
        true => era::determine(exchange, Purpose::Continue).await?,
        false => era::known(exchange, Purpose::Continue).unwrap_or(Era::Unknown),
    };
    if era == Era::Modern && !has_session {
        drop(parsed);
        return Box::pin(legacy_client::serve(exchange, body)).await;
    }
    let needs_headers = era == Era::Modern && (request.server.policy_headers || !is_left_alone);
    let passage = if needs_headers {
        Passage::LegacyToDualEra
    } else {
        untranslated::passage_to_legacy(exchange)
    };
    let approved = untranslated::approve(exchange, passage, &body, &parsed).await?;
    drop(parsed);
    drop(body);
    pass(exchange, approved).await
}

/// A POST with a modern version header, whose `Mcp-Method` is absent or is `initialize`. If its body
/// is an `initialize` with no envelope, the client is a legacy one.
pub async fn post_under_modern_version(exchange: &Exchange) -> Ending {
    let body = exchange.read_body().await?;
    let parsed = body.parse()?;
    let is_legacy_initialize = |request: &Request<'_>| {
        is_initialize(request) && request.meta(meta::PROTOCOL_VERSION).is_none()
    };
    if let Some(initialize) = exchange.responder.note_message(&parsed).filter(is_legacy_initialize)
    {
        return Box::pin(legacy_client::initialize(exchange, &initialize, &body, &parsed)).await;
    }
    drop(parsed);
    Box::pin(modern_client::serve(exchange, body)).await
}

fn is_initialize(request: &Request<'_>) -> bool {
    request.method == Method::Initialize && request.id.is_some()
}

/// Whether any server could read the body as a call. A malformed body counts too: a lenient server
/// may run it, and which policy applies to it depends on the era.
fn may_be_mcp(headers: &Headers, body: &Body, parsed: &Parsed<'_>) -> bool {
    if !headers.is_plain_utf8() {
        return true;
    }
    let has_method = |value: Json<'_>| {
        value.members().any(|member| member.key.to_cow().eq_ignore_ascii_case("method"))
    };
    match parsed.root() {
        Ok(root) => has_method(root) || root.items().any(has_method),
        // The last four begin a byte order mark, UTF-16 or UTF-32.
        Err(_) => matches!(
            body.bytes.trim_ascii_start().first(),
            Some(b'{' | b'[' | 0x00 | 0xEF | 0xFE | 0xFF)
        ),
    }
}

/// Sends the request on, and watches for a sign that the server has been upgraded.
async fn pass(exchange: &Exchange, request: Approved) -> Ending {
    if exchange.request.server.upstream_era == UpstreamEra::Legacy {
        exchange.forward(request, Watch::Nothing);
        return Ok(Outcome::Passed);
    }
    exchange.forward(request, Watch::Response);
    let mut response = exchange.response(None).await?;
    if response.status != 400 {
        return exchange.responder.release(Outcome::Passed);
    }
    let refusal = response.whole_body().await?;
    if era::holds_modern_error(&refusal)? {
        era::report(exchange, Evidence::LegacyRefused);
        if exchange.request.session_id().is_some() {
            return Err(Stop::unknown_session());
        }
    }
    response.relay(&exchange.responder, Vec::new(), refusal);
    Ok(Outcome::Passed)
}
