//! Reading a server's response, be it JSON or events, on the route or from a callout.

use std::borrow::Cow;
use std::rc::Rc;

use super::classify::{self, Reply, Sent, Status};
use crate::client::{Exchange, Phase, Responder};
use crate::protocol::batch;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Message, Request, Response};
use crate::protocol::sse::{Framer, Item};
use crate::runtime::body::Body;
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::inbox::{ArrivingResponse, Inbox, Source};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::state::{Millis, hop};

/// A server should end its stream with its response. One that does not is cut off after this.
const END_OF_STREAM_WAIT: Millis = 1000;

pub struct ServerResponse {
    task: Rc<TaskHandle>,
    pub head: Rc<Headers>,
    pub status: u16,
    /// `None` for a callout's, which comes whole.
    source: Option<Source>,
    framer: Option<Framer>,
    /// For the head and for what the framer holds.
    permit: Permit,
    /// What has arrived, and how much of it the framer has consumed.
    unread: Option<Body>,
    consumed: usize,
    is_whole_body_taken: bool,
    /// A part that has been looked at, and is still the next.
    peeked: Option<Part>,
    /// The server did not end the stream after its response.
    pub was_left_open: bool,
    /// On the second hop, Envoy or a filter has made it.
    is_local: bool,
    /// Why it held no JSON-RPC response.
    problem: Cow<'static, str>,
}

pub enum Part {
    Message(Body),
    Comment,
    End,
}

/// For a response whose notifications are of no use.
pub fn ignore_requests(_: &Request<'_>) -> Result<(), Stop> {
    Ok(())
}

fn too_large() -> Stop {
    Stop::over_limit(200, "max_body_bytes", "The server's reply is too large")
}

/// Reading.
impl ServerResponse {
    /// Waits for the head of the response to the forwarded request.
    pub async fn on_route(exchange: &Exchange, deadline: Option<Millis>) -> Result<Self, Stop> {
        let task = &exchange.task;
        let head =
            task.wait(deadline, |inbox| inbox.response(Source::OwnRoute).head.take()).await?;
        let head = head.ok_or_else(|| {
            Stop::over_limit(504, "callout_timeout_ms", "The server did not answer in time")
        })?;
        task.account.announce_body_size(head.content_length().unwrap_or(0) as usize);
        let response = Self::new(task, head, Some(Source::OwnRoute), None)?;
        exchange.responder.hold(&response.head);
        exchange.responder.log.note_cause(Cause::of_status(response.status), None);
        Ok(response)
    }

    /// Waits for the head that the POST which carries a trip passes back.
    pub async fn of_ride(task: &Rc<TaskHandle>) -> Result<Self, Stop> {
        let head = task.wait(None, |inbox| inbox.response(Source::Ride).head.take()).await?;
        let head = head.unwrap_or_default();
        let is_local = head.has(hop::HEADER);
        let head = head.edited(&[http::unset(hop::HEADER)]);
        let mut response = Self::new(task, head, Some(Source::Ride), None)?;
        response.is_local = is_local;
        Ok(response)
    }

    pub(super) fn of_callout(
        task: &Rc<TaskHandle>,
        head: Headers,
        body: Body,
    ) -> Result<Self, Stop> {
        Self::new(task, head, None, Some(body))
    }

    fn new(
        task: &Rc<TaskHandle>,
        head: Headers,
        source: Option<Source>,
        body: Option<Body>,
    ) -> Result<Self, Stop> {
        let status = head.status();
        let is_stream =
            status == 200 && head.has_media_type(http::EVENT_STREAM) && !head.is_compressed();
        Ok(Self {
            task: Rc::clone(task),
            status,
            source,
            framer: is_stream.then(|| Framer::new(task.limits().max_body_bytes)),
            permit: task.account.reserve(head.bytes())?,
            unread: body,
            consumed: 0,
            is_whole_body_taken: false,
            peeked: None,
            was_left_open: false,
            is_local: false,
            problem: "it ended before its response".into(),
            head: Rc::new(head),
        })
    }

    fn is_on_own_route(&self) -> bool {
        self.source == Some(Source::OwnRoute)
    }

    pub fn is_event_stream(&self) -> bool {
        self.framer.is_some()
    }

    pub fn last_event_id(&self) -> Option<&str> {
        self.framer.as_ref()?.last_event_id()
    }

    pub fn take_endpoint(&mut self) -> Option<String> {
        self.framer.as_mut()?.take_endpoint()
    }

    /// The next part, or `None` if more must arrive first.
    pub fn next_part(&mut self, inbox: &mut Inbox) -> Result<Option<Part>, Stop> {
        if self.peeked.is_some() {
            return Ok(self.peeked.take());
        }
        let mut arriving = self.source.map(|source| inbox.response(source));
        let has_ended = arriving.as_ref().is_none_or(|arriving| arriving.has_ended);
        let Some(framer) = &mut self.framer else { return self.next_whole(arriving, has_ended) };
        loop {
            if let Some(unread) = &self.unread {
                let mut rest = unread.bytes.get(self.consumed..).unwrap_or_default();
                let item = framer.next(&mut rest).map_err(|_| too_large())?;
                self.consumed = unread.bytes.len() - rest.len();
                self.permit.resize(self.head.bytes() + framer.buffered())?;
                match item {
                    Some(Item::Message(data)) => {
                        return Ok(Some(Part::Message(Body::new(&self.task.account, data)?)));
                    }
                    Some(Item::Comment) => return Ok(Some(Part::Comment)),
                    None => self.unread = None,
                }
            }
            let Some(arriving) = arriving.as_mut().filter(|arriving| arriving.unread_bytes() > 0)
            else {
                return Ok(has_ended.then_some(Part::End));
            };
            self.unread = arriving.take_body();
            self.consumed = 0;
        }
    }

    fn next_whole(
        &mut self,
        arriving: Option<&mut ArrivingResponse>,
        has_ended: bool,
    ) -> Result<Option<Part>, Stop> {
        let arrived = match (&self.unread, &arriving) {
            (Some(body), _) => body.bytes.len(),
            (None, Some(arriving)) => arriving.unread_bytes(),
            (None, None) => 0,
        };
        if arrived > self.task.limits().max_body_bytes {
            return Err(too_large());
        }
        if !has_ended {
            return Ok(None);
        }
        if std::mem::replace(&mut self.is_whole_body_taken, true) {
            return Ok(Some(Part::End));
        }
        let body = self.unread.take().or_else(|| arriving?.take_body());
        Ok(Some(body.map_or(Part::End, Part::Message)))
    }

    async fn wait_for_part(&mut self) -> Result<Option<Part>, Stop> {
        let task = Rc::clone(&self.task);
        task.wait(None, |inbox| self.next_part(inbox).transpose()).await?.transpose()
    }

    /// Reads a response that is no event stream, without taking it for JSON-RPC.
    async fn whole_body(&mut self) -> Result<Body, Stop> {
        match self.wait_for_part().await? {
            Some(Part::Message(body)) => Ok(body),
            _ => Body::new(&self.task.account, Vec::new()),
        }
    }

    /// Waits for the first part of the response, which can then still be read.
    pub async fn peek(&mut self) -> Result<Reply, Stop> {
        if self.head.is_compressed() {
            return Ok(Reply::new(self.status, b"", None));
        }
        self.read_ahead().await?;
        match &self.peeked {
            Some(Part::Message(body)) => {
                Ok(Reply::new(self.status, &body.bytes, body.parse()?.message()))
            }
            _ => Ok(Reply::new(self.status, b"", None)),
        }
    }

    async fn read_ahead(&mut self) -> Result<(), Stop> {
        while matches!(self.peeked, None | Some(Part::Comment)) {
            self.peeked = None;
            self.peeked = self.wait_for_part().await?.or(Some(Part::End));
        }
        Ok(())
    }

    /// The message that [`Self::peek`] has found.
    pub fn peeked(&self) -> Option<&Body> {
        if let Some(Part::Message(body)) = &self.peeked { Some(body) } else { None }
    }

    /// Makes a body that has been read whole the next part again.
    fn put_back(&mut self, body: Body) {
        self.unread = Some(body);
        self.is_whole_body_taken = false;
    }

    /// Reads up to the JSON-RPC response to `id`, and hands over the server's requests and
    /// notifications on the way. `None` if there is no such response.
    pub async fn read_answer<T>(
        &mut self,
        responder: &Responder,
        id: &str,
        on_request: &mut dyn FnMut(&Request<'_>) -> Result<(), Stop>,
        on_response: impl FnOnce(&Response<'_>) -> T,
    ) -> Result<Option<T>, Stop> {
        self.recognize_or_read_answer(responder, id, &|_| None, on_request, on_response).await
    }

    /// The same, but `recognize` sees each message first, and may know it for the response.
    pub async fn recognize_or_read_answer<T>(
        &mut self,
        responder: &Responder,
        id: &str,
        recognize: &dyn Fn(&[u8]) -> Option<T>,
        on_request: &mut dyn FnMut(&Request<'_>) -> Result<(), Stop>,
        on_response: impl FnOnce(&Response<'_>) -> T,
    ) -> Result<Option<T>, Stop> {
        while let Some(body) = self.next_message(responder).await? {
            if let Some(answer) = recognize(&body.bytes) {
                self.wait_for_end(responder).await?;
                return Ok(Some(answer));
            }
            let parsed = body.parse()?;
            match parsed.root() {
                Ok(root) => {
                    if let Some(response) = self.find_response(root, id, on_request)? {
                        let answer = on_response(&response);
                        // The body is kept during the wait, so that its permit covers the translation.
                        self.wait_for_end(responder).await?;
                        return Ok(Some(answer));
                    }
                }
                Err(_) if self.head.is_compressed() => {
                    self.problem =
                        "it has a content-encoding, though identity was asked for".into();
                }
                Err(syntax) => self.problem = format!("it is {syntax}").into(),
            }
            drop(parsed);
            if !self.is_event_stream() {
                self.put_back(body);
                break;
            }
        }
        Ok(None)
    }

    /// Reads one message or, from a 2025-03-26 server, an array of them. Returns the response to `id`.
    fn find_response<'a>(
        &mut self,
        root: Json<'a>,
        id: &str,
        on_request: &mut dyn FnMut(&Request<'_>) -> Result<(), Stop>,
    ) -> Result<Option<Response<'a>>, Stop> {
        let mut found = None;
        for item in batch::items(root).take(batch::MAX_SERVER_MESSAGES) {
            match Message::parse(item) {
                Ok(Message::Request(request)) => on_request(&request)?,
                Ok(Message::Response(response)) if response.answers(id) => {
                    found = found.or(Some(response))
                }
                Ok(Message::Response(_)) => self.problem = "it answers another request".into(),
                Err(invalid) => self.problem = invalid.message.into(),
            }
        }
        Ok(found)
    }

    /// What has been queued for the client goes out whenever the server pauses.
    async fn next_message(&mut self, responder: &Responder) -> Result<Option<Body>, Stop> {
        let task = Rc::clone(&self.task);
        loop {
            let next = task.wait(None, |inbox| {
                let part = self.next_part(inbox).transpose();
                if part.is_none() {
                    responder.flush();
                }
                part
            });
            match next.await?.transpose()? {
                Some(Part::Message(body)) => return Ok(Some(body)),
                Some(Part::Comment) => responder.queue_keepalive(),
                Some(Part::End) | None => return Ok(None),
            }
        }
    }

    /// Waiting for the end keeps the connection to the server usable.
    async fn wait_for_end(&mut self, responder: &Responder) -> Result<(), Stop> {
        if self.is_on_own_route() && self.is_event_stream() && responder.phase() == Phase::Held {
            let deadline = self.task.now() + END_OF_STREAM_WAIT;
            let has_ended =
                |inbox: &mut Inbox| inbox.response(Source::OwnRoute).has_ended.then_some(());
            self.was_left_open = self.task.wait(Some(deadline), has_ended).await?.is_none();
        }
        Ok(())
    }
}

/// What it means.
impl ServerResponse {
    pub fn kind(&self) -> Status {
        Status::of(self.status)
    }

    pub fn is_success(&self) -> bool {
        self.kind() == Status::Success
    }

    pub fn is_challenge(&self) -> bool {
        self.kind() == Status::Challenge
    }

    pub fn may_be_json_rpc(&self) -> bool {
        classify::may_be_json_rpc(self.status)
    }

    /// Whether something has kept the server from saying what it makes of the request.
    pub fn is_blocked(&self) -> bool {
        matches!(self.kind(), Status::Challenge | Status::Misdirected | Status::Unavailable)
            || self.head.has("www-authenticate")
    }

    pub fn forbids_method(&self) -> bool {
        classify::forbids_method(self.status)
    }

    pub fn is_from_gateway(&self) -> bool {
        classify::is_from_gateway(self.status)
    }

    /// Whether a callout has got where the route would have taken it.
    pub fn has_reached_server(&self) -> bool {
        !self.may_have_missed_server() && !self.is_from_gateway()
    }

    pub fn may_have_missed_server(&self) -> bool {
        classify::may_have_missed_server(self.status)
    }

    /// False for a response that a later filter has made, or that has come by another route which
    /// the bridge's headers chose.
    pub fn is_from_server(&self, exchange: &Exchange) -> bool {
        if !self.is_on_own_route() {
            return !self.is_local;
        }
        self.is_from_upstream_of_route(exchange)
            && exchange
                .platform()
                .route_cluster()
                .is_some_and(|own| own == exchange.route_cluster())
    }

    /// Whether a server has made the response on the request's route, in whichever cluster.
    pub fn is_from_upstream_of_route(&self, exchange: &Exchange) -> bool {
        self.is_on_own_route() && exchange.platform().is_response_from_upstream()
    }

    pub fn is_denied_by_proxy(&self, exchange: &Exchange) -> bool {
        self.is_challenge() && !self.is_from_server(exchange)
    }

    /// Whether a replica that does not know the request's session has refused it.
    pub async fn is_from_other_replica(&mut self) -> Result<bool, Stop> {
        if !classify::needs_message(Sent::InSession, self.status) {
            return Ok(false);
        }
        let reply = self.peek().await?;
        Ok(classify::is_from_other_replica(&reply))
    }
}

/// Passing it on.
impl ServerResponse {
    /// Whether it can pass to the client while the exchange reads along.
    pub fn can_be_observed(&self) -> bool {
        self.can_be_released() && !self.head.is_compressed()
    }

    fn can_be_released(&self) -> bool {
        self.is_on_own_route() && self.peeked.is_none() && self.task.is_at_response_head()
    }

    /// Begins the client's stream, if this is a stream that can be relayed as it comes.
    pub fn begin_client_stream(&self, responder: &Responder) {
        if self.is_event_stream() && self.can_be_observed() && responder.can_stream() {
            responder.begin_stream();
        }
    }

    /// Gives the client the response as the server sent it. Of a stream that has been peeked at, it
    /// gets the first message.
    pub async fn pass_on(mut self, responder: &Responder, outcome: Outcome) -> Ending {
        if self.can_be_released() {
            return responder.release(outcome);
        }
        self.read_ahead().await?;
        match self.peeked.take() {
            Some(Part::Message(body)) if self.is_event_stream() => {
                responder.respond(200, String::from_utf8_lossy(&body.bytes).into_owned());
            }
            Some(Part::Message(body)) => self.relay(responder, Vec::new(), body.bytes),
            _ => self.relay(responder, Vec::new(), Vec::new()),
        }
        Ok(outcome)
    }

    fn relay(&self, responder: &Responder, edits: Vec<HeaderEdit>, body: Vec<u8>) {
        responder.log.note_cause(Cause::of_status(self.status), None);
        if self.is_on_own_route() {
            responder.finish(edits, body);
        } else {
            responder.send_local(self.status, self.head.without_framing().edited(&edits), body);
        }
    }

    /// Passes on an HTTP failure, but not the id of a session that the bridge holds.
    pub async fn relay_failure(&mut self, responder: &Responder) -> Ending {
        if self.can_be_released() && !self.head.has(http::SESSION_ID) {
            responder.edit_head(Vec::from_iter(responder.cookie_edit()));
            return responder.release(Outcome::Failed);
        }
        self.end_unanswered(responder).await
    }

    /// Ends the exchange with a response that held no JSON-RPC. An HTTP failure stays what it is.
    pub async fn end_unanswered(&mut self, responder: &Responder) -> Ending {
        if self.is_success() {
            return Err(Stop::failed(format!("The server's reply is unusable: {}", self.problem)));
        }
        if !matches!(responder.phase(), Phase::Awaiting | Phase::Held) {
            return Err(Stop::failed(format!(
                "The server answered with HTTP status {}",
                self.status
            ))
            .because(Cause::of_status(self.status)));
        }
        let body = self.whole_body().await?;
        let edits = [http::unset(http::SESSION_ID)].into_iter().chain(responder.cookie_edit());
        self.relay(responder, edits.collect(), body.bytes);
        Ok(Outcome::Failed)
    }
}

impl Drop for ServerResponse {
    fn drop(&mut self) {
        if let Some(source) = self.source {
            self.task.discard_response(source);
        }
    }
}
