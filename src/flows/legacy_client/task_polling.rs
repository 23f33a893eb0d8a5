//! A call that the server runs as a task. The bridge polls it, so the client sees only a slow call.

use std::collections::BTreeSet;

use super::questions;
use super::sent_call::{CreatedTask, SentCall};
use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::Response;
use crate::protocol::tasks::{self, Status as TaskStatus};
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::server::classify::Status;
use crate::server::ignore_requests;
use crate::server::trips::{Conclusion, Trips};
use crate::state::{Key, Millis};

/// For a server that names no interval.
const DEFAULT_INTERVAL: Millis = 1000;
const MIN_INTERVAL: Millis = 50;

/// A client's timeout runs on between polls, so a long pause is reported in parts.
const PROGRESS_INTERVAL: Millis = 5000;

pub struct TaskPolling {
    id: String,
    interval: Millis,
    /// The task's latest status message, which the client gets as progress.
    status: String,
    /// Digests of the keys of `inputRequests` that the client has been asked. A poll may list them again.
    asked: BTreeSet<Key>,
    has_ended: bool,
}

/// What a response to a poll or to an update leads to.
enum Next {
    Wait,
    /// With the input requests that are new, as an `input_required` result has them.
    Ask(String),
    Conclude(Conclusion),
}

impl TaskPolling {
    pub fn new(created: CreatedTask) -> Self {
        Self {
            id: created.id,
            interval: interval_of(created.poll_interval),
            status: "working".to_owned(),
            asked: BTreeSet::new(),
            has_ended: false,
        }
    }

    /// Whether the server may still be working on it.
    pub fn is_running(&self) -> bool {
        !self.has_ended
    }

    pub async fn run(
        &mut self,
        sent: &SentCall<'_>,
        trips: &mut Trips<'_>,
    ) -> Result<Conclusion, Stop> {
        let (task, limits) = (&sent.session.exchange.task, sent.session.exchange.limits());
        let _id = task.account.reserve(self.id.len())?;
        let deadline = task.now() + limits.task_timeout_ms;
        let mut rounds = 0..limits.max_input_rounds;
        let mut next = Next::Wait;
        loop {
            next = match next {
                Next::Conclude(conclusion) => return Ok(conclusion),
                Next::Wait if task.now() >= deadline => {
                    return Err(Stop::over_limit(
                        200,
                        "task_timeout_ms",
                        "The server's task did not end in time",
                    ));
                }
                Next::Wait => {
                    self.pause(sent, trips, deadline.min(task.now() + self.interval)).await?;
                    self.request(sent, trips, tasks::GET, &Pieces::default()).await?
                }
                Next::Ask(_) if rounds.next().is_none() => return Err(questions::too_many_rounds()),
                Next::Ask(requests) => {
                    let round = questions::ask(sent.session, trips, requests).await?;
                    let _answers = task.account.reserve(round.members.as_str().len())?;
                    self.request(sent, trips, tasks::UPDATE, &round.members).await?
                }
            };
        }
    }

    /// Asks the server to stop. Nothing more can be done if that fails.
    pub async fn cancel(&self, sent: &SentCall<'_>, trips: &mut Trips<'_>) {
        let id = sent.session.exchange.fresh_id();
        let request = || Ok(sent.task_request(tasks::CANCEL, &id, &self.id, Pieces::default()));
        trips.send_after_call(&request).await;
    }

    async fn pause(
        &self,
        sent: &SentCall<'_>,
        trips: &mut Trips<'_>,
        until: Millis,
    ) -> Result<(), Stop> {
        let task = &sent.session.exchange.task;
        while task.now() < until {
            if let Some(progress) = sent.progress_step(&self.status) {
                trips.channel.report_progress(&progress)?;
            }
            trips.pause((until - task.now()).min(PROGRESS_INTERVAL)).await?;
            trips.channel.require_client()?;
        }
        Ok(())
    }

    async fn request(
        &mut self,
        sent: &SentCall<'_>,
        trips: &mut Trips<'_>,
        method: &'static str,
        members: &Pieces,
    ) -> Result<Next, Stop> {
        let exchange = sent.session.exchange;
        let id = exchange.fresh_id();
        let request = || Ok(sent.task_request(method, &id, &self.id, members.clone()));
        // A poll changes nothing, so one that has failed for a while is simply sent again.
        let is_poll = method == tasks::GET;
        let mut response = match trips.start(&request).await {
            Err(stop) if is_poll && stop.is_failure_of_trip() => return Ok(Next::Wait),
            Ok(response)
                if is_poll
                    && matches!(response.kind(), Status::Unavailable | Status::ServerError) =>
            {
                trips.release_retry_post();
                return Ok(Next::Wait);
            }
            response => response?,
        };
        let read = |answer: &Response<'_>| match answer.outcome {
            Ok(task) if is_poll => self.read_task(sent, task),
            Ok(_) => Ok(Next::Wait),
            Err(error) => Ok(Next::Conclude(sent.conclusion(Err(error)))),
        };
        let (responder, ignore) = (&exchange.responder, &mut ignore_requests);
        let next = match response.may_be_json_rpc() {
            true => trips.during(response.read_answer(responder, &id, ignore, read)).await?,
            false => None,
        };
        let Some(next) = next else {
            return Ok(Next::Conclude(Conclusion::Unanswered(Box::new(response))));
        };
        trips.release_retry_post();
        next
    }

    fn read_task(&mut self, sent: &SentCall<'_>, task: Json<'_>) -> Result<Next, Stop> {
        let [interval, message, status] = task.pick(["pollIntervalMs", "statusMessage", "status"]);
        if let Some(interval) = interval.and_then(Json::as_f64) {
            self.interval = interval_of(Some(interval));
        }
        let said = message.and_then(Json::as_str).or_else(|| status?.as_str()).unwrap_or_default();
        self.status = excerpt(&said).to_owned();
        let status = TaskStatus::of(task);
        self.has_ended = !matches!(status, TaskStatus::Working | TaskStatus::InputRequired(_));
        match status {
            TaskStatus::Working => Ok(Next::Wait),
            TaskStatus::InputRequired(requests) => {
                Ok(self.new_requests(requests).map_or(Next::Wait, Next::Ask))
            }
            TaskStatus::Ended(outcome) => Ok(Next::Conclude(sent.conclusion(outcome))),
            TaskStatus::Cancelled => Err(Stop::failed(format!(
                "The server has cancelled the call's task: {}",
                self.status
            ))
            .because(Cause::EndedEarly)),
            TaskStatus::Malformed => Err(Stop::failed(format!(
                "The server's task has ended with no result: {}",
                self.status
            ))),
        }
    }

    fn new_requests(&mut self, requests: Json<'_>) -> Option<String> {
        let mut new = Pieces::default();
        let unasked = requests
            .members()
            .filter(|request| self.asked.insert(Key::of(&[request.key.to_cow().as_bytes()])));
        // The rest are still listed at the next poll.
        for request in unasked.take(questions::MAX_QUESTIONS) {
            new.push(&[&json::quote(&request.key.to_cow()), ":", request.value.raw()].concat());
        }
        (!new.as_str().is_empty())
            .then(|| Pieces::default().member("inputRequests", &new.object()).object())
    }
}

fn interval_of(stated: Option<f64>) -> Millis {
    stated.map_or(DEFAULT_INTERVAL, |interval| Millis::from(interval as u32).max(MIN_INTERVAL))
}
