//! A call that the server answered with `input_required`: asks the client, and retries.

use super::delivery::HeldCallDelivery;
use super::sent_call::{CallOutcome, SentCall};
use super::session::Session;
use crate::exchange::parts::{Phase, ServerResponse, Upstream};
use crate::exchange::policy::Passage;
use crate::exchange::runtime::body::Body;
use crate::exchange::runtime::budget::Permit;
use crate::exchange::runtime::event::{Credentials, Resource, Signal};
use crate::exchange::runtime::stats::{Ending, Outcome};
use crate::exchange::runtime::stop::Stop;
use crate::exchange::runtime::task::CalloutFailure;
use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::{self, Message};
use crate::protocol::meta::{INPUT_RESPONSES, REQUEST_STATE};
use crate::protocol::sse;
use crate::translate::input::{self, Client};

const MAX_QUESTIONS: usize = 64;

struct HeldCall<'a> {
    sent: &'a SentCall<'a>,
    delivery: HeldCallDelivery<'a>,
    /// The cluster that served the call. The client's stream may be gone by the time of the retry.
    upstream: Upstream,
    /// Those of the latest answer, where that is known to come from the call's own principal.
    refreshed: Option<Credentials>,
    unanswered: Vec<Question>,
}

struct Question {
    /// Its key in `inputRequests`.
    key: String,
    number: u32,
    id: String,
}

/// What the rounds came to.
enum Conclusion {
    Response {
        message: String,
        succeeded: bool,
    },
    /// A retry's response that held no JSON-RPC.
    Unanswered(Box<ServerResponse>),
}

/// `body` is the client's request, and `result` the server's first `input_required`.
pub async fn run(sent: &SentCall<'_>, body: Body, result: String) -> Ending {
    let (session, exchange) = (sent.session, sent.session.exchange);
    let responder = &exchange.responder;
    session.admit();
    let _permit = HeldCallPermit::take(session)?;
    responder.keep_open();
    if exchange.request.sse_session.is_some() {
        // Such a client may not send its answer until this POST has ended.
        exchange.task.outlive_stream();
        responder.accept();
    }
    let delivery = HeldCallDelivery::new(session);
    let mut call = HeldCall {
        sent,
        delivery,
        upstream: exchange.upstream(),
        refreshed: None,
        unanswered: Vec::new(),
    };
    let conclusion = call.run_input_rounds(body, result).await;
    if !call.unanswered.is_empty() {
        let withdraw = |question: &Question| sse::message(&jsonrpc::cancellation(&question.id));
        call.delivery.notify(call.unanswered.iter().map(withdraw).collect());
    }
    let ending = match conclusion {
        Ok(Conclusion::Response { message, succeeded }) => {
            responder.log.record_outcome(Outcome::of(succeeded));
            return call.delivery.conclude(message).await.map(|()| Outcome::of(succeeded));
        }
        Ok(Conclusion::Unanswered(mut response)) => response.end_unanswered(responder).await,
        Err(stop) => Err(stop),
    };
    match ending {
        // Nobody can resume in a deleted session, so its error is not kept.
        Err(Stop::Refused(refusal))
            if responder.phase() == Phase::Done && !session.current().deleted =>
        {
            // Its outcome has been counted, and nothing more can be done if this fails.
            let _ = call.delivery.conclude(responder.error_response(&refusal)).await;
            Ok(Outcome::Failed)
        }
        other => other,
    }
}

impl HeldCall<'_> {
    async fn run_input_rounds(
        &mut self,
        body: Body,
        mut result: String,
    ) -> Result<Conclusion, Stop> {
        let exchange = self.sent.session.exchange;
        for _ in 0..exchange.limits().max_input_rounds {
            let members =
                self.gather(Body::new(&exchange.task.account, result.into_bytes())?).await?;
            let id = exchange.fresh_id();
            let mut response = self.retry(&body, &id, members).await?;
            let outcome = if response.may_be_json_rpc() {
                self.sent.read_outcome(&mut response, &id).await?
            } else {
                None
            };
            match outcome {
                Some(CallOutcome::InputRequired(next)) => result = next,
                Some(CallOutcome::Complete { message, succeeded, .. }) => {
                    return Ok(Conclusion::Response { message, succeeded });
                }
                None => return Ok(Conclusion::Unanswered(Box::new(response))),
            }
        }
        Err(Stop::over_limit(200, "max_input_rounds", "The server asked for input too many times"))
    }

    /// Asks one round's questions, and returns the members that the retry adds to the parameters.
    async fn gather(&mut self, result: Body) -> Result<Pieces, Stop> {
        let (mut members, questions) = self.prepare(&result)?;
        if self.unanswered.is_empty() {
            return Ok(members);
        }
        let (session, exchange) = (self.sent.session, self.sent.session.exchange);
        let keys: usize =
            self.unanswered.iter().map(|question| question.key.len() + question.id.len()).sum();
        let held_bytes = members.as_str().len() + keys;
        let mut permit = exchange.task.account.reserve(held_bytes)?;
        self.delivery.ask(questions).await?;
        drop(result);
        let deadline = exchange.task.now() + exchange.limits().input_timeout_ms;
        let mut answers = Pieces::default();
        while !self.unanswered.is_empty() {
            let signal = exchange.task.next_signal(deadline).await?.ok_or_else(|| {
                Stop::over_limit(
                    200,
                    "input_timeout_ms",
                    "The client did not answer the server's request in time",
                )
            })?;
            let Signal::Answer { session: key, number, message, credentials } = signal else {
                self.delivery.on_signal(signal);
                continue;
            };
            let position = self.unanswered.iter().position(|question| question.number == number);
            let is_own = session.key == Some(key) && credentials.query == exchange.request.query;
            let Some(position) = position.filter(|_| is_own) else { continue };
            let question = self.unanswered.remove(position);
            let answer = result_in(&Body::new(&exchange.task.account, message.into_bytes())?)?;
            answers.push(&[&json::quote(&question.key), ":", &answer].concat());
            permit.resize(held_bytes + answers.as_str().len())?;
            // A session's key covers its principal. Without one, whoever has the id can answer.
            if !exchange.request.principal.is_empty() {
                self.refreshed = Some(credentials);
            }
        }
        members.member(INPUT_RESPONSES, &answers.object());
        Ok(members)
    }

    /// The `requestState` member, and the round's questions as events.
    fn prepare(&mut self, result: &Body) -> Result<(Pieces, String), Stop> {
        let parsed = result.parse()?;
        let result = parsed.root().map_err(|syntax| Stop::failed(syntax.to_string()))?;
        let negotiated = &self.sent.session.record.negotiated;
        let client = Client { revision: negotiated.revision, inputs: negotiated.client.inputs };
        let (mut members, mut events, mut questions) =
            (Pieces::default(), String::new(), Vec::new());
        if let Some(state) = result.get(REQUEST_STATE).filter(|state| !state.is_null()) {
            members.member(REQUEST_STATE, state.raw());
        }
        for request in result.get("inputRequests").into_iter().flat_map(Json::members) {
            if questions.len() == MAX_QUESTIONS {
                return Err(Stop::failed(format!(
                    "The server made more than {MAX_QUESTIONS} input requests at once"
                )));
            }
            let reference = self.delivery.reference.next();
            let id = json::quote(&reference.to_text());
            let question = input::question(request.value, &id, client).map_err(|why| {
                Stop::failed(format!("The server needs input that cannot be asked for: {why}"))
            })?;
            sse::write_message(&mut events, &question);
            questions.push(Question {
                key: request.key.into_owned(),
                number: reference.number,
                id,
            });
        }
        if questions.is_empty() && members.as_str().is_empty() {
            return Err(Stop::failed(
                "The server's input_required result has neither inputRequests nor requestState",
            ));
        }
        self.unanswered = questions;
        Ok((members, events))
    }

    async fn retry(
        &mut self,
        body: &Body,
        id: &str,
        members: Pieces,
    ) -> Result<ServerResponse, Stop> {
        let task = &self.sent.session.exchange.task;
        let retry = self.sent.approve(self.retry_body(body, id, members)?);
        let deadline = task.start_callout(self.upstream.repeat(retry, self.refreshed.as_ref()));
        loop {
            let mut signal = None;
            let next = task.wait(Some(deadline), |inbox| {
                let response = self.upstream.take_response(inbox);
                signal = response.is_none().then(|| inbox.take_signal()).flatten();
                (response.is_some() || signal.is_some()).then_some(response)
            });
            match (next.await?.flatten(), signal) {
                (Some(response), _) => return Ok(response??),
                (None, Some(signal)) => self.delivery.on_signal(signal),
                (None, None) => return Err(CalloutFailure::Silent.into()),
            }
        }
    }

    fn retry_body(&self, body: &Body, id: &str, members: Pieces) -> Result<String, Stop> {
        let parsed = body.parse()?;
        let request =
            self.sent.session.exchange.gate(Passage::LegacyToModern).read(&parsed)?.request;
        let request = request.ok_or_else(|| Stop::failed("The held call has no request"))?;
        Ok(self.sent.envelope.wrap_retry(&request, id, &members)?)
    }
}

/// The result in a client's response.
fn result_in(message: &Body) -> Result<String, Stop> {
    let parsed = message.parse()?;
    let Some(Message::Response(response)) = parsed.message() else {
        return Err(Stop::failed("The client's answer is not a response"));
    };
    response.outcome.map(|result| result.raw().to_owned()).map_err(|_| {
        let said = response.error_message().unwrap_or_default();
        Stop::failed(format!(
            "The client answered the server's request with an error: {}",
            excerpt(&said)
        ))
    })
}

/// One of the process's held calls, and one of the session's.
struct HeldCallPermit<'a> {
    session: &'a Session<'a>,
    _process: Permit,
}

impl<'a> HeldCallPermit<'a> {
    fn take(session: &'a Session<'a>) -> Result<Self, Stop> {
        let limit = session.exchange.limits().max_held_calls_per_session;
        let too_many = || {
            Stop::over_limit(
                200,
                "max_held_calls_per_session",
                "Too many of this session's calls are waiting for input",
            )
        };
        // First, so that a call which is refused anyway makes no other give way.
        if session.current().held_calls >= limit {
            return Err(too_many());
        }
        let _process = session.exchange.task.account.take(Resource::HELD_CALLS, 1)?;
        let fits = session.update(|record| {
            let fits = record.held_calls < limit;
            record.held_calls += usize::from(fits);
            fits
        });
        if fits { Ok(Self { session, _process }) } else { Err(too_many()) }
    }
}

impl Drop for HeldCallPermit<'_> {
    fn drop(&mut self) {
        self.session.update(|record| record.held_calls = record.held_calls.saturating_sub(1));
    }
}
