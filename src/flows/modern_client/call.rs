//! A modern request, such as `tools/call`, that goes to a legacy server in its owner's session.

use super::held_call::{self, HeldCall};
use super::relay::Relay;
use super::request::{self, ModernRequest};
use super::resumption::{self, ResumptionPoint};
use super::{questions, strict};
use crate::flows::attempt::{Attempt, Pending};
use crate::policy::{Passage, ServerEra};
use crate::protocol::error::RpcError;
use crate::protocol::json::{self, Pieces};
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra;
use crate::runtime::cause::Cause;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::session::{Declined, Holder, Owner, Storage, UpstreamSession};
use crate::server::tools::{self, CheckedCall, Lister};
use crate::server::{self, Purpose, Reason, Reviewed};
use crate::state::fetches::Failure;
use crate::translate::envelope;

const LOST_STATE: &str = "This call has not run: the server's session, with all that earlier calls stored in it, is lost. The next call runs in a new session, so repeat any earlier steps that it depends on.";

const NEEDS_IDENTITY: &str = "This tool is not marked readOnlyHint, and its effect on the server's session would be lost, because nothing ties this client's requests together. Send a credential, follow the redirect and return its cookie, let the client fall back to initialize, or have the operator set anonymous_sessions in mcp-bridge";

pub async fn serve(
    request: &ModernRequest<'_>,
    owner: &Owner<'_>,
    pending: &mut Pending,
) -> Result<Attempt, Declined> {
    let exchange = request.exchange;
    let mut session = UpstreamSession::unopened(owner, false);
    acquire(request, &mut session, pending).await?;
    let (mut may_renew, mut held) = (true, None);
    loop {
        let parsed = pending.body.parse()?;
        let message = request::message_in(&parsed)?;
        let call = check(&mut session, &message).await?;
        if request.method == Method::CallTool && session.lacks_earlier_state() {
            session.give_up_earlier_state();
            return Ok(Attempt::Served(report_lost_state(request, &session.record.server_info)?));
        }
        session.offer_cookie();
        if call.may_have_effect && session.would_lose_state() {
            return Err(ask_for_cookie(request).into());
        }
        session.report_losses(request.method);
        if request.log_level.is_some() {
            session.enable_logs().await?;
        }
        if held.is_none() && Box::pin(held_call::is_needed(request, &session)).await? {
            let (checked, binding) = (call.checked.clone(), questions::binding(owner, &message));
            held =
                Some(Box::new(Box::pin(HeldCall::new(request, &session, checked, binding)).await?));
        }
        let legacy_body = envelope::unwrap(&message, &request.alias);
        let approved = request.with_body(call.checked, legacy_body).with(session.headers());
        drop(parsed);

        let purpose = match session.record.location.is_replicated {
            true => Purpose::CallOnOneReplica,
            false => Purpose::Call,
        };
        let mut relay = Relay::new(request, &mut session, call.may_have_effect);
        let sent = match &held {
            Some(held) => Box::pin(held.send(&mut relay, approved, pending.earlier.take())).await,
            None => server::send(exchange, approved, purpose, pending.earlier.take()).await,
        };
        let reviewed = match sent {
            Ok(response) => relay.review(response, may_renew).await,
            Err(stop) => Err(stop.into()),
        };
        let ending = match reviewed {
            Ok(Reviewed::Response(response)) => {
                pending.take_body(exchange)?;
                match &held {
                    Some(held) => Box::pin(held.give_to_client(&mut relay, response)).await,
                    None => relay.give_to_client(response).await,
                }
            }
            Ok(Reviewed::NotRun(proof)) if proof.reason == Reason::OtherEra => {
                return Ok(pending.refused(proof));
            }
            // The server has refused the session, which has now been replaced.
            Ok(Reviewed::NotRun(proof)) => {
                (pending.earlier, may_renew) = (Some(proof), false);
                continue;
            }
            Err(Declined::Stopped(stop)) => Err(stop),
            Err(declined) => return Err(declined),
        };
        if let Some(held) = held {
            held.end(relay.session, &ending);
        }
        return Ok(Attempt::Served(relay.finish(ending).await?));
    }
}

/// Finds or opens the owner's session. If that has taken the request's place on the route, or the
/// client must first be given its cookie, the client is redirected, which ends the exchange.
pub async fn acquire(
    request: &ModernRequest<'_>,
    session: &mut UpstreamSession<'_>,
    pending: &mut Pending,
) -> Result<(), Declined> {
    let (exchange, Pending { body, earlier }) = (request.exchange, pending);
    let on_route = |initialize| {
        let parsed = body.parse()?;
        Ok(request.with_body(request.check(&request::message_in(&parsed)?)?, initialize))
    };
    session.acquire(&on_route, earlier).await?;
    if matches!(session.owner.holder, Holder::PendingCookie(_)) && session.record.id.is_some() {
        session.offer_cookie();
        session.report_losses(request.method);
        exchange.debug(format_args!("redirected, to give the client its cookie"));
        exchange.responder.redirect("Follow this redirect, and return its cookie", true);
        return Err(Stop::Closed.into());
    }
    let Some(proof) = earlier.take_if(|proof| proof.reason == Reason::Displaced) else {
        return Ok(());
    };
    session.leave_for_next_try()?;
    Err(server::redirect(exchange, proof).into())
}

/// Takes the request through the policy gate, with its tool's definition if it is a `tools/call`.
pub async fn check(
    session: &mut UpstreamSession<'_>,
    message: &Request<'_>,
) -> Result<CheckedCall, Declined> {
    let (exchange, passage) = (session.owner.exchange, request::passage(session.owner.exchange));
    if session.storage == Storage::Unopened {
        return Ok(check_without_session(session, message)
            .await
            .map_err(strict::with_modern_status)?);
    }
    let lister = |session: &UpstreamSession<'_>| Lister::Legacy {
        session: session.headers(),
        is_replicated: session.record.location.is_replicated,
    };
    let call = tools::check(exchange, passage, message, &lister(session)).await;
    let call = call.map_err(strict::with_modern_status)?;
    // A lost session would keep the list from being fetched for good.
    let is_renewed =
        call.lacks_definition && session.may_call_out() && session.renew_if_lost().await?.is_some();
    let must_refuse = call.lacks_definition && exchange.request.server.policy_headers;
    if !is_renewed && !must_refuse {
        return Ok(call);
    }
    let call = tools::check_or_refuse(exchange, passage, message, &lister(session)).await;
    Ok(call.map_err(strict::with_modern_status)?)
}

/// A server with no sessions will run the request, and lists its tools without one. Any other
/// refuses it, and it is checked again before it is repeated.
async fn check_without_session(
    session: &UpstreamSession<'_>,
    message: &Request<'_>,
) -> Result<CheckedCall, Stop> {
    let (exchange, passage) = (session.owner.exchange, request::passage(session.owner.exchange));
    let lister = Lister::Legacy { session: session.headers(), is_replicated: false };
    // Some servers give sessions and still run a call that has none, so with `policy_headers` the
    // check is put off only after the server has demanded a session of this caller.
    let is_demanded = || tools::last_failure(exchange) == Some(Failure::NoSession);
    if exchange.request.server.policy_headers && !is_demanded() {
        let call = tools::check(exchange, passage, message, &lister).await?;
        if !call.lacks_definition {
            return Ok(call);
        }
        if !is_demanded() {
            return Err(tools::refuse_unchecked(exchange, passage, message, &lister).await);
        }
    }
    // Later filters see the parameters as the client sent them, as they will if the check passes.
    let unchecked = match passage.server {
        ServerEra::Legacy if !exchange.request.server.policy_headers => passage,
        _ => Passage::translated(ProtocolEra::Modern, ServerEra::Modern),
    };
    let checked = exchange.gate(unchecked).check(Some(message))?;
    Ok(match message.method {
        Method::CallTool => CheckedCall::of_tool(checked, None),
        _ => CheckedCall::without_tool(checked),
    })
}

pub fn report_lost_state(request: &ModernRequest<'_>, server_info: &str) -> Ending {
    let mut text = Pieces::default();
    text.member("type", "\"text\"").member("text", &json::quote(LOST_STATE));
    let result = format!(r#"{{"content":[{}],"isError":true}}"#, text.object());
    request.exchange.responder.respond(200, request.own_response(&result, server_info)?);
    request.exchange.responder.log.note_cause(Cause::StateLost, None);
    Ok(Outcome::Failed)
}

/// A first request does not show whether its client returns cookies, but a redirect does.
fn ask_for_cookie(request: &ModernRequest<'_>) -> Stop {
    let exchange = request.exchange;
    if exchange.request.was_given_cookie {
        exchange.debug(format_args!("refused, since the client has not returned its cookie"));
        return Stop::refused(400, Cause::Anonymous, RpcError::invalid_request(NEEDS_IDENTITY));
    }
    exchange.debug(format_args!("redirected, to see whether the client returns a cookie"));
    exchange.responder.redirect(NEEDS_IDENTITY, true);
    Stop::Closed
}

/// Serves a retry that only fetches the rest of its call's stream. It becomes the resuming GET.
pub async fn resume(
    mut request: ModernRequest<'_>,
    owner: &Owner<'_>,
    pending: &mut Pending,
    point: ResumptionPoint,
) -> Result<Attempt, Declined> {
    let (exchange, mut session) = (request.exchange, UpstreamSession::unopened(owner, false));
    session.take_held(point.session)?;
    let body = pending.take_body(exchange)?;
    let parsed = body.parse()?;
    let checked = check(&mut session, &request::message_in(&parsed)?).await?.checked;
    drop(parsed);
    drop(body);
    let get = request.with_body(checked, String::new()).with(session.headers());
    let get = get.with(resumption::get_headers(&point.last_event_id));
    let mut response = server::send(exchange, get, Purpose::Stream, pending.earlier.take()).await?;
    if response.is_challenge() {
        return Ok(Attempt::Served(response.relay_failure(&exchange.responder).await?));
    }
    if !response.is_event_stream() {
        return Err(resumption::refused(&response).into());
    }
    // Only now, because the DELETE is a callout, and the route has had to let the GET through.
    session.take_back();
    request.alias = point.alias.to_string();
    let mut relay = Relay::resuming(&request, &mut session, point.last_event_id);
    let ending = relay.give_to_client(response).await;
    Ok(Attempt::Served(relay.finish(ending).await?))
}
