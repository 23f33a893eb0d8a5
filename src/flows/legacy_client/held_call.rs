//! A call that needs more than one trip to the server. The client sees one call with one result.

use super::questions;
use super::sent_call::{CallOutcome, SentCall};
use super::task_polling::TaskPolling;
use crate::client::Phase;
use crate::client::session::Session;
use crate::policy::Passage;
use crate::protocol::json::Pieces;
use crate::protocol::jsonrpc::{Request, Response};
use crate::protocol::method::Method;
use crate::runtime::body::Body;
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::event::Resource;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::ignore_requests;
use crate::server::tools;
use crate::server::trips::{Conclusion, Trips};
use crate::state::Millis;
use crate::translate;

/// The pause before a retry that needed no answer, as the modern SDK clients make it.
const STATE_ONLY_PAUSE: Millis = 250;

/// What a held call takes in memory beyond what every exchange is charged.
const FLOW_BYTES: usize = 2 * 1024;

struct HeldCall<'a> {
    sent: SentCall<'a>,
    /// The client's request, for as long as it may be sent again.
    body: Option<Body>,
    trips: Trips<'a>,
    task: Option<TaskPolling>,
}

/// `outcome` is that of the call's first trip.
pub async fn run(sent: SentCall<'_>, body: Body, outcome: CallOutcome) -> Ending {
    let (session, exchange) = (sent.session, sent.session.exchange);
    let responder = &exchange.responder;
    session.allow_storing();
    let _permits = (HeldCallPermit::take(session)?, exchange.task.account.reserve(FLOW_BYTES)?);
    responder.keep_open();
    if exchange.request.sse_session.is_some() {
        // Such a client may not send its answer until this POST has ended.
        exchange.task.outlive_stream();
        responder.accept();
    }
    let mut call = HeldCall { sent, body: Some(body), trips: Trips::new(session), task: None };
    let conclusion = call.run_rounds(outcome).await;
    let HeldCall { sent, mut trips, task, body } = call;
    drop(body);
    let ending = deliver(session, &mut trips, conclusion).await;
    let Some(task) = task.filter(TaskPolling::is_running) else { return ending };
    responder.conclude(ending);
    task.cancel(&sent, &mut trips).await;
    Ok(Outcome::Abandoned)
}

async fn deliver(
    session: &Session<'_>,
    trips: &mut Trips<'_>,
    conclusion: Result<Conclusion, Stop>,
) -> Ending {
    let responder = &session.exchange.responder;
    let ending = match conclusion {
        Ok(Conclusion::Response { message, succeeded }) => {
            trips.release_retry_post();
            responder.log.record_outcome(Outcome::of(succeeded));
            return trips.channel.conclude(message).await.map(|()| Outcome::of(succeeded));
        }
        // The rest of this response still comes through that POST, so that is released afterwards.
        Ok(Conclusion::Unanswered(mut response)) => {
            trips.during(response.end_unanswered(responder)).await
        }
        Err(stop) => Err(stop),
    };
    trips.release_retry_post();
    match ending {
        // Nobody can resume in a deleted session, so its error is not kept.
        Err(Stop::Refused(refusal))
            if responder.phase() == Phase::Done && !session.current().deleted =>
        {
            // Its outcome has been counted, and nothing more can be done if this fails.
            let _ = trips.channel.conclude(responder.error_response(&refusal)).await;
            Ok(Outcome::Failed)
        }
        other => other,
    }
}

impl HeldCall<'_> {
    async fn run_rounds(&mut self, mut outcome: CallOutcome) -> Result<Conclusion, Stop> {
        let (session, exchange) = (self.sent.session, self.sent.session.exchange);
        let mut rounds = 0..exchange.limits().max_input_rounds;
        // The last round's answers, which a server that then asks for tasks needs again.
        let mut members = Pieces::default();
        loop {
            // Policy has not seen headers that are learnt now, so a callout must not carry them.
            let needs_route = matches!(outcome, CallOutcome::LacksHeaders(_));
            members = match outcome {
                CallOutcome::Complete { message, succeeded } => {
                    return Ok(Conclusion::Response { message, succeeded });
                }
                CallOutcome::LacksHeaders(message)
                    if !self.learn_tool().await? || !self.trips.find_retry_post().await? =>
                {
                    return Ok(Conclusion::Response { message, succeeded: false });
                }
                CallOutcome::LacksHeaders(_) => members,
                CallOutcome::LacksTasks(_) => {
                    self.sent.declare_tasks();
                    members
                }
                CallOutcome::Task(created) => {
                    self.sent.declare_tasks();
                    self.body = None;
                    let task = self.task.insert(TaskPolling::new(created));
                    return Box::pin(task.run(&self.sent, &mut self.trips)).await;
                }
                CallOutcome::InputRequired(_) if rounds.next().is_none() => {
                    return Err(questions::too_many_rounds());
                }
                CallOutcome::InputRequired(result) => {
                    drop(members);
                    let round = questions::ask(session, &mut self.trips, result).await?;
                    if !round.has_answers {
                        self.trips.pause(STATE_ONLY_PAUSE).await?;
                    }
                    round.members
                }
            };
            let id = exchange.fresh_id();
            let _members = exchange.task.account.reserve(members.as_str().len())?;
            let (sent, body) = (&self.sent, self.body.as_ref());
            let retry = || {
                with_request(sent, body, |request| {
                    Ok(sent.approve(sent.envelope.wrap_retry(request, &id, &members)?))
                })
            };
            let mut response = match needs_route {
                true => self.trips.ride(retry()?).await?,
                false => self.trips.start(&retry).await?,
            };
            let next = match response.may_be_json_rpc() {
                true => self.trips.during(self.sent.read_outcome(&mut response, &id)).await?,
                false => None,
            };
            let Some(next) = next else { return Ok(Conclusion::Unanswered(Box::new(response))) };
            self.trips.release_retry_post();
            outcome = next;
        }
    }

    /// Lists the server's tools on the route, because no callout could. Says whether that gave the
    /// call its headers.
    async fn learn_tool(&mut self) -> Result<bool, Stop> {
        let exchange = self.sent.session.exchange;
        let (mut cursor, mut followed) = (None::<String>, tools::Cursors::default());
        for _ in 0..exchange.limits().max_tool_pages {
            if !self.trips.find_retry_post().await? {
                return Ok(false);
            }
            let (id, mut params) = (exchange.fresh_id(), Pieces::default());
            if let Some(cursor) = &cursor {
                params.member("cursor", cursor);
            }
            let list = self.sent.own_message(Method::ListTools, &id, params);
            let mut response = self.trips.ride(list).await?;
            let learn = |answer: &Response<'_>| {
                answer.outcome.ok().map(|result| {
                    tools::learn(
                        exchange,
                        cursor.is_none(),
                        result,
                        translate::tools::facts(result),
                    )
                })
            };
            let page = self
                .trips
                .during(response.read_answer(&exchange.responder, &id, &mut ignore_requests, learn))
                .await?;
            self.trips.release_retry_post();
            let Some(next_cursor) = page.flatten() else { return Ok(false) };
            let checked = with_request(&self.sent, self.body.as_ref(), |request| {
                tools::check_cached(exchange, Passage::LEGACY_TO_MODERN, request)
            })?;
            match (checked, next_cursor.filter(|next| followed.is_new(next))) {
                (Some(checked), _) => return self.sent.replace_headers(checked),
                (None, Some(next)) => cursor = Some(next),
                (None, None) => break,
            }
        }
        Ok(false)
    }
}

/// The request's index is not kept while the call waits, so it is read again for each use.
fn with_request<T>(
    sent: &SentCall<'_>,
    body: Option<&Body>,
    work: impl FnOnce(&Request<'_>) -> Result<T, Stop>,
) -> Result<T, Stop> {
    let no_request = || Stop::failed("The held call has no request").because(Cause::Internal);
    let parsed = body.ok_or_else(no_request)?.parse()?;
    let request = sent.session.exchange.gate(Passage::LEGACY_TO_MODERN).read(&parsed)?.request;
    work(&request.ok_or_else(no_request)?)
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
                "Too many of this session's calls are waiting for input or for a task",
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
