//! The two ends of one HTTP stream: the frames that the client and the server have yet to send.

use std::collections::VecDeque;
use std::rc::Rc;

use mcp_bridge::flows::LocalReply;
use mcp_bridge::host::Direction;
use mcp_bridge::protocol::http::{self, Headers};
use mcp_bridge::state::Millis;

use super::super::Dice;
use super::filter_manager::{CODE_DETAILS, FilterManager, Part, Received};
use super::server::{Close, Request, Response};

/// How a peer marks the end of its bodies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// With an empty chunk.
    Http1,
    /// With the last data, or with an empty chunk.
    Http2,
    Http2WithTrailers,
    /// HTTP/1.1, through a neighbour that adds trailers, as the decompressor does.
    AddedTrailers,
}

pub struct Stream {
    pub request: Request,
    /// The body of the server's response, as far as it has been sent.
    pub heard: Vec<u8>,
    pub route_deadline: Option<Millis>,
    filters: Rc<FilterManager>,
    pub server_framing: Framing,
    from_client: VecDeque<Part>,
    /// `None` is the server breaking off.
    from_server: VecDeque<Option<Part>>,
    request_size: usize,
    is_forwarded: bool,
    /// The server has left an event stream open, and may say more.
    is_server_listening: bool,
}

impl Framing {
    fn cut(self, bytes: &[u8], end: bool, cuts: &mut Dice<'_>) -> Vec<Part> {
        let mut chunks = cuts.split(bytes, 3);
        chunks.retain(|chunk| !chunk.is_empty());
        let mut parts: Vec<_> =
            chunks.iter().map(|chunk| Part::Chunk { bytes: chunk.to_vec(), end: false }).collect();
        match (self, parts.last_mut()) {
            _ if !end => {}
            (Self::Http2WithTrailers, _) => parts.push(Part::Trailers),
            (Self::AddedTrailers, _) => parts.push(Part::EndWithAddedTrailers),
            (Self::Http2, Some(Part::Chunk { end, .. })) if !cuts.one_in(4) => *end = true,
            _ => parts.push(Part::Chunk { bytes: Vec::new(), end: true }),
        }
        parts
    }
}

impl Stream {
    pub fn new(filters: Rc<FilterManager>, request: Request, server_framing: Framing) -> Self {
        filters.set_property("xds/cluster_name", b"upstream");
        Self {
            request,
            heard: Vec::new(),
            route_deadline: None,
            filters,
            server_framing,
            from_client: VecDeque::new(),
            from_server: VecDeque::new(),
            request_size: 0,
            is_forwarded: false,
            is_server_listening: false,
        }
    }

    /// Sends the request's head, through the Lua helper if there is one.
    pub fn begin(&mut self, has_helper: bool, framing: Framing, cuts: &mut Dice<'_>) {
        let mut head = self.request.head.clone();
        let is_post = head.get(http::METHOD) == Some(b"POST");
        let in_session = head.get(http::SESSION_ID).is_some_and(|id| id.starts_with(b"mcpb"));
        let is_for_bridge = in_session || head.get(http::PATH) == Some(b"/sse");
        let gets_body = has_helper && is_for_bridge && head.get(http::METHOD) == Some(b"GET");
        if gets_body || (has_helper && is_post && !in_session) {
            self.filters.set_property("metadata/filter_metadata/mcp_bridge/get_body", b"on");
        }
        if gets_body {
            head.add(http::CONTENT_LENGTH, "0");
        }
        if is_post {
            self.from_client = framing.cut(&self.request.body, true, cuts).into();
        }
        self.send_from_client(Part::Head { head, end: !is_post && !gets_body });
        if gets_body {
            self.send_from_client(Part::Chunk { bytes: Vec::new(), end: true });
        }
    }

    pub fn is_open(&self) -> bool {
        self.filters.is_open()
    }

    pub fn close(&self) {
        self.filters.close();
    }

    /// What the client has received.
    pub fn output(&self) -> impl std::ops::Deref<Target = Received> {
        self.filters.received(Direction::Response)
    }

    pub fn can_step(&self) -> bool {
        self.is_open() && !(self.from_client.is_empty() && self.from_server.is_empty())
    }

    /// Moves one frame into Envoy.
    pub fn step(&mut self) {
        if let Some(part) = self.from_client.pop_front() {
            return self.send_from_client(part);
        }
        match self.from_server.pop_front().flatten() {
            Some(part) => self.filters.receive(Direction::Response, part),
            None => self.close(),
        }
    }

    fn send_from_client(&mut self, part: Part) {
        if let Part::Chunk { bytes, .. } = &part {
            self.request_size += bytes.len();
        }
        self.filters.set_property("request/total_size", &self.request_size.to_le_bytes());
        self.filters.receive(Direction::Request, part);
    }

    /// The request as the server gets it, once.
    pub fn take_forwarded(&mut self) -> Option<Request> {
        if self.is_forwarded || !self.filters.received(Direction::Request).is_complete {
            return None;
        }
        self.is_forwarded = true;
        let Received { head, body, .. } = self.filters.received(Direction::Request).clone();
        let forwarded = Request { head: head?, body };
        self.assert_is_approved(&forwarded);
        Some(forwarded)
    }

    /// An exchange approves either the client's own bytes, or one message whose length it states.
    fn assert_is_approved(&self, Request { head, body }: &Request) {
        let text = String::from_utf8_lossy(body);
        let length = head.content_length();
        assert!(length.is_none_or(|length| length == body.len() as u64), "{length:?} for {text}");
        if head.get(http::METHOD) == Some(b"GET") {
            assert_eq!(text, "");
        } else if *body != self.request.body {
            assert_eq!(head.get(http::ACCEPT_ENCODING), Some(&b"identity"[..]), "changed: {text}");
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert!(length.is_some() && is_json, "not one message: {text}");
        }
    }

    pub fn hear(&mut self, response: Response, cuts: &mut Dice<'_>) {
        if response.close == Close::NeverAnswers {
            return;
        }
        self.filters.set_property(CODE_DETAILS, b"via_upstream");
        let end = response.body.is_empty() && response.close == Close::Ends;
        let is_stream = response.head.has_media_type(http::EVENT_STREAM);
        self.from_server.push_back(Some(Part::Head { head: response.head, end }));
        if !end {
            self.is_server_listening = is_stream;
            self.hear_more(&response.body, response.close, cuts);
        }
    }

    pub fn can_hear_more(&self) -> bool {
        self.is_server_listening && self.is_open()
    }

    pub fn hear_more(&mut self, bytes: &[u8], close: Close, cuts: &mut Dice<'_>) {
        self.heard.extend_from_slice(bytes);
        let parts = self.server_framing.cut(bytes, close == Close::Ends, cuts);
        self.from_server.extend(parts.into_iter().map(Some));
        self.from_server.extend((close == Close::Breaks).then_some(None));
        self.is_server_listening &= close == Close::StaysOpen;
    }

    /// Envoy answers 504 in the server's place, or breaks off a response that has not ended.
    pub fn time_out(&mut self) {
        if self.filters.has_server_ended() {
            return;
        }
        self.from_server.clear();
        self.is_server_listening = false;
        if self.filters.has_response() {
            return self.close();
        }
        self.heard = b"upstream request timeout".to_vec();
        let headers = Headers::default().with(http::CONTENT_TYPE, "text/plain");
        let reply = LocalReply { status: 504, headers, body: self.heard.clone() };
        self.filters.send_local_reply(reply, "response_timeout");
    }
}
