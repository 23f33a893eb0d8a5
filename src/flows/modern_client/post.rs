//! A modern POST: passed to a modern server, or translated for a legacy one.

use super::call::Call;
use super::caller::{Caller, Probed};
use super::handshake::{Declined, Opener};
use super::resumption::ResumptionPoint;
use super::strict::{self, ModernRequest};
use super::upstream_session::UpstreamSession;
use super::{listen, unchanged};
use crate::config::Translate;
use crate::flows::era::{self, Era, Evidence, Purpose};
use crate::flows::parts::{Exchange, Watch};
use crate::flows::policy::Passage;
use crate::flows::{peers, quirks, untranslated};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::{meta, mirror};
use crate::runtime::body::{Body, Parsed};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;

pub async fn post(exchange: &Exchange) -> Ending {
    let headers = &exchange.request.headers;
    let claimed = headers.text(mirror::METHOD).map(|name| Method::parse(&name));
    // A discovery is always read, so that it can be bridged if the server has been rolled back.
    let must_read = claimed == Some(Method::Discover) && !headers.expects_continue();
    if !must_read && era::known(exchange, Purpose::Open) == Some(Era::Modern) {
        exchange.responder.log.set_method(claimed.map_or("unknown", Method::as_str));
        if let Some(checked) =
            exchange.gate(unchanged::passage_to_modern(&exchange.request)).check_unread()?
        {
            return unchanged::pass(exchange, checked.untranslated(None)).await;
        }
    }
    Box::pin(serve(exchange, exchange.read_body().await?)).await
}

/// Finds out whether the request needs the bridge. Where the era is in doubt, or the client may
/// rather fall back, the request goes as it came, and is bridged only if the server refuses it.
pub async fn serve(exchange: &Exchange, body: Body) -> Ending {
    let parsed = body.parse()?;
    let request = exchange.responder.note_message(&parsed);
    let discovery = request.as_ref().filter(|request| request.method == Method::Discover);
    let is_bridged = exchange.request.server.bridge_modern_clients;
    let is_probe = discovery.and_then(|request| request.id).map(Json::raw) == Some(era::PROBE_ID);
    let era = match is_probe {
        true => Era::Unknown,
        false => {
            era::determine(exchange, if is_bridged { Purpose::Open } else { Purpose::Continue })
                .await?
        }
    };
    let may_be_dual_era =
        era == Era::Legacy && era::is_detected(exchange) && peers::may_probes_miss_server(exchange);
    let era = if may_be_dual_era { Era::Unanswered } else { era };
    let passage = match era {
        Era::Modern => unchanged::passage_to_modern(&exchange.request),
        Era::Legacy => untranslated::passage_to_legacy(exchange),
        Era::Unproven | Era::Unanswered | Era::Unknown => Passage::ModernToUnknown,
    };
    let prefers_refusal = discovery.is_some_and(|request| can_fall_back(exchange, request));
    let is_legacy = era == Era::Legacy || (era == Era::Unproven && !peers::needs_modern(exchange));
    if is_legacy
        && is_bridged
        && !(prefers_refusal && peers::keeps_sessions(exchange) != Some(false))
    {
        drop(parsed);
        return Box::pin(bridge(exchange, body, era, None)).await;
    }
    let approved = untranslated::approve(exchange, passage, &body, &parsed).await?;
    if era == Era::Modern && discovery.is_none() {
        drop(parsed);
        drop(body);
        return unchanged::pass(exchange, approved).await;
    }
    let is_settled = is_probe
        || (prefers_refusal && era == Era::Legacy && peers::keeps_sessions(exchange) == Some(true));
    let Some(request) = request.filter(|request| {
        request.id.is_some() && !is_settled && (is_bridged || era == Era::Modern)
    }) else {
        exchange.forward(approved, Watch::Nothing);
        return Ok(Outcome::Passed);
    };
    let Some(refusal) = unchanged::try_as_modern(exchange, approved, &request, era).await? else {
        return Ok(Outcome::Passed);
    };
    peers::note_probe_miss(exchange, false);
    if !is_bridged {
        return refusal.relay(exchange);
    }
    drop(parsed);
    let era = if era == Era::Legacy { era } else { Era::Unproven };
    Box::pin(bridge(exchange, body, era, Some(refusal))).await
}

/// Whether a client that probes should get a legacy server's refusal, if that server keeps sessions.
/// It then speaks the server's own revision, and loses nothing.
fn can_fall_back(exchange: &Exchange, discovery: &Request<'_>) -> bool {
    let server = &exchange.request.server;
    let name = discovery.meta(meta::CLIENT_INFO).and_then(|info| info.get("name")?.as_str());
    let is_modern_only = name.is_some_and(|name| {
        server.modern_only_clients.iter().any(|own| own.eq_ignore_ascii_case(&name))
    });
    !is_modern_only
        && (server.translate == Translate::WhenNeeded
            || quirks::of_client(&exchange.request).falls_back)
}

/// Serves the request from a legacy server. `refusal` is there if the request has been forwarded
/// unchanged already. Envoy forwards a request only once, so its trip on the route is then "spent".
async fn bridge(
    exchange: &Exchange,
    body: Body,
    era: Era,
    refusal: Option<unchanged::Refusal>,
) -> Ending {
    let passage = if era::is_disputed(exchange) {
        Passage::ModernToFormerlyModern
    } else {
        Passage::ModernToLegacy
    };
    let parsed = body.parse()?;
    let request = strict::check(exchange, passage, &parsed)?;
    let Some(envelope) = request.envelope else {
        // Modern HTTP defines no notification, and a legacy one could reach another caller's request.
        exchange.responder.accept();
        return Ok(Outcome::Bridged);
    };
    let probe = match &refusal {
        Some(refusal) if refusal.is_turned_away() => Probed::TurnedAway,
        _ if era == Era::Unproven => Probed::Refused,
        _ => Probed::No,
    };
    let (caller, method) = (Caller::new(exchange, &envelope, probe)?, request.message.method);
    let has_made_trip = refusal.is_some();
    if let Some(point) = ResumptionPoint::of(&request.message).filter(|_| method.takes_input()) {
        if has_made_trip {
            // Without this, the client's next try would go unchanged too, and be redirected again.
            era::report(exchange, Evidence::SessionReused);
            return exchange.responder.redirect_to_same_url();
        }
        let mut call = Call::new(UpstreamSession::named_by(&caller, &point), passage, &request)?;
        Box::pin(call.send_as_resumption(&request.message, point)).await?;
        drop(parsed);
        drop(body);
        return Box::pin(call.finish(None)).await;
    }
    let by_route = || {
        exchange
            .gate(passage)
            .check(Some(&request.message))
            .map(|checked| Opener::Route(passage, checked))
    };
    let needs_route = !has_made_trip && !caller.has_session && peers::leaves_streams_open(exchange);
    let opener = match method {
        _ if has_made_trip || caller.has_session => Opener::Callout,
        _ if needs_route || method == Method::Discover => by_route()?,
        _ if peers::is_admitted(exchange) => Opener::Callout,
        Method::Listen => by_route()?,
        _ => Opener::Later,
    };
    let is_trip_spent = has_made_trip || matches!(opener, Opener::Route(..));
    let acquired = UpstreamSession::acquire(&caller, method == Method::Listen, opener).await?;
    let session = match (acquired, refusal) {
        (Ok(mut session), Some(refusal))
            if session.record.id.is_some() && wants_refusal(exchange, &request) =>
        {
            session.close_if_new();
            return refusal.relay(exchange);
        }
        (Ok(session), _) => session,
        (Err(Declined::NeedsRoute), _) => return exchange.responder.redirect_to_same_url(),
        (Err(_), Some(refusal)) if method == Method::Discover || era == Era::Unproven => {
            return refusal.relay(exchange);
        }
        (Err(declined), _) => {
            if method == Method::Discover
                && is_trip_spent
                && declined.has_reached_server(&caller.upstream)
                && let Some(answer) =
                    Box::pin(unchanged::ask_again(exchange, &body, &parsed)).await?
            {
                return answer.relay_unchanged(&exchange.responder);
            }
            return without_session(exchange, &body, &parsed, declined, is_trip_spent).await;
        }
    };
    session.report_losses(method);
    let mut call = Call::new(session, passage, &request)?;
    match method {
        Method::Discover if is_trip_spent => return call.answer_discovery(),
        // A stream cannot come from a callout, so the client is asked to send the request again.
        _ if needs_route || (method == Method::Listen && is_trip_spent) => {
            if !call.session.leave_for_next_request() && needs_route {
                let why = "The server leaves its streams open, and its initialize result is too large for mcp-bridge to keep";
                return Err(Stop::failed(why).with_status(502));
            }
            return exchange.responder.redirect_to_same_url();
        }
        Method::Listen => {
            let asked = listen::filter_of(exchange, &request.message)?;
            let checked = exchange.gate(passage).check(Some(&request.message))?;
            drop(parsed);
            drop(body);
            return Box::pin(listen::listen(call, checked, asked)).await;
        }
        _ => {}
    }
    if let Err(declined) = Box::pin(call.send(&request.message, is_trip_spent)).await? {
        return declined.ending(exchange).await;
    }
    drop(parsed);
    Box::pin(call.finish(Some(body))).await
}

fn wants_refusal(exchange: &Exchange, request: &ModernRequest<'_>) -> bool {
    request.message.method == Method::Discover && can_fall_back(exchange, &request.message)
}

async fn without_session(
    exchange: &Exchange,
    body: &Body,
    parsed: &Parsed<'_>,
    declined: Declined,
    is_trip_spent: bool,
) -> Ending {
    match declined {
        Declined::Modern if is_trip_spent => unchanged::repeat(exchange, body, parsed).await,
        Declined::Modern => {
            era::report(exchange, Evidence::LegacyRefused);
            exchange.forward(
                untranslated::approve(exchange, Passage::ModernToUnknown, body, parsed).await?,
                Watch::Nothing,
            );
            Ok(Outcome::Passed)
        }
        // A client that probes takes a 5xx for a dead server, and would not fall back.
        Declined::Refused { .. } if is_trip_spent => {
            declined.ending(exchange).await.map_err(|stop| stop.with_status(400))
        }
        declined => declined.ending(exchange).await,
    }
}
