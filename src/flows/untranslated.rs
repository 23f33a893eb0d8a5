//! Takes a request that has been read, and that needs no translation, through the policy gate.

use super::parts::{Exchange, Upstream};
use super::policy::{Approved, Passage};
use super::{era, tool_cache};
use crate::protocol::method::Method;
use crate::runtime::body::{Body, Parsed};
use crate::runtime::stop::Stop;
use crate::translate::envelope::Envelope;

/// Policy that has held in front of a modern server must not lapse because one caller finds it legacy.
pub fn passage_to_legacy(exchange: &Exchange) -> Passage {
    if era::is_disputed(exchange) {
        Passage::LegacyToFormerlyModern
    } else {
        Passage::LegacyToLegacy
    }
}

pub async fn approve(
    exchange: &Exchange,
    passage: Passage,
    body: &Body,
    parsed: &Parsed<'_>,
) -> Result<Approved, Stop> {
    let gate = exchange.gate(passage);
    if let Some(checked) = gate.check_unread()? {
        return Ok(checked.untranslated(Some(body)));
    }
    let request = gate.read(parsed)?.request;
    let has_modern_tools = matches!(passage, Passage::ModernToModern | Passage::LegacyToDualEra);
    let Some(request) = request.as_ref().filter(|_| has_modern_tools) else {
        return Ok(gate.check(request.as_ref())?.untranslated(Some(body)));
    };
    if request.method == Method::ListTools {
        // The client may now learn of a change that the bridge does not see.
        tool_cache::mark_stale(exchange);
    }
    let page_request = |upstream: &Upstream, id: &str, params| {
        let envelope = Envelope::anonymous();
        upstream.own_request(
            &envelope.headers(Some(Method::ListTools)),
            envelope.request(id, Method::ListTools, params),
        )
    };
    let call = tool_cache::check(exchange, passage, request, &page_request).await?;
    if call.lacks_definition
        && exchange.request.server.policy_headers
        && !passage.is_checked_by_server()
    {
        return Err(Box::pin(tool_cache::refuse_unchecked(exchange, passage, Vec::new())).await);
    }
    Ok(call.checked.untranslated(Some(body)))
}
