//! Decides from a request's head which flow serves it.

use std::rc::Rc;

use super::{get_or_delete, legacy_client, post, preflight};
use crate::client::{ClientRequest, Exchange, Watch};
use crate::policy::Passage;
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, Headers};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::task::Task;
use crate::runtime::worker::Runtime;
use crate::state::Address;

/// `None` if the request is none of the bridge's business.
pub fn recognize(runtime: &Runtime, headers: Headers) -> Option<Rc<ClientRequest>> {
    if !matches!(headers.get(http::METHOD)?, b"POST" | b"GET" | b"DELETE")
        && !preflight::is_preflight(&headers)
    {
        return None;
    }
    let endpoint = runtime.config.endpoint(&headers, || runtime.platform.route_name())?;
    Some(Rc::new(ClientRequest::new(endpoint, headers, &*runtime.platform)))
}

/// The exchange for a request.
pub fn start(
    runtime: &Rc<Runtime>,
    address: Address,
    request: Rc<ClientRequest>,
    has_body: bool,
) -> Task {
    let account = request.open_account(runtime, address);
    let server_name = Rc::clone(&request.server.name);
    Task::new(runtime, account, address, server_name, has_body, |task| async move {
        let exchange = Exchange::new(task, request);
        exchange.responder.conclude(serve(&exchange).await);
    })
}

async fn serve(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let _permits = request.charge_exchange(&exchange.task.account)?;
    let verb = request.headers.get(http::METHOD).unwrap_or_default();
    if let Some(label) = ["GET", "DELETE", "OPTIONS"].into_iter().find(|own| own.as_bytes() == verb)
    {
        exchange.responder.log.set_method(label);
    }
    let is_upgrade = request.headers.has(http::UPGRADE);
    match verb {
        b"OPTIONS" => Box::pin(preflight::serve(exchange)).await,
        // Envoy would make a tunnel of it, whose body has no end to wait for.
        b"POST" if is_upgrade => {
            Err(RpcError::invalid_request("An MCP POST cannot ask for an upgrade").into())
        }
        b"POST" => Box::pin(post::serve(exchange)).await,
        _ if is_upgrade || request.has_modern_head() => {
            let checked = exchange.gate(Passage::NO_MESSAGE).check(None)?;
            exchange.forward(checked.untranslated(None), Watch::Nothing);
            Ok(Outcome::Passed)
        }
        b"GET" if request.has_bridge_session() => Box::pin(legacy_client::get(exchange)).await,
        _ if request.has_bridge_session() => Box::pin(legacy_client::delete(exchange)).await,
        _ => Box::pin(get_or_delete::serve(exchange)).await,
    }
}
