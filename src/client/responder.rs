//! Everything that goes to the client, in the form that its transport and the response's progress
//! allow. This is also the one place where an error becomes a response.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use cookie::{Cookie, SameSite};

use super::cors::{self, Cors};
use super::request::{COOKIE_PARAMETER, ClientRequest};
use super::request_log::RequestLog;
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::jsonrpc::{self, Message, Request};
use crate::protocol::revision::Feature;
use crate::protocol::{cookies, sse};
use crate::runtime::body::Parsed;
use crate::runtime::budget::Permit;
use crate::runtime::event::{LocalReply, Resource, Signal, StreamAction};
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::{Refusal, Stop};
use crate::runtime::task::TaskHandle;
use crate::state::Address;
use crate::state::session_cookie::SessionCookie;
use crate::state::session_id::AcceptedOrigin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// No response has arrived.
    Awaiting,
    /// The server's head is here, and has not gone to the client.
    Held,
    Streaming,
    /// Streaming, and the server has sent its response, so the stream can take only one more write.
    AwaitingLastWrite,
    Done,
}

pub struct Responder {
    task: Rc<TaskHandle>,
    request: Rc<ClientRequest>,
    pub log: RequestLog,
    phase: Cell<Phase>,
    cors: Cell<Cors>,
    /// The id of the JSON-RPC request that is still unanswered, as the client wrote it.
    id: RefCell<Option<String>>,
    is_batch: Cell<bool>,
    has_redirected: Cell<bool>,
    /// The HTTP+SSE stream that takes all messages in place of the response.
    sse_stream: Cell<Option<Address>>,
    server_head: RefCell<Rc<Headers>>,
    /// The server's cookies belong to a session that the bridge keeps.
    withholds_cookies: Cell<bool>,
    /// The `Set-Cookie` header that the response gets in their place.
    own_cookie: RefCell<Option<String>>,
    /// Events that wait for the next write.
    backlog: RefCell<(String, Permit)>,
}

/// What is known of the request.
impl Responder {
    pub(super) fn new(task: &Rc<TaskHandle>, request: &Rc<ClientRequest>) -> Self {
        Self {
            task: Rc::clone(task),
            request: Rc::clone(request),
            log: RequestLog::new(task, request),
            phase: Cell::new(Phase::Awaiting),
            cors: Cell::new(Cors::of(request, None)),
            id: RefCell::default(),
            is_batch: Cell::new(false),
            has_redirected: Cell::new(false),
            sse_stream: Cell::new(None),
            server_head: RefCell::default(),
            withholds_cookies: Cell::new(false),
            own_cookie: RefCell::default(),
            backlog: RefCell::new((String::new(), task.account.empty_permit(Resource::Bytes))),
        }
    }

    /// Notes the id and the method of a body as far as they can be read, and returns its request.
    pub fn note_message<'a>(&self, parsed: &'a Parsed<'a>) -> Option<Request<'a>> {
        match parsed.message() {
            Some(Message::Request(request)) => {
                self.note_request(&request, false);
                return Some(request);
            }
            Some(Message::Response(_)) => self.log.set_method("answer"),
            None => {
                let id = parsed.root().ok().and_then(jsonrpc::readable_id);
                self.id.replace(id.map(|id| id.raw().to_owned()));
            }
        }
        None
    }

    pub fn note_request(&self, request: &Request<'_>, is_in_batch: bool) {
        self.id.replace(request.id.map(|id| id.raw().to_owned()));
        self.is_batch.set(is_in_batch);
        self.log.set_method(request.method.as_str());
    }

    pub fn note_origin(&self, accepted: Option<AcceptedOrigin>) {
        self.cors.set(Cors::of(&self.request, accepted));
    }

    pub fn use_sse_stream(&self, stream: Address) {
        self.sse_stream.set(Some(stream));
    }

    pub fn withhold_cookies(&self) {
        self.withholds_cookies.set(true);
    }

    pub fn set_cookie(&self, cookie: &SessionCookie) {
        let (headers, target) = (&self.request.headers, self.request.original_target());
        let scheme = headers.get("x-forwarded-proto").or(headers.get(":scheme"));
        let mut line = Cookie::build((cookie.name.as_str(), cookie.value_text()))
            .http_only(true)
            .same_site(SameSite::Strict)
            .secure(scheme == Some(b"https"));
        // A semicolon would end the attribute. With no path, a client takes its own URL's folder.
        if let Some(path) = target.as_deref().map(|target| http::split_target(target).0)
            && !path.contains(';')
        {
            line = line.path(path);
        }
        self.own_cookie.replace(Some(line.to_string()));
    }

    /// What becomes of the cookies in a server's head.
    pub fn cookie_edit(&self) -> Option<HeaderEdit> {
        let own = self.own_cookie.borrow().clone();
        (own.is_some() || self.withholds_cookies.get())
            .then(|| (cookies::SET_COOKIE.into(), own.map(Into::into)))
    }

    pub fn require_allowed_origin(&self) -> Result<(), Stop> {
        self.cors.get().require_allowed()
    }

    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    pub fn has_redirected(&self) -> bool {
        self.has_redirected.get()
    }

    pub fn can_stream(&self) -> bool {
        self.sse_stream.get().is_none() && self.request.headers.accepts_event_stream()
    }

    /// Whether the response can still take the backlog and `events`.
    pub fn has_room_for(&self, events: &str) -> bool {
        match self.phase() {
            Phase::AwaitingLastWrite => {
                self.backlog_bytes() + events.len() <= self.task.last_write_room()
            }
            Phase::Done => self.sse_stream.get().is_some(),
            Phase::Awaiting | Phase::Held | Phase::Streaming => true,
        }
    }

    fn is_streaming(&self) -> bool {
        matches!(self.phase(), Phase::Streaming | Phase::AwaitingLastWrite)
    }

    fn advance(&self, phase: Phase, action: StreamAction) {
        self.phase.set(phase);
        self.task.act(action);
    }
}

/// The server's response.
impl Responder {
    pub(super) fn leave_to_server(&self) {
        self.phase.set(Phase::Done);
    }

    pub fn hold(&self, head: &Rc<Headers>) {
        self.phase.set(Phase::Held);
        self.server_head.replace(Rc::clone(head));
    }

    pub fn edit_head(&self, edits: Vec<HeaderEdit>) {
        if !edits.is_empty() {
            self.task.act(StreamAction::EditResponseHead(edits));
        }
    }

    /// Lets a response pass of which nothing has been read.
    pub fn release(&self, outcome: Outcome) -> Ending {
        self.advance(Phase::Done, StreamAction::Release);
        Ok(outcome)
    }

    /// The same, but its end waits for [`Self::release`].
    pub fn hold_end(&self) {
        self.advance(Phase::Done, StreamAction::HoldEnd);
    }

    /// The same, but the exchange reads along.
    pub fn observe(&self) {
        self.advance(Phase::Done, StreamAction::Observe);
        self.log.record_outcome(Outcome::Passed);
    }

    pub fn finish(&self, edits: Vec<HeaderEdit>, body: Vec<u8>) {
        self.offer_cors_headers();
        self.advance(Phase::Done, StreamAction::Finish { edits, body });
    }

    /// Those of `edits` that change the server's head, and the removal of what no longer holds.
    fn head_edits(&self, mut edits: Vec<HeaderEdit>) -> Vec<HeaderEdit> {
        let stale = [
            http::SESSION_ID,
            http::PROTOCOL_VERSION,
            http::CONTENT_ENCODING,
            http::TRANSFER_ENCODING,
        ];
        edits.extend(stale.map(http::unset));
        edits.extend(self.cookie_edit());
        edits.retain(|edit| self.server_head.borrow().differs(edit));
        edits
    }

    /// For a head that no server has made.
    pub fn cors_edits(&self) -> Vec<HeaderEdit> {
        Headers::default()
            .edits_towards(&self.cors.get().headers(&self.request).unwrap_or_default())
    }

    fn offer_cors_headers(&self) {
        if let Some(headers) = self.cors.get().headers(&self.request) {
            self.task.act(StreamAction::AddToLocalReplies(headers));
        }
    }
}

/// Event streams.
impl Responder {
    /// Sends the head of the server's event stream.
    pub fn begin_stream(&self) {
        let edits = self.head_edits(vec![http::unset(http::CONTENT_LENGTH)]);
        self.advance(Phase::Streaming, StreamAction::Begin { edits });
    }

    /// For a stream that goes on after its request has been answered.
    pub fn forget_request(&self) {
        self.id.take();
    }

    /// A client that takes only JSON has no way to receive a notification.
    pub fn queue_notification(&self, message: &str) -> Result<(), Stop> {
        if let Some(stream) = self.sse_stream.get() {
            self.task.send(stream, Signal::Push { events: sse::message(message), from: None });
        } else if self.can_stream() {
            let (backlog, permit) = &mut *self.backlog.borrow_mut();
            permit
                .resize(backlog.len() + message.len())
                .inspect_err(|_| *backlog = String::new())?;
            sse::write_message(backlog, message);
        }
        Ok(())
    }

    pub fn queue_keepalive(&self) {
        if self.phase() == Phase::Streaming {
            self.backlog.borrow_mut().0.push_str(sse::KEEPALIVE);
        }
    }

    pub fn take_backlog(&self) -> String {
        let (backlog, permit) = &mut *self.backlog.borrow_mut();
        permit.take_over(0);
        std::mem::take(backlog)
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog.borrow().0.len()
    }

    pub fn flush(&self) {
        if self.phase() == Phase::Streaming && self.backlog_bytes() > 0 {
            self.task.act(StreamAction::Write(self.take_backlog()));
        }
    }

    /// Keeps the response open beyond the end of the server's.
    pub fn keep_open(&self) {
        if self.phase() == Phase::Streaming {
            self.task.act(StreamAction::KeepOpen);
            // What is written now may have to share the last write.
            if self.backlog_bytes() <= self.task.last_write_room() / 4 {
                self.flush();
            }
            self.phase.set(Phase::AwaitingLastWrite);
        }
    }

    pub fn end_with_events(&self, events: String) {
        if self.is_streaming() {
            self.task.act(StreamAction::Write(events));
            self.advance(Phase::Done, StreamAction::End);
        } else {
            self.send_whole(200, http::EVENT_STREAM, events);
        }
    }

    pub fn reset(&self) {
        self.advance(Phase::Done, StreamAction::Reset);
    }
}

/// Whole responses.
impl Responder {
    /// Gives the client the JSON-RPC response to its request.
    pub fn respond(&self, status: u16, message: String) {
        if let Some(stream) = self.sse_stream.get().filter(|_| status == 200) {
            self.task.send(stream, Signal::Push { events: sse::message(&message), from: None });
            return self.accept();
        }
        if self.is_streaming() || (status == 200 && self.backlog_bytes() > 0) {
            let mut events = self.take_backlog();
            sse::write_message(&mut events, &message);
            return self.end_with_events(events);
        }
        let is_array = self.is_batch.get() && status == 200;
        self.send_whole(
            status,
            http::JSON,
            if is_array { ["[", &message, "]"].concat() } else { message },
        );
    }

    pub fn accept(&self) {
        self.send_local(202, Headers::default(), Vec::new());
    }

    /// Has the client send its request again. The body is for a client that follows no redirect.
    pub fn redirect(&self, why: &str, is_for_cookie: bool) {
        let original = self.request.original_target();
        // With only a query, the client keeps the path that it knows.
        let (path, query) =
            original.as_deref().map_or(("", self.request.query.as_str()), http::split_target);
        let mut pairs: Vec<&str> =
            query.split('&').filter(|pair| !pair.is_empty() && *pair != COOKIE_PARAMETER).collect();
        pairs.extend((is_for_cookie || self.request.was_given_cookie).then_some(COOKIE_PARAMETER));
        // A client would read `//host/path` as another site.
        let guard = if path.starts_with("//") || path.starts_with("/\\") { "/." } else { "" };
        let separator = if pairs.is_empty() && !path.is_empty() { "" } else { "?" };
        let head = cors::browser_headers(&self.server_head.borrow())
            .with("location", [guard, path, separator, &pairs.join("&")].concat())
            .with(http::CONTENT_TYPE, http::JSON);
        let error = jsonrpc::error(self.id.borrow().as_deref(), &RpcError::internal(why));
        self.has_redirected.set(true);
        self.send_local(307, head, error.into_bytes());
        self.log.record_outcome(Outcome::Bridged);
    }

    /// A GET that gets no stream. That is an answer, and no failure. Some clients choke on any body
    /// or type here.
    pub fn refuse_stream(&self) -> Ending {
        self.send_local(405, Headers::default().with("allow", "POST, DELETE"), Vec::new());
        Ok(Outcome::Bridged)
    }

    /// Answers with none of the server's head.
    pub fn send_local(&self, status: u16, headers: Headers, body: Vec<u8>) {
        match self.phase() {
            Phase::Awaiting | Phase::Held => {
                let headers = headers.edited(self.cookie_edit().as_slice());
                self.offer_cors_headers();
                self.advance(
                    Phase::Done,
                    StreamAction::Reply(LocalReply::uncached(status, headers, body)),
                );
            }
            Phase::Streaming | Phase::AwaitingLastWrite => self.reset(),
            Phase::Done => {}
        }
    }

    fn send_whole(&self, status: u16, media_type: &'static str, body: String) {
        if self.phase() != Phase::Held {
            let headers = Headers::default().with(http::CONTENT_TYPE, media_type);
            return self.send_local(status, headers, body.into_bytes());
        }
        let edits = self.head_edits(vec![
            http::set(http::STATUS, status.to_string()),
            http::set(http::CONTENT_TYPE, media_type),
            http::set(http::CONTENT_LENGTH, body.len().to_string()),
        ]);
        self.finish(edits, body.into_bytes());
    }
}

/// Endings.
impl Responder {
    /// Ends the client's response, in whichever way the exchange has ended.
    pub fn conclude(&self, ending: Ending) {
        match ending {
            Ok(outcome) => self.log.record_outcome(outcome),
            Err(Stop::Closed) => return self.log.record_outcome(Outcome::Abandoned),
            Err(Stop::Cancelled) => self.conclude_cancelled(),
            // The bridge was only reading along, and the client has its response.
            Err(Stop::Refused(_)) if self.log.has_passed() => {}
            Err(Stop::Refused(refusal)) => self.conclude_refused(&refusal),
        }
        if self.phase() != Phase::Done {
            self.reset();
        }
    }

    /// Counts a refusal, and returns its JSON-RPC response.
    pub fn error_response(&self, refusal: &Refusal) -> String {
        self.task.report_failure(refusal.cause, Some(refusal.error.code));
        if refusal.is_failure {
            self.log.record_outcome(Outcome::Failed);
        } else {
            self.task.count_refusal(refusal.cause);
            self.log.record_outcome(Outcome::Refused);
        }
        let omits_id =
            self.log.revision().is_some_and(|revision| revision.supports(Feature::ErrorsWithoutId));
        jsonrpc::error(
            self.id.borrow().as_deref().or((!omits_id).then_some("null")),
            &refusal.error,
        )
    }

    /// A stream ends only when the server has ended its own.
    fn can_only_be_reset(&self) -> bool {
        self.phase() == Phase::Streaming && !self.task.has_response_ended()
    }

    fn conclude_cancelled(&self) {
        self.log.record_outcome(Outcome::Abandoned);
        if self.sse_stream.get().is_some() || self.can_only_be_reset() {
            self.accept();
        } else if self.can_stream() {
            self.end_with_events(sse::KEEPALIVE.to_owned());
        } else {
            let error = RpcError::internal("The request was cancelled");
            self.respond(200, jsonrpc::error(self.id.borrow().as_deref(), &error));
        }
    }

    fn conclude_refused(&self, refusal: &Refusal) {
        let (message, has_id) = (self.error_response(refusal), self.id.borrow().is_some());
        if !self.has_room_for(&message) {
            self.take_backlog();
        }
        if self.is_streaming() && !has_id {
            return;
        }
        if self.can_only_be_reset() {
            return self
                .task
                .act(StreamAction::Write(self.take_backlog() + &sse::message(&message)));
        }
        // With no request to answer, only the status can say that something failed.
        let status = match (refusal.status, has_id, refusal.is_failure) {
            (200, false, false) => 400,
            (200, false, true) => 502,
            (status, ..) => status,
        };
        self.respond(status, message);
    }
}
