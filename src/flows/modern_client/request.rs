//! What is kept of a modern request while it is served, and its legacy form.

use super::strict;
use crate::client::Exchange;
use crate::policy::{Approved, Checked, Passage};
use crate::protocol::http;
use crate::protocol::json::{Document, Json};
use crate::protocol::jsonrpc::{self, Message, Request};
use crate::protocol::meta::{self, LogLevel};
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra;
use crate::runtime::body::Parsed;
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::server::first_hop::FirstHop;
use crate::server::profile;
use crate::server::session::{Owner, UpstreamSession};
use crate::state::Key;
use crate::translate::envelope::Received;
use crate::translate::to_modern;

pub struct ModernRequest<'a> {
    pub exchange: &'a Exchange,
    /// As the client wrote it.
    pub id: String,
    pub method: Method,
    /// The integer that the server gets in place of the client's id and progress token.
    pub alias: String,
    pub progress_token: Option<String>,
    pub log_level: Option<LogLevel>,
    /// A digest of the method and of the tool, prompt or resource that it names.
    pub call_key: Key,
    pub has_cursor: bool,
    /// The client can open a URL for its user, who has not just declined to.
    pub takes_urls: bool,
    _permit: Permit,
}

/// It changes when a handshake proves the server to be legacy.
pub fn passage(exchange: &Exchange) -> Passage {
    let server = profile::era_for_policy(exchange, &profile::server(exchange));
    Passage::translated(ProtocolEra::Modern, server.unless_modern())
}

/// The request in a body that [`strict::check`] has accepted.
pub fn message_in<'a>(parsed: &'a Parsed<'a>) -> Result<Request<'a>, Stop> {
    match parsed.message() {
        Some(Message::Request(message)) => Ok(message),
        _ => Err(Stop::failed("The body has no request").because(Cause::Internal)),
    }
}

pub fn call_key(message: &Request<'_>) -> Key {
    let name = message.method.name_parameter().and_then(|key| message.text_param(key).ok());
    Key::of(&[message.method_name.as_bytes(), name.unwrap_or_default().as_bytes()])
}

impl<'a> ModernRequest<'a> {
    pub fn new(
        owner: &Owner<'a>,
        message: &Request<'_>,
        envelope: &Received<'_>,
    ) -> Result<Self, Stop> {
        let exchange = owner.exchange;
        let id = message.id.map_or("null", Json::raw).to_owned();
        let progress_token = message.meta(meta::PROGRESS_TOKEN).map(|token| token.raw().to_owned());
        let bytes = 2 * id.len() + progress_token.as_ref().map_or(0, String::len);
        Ok(Self {
            exchange,
            id,
            method: message.method,
            alias: exchange.fresh_id(),
            progress_token,
            log_level: envelope.log_level,
            call_key: call_key(message),
            has_cursor: message.method == Method::ListTools && message.param("cursor").is_some(),
            takes_urls: message.method.takes_input()
                && owner.client.inputs.elicits_by_url()
                && !to_modern::has_declined(message),
            _permit: exchange.task.account.reserve(bytes)?,
        })
    }

    /// The check for a request that names no tool.
    pub fn check(&self, message: &Request<'_>) -> Result<Checked, Stop> {
        let gate = self.exchange.gate(passage(self.exchange));
        gate.check(Some(message)).map_err(strict::with_modern_status)
    }

    /// `body` in the request's place, under its checked headers.
    pub fn with_body(&self, checked: Checked, body: String) -> Approved {
        self.exchange.gate(Passage::NO_MESSAGE).translated(checked, body)
    }

    /// A `ping` in the request's place, for its trip on the route.
    pub fn ping(&self, checked: Checked, session: &UpstreamSession<'_>) -> Approved {
        let ping = jsonrpc::request(Some(&self.exchange.fresh_id()), Method::Ping, "{}");
        // The id of an HTTP+SSE session is the bridge's own.
        let removal = session.is_http_sse().then(|| http::unset(http::SESSION_ID));
        let headers = session.headers().into_iter();
        let kept = headers.filter(|(name, _)| removal.is_none() || name != http::SESSION_ID);
        self.with_body(checked, ping).with(kept).with(removal.clone())
    }

    pub async fn take_first_hop(
        &self,
        checked: Checked,
        session: &UpstreamSession<'_>,
    ) -> Result<FirstHop<'a>, Stop> {
        FirstHop::take(self.exchange, self.ping(checked, session)).await
    }

    pub fn audience(&self) -> to_modern::Audience<'_> {
        let progress_token = self.progress_token.as_deref();
        to_modern::Audience { alias: &self.alias, progress_token, log_level: self.log_level }
    }

    pub fn identity<'s>(&'s self, session: &'s UpstreamSession<'_>) -> to_modern::Call<'s> {
        let server_info = &session.record.server_info;
        to_modern::Call { id: &self.id, method: self.method, server_info }
    }

    /// The response with a result that the bridge has made.
    pub fn own_response(&self, result: &str, server_info: &str) -> Result<String, Stop> {
        let result = Document::parse(result.as_bytes())
            .map_err(|syntax| Stop::failed(syntax.to_string()).because(Cause::Internal))?;
        let call = to_modern::Call { id: &self.id, method: self.method, server_info };
        Ok(to_modern::own_result(result.root(), call))
    }
}
