//! A retry that answers a legacy server's questions. It takes them to the exchange that holds the
//! call, and gives the client what comes back.

use super::call;
use super::questions::{Ticket, invalid_state};
use super::request::{self, ModernRequest};
use crate::flows::attempt::{Attempt, Pending};
use crate::protocol::json::{Json, Splice};
use crate::protocol::jsonrpc::Message;
use crate::protocol::meta::INPUT_RESPONSES;
use crate::runtime::body::Body;
use crate::runtime::cause::Cause;
use crate::runtime::event::Signal;
use crate::runtime::peer::{CHECK_INTERVAL, Link};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server;
use crate::server::first_hop::FirstHop;
use crate::server::session::{Declined, Owner, UpstreamSession};
use crate::translate::{to_legacy, to_modern};

const NO_CALL: &str = "has been used already, or its call has ended: see limits.input_timeout_ms in the configuration of mcp-bridge";

pub async fn serve(
    mut request: ModernRequest<'_>,
    owner: &Owner<'_>,
    pending: &mut Pending,
    ticket: Ticket,
) -> Result<Attempt, Declined> {
    let (exchange, mut session) = (request.exchange, UpstreamSession::unopened(owner, false));
    session.take_held(ticket.session)?;
    let body = pending.take_body(exchange)?;
    let parsed = body.parse()?;
    let message = request::message_in(&parsed)?;
    let checked = call::check(&mut session, &message).await?.checked;
    let as_checked = request.with_body(checked.clone(), String::new());
    server::spend_on_second_hop(exchange, pending.earlier.take(), &as_checked)?;
    let first_hop = request.take_first_hop(checked.clone(), &session).await?;
    if !first_hop.passes_route(request.ping(checked, &session)).await? {
        return Err(first_hop.after_denial().into());
    }

    exchange.task.accept_signals();
    let call = Link::new(&exchange.task, ticket.call);
    call.send(Signal::Retry {
        from: exchange.task.address,
        round: ticket.round,
        answers: message.param(INPUT_RESPONSES).map_or("{}", Json::raw).to_owned(),
        credentials: exchange.request.credentials(),
    });
    drop(parsed);
    drop(body);
    request.alias = ticket.alias;
    Ok(Attempt::Served(relay(&request, first_hop, &call).await?))
}

async fn relay(request: &ModernRequest<'_>, first_hop: FirstHop<'_>, call: &Link) -> Ending {
    let (exchange, task) = (request.exchange, &request.exchange.task);
    let mut check_at = task.now() + CHECK_INTERVAL;
    loop {
        match task.next_signal(first_hop.flush().min(check_at)).await? {
            Some(Signal::Message { text, .. }) => {
                if let Some(Message::Request(message)) =
                    Body::new(&task.account, text.into_bytes())?.parse()?.message()
                    && let Some(own) = to_modern::notification(&message, request.audience())
                {
                    first_hop.notify(&own)?;
                }
            }
            Some(Signal::Response { status, message }) => {
                let body = Body::new(&task.account, message.into_bytes())?;
                let parsed = body.parse()?;
                let Some(Message::Response(response)) = parsed.message() else { break };
                let mut splice = Splice::new(response.json);
                to_legacy::restore_id(&mut splice, &response, &request.id);
                exchange.responder.log.note_error(response.error_code());
                first_hop.respond(status, splice.finish()).await?;
                return Ok(Outcome::of(response.outcome.is_ok()));
            }
            Some(Signal::Undelivered) => return Err(invalid_state(NO_CALL)),
            Some(signal) if call.peer.is_gone_by(&signal) => break,
            None if task.now() >= check_at => {
                check_at = task.now() + CHECK_INTERVAL;
                if call.peer.is_gone_at_check(task) {
                    break;
                }
            }
            _ => {}
        }
    }
    Err(Stop::failed("The call has ended without a response").because(Cause::EndedEarly))
}
