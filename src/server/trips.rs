//! A held call's further trips to the server.
//!
//! Envoy forwards a request only once. So each further trip "rides" another POST of the same client:
//! it is forwarded in that POST's place. That is the POST of the round's last answer, or else of the
//! answer to a `ping`. It keeps the trip on the operator's route, with its policy, rewrites and
//! stickiness. Where there is no such POST, the trip is a callout.

use super::classify::Sent;
use super::response::ServerResponse;
use super::send::{self, MAX_RESENDS, NotRun, Reason, Reviewed};
use super::{callout, probe, profile};
use crate::client::channel::ClientChannel;
use crate::client::session::Session;
use crate::client::{Phase, quirks};
use crate::policy::Approved;
use crate::protocol::json;
use crate::protocol::jsonrpc;
use crate::protocol::method::Method;
use crate::protocol::sse;
use crate::runtime::event::{Callout, Credentials, Signal};
use crate::runtime::stop::Stop;
use crate::state::{Address, Millis};

/// How long a client may take over a `ping` where a callout would do as well.
const PING_WAIT: Millis = 3000;

/// How long a client may be silent before it is taken to be waiting for its POST's response.
const HEAD_WAIT: Millis = 500;

pub struct Trips<'a> {
    session: &'a Session<'a>,
    pub channel: ClientChannel<'a>,
    /// The POST that is waiting to carry the next trip, or is carrying one.
    retry_post: Option<Address>,
    /// The credentials of the latest answer, if it is known to come from the call's own principal.
    refreshed: Option<Credentials>,
    callouts: Callouts,
    has_ignored_ping: bool,
    may_wait_for_head: bool,
    /// When the trip that is under way is given up.
    deadline: Millis,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Callouts {
    Unproven,
    Working,
    /// The client sends nothing else while a POST of its waits, so a working callout is better.
    Preferred,
}

/// How a held call has ended at the server.
pub enum Conclusion {
    Response {
        message: String,
        succeeded: bool,
    },
    /// A response that held no JSON-RPC.
    Unanswered(Box<ServerResponse>),
}

/// The client's response to a request of the bridge's.
pub struct Answer {
    pub number: u32,
    pub message: String,
}

/// Builds a trip's request. It is called again for each further try.
pub type MakeRequest<'a> = &'a dyn Fn() -> Result<Approved, Stop>;

impl<'a> Trips<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        let exchange = session.exchange;
        // The client's stream may be gone by the time of a callout, and with it the route.
        exchange.route_cluster();
        exchange.client_ip();
        let callouts = match profile::do_callouts_reach_server(exchange) {
            true if quirks::of(&exchange.request).sends_one_post_at_a_time => Callouts::Preferred,
            true => Callouts::Working,
            false => Callouts::Unproven,
        };
        Self {
            session,
            channel: ClientChannel::new(session),
            retry_post: None,
            refreshed: None,
            callouts,
            has_ignored_ping: false,
            may_wait_for_head: quirks::may_wait_for_head(&session.record.negotiated),
            deadline: 0,
        }
    }

    /// Waits for an answer to one of the requests that `is_open` accepts. `None` after the deadline.
    pub async fn next_answer(
        &mut self,
        deadline: Millis,
        is_open: &dyn Fn(u32) -> bool,
    ) -> Result<Option<Answer>, Stop> {
        if std::mem::take(&mut self.may_wait_for_head) {
            let soon = deadline.min(self.session.exchange.task.now() + HEAD_WAIT);
            if let Some(answer) = self.wait_for_answer(soon, is_open).await? {
                return Ok(Some(answer));
            }
            self.channel.move_to_get();
        }
        self.wait_for_answer(deadline, is_open).await
    }

    async fn wait_for_answer(
        &mut self,
        deadline: Millis,
        is_open: &dyn Fn(u32) -> bool,
    ) -> Result<Option<Answer>, Stop> {
        let (task, request) = (&self.session.exchange.task, &self.session.exchange.request);
        self.release_retry_post();
        while let Some(signal) = task.next_signal(deadline).await? {
            let Signal::Answer { session, number, message, credentials, retry_post } = signal
            else {
                self.channel.on_signal(signal);
                continue;
            };
            self.retry_post = retry_post;
            if self.session.key != Some(session)
                || credentials.query != request.query
                || !is_open(number)
            {
                self.release_retry_post();
                continue;
            }
            // A session's key covers its principal. Without one, whoever has the id can answer.
            if !request.principal.is_empty() {
                self.refreshed = Some(credentials);
            }
            return Ok(Some(Answer { number, message }));
        }
        Ok(None)
    }

    /// Lets time pass before the next trip.
    pub async fn pause(&mut self, duration: Millis) -> Result<(), Stop> {
        self.channel.send_progress()?;
        self.wait_for_answer(self.session.exchange.task.now() + duration, &|_| false)
            .await
            .map(drop)
    }

    /// Sends a request, and returns the server's response as soon as its head has come.
    pub async fn start(&mut self, request: MakeRequest<'_>) -> Result<ServerResponse, Stop> {
        let exchange = self.session.exchange;
        let mut resends = 0..MAX_RESENDS;
        loop {
            if self.callouts == Callouts::Preferred {
                self.release_retry_post();
            }
            let may_ride = self.callouts != Callouts::Preferred && self.find_retry_post().await?;
            let response = match may_ride {
                true => self.ride(request()?).await?,
                false => self.by_callout(request()?).await?,
            };
            if resends.next().is_none() {
                return Ok(response);
            }
            let proof = match Box::pin(self.review(response, may_ride)).await? {
                Reviewed::Response(response) => return Ok(response),
                Reviewed::NotRun(proof) => proof,
            };
            self.release_retry_post();
            // The call has begun on a modern server, so no legacy one can take it over.
            match (proof.reason, self.callouts) {
                (Reason::MissedServer, _) => self.callouts = Callouts::Unproven,
                (_, Callouts::Working) => self.callouts = Callouts::Preferred,
                _ => {}
            }
            proof.spend(exchange, "another trip");
        }
    }

    async fn review(
        &mut self,
        mut response: ServerResponse,
        has_ridden: bool,
    ) -> Result<Reviewed, Stop> {
        let exchange = self.session.exchange;
        if has_ridden || self.callouts != Callouts::Preferred || !response.may_have_missed_server()
        {
            return self.during(send::review(exchange, response, Sent::Modern)).await;
        }
        // A tool can fail with any status, so only a probe that is turned away alike shows a miss.
        let refusal = response.peek().await?.fingerprint();
        let control = self.during(probe::send(exchange)).await?;
        if control.is_some_and(|control| control.fingerprint() == refusal)
            && self.can_ask_for_post()
        {
            return Ok(Reviewed::NotRun(NotRun::new(Reason::MissedServer, None)));
        }
        Ok(Reviewed::Response(response))
    }

    fn can_ask_for_post(&self) -> bool {
        !self.has_ignored_ping && (self.channel.has_channel() || self.channel.can_resume())
    }

    /// Sends a request once the call is over for its client, who may be gone. Nobody reads the response.
    pub async fn send_after_call(&mut self, request: MakeRequest<'_>) {
        self.session.exchange.task.outlive_stream();
        let has_ridden = self.callouts == Callouts::Unproven
            && self.channel.has_open_channel()
            && self.start(request).await.is_ok();
        if let (false, Ok(request)) = (has_ridden, request()) {
            let callout =
                callout::of_approved(self.session.exchange, request, self.refreshed.as_ref());
            let timeout = self.session.exchange.limits().callout_timeout_ms;
            self.session.exchange.task.start_unawaited_callout(Callout { timeout, ..callout });
        }
    }

    /// Does work on the trip that is under way. Meanwhile it serves the client's resuming GETs, and
    /// sends the call's progress on.
    pub async fn during<T>(
        &mut self,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        let channel = &mut self.channel;
        let mut serve = |signal: Option<Signal>| match signal {
            Some(signal) => {
                channel.on_signal(signal);
                Ok(())
            }
            None => channel.send_progress(),
        };
        let done = self.session.exchange.task.with_signals(self.deadline, work, &mut serve).await?;
        done.ok_or_else(|| {
            Stop::over_limit(200, "input_timeout_ms", "The server did not answer the retry in time")
        })
    }

    /// Says whether a POST is waiting to carry a trip. If none is, it sends the client a `ping`.
    pub async fn find_retry_post(&mut self) -> Result<bool, Stop> {
        let exchange = self.session.exchange;
        let is_callout_as_good = self.callouts != Callouts::Unproven;
        // Some clients claim 2025-11-25 but cannot resume, so resumption is the last resort.
        let can_ask =
            self.channel.has_channel() || (self.channel.can_resume() && !is_callout_as_good);
        if self.retry_post.is_some() || self.has_ignored_ping || !can_ask {
            return Ok(self.retry_post.is_some());
        }
        let reference = self.channel.reference.advance();
        let ping = jsonrpc::request(Some(&json::quote(&reference.to_text())), Method::Ping, "{}");
        if self.channel.try_ask(sse::message(&ping)).await? {
            let wait =
                if is_callout_as_good { PING_WAIT } else { exchange.limits().callout_timeout_ms };
            self.next_answer(exchange.task.now() + wait, &|number| number == reference.number)
                .await?;
        }
        self.has_ignored_ping = self.retry_post.is_none();
        Ok(self.retry_post.is_some())
    }

    /// Lets the waiting POST have its 202, which aborts a trip that it is still on.
    pub fn release_retry_post(&mut self) {
        if let Some(retry_post) = self.retry_post.take() {
            self.session.exchange.task.send(retry_post, Signal::Release);
        }
    }

    /// Sends a request on the POST that [`Self::find_retry_post`] has found, and never by callout.
    pub async fn ride(&mut self, request: Approved) -> Result<ServerResponse, Stop> {
        let (exchange, task) = (self.session.exchange, &self.session.exchange.task);
        let retry_post = self.retry_post.ok_or(Stop::Closed)?;
        let (headers, body) = exchange.request.message_for(request, self.refreshed.as_ref());
        // A challenge must reach the client as an HTTP status, on whichever POST can still take one.
        let relays_challenge = exchange.responder.phase() != Phase::Held;
        task.expect_ride(retry_post);
        task.send(retry_post, Signal::Ride { headers, body, relays_challenge });
        self.deadline = task.now() + exchange.limits().input_timeout_ms;
        self.during(ServerResponse::of_ride(task)).await
    }

    async fn by_callout(&mut self, request: Approved) -> Result<ServerResponse, Stop> {
        let exchange = self.session.exchange;
        let callout = callout::of_approved(exchange, request, self.refreshed.as_ref());
        self.deadline = exchange.task.now() + callout.timeout;
        let response = self.during(callout::call(exchange, callout)).await?;
        response.map_err(|failure| callout::explain(exchange, failure))
    }
}

impl Drop for Trips<'_> {
    fn drop(&mut self) {
        self.release_retry_post();
    }
}
