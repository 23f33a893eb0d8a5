//! Reading a server's response, be it JSON or events, on the route or from a callout.

use std::borrow::Cow;
use std::rc::Rc;

use super::responder::{Phase, Responder};
use crate::flows::quirks;
use crate::protocol::batch;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Message, Request, Response};
use crate::protocol::sse::{Framer, Item};
use crate::runtime::body::Body;
use crate::runtime::budget::Permit;
use crate::runtime::inbox::{ArrivingResponse, Inbox, Source};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::state::Millis;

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
    pub(super) fn on_route(task: &Rc<TaskHandle>, head: Headers) -> Result<Self, Stop> {
        task.account.expect(head.content_length().unwrap_or(0) as usize);
        Self::new(task, head, Some(Source::OwnRoute), None)
    }

    /// Waits for the head that the carrier of a trip passes back.
    pub async fn of_ride(task: &Rc<TaskHandle>) -> Result<Self, Stop> {
        let head = task.wait(None, |inbox| inbox.response(Source::Ride).head.take()).await?;
        Self::new(task, head.unwrap_or_default(), Some(Source::Ride), None)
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

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the status is one under which a server sends JSON-RPC.
    pub fn may_be_json_rpc(&self) -> bool {
        self.is_success() || matches!(self.status, 400 | 404 | 500)
    }

    /// Whether the status is one with which a server refuses a session that it does not know.
    pub fn may_refuse_session(&self) -> bool {
        matches!(self.status, 400 | 404 | 410)
    }

    /// Whether the caller needs other credentials.
    pub fn is_challenge(&self) -> bool {
        matches!(self.status, 401 | 403)
    }

    /// Whether something refused the request for where it went or what it lacked, and did not run it.
    pub fn is_turned_away(&self) -> bool {
        matches!(self.status, 300..=399 | 401 | 403 | 404 | 421)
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
    pub async fn whole_body(&mut self) -> Result<Body, Stop> {
        match self.wait_for_part().await? {
            Some(Part::Message(body)) => Ok(body),
            _ => Body::new(&self.task.account, Vec::new()),
        }
    }

    /// Whether the server refused the request for want of a session. This may wait for the first
    /// part of the response, which can then still be read.
    pub async fn demands_handshake(&mut self) -> Result<bool, Stop> {
        if !quirks::may_demand_handshake(self.status) {
            return Ok(false);
        }
        self.peeked = self.wait_for_part().await?;
        match &self.peeked {
            Some(Part::Message(body)) => quirks::demands_handshake(self.status, body),
            _ => Ok(false),
        }
    }

    /// Makes a body that has been read whole the next part again.
    pub fn put_back(&mut self, body: Body) {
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

/// Passing it on.
impl ServerResponse {
    /// Gives the client the response as the server sent it, but for `edits`.
    pub fn relay(&self, responder: &Responder, edits: Vec<HeaderEdit>, body: Body) {
        if self.is_on_own_route() {
            responder.finish(edits, body.bytes);
        } else {
            responder.send_local(
                self.status,
                self.head.without_framing().edited(&edits),
                body.bytes,
            );
        }
    }

    /// The same for a callout's response of which nothing has been read, events or not.
    pub fn relay_unchanged(mut self, responder: &Responder) -> Ending {
        let body = self.unread.take().map(|body| body.bytes).unwrap_or_default();
        responder.send_local(self.status, self.head.without_framing(), body);
        Ok(Outcome::Passed)
    }

    /// Passes on an HTTP failure, but not the id of a session that the bridge holds.
    pub async fn relay_failure(&mut self, responder: &Responder) -> Ending {
        if self.is_on_own_route() && !self.head.has(http::SESSION_ID) && self.peeked.is_none() {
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
            )));
        }
        let body = self.whole_body().await?;
        self.relay(responder, vec![http::unset(http::SESSION_ID)], body);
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
