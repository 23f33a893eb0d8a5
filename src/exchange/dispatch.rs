//! Decides from a request's head which flow serves it.

use std::rc::Rc;

use super::client_request::ClientRequest;
use super::parts::{Exchange, Watch};
use super::policy::Passage;
use super::runtime::budget::Account;
use super::runtime::event::Resource;
use super::runtime::stats::{Ending, Outcome};
use super::runtime::task::Task;
use super::runtime::worker::Runtime;
use super::{legacy_client, modern_client, passthrough, preflight};
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, Headers};
use crate::protocol::method::Method;
use crate::protocol::mirror;
use crate::protocol::revision::{self, Revision};
use crate::state::Address;

/// What an exchange takes besides its head and its bodies: its flow's state, and its task.
const EXCHANGE_BYTES: usize = 11 * 1024;

/// The exchange for a request, or `None` if the request is none of the bridge's business.
pub fn start(
    runtime: &Rc<Runtime>,
    address: Address,
    headers: Headers,
    has_body: bool,
) -> Option<Task> {
    if !matches!(headers.get(http::METHOD)?, b"POST" | b"GET" | b"DELETE")
        && !preflight::is_preflight(&headers)
    {
        return None;
    }
    let platform = Rc::clone(&runtime.platform);
    let endpoint = runtime.config.endpoint(&headers, || platform.route_name())?;
    let request = Rc::new(ClientRequest::new(endpoint, headers, &*platform));
    let caller = Rc::clone(&request);
    let account =
        Account::new(&runtime.budget, address, Box::new(move || caller.groups(&*platform)));
    let server_name = Rc::clone(&request.server.name);
    Some(Task::new(runtime, account, address, server_name, has_body, |task| async move {
        let exchange = Exchange::new(task, request);
        exchange.responder.conclude(serve(&exchange).await);
    }))
}

async fn serve(exchange: &Exchange) -> Ending {
    let (request, account) = (&exchange.request, &exchange.task.account);
    let _exchange = account.take(Resource::Exchanges, 1)?;
    // The path, the query and the credentials are kept twice.
    let _head = account.reserve(EXCHANGE_BYTES + 2 * request.headers.bytes())?;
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
        b"POST" if is_modern(request) && may_be_initialize(request) => {
            Box::pin(passthrough::post_under_modern_version(exchange)).await
        }
        b"POST" if is_modern(request) => Box::pin(modern_client::post(exchange)).await,
        b"POST" if request.has_bridge_session() => Box::pin(legacy_client::post(exchange)).await,
        b"POST" => Box::pin(passthrough::post(exchange)).await,
        _ if is_upgrade || is_modern(request) => {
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
