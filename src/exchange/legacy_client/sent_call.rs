//! What is kept of a call once it has gone to the server, and the translation of what comes back.

use super::session::Session;
use crate::exchange::parts::ServerResponse;
use crate::exchange::policy::{Approved, Checked, Passage};
use crate::exchange::runtime::budget::Permit;
use crate::exchange::runtime::stop::Stop;
use crate::exchange::tool_cache::CheckedCall;
use crate::exchange::{era, tool_cache};
use crate::protocol::error::HEADER_MISMATCH;
use crate::protocol::json::Pieces;
use crate::protocol::jsonrpc::{Request, Response};
use crate::protocol::method::Method;
use crate::translate::envelope::Envelope;
use crate::translate::to_legacy::{self, Call};

pub struct SentCall<'a> {
    pub session: &'a Session<'a>,
    /// As the client wrote it. A notification has none.
    pub id: Option<String>,
    pub envelope: Envelope,
    method: Method,
    checked: Checked,
    wraps_output: bool,
    lacks_definition: bool,
    has_cursor: bool,
    permit: Permit,
}

/// A server's response to a call.
pub enum CallOutcome {
    /// Translated for the client.
    Complete { message: String, succeeded: bool, may_be_legacy: bool },
    /// The `input_required` result.
    InputRequired(String),
    /// The server wants headers that the bridge could not know of. With its error, translated.
    LacksHeaders(String),
}

impl<'a> SentCall<'a> {
    pub fn new(
        session: &'a Session<'a>,
        request: &Request<'_>,
        call: CheckedCall,
        envelope: Envelope,
    ) -> Result<Self, Stop> {
        let id = request.id.map(|id| id.raw().to_owned());
        let bytes = call.checked.heap_bytes()
            + envelope.heap_bytes()
            + 2 * id.as_ref().map_or(0, String::len);
        Ok(Self {
            session,
            id,
            envelope,
            method: request.method,
            checked: call.checked,
            wraps_output: call.wraps_output,
            has_cursor: request.method == Method::ListTools && request.param("cursor").is_some(),
            lacks_definition: call.lacks_definition,
            permit: session.exchange.task.account.reserve(bytes)?,
        })
    }

    /// The call, or a retry of it, as it goes to the server.
    pub fn approve(&self, body: String) -> Approved {
        let gate = self.session.exchange.gate(Passage::LegacyToModern);
        gate.translated(self.checked.clone(), body).with(self.envelope.headers(None))
    }

    /// A request of the bridge's own, in the name of the call's client.
    pub fn own_message(&self, method: Method, id: &str, params: Pieces) -> Approved {
        let gate = self.session.exchange.gate(Passage::LegacyToModern);
        gate.own_message(method, self.envelope.request(id, method, params))
            .with(self.envelope.headers(None))
    }

    pub fn replace_headers(&mut self, call: CheckedCall) -> Result<(), Stop> {
        self.permit.grow(call.checked.heap_bytes())?;
        self.checked = call.checked;
        self.wraps_output = call.wraps_output;
        self.lacks_definition = call.lacks_definition;
        Ok(())
    }

    pub fn may_need_input(&self) -> bool {
        self.id.is_some()
            && self.method.takes_input()
            && self.session.exchange.request.server.input_requests
    }

    /// Relays the response's notifications, and reads its answer to the request with `id`.
    pub async fn read_outcome(
        &self,
        response: &mut ServerResponse,
        id: &str,
    ) -> Result<Option<CallOutcome>, Stop> {
        let responder = &self.session.exchange.responder;
        let mut relay = |message: &Request<'_>| match message.id {
            None => responder.queue_notification(&to_legacy::notification(message)),
            Some(_) => Ok(()),
        };
        response.read_answer(responder, id, &mut relay, |answer| self.translate(answer)).await
    }

    fn translate(&self, answer: &Response<'_>) -> CallOutcome {
        let exchange = self.session.exchange;
        if let Ok(result) = answer.outcome
            && self.method.takes_input()
            && to_legacy::requires_input(result)
        {
            return CallOutcome::InputRequired(result.raw().to_owned());
        }
        if answer.error_code() == Some(HEADER_MISMATCH) {
            tool_cache::mark_stale(exchange);
        }
        let call = Call {
            id: self.id.as_deref().unwrap_or("null"),
            method: self.method,
            revision: self.session.revision(),
            wraps_output: self.wraps_output,
        };
        let (message, listed) = to_legacy::response_and_tools(answer, call);
        if let (Ok(result), Some(tools)) = (answer.outcome, listed) {
            tool_cache::learn(exchange, !self.has_cursor, result, tools);
        }
        if self.lacks_definition && answer.error_code() == Some(HEADER_MISMATCH) {
            return CallOutcome::LacksHeaders(message);
        }
        let may_be_legacy = era::may_be_legacy_refusal(answer);
        CallOutcome::Complete { message, succeeded: answer.outcome.is_ok(), may_be_legacy }
    }
}
