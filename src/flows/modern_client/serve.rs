//! Which flow a translated modern request takes, and how it ends if it gets no session.

use super::questions::Ticket;
use super::request::{self, ModernRequest};
use super::{call, discover, listen, resumption, retry, strict};
use crate::client::Exchange;
use crate::flows::attempt::{Attempt, Pending};
use crate::protocol::jsonrpc::Message;
use crate::protocol::method::Method;
use crate::runtime::body::{Body, Parsed};
use crate::runtime::cause::Cause;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::server::plan::RequestKind;
use crate::server::session::{Declined, Owner};
use crate::server::{self, Reason, profile};
use crate::state::profiles::ServerProfile;
use crate::translate::envelope::Received;

pub async fn serve(
    exchange: &Exchange,
    pending: &mut Pending,
    kind: RequestKind,
) -> Result<Attempt, Stop> {
    let parsed = pending.body.parse()?;
    let (message, envelope) = strict::check(exchange, request::passage(exchange), &parsed)?;
    let Some(envelope) = envelope else {
        // Modern HTTP defines no notification, and a legacy one could reach another caller's request.
        exchange.responder.accept();
        return Ok(Attempt::Served(Outcome::Bridged));
    };
    let owner = Owner::of(exchange, &envelope, &profile::server(exchange))?;
    owner.note_inherited_session();
    let request = ModernRequest::new(&owner, &message, &envelope)?;
    let ticket = Ticket::of(&owner, &message)?.map(Box::new);
    let point = if ticket.is_some() { None } else { resumption::point_of(&owner, &message)? };
    drop(parsed);
    let served = match (ticket, point, kind, request.method) {
        (Some(ticket), ..) => Box::pin(retry::serve(request, &owner, pending, *ticket)).await,
        (_, Some(point), ..) => Box::pin(call::resume(request, &owner, pending, point)).await,
        (.., RequestKind::Discover { can_fall_back }, _) => {
            Box::pin(discover::serve(&request, &owner, pending, can_fall_back)).await
        }
        (.., Method::Listen) => Box::pin(listen::serve(&request, &owner, pending)).await,
        _ => Box::pin(call::serve(&request, &owner, pending)).await,
    };
    match served {
        Ok(attempt) => Ok(attempt),
        Err(declined) => without_session(exchange, pending, declined).await,
    }
}

async fn without_session(
    exchange: &Exchange,
    pending: &mut Pending,
    declined: Declined,
) -> Result<Attempt, Stop> {
    // With no handshake, nothing shows that the server is legacy, so its own refusal says most.
    let refusal = pending.earlier.take_if(|proof| {
        let is_failure = !matches!(declined, Declined::Modern | Declined::Stopped(_));
        is_failure && proof.reason == Reason::OtherEra && proof.has_refusal()
    });
    let stop = match (refusal, declined) {
        (Some(refusal), _) => {
            return refusal.relay(exchange, Outcome::Passed).await.map(Attempt::Served);
        }
        (_, Declined::Modern) => return Ok(Attempt::NeedsOtherForm),
        (_, Declined::Stopped(stop)) => return Err(stop),
        (_, Declined::Unanswered(mut response)) => {
            return response.end_unanswered(&exchange.responder).await.map(Attempt::Served);
        }
        (_, Declined::Unreached(failure)) => server::explain(exchange, failure),
        (_, Declined::Refused { said, .. }) => {
            Stop::failed(format!("The legacy server refused the bridge's initialize: {said}"))
                .because(Cause::HandshakeRefused)
        }
    };
    Err(stop.with_status(502))
}

/// Whether the request's client has left state in a session of the server's.
pub fn has_session_state(
    exchange: &Exchange,
    body: &Body,
    profile: &ServerProfile,
) -> Result<bool, Stop> {
    let parsed = body.parse()?;
    Ok(owner_and_request(exchange, &parsed, profile)?.is_some_and(|(owner, _)| owner.has_state()))
}

/// For such a client's request that is about to go to a modern server. If it is a `tools/call`, it
/// is answered with the loss, and the result is true.
pub fn report_state_loss(exchange: &Exchange, body: &Body) -> Result<bool, Stop> {
    let parsed = body.parse()?;
    match owner_and_request(exchange, &parsed, &profile::server(exchange))? {
        Some((owner, request)) if request.method == Method::CallTool => {
            owner.give_up_state();
            call::report_lost_state(&request, "").map(|_| true)
        }
        _ => Ok(false),
    }
}

fn owner_and_request<'a>(
    exchange: &'a Exchange,
    parsed: &Parsed<'_>,
    profile: &ServerProfile,
) -> Result<Option<(Owner<'a>, ModernRequest<'a>)>, Stop> {
    let Some(Message::Request(message)) = parsed.message() else { return Ok(None) };
    let Ok(envelope) = Received::of(&message) else { return Ok(None) };
    let owner = Owner::of(exchange, &envelope, profile)?;
    let request = ModernRequest::new(&owner, &message, &envelope)?;
    Ok(Some((owner, request)))
}
