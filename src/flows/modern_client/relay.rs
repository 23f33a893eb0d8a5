//! A call that has gone to the server: its messages are translated for the client, and it is
//! cancelled if the client leaves first.

use super::request::ModernRequest;
use super::resumption::{self, Resumed, Resumption};
use crate::protocol::error::METHOD_NOT_FOUND;
use crate::protocol::jsonrpc::{Request, Response};
use crate::protocol::method::Method;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::classify::{self, Meaning, Reply, Sent, Status};
use crate::server::session::{Declined, Storage, UpstreamSession};
use crate::server::{Reviewed, ServerResponse, tools};
use crate::translate;
use crate::translate::to_modern;

pub struct Relay<'a, 's> {
    request: &'a ModernRequest<'a>,
    pub session: &'a mut UpstreamSession<'s>,
    /// The call is of a tool that is not read-only, and the session's state has yet to be noted.
    may_have_effect: bool,
    /// The server may be working on the request.
    is_running: bool,
    pub resumption: Resumption,
}

/// The server's response, translated.
pub struct Answer {
    pub message: String,
    pub error_code: Option<i32>,
    /// It is an error that a lost session would explain.
    doubts_session: bool,
}

/// Acts on a message from the server, and returns it if it is a notification.
pub fn take_notification<'m>(
    session: &UpstreamSession<'_>,
    message: &'m Request<'m>,
) -> Option<&'m Request<'m>> {
    if let Some(id) = message.id {
        session.answer_server(message, id);
        return None;
    }
    if message.method == Method::ToolsChanged {
        tools::mark_stale(session.owner.exchange);
    }
    Some(message)
}

impl<'a, 's> Relay<'a, 's> {
    /// For a call that is about to be sent.
    pub fn new(
        request: &'a ModernRequest<'a>,
        session: &'a mut UpstreamSession<'s>,
        may_have_effect: bool,
    ) -> Self {
        // Until the route has let a first request through, no callout may follow it.
        let is_running = session.storage != Storage::Unopened;
        let resumption = Resumption::default();
        Self { request, session, may_have_effect, is_running, resumption }
    }

    pub fn resuming(
        request: &'a ModernRequest<'a>,
        session: &'a mut UpstreamSession<'s>,
        last_event_id: String,
    ) -> Self {
        Self { resumption: Resumption::after(last_event_id), ..Self::new(request, session, false) }
    }

    /// Finds out whether the call may have run, and if so notes the state that it has left.
    pub async fn review(
        &mut self,
        response: ServerResponse,
        may_renew: bool,
    ) -> Result<Reviewed, Declined> {
        // After a gateway's timeout the server goes on working, for a client that has given up.
        let may_have_run = response.is_success()
            || matches!(response.kind(), Status::ServerError)
            || response.is_from_gateway();
        self.is_running = response.is_success() || (self.is_running && may_have_run);
        let (sent_in, is_servers) =
            (self.session.record.id.clone(), response.is_from_server(self.request.exchange));
        let reviewed = self.session.review(response, may_renew).await?;
        let is_in_same_session = self.session.record.id == sent_in;
        match &reviewed {
            Reviewed::Response(response) if is_in_same_session => {
                self.may_have_effect &= may_have_run || (is_servers && !response.is_blocked());
            }
            _ => (self.may_have_effect, self.is_running) = (false, false),
        }
        self.note_state();
        Ok(reviewed)
    }

    pub fn note_state(&mut self) {
        match std::mem::take(&mut self.may_have_effect) {
            true => self.session.note_state(),
            false => self.session.renew_cookie(),
        }
    }

    pub async fn give_to_client(&mut self, mut response: ServerResponse) -> Ending {
        let (request, responder) = (self.request, &self.request.exchange.responder);
        if !response.may_be_json_rpc() {
            return response.relay_failure(responder).await;
        }
        // Other calls hold the head until the result, so that an unknown method can still get a 404.
        if request.method == Method::CallTool
            || request.progress_token.is_some()
            || (request.method.takes_input() && request.log_level.is_some())
        {
            response.begin_client_stream(responder);
        }
        let answer = loop {
            let session = &*self.session;
            let mut on_request = |message: &Request<'_>| {
                session.announce_change(message);
                let own = take_notification(session, message)
                    .and_then(|message| to_modern::notification(message, request.audience()));
                own.map_or(Ok(()), |notification| responder.queue_notification(&notification))
            };
            if let Some(answer) = self.read_answer(&mut response, &mut on_request).await? {
                break answer;
            }
            let resuming =
                self.resumption.resume(self.session, &response, request.method.takes_input());
            match Box::pin(resuming).await? {
                Resumed::Stream(resumed) => response = *resumed,
                Resumed::Impossible => return response.end_unanswered(responder).await,
                Resumed::NeedsRetry(last_event_id) => return self.ask_for_retry(last_event_id),
            }
        };
        responder.respond(self.note_answer(&response, &answer).await, answer.message);
        responder.log.note_error(answer.error_code);
        Ok(Outcome::of(answer.error_code.is_none()))
    }

    /// Returns the status that the client gets with it.
    pub async fn note_answer(&mut self, response: &ServerResponse, answer: &Answer) -> u16 {
        self.is_running = false;
        // The client's next request must not meet the same session, if that is lost.
        if answer.doubts_session
            && self.session.storage == Storage::Table
            && self.session.record.id.is_some()
        {
            let _ = Box::pin(self.session.renew_if_lost()).await;
        }
        match (response.is_success(), answer.error_code) {
            (true, Some(METHOD_NOT_FOUND)) => 404,
            (true, _) => 200,
            (false, _) => response.status,
        }
    }

    pub async fn read_answer(
        &self,
        response: &mut ServerResponse,
        on_request: &mut dyn FnMut(&Request<'_>) -> Result<(), Stop>,
    ) -> Result<Option<Answer>, Stop> {
        let (request, session, exchange) = (self.request, &*self.session, self.request.exchange);
        let (status, identity) = (response.status, request.identity(session));
        let translate = |answer: &Response<'_>| {
            if let (Ok(result), Method::ListTools) = (answer.outcome, request.method) {
                tools::learn(
                    exchange,
                    !request.has_cursor,
                    result,
                    translate::tools::facts(result),
                );
            }
            let asking = to_modern::url_requests(answer, identity).filter(|_| request.takes_urls);
            let meaning =
                || classify::classify(Sent::InSession, &Reply::of_response(status, answer));
            Answer {
                error_code: answer
                    .error_code()
                    .filter(|_| asking.is_none())
                    .map(to_modern::error_code),
                doubts_session: !classify::needs_message(Sent::InSession, status)
                    && answer.outcome.is_err()
                    && meaning() == Meaning::MayHaveLostSession,
                message: asking.unwrap_or_else(|| to_modern::response(answer, identity)),
            }
        };
        response.read_answer(&exchange.responder, &request.alias, on_request, translate).await
    }

    fn ask_for_retry(&mut self, last_event_id: String) -> Ending {
        self.session.lend();
        self.is_running = false;
        let state = resumption::request_state(self.request, self.session, last_event_id);
        let result = to_modern::retry_request(&state, self.request.identity(self.session));
        self.request.exchange.responder.respond(200, result);
        Ok(Outcome::Bridged)
    }

    /// Ends the client's response, and then tells the server if nobody waits for the call any more.
    pub async fn finish(mut self, ending: Ending) -> Ending {
        let exchange = self.request.exchange;
        // A client that has been redirected, or whose request never left, has nothing running.
        if exchange.responder.has_redirected() || exchange.forwarded().is_none() {
            return ending;
        }
        self.note_state();
        if !self.is_running {
            return ending;
        }
        exchange.responder.conclude(ending);
        exchange.task.outlive_stream();
        // It must arrive ahead of the DELETE of a session that ends with this request.
        if self.session.may_call_out() {
            let _ = self.session.cancel(&self.request.alias).await;
        }
        Ok(Outcome::Abandoned)
    }
}
