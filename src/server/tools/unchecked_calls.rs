//! The end of a call that cannot go without its `Mcp-Param-*` headers, but whose tool is not known.

use super::catalogs;
use super::fetch::Lister;
use super::single_flight::{cached_facts, last_failure};
use crate::client::Exchange;
use crate::policy::Passage;
use crate::protocol::json::Pieces;
use crate::protocol::jsonrpc::Response;
use crate::protocol::method::Method;
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::server::era::Evidence;
use crate::server::profile;
use crate::server::response::ignore_requests;
use crate::server::send::{self, NotRun, Reason};
use crate::state::fetches::Failure;
use crate::translate::tools;

/// A callout may have failed only for what the route adds, and its reply never goes to a client. So
/// a `tools/list` takes the call's place on the route. The client then gets the challenge to that,
/// which makes it renew its token, or is redirected if the list has the tool.
pub async fn refuse(
    exchange: &Exchange,
    passage: Passage,
    lister: &Lister<'_>,
    tool: &str,
) -> Stop {
    let may_differ_on_route = last_failure(exchange) == Some(Failure::Challenged)
        || !profile::do_callouts_reach_server(exchange);
    if is_refused_for_era(exchange) {
        let evidence = match lister {
            Lister::Modern(_) => Evidence::RefusedModern,
            Lister::Legacy { .. } => Evidence::RefusedLegacy,
        };
        profile::report(exchange, evidence);
    } else if may_differ_on_route
        && exchange.forwarded().is_none()
        && let Err(stop) = list_on_route(exchange, passage, lister).await
    {
        return stop;
    }
    if cached_facts(exchange, tool).is_some() {
        return send::redirect(exchange, NotRun::new(Reason::Displaced, None));
    }
    let why = "The tool's headers cannot be checked, because the server's tool list could not be fetched. List the tools, and send the call again";
    Stop::failed(why).because(Cause::ToolUnknown).with_status(502)
}

/// Whether the list has shown the server to be of the other era.
pub fn is_refused_for_era(exchange: &Exchange) -> bool {
    last_failure(exchange) == Some(Failure::OtherEra)
}

async fn list_on_route(
    exchange: &Exchange,
    passage: Passage,
    lister: &Lister<'_>,
) -> Result<(), Stop> {
    let (id, responder) = (exchange.fresh_id(), &exchange.responder);
    let body = lister.request(&id, Pieces::default());
    let list = exchange.gate(passage).own_message(Method::ListTools.as_str(), None, body);
    let mut response = send::send_on_route(exchange, list.with(lister.headers()), None).await?;
    if response.is_challenge() {
        responder.conclude(response.relay_failure(responder).await);
        return Err(Stop::Closed);
    }
    let learn = |answer: &Response<'_>| {
        answer
            .outcome
            .map(|result| catalogs::learn(exchange, true, result, tools::facts(result)))
            .is_ok()
    };
    response.read_answer(responder, &id, &mut ignore_requests, learn).await.map(drop)
}
