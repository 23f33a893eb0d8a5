//! `server/discover`, answered from a handshake. It still takes the route, as `initialize` or as
//! `ping`, so that policy applies and a lost session shows.

use super::request::{self, ModernRequest};
use crate::flows::attempt::{Attempt, Pending};
use crate::runtime::cause::Cause;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::server::session::{Declined, Owner, UpstreamSession};
use crate::server::{self, Reason, Reviewed, profile};

pub async fn serve(
    request: &ModernRequest<'_>,
    owner: &Owner<'_>,
    pending: &mut Pending,
    can_fall_back: bool,
) -> Result<Attempt, Declined> {
    let (exchange, responder) = (request.exchange, &request.exchange.responder);
    let checked = request.check(&request::message_in(&pending.body.parse()?)?)?;
    let mut session = UpstreamSession::unopened(owner, false);
    // A server with no sessions can be replaced unnoticed, so it is asked each time.
    let is_described = session.find().await?
        && session.record.id.is_some()
        && !session.record.discovered.is_empty();
    let description = if is_described && pending.earlier.is_none() {
        let ping = request.ping(checked, &session);
        let response = server::send_on_route(exchange, ping, None).await?;
        // The URL of an HTTP+SSE server refuses every POST, which says nothing of the session.
        match session.review(response, !session.is_http_sse()).await? {
            Reviewed::NotRun(proof) if proof.reason == Reason::OtherEra => {
                return Ok(pending.refused(proof));
            }
            // However oddly a server answers `ping`, it has let the caller in.
            Reviewed::Response(mut response)
                if response.is_blocked() || !response.is_from_server(exchange) =>
            {
                return Ok(Attempt::Served(response.relay_failure(responder).await?));
            }
            _ => session.record.discovered.clone(),
        }
    } else if is_described {
        session.record.discovered.clone()
    } else {
        session = UpstreamSession::unopened(owner, false);
        let on_route = |initialize| Ok(request.with_body(checked.clone(), initialize));
        match session.describe_anew(&on_route, &mut pending.earlier).await {
            Ok(description) => description,
            Err(declined) => return after_failed_handshake(request, pending, declined),
        }
    };
    if can_fall_back && session.record.id.is_some() && !session.is_http_sse() {
        session.close_if_unused();
        return match pending.earlier.take() {
            Some(proof) if proof.has_refusal() => {
                Ok(Attempt::Served(proof.relay(exchange, Outcome::Passed).await?))
            }
            Some(proof) => Ok(pending.refused(proof)),
            None => Err(Stop::failed("The server now keeps sessions: connect again")
                .because(Cause::WrongEra)
                .with_status(400)
                .into()),
        };
    }
    session.offer_cookie();
    session.report_losses(request.method);
    responder.respond(200, request.own_response(&description, &session.record.server_info)?);
    Ok(Attempt::Served(Outcome::Bridged))
}

/// A client that probes can fall back if it gets the server's own refusal, and takes a 5xx for a
/// dead server.
fn after_failed_handshake(
    request: &ModernRequest<'_>,
    pending: &Pending,
    declined: Declined,
) -> Result<Attempt, Declined> {
    let exchange = request.exchange;
    let was_on_route =
        pending.earlier.as_ref().is_some_and(|proof| proof.reason == Reason::Displaced);
    let is_servers = match &declined {
        Declined::Refused { .. } => exchange.platform().is_response_from_upstream(),
        Declined::Unanswered(response) => {
            response.may_be_json_rpc() && response.is_from_server(exchange)
        }
        _ => false,
    };
    match declined {
        _ if was_on_route && is_servers && profile::do_callouts_reach_server(exchange) => {
            Ok(Attempt::NeedsOtherForm)
        }
        Declined::Refused { said, .. } if was_on_route => {
            let why = format!("The legacy server refused the bridge's initialize: {said}");
            Err(Stop::failed(why).because(Cause::HandshakeRefused).with_status(400).into())
        }
        declined => Err(declined),
    }
}
