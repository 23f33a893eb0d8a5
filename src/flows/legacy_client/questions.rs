//! One round of a held call: the server's input requests, asked of the client as requests of its own.

use crate::client::session::Session;
use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::{self, Message};
use crate::protocol::meta::{INPUT_RESPONSES, REQUEST_STATE};
use crate::protocol::sse;
use crate::runtime::body::Body;
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::server::trips::Trips;
use crate::translate::input::{self, Client};

pub const MAX_QUESTIONS: usize = 64;

/// What goes back to the server.
pub struct Round {
    /// `requestState` and `inputResponses`.
    pub members: Pieces,
    pub has_answers: bool,
}

struct Question {
    /// Its key in `inputRequests`.
    key: String,
    number: u32,
    id: String,
}

pub fn too_many_rounds() -> Stop {
    Stop::over_limit(200, "max_input_rounds", "The server asked for input too many times")
}

/// `result` has the `inputRequests`, the `requestState`, or both.
pub async fn ask(
    session: &Session<'_>,
    trips: &mut Trips<'_>,
    result: String,
) -> Result<Round, Stop> {
    let result = Body::new(&session.exchange.task.account, result.into_bytes())?;
    let (mut members, mut unanswered, events) = prepare(session, trips, &result)?;
    let has_answers = !unanswered.is_empty();
    if has_answers {
        let asked = trips.channel.ask(events).await;
        drop(result);
        let answers = match asked {
            Ok(()) => gather(session, trips, &mut unanswered, members.as_str().len()).await,
            Err(stop) => Err(stop),
        };
        if !unanswered.is_empty() {
            let withdraw = |question: &Question| sse::message(&jsonrpc::cancellation(&question.id));
            trips.channel.notify(unanswered.iter().map(withdraw).collect());
        }
        members.member(INPUT_RESPONSES, &answers?.object());
    }
    Ok(Round { members, has_answers })
}

/// The `requestState` member, the questions, and the events that ask them.
fn prepare(
    session: &Session<'_>,
    trips: &mut Trips<'_>,
    result: &Body,
) -> Result<(Pieces, Vec<Question>, String), Stop> {
    let parsed = result.parse()?;
    let result = parsed.root().map_err(|syntax| Stop::failed(syntax.to_string()))?;
    let negotiated = &session.record.negotiated;
    let client = Client { revision: negotiated.revision, inputs: negotiated.client.inputs };
    let (mut members, mut events, mut questions) = (Pieces::default(), String::new(), Vec::new());
    if let Some(state) = result.get(REQUEST_STATE).filter(|state| !state.is_null()) {
        members.member(REQUEST_STATE, state.raw());
    }
    for request in result.get("inputRequests").into_iter().flat_map(Json::members) {
        if questions.len() == MAX_QUESTIONS {
            return Err(Stop::failed(format!(
                "The server made more than {MAX_QUESTIONS} input requests at once"
            )));
        }
        let reference = trips.channel.reference.advance();
        let id = json::quote(&reference.to_text());
        let question = input::question(request.value, &id, client).map_err(|why| {
            Stop::failed(format!("The server needs input that cannot be asked for: {why}"))
                .because(Cause::CannotAsk)
        })?;
        sse::write_message(&mut events, &question);
        questions.push(Question { key: request.key.into_owned(), number: reference.number, id });
    }
    if questions.is_empty() && members.as_str().is_empty() {
        return Err(Stop::failed(
            "The server's input_required result has neither inputRequests nor requestState",
        ));
    }
    Ok((members, questions, events))
}

/// Takes each question out of `unanswered` as its answer comes.
async fn gather(
    session: &Session<'_>,
    trips: &mut Trips<'_>,
    unanswered: &mut Vec<Question>,
    state_bytes: usize,
) -> Result<Pieces, Stop> {
    let task = &session.exchange.task;
    let keys: usize =
        unanswered.iter().map(|question| question.key.len() + question.id.len()).sum();
    let mut permit = task.account.reserve(state_bytes + keys)?;
    let deadline = task.now() + task.limits().input_timeout_ms;
    let mut answers = Pieces::default();
    while !unanswered.is_empty() {
        let is_open = |number| unanswered.iter().any(|question| question.number == number);
        let answer = trips.next_answer(deadline, &is_open).await?.ok_or_else(|| {
            Stop::over_limit(
                200,
                "input_timeout_ms",
                "The client did not answer the server's request in time",
            )
        })?;
        let Some(question) =
            unanswered.extract_if(.., |question| question.number == answer.number).next()
        else {
            continue;
        };
        let result = result_in(&Body::new(&task.account, answer.message.into_bytes())?)?;
        permit.grow(result.len())?;
        answers.push(&[&json::quote(&question.key), ":", &result].concat());
    }
    Ok(answers)
}

/// The result in a client's response.
fn result_in(message: &Body) -> Result<String, Stop> {
    let parsed = message.parse()?;
    let Some(Message::Response(response)) = parsed.message() else {
        return Err(
            Stop::failed("The client's answer is not a response").because(Cause::InputDeclined)
        );
    };
    response.outcome.map(|result| result.raw().to_owned()).map_err(|_| {
        let said = response.error_message().unwrap_or_default();
        Stop::failed(format!(
            "The client answered the server's request with an error: {}",
            excerpt(&said)
        ))
        .because(Cause::InputDeclined)
    })
}
