//! The requests that change only a session's record: `logging/setLevel`, `resources/unsubscribe` and
//! DELETE. A modern server has none of them, so the bridge answers.

use crate::client::Exchange;
use crate::client::session::Session;
use crate::policy::{Approved, Passage};
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, Headers};
use crate::protocol::json::Pieces;
use crate::protocol::jsonrpc::{self, Request};
use crate::protocol::meta::LogLevel;
use crate::protocol::method::Method;
use crate::runtime::event::Signal;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server;
use crate::server::classify::Status;

enum Change {
    SetLevel(LogLevel),
    Unsubscribe(String),
}

pub async fn change(session: &Session<'_>, request: &Request<'_>, id: &str) -> Ending {
    let (exchange, responder) = (session.exchange, &session.exchange.responder);
    responder.require_allowed_origin()?;
    let change = match request.method {
        Method::SetLevel => Change::SetLevel(level_of(request)?),
        _ => Change::Unsubscribe(request.text_param("uri")?.into_owned()),
    };
    if !session.may_store() {
        let envelope = session.envelope();
        let body = envelope.request(&exchange.fresh_id(), Method::Discover, Pieces::default());
        let discover = exchange.gate(Passage::LEGACY_TO_MODERN).own_message(
            Method::Discover.as_str(),
            None,
            body,
        );
        if !authorize_by_route(session, discover.with(envelope.headers(None))).await? {
            return responder.release(Outcome::Failed);
        }
    }
    match change {
        Change::SetLevel(level) => session.update(|record| record.log_level = Some(level)),
        Change::Unsubscribe(uri) => {
            session.update(|record| record.subscriptions.retain(|each| each.uri != uri));
            session.publish(Signal::Resubscribed);
        }
    }
    responder.respond(200, jsonrpc::result(id, "{}"));
    Ok(Outcome::Bridged)
}

pub async fn delete(exchange: &Exchange) -> Ending {
    let session = Session::load(exchange)?;
    exchange.responder.require_allowed_origin()?;
    if !session.may_store() {
        // A DELETE has no body that could be made a request, so the server gets it with no session.
        let delete = exchange.gate(Passage::LEGACY_TO_MODERN).check(None)?.untranslated(None);
        if !authorize_by_route(&session, delete.with([http::unset(http::SESSION_ID)])).await? {
            return exchange.responder.release(Outcome::Failed);
        }
    }
    session.end();
    exchange.responder.send_local(200, Headers::default(), Vec::new());
    Ok(Outcome::Bridged)
}

/// Sends a request that does nothing, and says whether the route and the server let the caller in.
async fn authorize_by_route(session: &Session<'_>, request: Approved) -> Result<bool, Stop> {
    let exchange = session.exchange;
    let response = server::send_on_route(exchange, request, None).await?;
    if response.is_from_server(exchange)
        && matches!(response.kind(), Status::Success | Status::Unsupported)
    {
        session.allow_storing();
    }
    Ok(session.may_store())
}

fn level_of(request: &Request<'_>) -> Result<LogLevel, RpcError> {
    request.param("level").and_then(LogLevel::parse).ok_or_else(|| {
        RpcError::invalid_params(format!(
            "params.level must be one of {}",
            LogLevel::NAMES.join(", ")
        ))
    })
}
