//! What is kept of a call once it has gone to the server, and the translation of what comes back.

use std::cell::Cell;

use crate::client::session::Session;
use crate::policy::{Approved, Checked, Passage};
use crate::protocol::error::HEADER_MISMATCH;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::method::Method;
use crate::protocol::{meta, tasks};
use crate::runtime::budget::Permit;
use crate::runtime::stop::Stop;
use crate::server::ServerResponse;
use crate::server::tools;
use crate::server::tools::CheckedCall;
use crate::server::trips::Conclusion;
use crate::translate::envelope::Envelope;
use crate::translate::progress::Progress;
use crate::translate::to_legacy::{self, Call};

/// A task's id goes into a header.
const MAX_TASK_ID_BYTES: usize = 8192;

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
    declares_tasks: bool,
    progress_token: Option<String>,
    /// The trace context in the call's `_meta`, for the requests that the bridge makes for it.
    trace: Pieces,
    progress: Cell<Progress>,
    permit: Permit,
}

/// A server's response to a call.
pub enum CallOutcome {
    /// Translated for the client.
    Complete {
        message: String,
        succeeded: bool,
    },
    /// The `input_required` result.
    InputRequired(String),
    /// The server wants headers that the bridge could not know of. With its error, translated.
    LacksHeaders(String),
    /// The server can run the call only as a task. With its error, translated.
    LacksTasks(String),
    Task(CreatedTask),
}

pub struct CreatedTask {
    pub id: String,
    pub poll_interval: Option<f64>,
}

impl<'a> SentCall<'a> {
    pub fn new(
        session: &'a Session<'a>,
        request: &Request<'_>,
        call: CheckedCall,
        envelope: Envelope,
    ) -> Result<Self, Stop> {
        let id = request.id.map(|id| id.raw().to_owned());
        let progress_token = request
            .meta(meta::PROGRESS_TOKEN)
            .filter(|&token| jsonrpc::is_id(token))
            .map(|token| token.raw().to_owned());
        let trace = meta::trace_context(request.param(meta::META));
        let bytes = call.checked.heap_bytes()
            + trace.as_str().len()
            + progress_token.as_ref().map_or(0, String::len)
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
            declares_tasks: false,
            progress_token,
            trace,
            progress: Cell::default(),
            permit: session.exchange.task.account.reserve(bytes)?,
        })
    }

    /// The call, or a retry of it, as it goes to the server.
    pub fn approve(&self, body: String) -> Approved {
        let gate = self.session.exchange.gate(Passage::LEGACY_TO_MODERN);
        gate.translated(self.checked.clone(), body).with(self.envelope.headers(None))
    }

    /// A request of the bridge's own, in the name of the call's client.
    pub fn own_message(&self, method: Method, id: &str, params: Pieces) -> Approved {
        let gate = self.session.exchange.gate(Passage::LEGACY_TO_MODERN);
        gate.own_message(
            method.as_str(),
            None,
            self.envelope.with_meta(&self.trace).request(id, method, params),
        )
        .with(self.envelope.headers(None))
    }

    /// A request about the call's task.
    pub fn task_request(
        &self,
        method: &'static str,
        id: &str,
        task_id: &str,
        mut members: Pieces,
    ) -> Approved {
        members.member(tasks::TASK_ID, &json::quote(task_id));
        let body = jsonrpc::extension_request(
            Some(id),
            method,
            &self.envelope.with_meta(&self.trace).params(members),
        );
        let gate = self.session.exchange.gate(Passage::LEGACY_TO_MODERN);
        gate.own_message(method, Some(task_id), body).with(self.envelope.headers(None))
    }

    /// Only for a call that needs it: a server may make a task of any call that declares it.
    pub fn declare_tasks(&mut self) {
        self.envelope.declare_tasks();
        self.declares_tasks = true;
    }

    /// A notification that the work goes on. `None` if the client has asked for no progress.
    pub fn progress_step(&self, message: &str) -> Option<String> {
        let token = self.progress_token.as_deref()?;
        Some(self.with_progress(|progress| progress.step(token, message)))
    }

    fn with_progress<T>(&self, work: impl FnOnce(&mut Progress) -> T) -> T {
        let mut progress = self.progress.get();
        let outcome = work(&mut progress);
        self.progress.set(progress);
        outcome
    }

    /// The end of the call, from the result or the error of its task.
    pub fn conclusion(&self, outcome: Result<Json<'_>, Json<'_>>) -> Conclusion {
        self.session.exchange.responder.log.note_error(outcome.err().and_then(jsonrpc::code_of));
        Conclusion::Response {
            message: to_legacy::task_response(outcome, self.call()),
            succeeded: outcome.is_ok(),
        }
    }

    fn call(&self) -> Call<'_> {
        Call {
            id: self.id.as_deref().unwrap_or("null"),
            method: self.method,
            revision: self.session.revision(),
            wraps_output: self.wraps_output,
        }
    }

    /// Says whether they differ. If not, the server's refusal was not for want of them, and may have
    /// been the tool's own.
    pub fn replace_headers(&mut self, call: CheckedCall) -> Result<bool, Stop> {
        let differs = call.checked != self.checked;
        self.permit.grow(call.checked.heap_bytes())?;
        self.checked = call.checked;
        self.wraps_output = call.wraps_output;
        self.lacks_definition = call.lacks_definition;
        Ok(differs)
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
        self.with_progress(Progress::start_trip);
        let mut relay = |message: &Request<'_>| match message.id {
            None => responder.queue_notification(
                &self.with_progress(|progress| to_legacy::call_notification(message, progress)),
            ),
            Some(_) => Ok(()),
        };
        let (recognize, translate) = (
            |body: &[u8]| self.repeated_list(body, id),
            |answer: &Response<'_>| self.translate(answer),
        );
        response.recognize_or_read_answer(responder, id, &recognize, &mut relay, translate).await
    }

    fn repeated_list(&self, body: &[u8], id: &str) -> Option<CallOutcome> {
        if self.method != Method::ListTools || self.has_cursor || id != self.call().id {
            return None;
        }
        let message = tools::recall(self.session.exchange, body, id)?;
        Some(CallOutcome::Complete { message, succeeded: true })
    }

    fn translate(&self, answer: &Response<'_>) -> CallOutcome {
        let exchange = self.session.exchange;
        if let Ok(result) = answer.outcome
            && self.method.takes_input()
            && to_legacy::requires_input(result)
        {
            return CallOutcome::InputRequired(result.raw().to_owned());
        }
        if let Some(task) =
            answer.outcome.ok().filter(|_| self.method.takes_input()).and_then(created_task)
        {
            return CallOutcome::Task(task);
        }
        if answer.error_code() == Some(HEADER_MISMATCH) {
            tools::mark_stale(exchange);
        }
        exchange.responder.log.note_error(answer.error_code());
        let (message, listed) = to_legacy::response_and_tools(answer, self.call());
        if !self.declares_tasks && tasks::is_required_by(answer) {
            return CallOutcome::LacksTasks(message);
        }
        match (answer.outcome, listed) {
            (Ok(result), Some(tools)) if self.has_cursor => {
                tools::learn(exchange, false, result, tools);
            }
            (_, Some(tools)) => {
                tools::learn_and_keep(exchange, answer, self.call().id, &message, tools)
            }
            (_, None) => {}
        }
        if self.lacks_definition && answer.error_code() == Some(HEADER_MISMATCH) {
            return CallOutcome::LacksHeaders(message);
        }
        CallOutcome::Complete { message, succeeded: answer.outcome.is_ok() }
    }
}

fn created_task(result: Json<'_>) -> Option<CreatedTask> {
    if !tasks::is_task(result) {
        return None;
    }
    let [id, poll_interval] = result.pick([tasks::TASK_ID, "pollIntervalMs"]);
    let id = id.filter(|id| id.raw().len() <= MAX_TASK_ID_BYTES)?.as_str()?;
    Some(CreatedTask { id: id.into_owned(), poll_interval: poll_interval.and_then(Json::as_f64) })
}
