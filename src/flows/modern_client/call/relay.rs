//! The server's messages for a call, translated for the client.

use super::Call;
use crate::flows::modern_client::resumption::{Resumed, Resumption};
use crate::flows::parts::ServerResponse;
use crate::flows::{quirks, tool_cache};
use crate::protocol::error::METHOD_NOT_FOUND;
use crate::protocol::json::Document;
use crate::protocol::jsonrpc::{Request, Response};
use crate::protocol::listen::Filter;
use crate::protocol::method::Method;
use crate::protocol::sse;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::translate::to_modern::{self, Audience};
use crate::translate::tools;

/// The server's response, translated.
struct Answer {
    message: String,
    error_code: Option<i32>,
    blames_session: bool,
}

impl Call<'_> {
    pub(super) async fn relay(&mut self, mut response: ServerResponse) -> Ending {
        let (exchange, responder) = (self.exchange, &self.exchange.responder);
        let audience = Audience {
            alias: &self.alias,
            progress_token: self.progress_token.as_deref(),
            log_level: self.log_level,
        };
        let mut on_request = |message: &Request<'_>| {
            self.session.announce_change(message);
            let notification = self
                .take_notification(message)
                .and_then(|message| to_modern::notification(message, audience));
            notification.map_or(Ok(()), |notification| responder.queue_notification(&notification))
        };
        let translate = |answer: &Response<'_>| {
            if let (Ok(result), Method::ListTools) = (answer.outcome, self.method) {
                tool_cache::learn(exchange, !self.has_cursor, result, tools::facts(result));
            }
            let asking =
                to_modern::url_requests(answer, self.identity()).filter(|_| self.takes_urls);
            Answer {
                error_code: answer
                    .error_code()
                    .filter(|_| asking.is_none())
                    .map(to_modern::error_code),
                blames_session: quirks::blames_session(answer),
                message: asking.unwrap_or_else(|| to_modern::response(answer, self.identity())),
            }
        };
        let mut answer =
            response.read_answer(responder, &self.alias, &mut on_request, translate).await?;
        let mut resumption = Resumption::default();
        resumption.last_event_id = self.resumes.as_ref().map(|point| point.last_event_id.clone());
        while answer.is_none() {
            match Box::pin(resumption.resume(&self.session, &response, self.method.takes_input()))
                .await?
            {
                Resumed::Stream(resumed) => response = *resumed,
                Resumed::Impossible => break,
                Resumed::NeedsRetry => {
                    return self.ask_for_retry(resumption.last_event_id.unwrap_or_default());
                }
            }
            answer =
                response.read_answer(responder, &self.alias, &mut on_request, translate).await?;
        }
        self.is_running &= answer.is_none();
        let Some(Answer { message, error_code, blames_session }) = answer else {
            return response.end_unanswered(responder).await;
        };
        self.doubts_session = blames_session;
        let status = if error_code == Some(METHOD_NOT_FOUND) { 404 } else { 200 };
        // A server that fails at `ping` has still let the caller in.
        if self.travels_as_ping() && (!response.may_refuse_session() || status == 404) {
            return if self.method == Method::Listen {
                self.end_empty_listen()
            } else {
                self.answer_discovery()
            };
        }
        responder.respond(if response.is_success() { status } else { response.status }, message);
        responder.log.note_error(error_code);
        Ok(Outcome::of(error_code.is_none()))
    }

    fn ask_for_retry(&mut self, last_event_id: String) -> Ending {
        let state = self.session.lend(&self.alias, last_event_id).to_request_state();
        self.is_running = false;
        self.exchange.responder.respond(200, to_modern::retry_request(&state, self.identity()));
        Ok(Outcome::Bridged)
    }

    /// Acts on a message from the server, and returns it if it is a notification.
    pub fn take_notification<'m>(&self, message: &'m Request<'m>) -> Option<&'m Request<'m>> {
        if let Some(id) = message.id {
            self.session.answer_server(message, id);
            return None;
        }
        if message.method == Method::ToolsChanged {
            tool_cache::mark_stale(self.exchange);
        }
        Some(message)
    }
}

/// The results that the bridge makes itself.
impl Call<'_> {
    pub fn answer_discovery(&self) -> Ending {
        self.exchange.responder.respond(200, self.own_result(&self.session.record.discovered)?);
        Ok(Outcome::Bridged)
    }

    /// Answers a listen that can deliver nothing.
    pub fn end_empty_listen(&self) -> Ending {
        let acknowledgement =
            sse::message(&to_modern::acknowledgement(&Filter::default(), &self.id));
        self.exchange.responder.end_with_events(acknowledgement + &self.end_of_listen()?);
        Ok(Outcome::Bridged)
    }

    /// The event that tells the client that the server has ended the subscription.
    pub fn end_of_listen(&self) -> Result<String, Stop> {
        Ok(sse::message(&self.own_result(&to_modern::subscription_meta(&self.id).object())?))
    }

    fn own_result(&self, result: &str) -> Result<String, Stop> {
        let result = Document::parse(result.as_bytes())
            .map_err(|syntax| Stop::failed(syntax.to_string()))?;
        Ok(to_modern::own_result(result.root(), self.identity()))
    }

    fn identity(&self) -> to_modern::Call<'_> {
        to_modern::Call {
            id: &self.id,
            method: self.method,
            server_info: &self.session.record.server_info,
        }
    }
}
