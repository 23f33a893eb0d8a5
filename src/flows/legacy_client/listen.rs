//! Turning a client's request into `subscriptions/listen`.

use crate::client::Exchange;
use crate::client::session::Session;
use crate::policy::Passage;
use crate::protocol::error::excerpt;
use crate::protocol::http;
use crate::protocol::jsonrpc::{Message, Request};
use crate::protocol::listen::Filter;
use crate::protocol::method::Method;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::server::Part;
use crate::server::classify::Status;
use crate::server::notification_relay::NotificationRelay;
use crate::server::{self, tools};
use crate::state::Millis;
use crate::translate::to_legacy;

pub enum Listen<'a> {
    /// With the part of the filter that the server honours.
    Acknowledged(Box<NotificationRelay<'a>>, Filter),
    /// The server cannot listen, and this is what it said.
    Declined(String),
    /// The response has gone to the client.
    Relayed(Outcome),
}

/// Sends the request, and holds the response's head until the server has acknowledged.
pub async fn open<'a>(session: &Session<'a>, filter: &Filter) -> Result<Listen<'a>, Stop> {
    let (exchange, envelope) = (session.exchange, session.envelope());
    let body = envelope.request(&exchange.fresh_id(), Method::Listen, filter.to_member());
    let listen =
        exchange.gate(Passage::LEGACY_TO_MODERN).own_message(Method::Listen.as_str(), None, body);
    let listen = listen.with(envelope.headers(None)).with([http::set(http::METHOD, "POST")]);
    drop(envelope);
    let deadline = exchange.task.now() + exchange.limits().callout_timeout_ms;
    let response = server::send_on_route(exchange, listen, Some(deadline)).await?;
    if !matches!(response.kind(), Status::Success | Status::Unsupported) {
        return exchange.responder.release(Outcome::Failed).map(Listen::Relayed);
    }
    let listen = read_acknowledgement(
        exchange,
        NotificationRelay::new(exchange, response),
        filter,
        deadline,
    )
    .await?;
    if let Listen::Acknowledged(..) = listen {
        session.allow_storing();
    }
    Ok(listen)
}

async fn read_acknowledgement<'a>(
    exchange: &Exchange,
    mut relay: NotificationRelay<'a>,
    asked: &Filter,
    deadline: Millis,
) -> Result<Listen<'a>, Stop> {
    loop {
        let part =
            exchange.task.wait(Some(deadline), |inbox| relay.response.next_part(inbox).transpose());
        let body = match part.await?.transpose()? {
            Some(Part::Message(body)) => body,
            Some(Part::Comment) => continue,
            Some(Part::End) => {
                return Ok(Listen::Declined("it sent no acknowledgement".to_owned()));
            }
            None => {
                let what = "The server did not acknowledge subscriptions/listen in time";
                return Err(Stop::over_limit(504, "callout_timeout_ms", what));
            }
        };
        match body.parse()?.message() {
            Some(Message::Request(notification)) if notification.method == Method::Acknowledged => {
                return Ok(
                    match Filter::of(&notification, asked.uris.len())
                        .filter(|filter| !filter.is_empty())
                    {
                        Some(honoured) => Listen::Acknowledged(Box::new(relay), honoured),
                        None => Listen::Declined("it honours none of the filter".to_owned()),
                    },
                );
            }
            Some(Message::Response(response)) => {
                return Ok(Listen::Declined(
                    excerpt(&response.error_message().unwrap_or_default()).to_owned(),
                ));
            }
            Some(Message::Request(_)) | None => {}
        }
    }
}

/// A notification from the listen stream as the client takes it, if it is one that `filter` admits.
pub fn translate(exchange: &Exchange, message: &Request<'_>, filter: &Filter) -> Option<String> {
    if message.id.is_some() || !filter.admits(message) {
        return None;
    }
    if message.method == Method::ToolsChanged {
        tools::mark_stale(exchange);
    }
    Some(to_legacy::notification(message))
}
