//! Decides from a request's head which flow serves it.

use std::rc::Rc;

use super::client_request::ClientRequest;
use super::parts::{Exchange, Watch};
use super::policy::Passage;
use super::{legacy_client, modern_client, passthrough, preflight};
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, Headers};
use crate::protocol::method::Method;
use crate::protocol::mirror;
use crate::protocol::revision::{self, Revision};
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
    let (is_upgrade, is_modern) = (request.headers.has(http::UPGRADE), is_modern(request));
    match verb {
        b"OPTIONS" => Box::pin(preflight::serve(exchange)).await,
        // Envoy would make a tunnel of it, whose body has no end to wait for.
        b"POST" if is_upgrade => {
            Err(RpcError::invalid_request("An MCP POST cannot ask for an upgrade").into())
        }
        b"POST" if is_modern && may_be_initialize(request) => {
            Box::pin(passthrough::post_under_modern_version(exchange)).await
        }
        b"POST" if is_modern => Box::pin(modern_client::post(exchange)).await,
        b"POST" if request.has_bridge_session() => Box::pin(legacy_client::post(exchange)).await,
        b"POST" => Box::pin(passthrough::post(exchange)).await,
        _ if is_upgrade || is_modern => {
            let checked = exchange.gate(Passage::LegacyToLegacy).check(None)?;
            exchange.forward(checked.untranslated(None), Watch::Nothing);
            Ok(Outcome::Passed)
        }
        b"GET" if request.has_bridge_session() => Box::pin(legacy_client::get(exchange)).await,
        _ if request.has_bridge_session() => Box::pin(legacy_client::delete(exchange)).await,
        _ => Box::pin(passthrough::get_or_delete(exchange)).await,
    }
}

/// A version that the bridge does not know counts as modern, unless it is an earlier date.
fn is_modern(request: &ClientRequest) -> bool {
    // Some legacy clients send the newest version that their SDK knows, whatever was negotiated.
    if request.session_id().is_some() && !request.headers.has(mirror::METHOD) {
        return false;
    }
    let version = request.headers.text(http::PROTOCOL_VERSION);
    request.revision.is_some_and(Revision::is_modern)
        || (!request.has_bridge_session()
            && version.is_some_and(|text| !revision::is_legacy_version(&text)))
}

fn may_be_initialize(request: &ClientRequest) -> bool {
    request
        .headers
        .get(mirror::METHOD)
        .is_none_or(|method| method == Method::Initialize.as_str().as_bytes())
}
