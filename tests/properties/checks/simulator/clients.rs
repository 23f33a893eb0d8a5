//! Scripted clients of both eras. They act on what they have been sent, in any order.

use std::collections::BTreeSet;

use mcp_bridge::protocol::http::{self, Headers};
use serde_json::{Value, json};

use super::super::Dice;
use super::envoy::Envoy;
use super::process::WORKERS;
use super::server::Request;
use super::{MODERN, SECRET, URIS, faults, padding};

const REVISIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

#[derive(Default)]
pub struct Clients {
    pub are_faulty: bool,
    /// The ids of the requests that have had their response.
    pub answered: BTreeSet<String>,
    /// A name for each kind of thing that some client has received.
    pub seen: BTreeSet<&'static str>,
    sessions: Vec<Session>,
    readers: Vec<Reader>,
    questions: Vec<(Session, Value)>,
    resumption_points: Vec<(Session, String)>,
    /// The streams that have had a 307, and whose requests are yet to be sent again.
    redirected: Vec<usize>,
}

/// What puts a request into a session. The default is no session.
#[derive(Clone, Default)]
struct Session {
    revision: Option<&'static str>,
    id: Option<String>,
    sse_endpoint: Option<String>,
}

/// The client's end of one exchange.
struct Reader {
    session: Session,
    read: usize,
    has_read_head: bool,
    /// It resumes from a point that another GET may use too, and so may see messages again.
    is_replay: bool,
}

impl Reader {
    fn new(session: Session) -> Self {
        Self { session, read: 0, has_read_head: false, is_replay: false }
    }
}

impl Clients {
    pub fn send_legacy(&mut self, envoy: &mut Envoy<'_>) {
        let (id, dice) = (request_id(envoy.streams.len()), &mut envoy.dice);
        if self.sessions.is_empty() || dice.one_in(8) {
            return self.connect(envoy);
        }
        let session = if dice.one_in(16) { Session::default() } else { dice.pick(&self.sessions) };
        let (method, params) = match dice.roll(16) {
            0..=4 => ("tools/call", call(dice)),
            5..=7 => return self.send(envoy, session, "GET", &[], &Value::Null),
            8 | 9 => ("resources/subscribe", json!({"uri": dice.pick(&URIS)})),
            10 => ("resources/unsubscribe", json!({"uri": dice.pick(&URIS)})),
            11 | 12 => {
                let ago = dice.roll(6) + 1;
                let cancelled = request_id(envoy.streams.len().saturating_sub(ago));
                let message =
                    notification("notifications/cancelled", json!({"requestId": cancelled}));
                return self.send(envoy, session, "POST", &[], &message);
            }
            13 if dice.one_in(2) => return self.send(envoy, session, "DELETE", &[], &Value::Null),
            13 => {
                let method = dice.pick(&["notifications/initialized", "notifications/other"]);
                return self.send(envoy, session, "POST", &[], &notification(method, json!({})));
            }
            14 => ("prompts/get", json!({"name": "look"})),
            _ => {
                (dice.pick(&["tools/list", "ping", "logging/setLevel"]), json!({"level": "debug"}))
            }
        };
        let mut message = request(&id, method, params);
        if dice.one_in(12) {
            message = json!([notification("notifications/initialized", json!({})), message]);
        }
        self.send(envoy, session, "POST", &[], &message);
    }

    pub fn connect(&mut self, envoy: &mut Envoy<'_>) {
        let revision = envoy.dice.pick(&REVISIONS);
        let mut session = Session { revision: Some(revision), ..Session::default() };
        if envoy.dice.one_in(5) {
            let path = [(http::PATH, "/sse")];
            return self.send(envoy, Session::default(), "GET", &path, &Value::Null);
        }
        if let Some(sse) = self.sessions.iter().rfind(|session| session.sse_endpoint.is_some()) {
            session = envoy.dice.pick(&[sse.clone(), session]);
        }
        let params = json!({
            "protocolVersion": revision,
            "capabilities": {"roots": {}, "sampling": {}, "experimental": {"x": {"y": padding(&mut envoy.dice)}}},
            "clientInfo": {"name": "old", "version": "1"},
        });
        let message = request(&request_id(envoy.streams.len()), "initialize", params);
        self.send(envoy, session, "POST", &[], &message);
    }

    pub fn send_modern(&mut self, envoy: &mut Envoy<'_>) {
        let (id, dice) = (request_id(envoy.streams.len()), &mut envoy.dice);
        let filter = json!({"toolsListChanged": dice.one_in(2), "resourceSubscriptions": URIS[..dice.roll(3)]});
        let (method, mut params) = match dice.roll(8) {
            0..=3 => ("tools/call", call(dice)),
            4 | 5 => ("subscriptions/listen", json!({"notifications": filter})),
            _ => (dice.pick(&["server/discover", "tools/list"]), json!({})),
        };
        for (key, value) in [
            ("protocolVersion", json!(MODERN)),
            ("clientCapabilities", json!({})),
            ("clientInfo", json!({"name": dice.pick(&["new", "new", "newer"]), "version": "2"})),
            ("logLevel", json!("info")),
        ] {
            params["_meta"][format!("io.modelcontextprotocol/{key}")] = value;
        }
        let mut headers = vec![("mcp-method", method)];
        if method == "tools/call" {
            headers.extend([("mcp-name", "look"), ("mcp-param-region", "north")]);
        }
        let session = Session { revision: Some(MODERN), ..Session::default() };
        self.send(envoy, session, "POST", &headers, &request(&id, method, params));
    }

    /// Sends `message` in the latest session, or a GET if it is null.
    pub fn send_in_session(&mut self, envoy: &mut Envoy<'_>, message: &Value) {
        let verb = if message.is_null() { "GET" } else { "POST" };
        self.send(envoy, self.sessions.last().expect("a session").clone(), verb, &[], message);
    }

    /// A request that the worker's bridge has to read.
    pub fn ping(&mut self, envoy: &mut Envoy<'_>, worker: usize) {
        let head = Headers::default()
            .with(http::METHOD, "POST")
            .with(http::AUTHORITY, "example.com")
            .with(http::PATH, "/mcp");
        let body = request(&request_id(envoy.streams.len()), "ping", json!({})).to_string().into();
        self.readers.push(Reader::new(Session::default()));
        envoy.admit(worker, Request { head, body });
    }

    /// Follows a redirect, answers a question or resumes a stream, if there is any.
    pub fn follow_up(&mut self, envoy: &mut Envoy<'_>) -> bool {
        if let Some(index) = self.redirected.pop() {
            let Request { head, body } = envoy.streams[index].request.clone();
            let head = head.filtered(|name| name != http::CONTENT_LENGTH);
            let (worker, old) = (envoy.dice.roll(WORKERS), &self.readers[index]);
            self.readers
                .push(Reader { is_replay: old.is_replay, ..Reader::new(old.session.clone()) });
            envoy.admit(worker, Request { head, body });
            return true;
        }
        let (dice, count) = (&mut envoy.dice, self.questions.len());
        let Some(choice) = (count + self.resumption_points.len()).checked_sub(1) else {
            return false;
        };
        let (choice, is_repeated) = (dice.roll(choice + 1), dice.one_in(8));
        if choice < count {
            let (session, question) = self.questions[choice].clone();
            let id = &question["id"];
            if !is_repeated {
                self.questions.remove(choice);
            }
            let message = match dice.one_in(10) {
                _ if question["method"] == "ping" => {
                    json!({"jsonrpc": "2.0", "id": id, "result": {}})
                }
                false => json!({"jsonrpc": "2.0", "id": id, "result": {"text": padding(dice)}}),
                true => json!({"jsonrpc": "2.0", "id": id, "error": {"code": -1, "message": "no"}}),
            };
            self.send(envoy, session, "POST", &[], &message);
        } else {
            let (session, point) = self.resumption_points[choice - count].clone();
            if !is_repeated {
                self.resumption_points.remove(choice - count);
            }
            self.send(envoy, session, "GET", &[(http::LAST_EVENT_ID, &point)], &Value::Null);
            self.readers.last_mut().expect("just added").is_replay = is_repeated;
        }
        true
    }

    fn send(
        &mut self,
        envoy: &mut Envoy<'_>,
        session: Session,
        verb: &str,
        headers: &[(&str, &str)],
        message: &Value,
    ) {
        let dice = &mut envoy.dice;
        let mut body = if verb == "POST" { message.to_string().into_bytes() } else { Vec::new() };
        if self.are_faulty && verb == "POST" && dice.one_in(10) {
            faults::garble(&mut body, dice);
        }
        let usual = [
            (http::METHOD, Some(verb)),
            (http::AUTHORITY, Some("example.com")),
            (http::PATH, Some(session.sse_endpoint.as_deref().unwrap_or("/mcp"))),
            (http::CONTENT_TYPE, Some(http::JSON)),
            (http::ACCEPT, (!dice.one_in(10)).then_some(http::JSON_OR_EVENT_STREAM)),
            (http::PROTOCOL_VERSION, session.revision),
            (http::SESSION_ID, session.id.as_deref()),
            ("authorization", (!dice.one_in(5)).then_some(SECRET)),
            ("user-agent", dice.one_in(8).then_some("python-httpx/0.28")),
        ];
        let present = usual.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let head = present
            .chain(headers.iter().copied())
            .fold(Headers::default(), |head, (name, value)| head.with(name, value));
        self.readers.push(Reader::new(session));
        let worker = dice.roll(WORKERS);
        envoy.admit(worker, Request { head, body });
    }

    /// Takes in what has arrived since the last time.
    pub fn read(&mut self, envoy: &Envoy<'_>) {
        for (index, stream) in envoy.streams.iter().enumerate() {
            let (reader, output) = (&mut self.readers[index], stream.output());
            let Some(head) = &output.head else { continue };
            if !std::mem::replace(&mut reader.has_read_head, true) {
                self.redirected.extend((head.status() == 307).then_some(index));
                if let Some(id) = head.text(http::SESSION_ID).filter(|id| id.starts_with("mcpb")) {
                    assert!(id.len() <= 1024);
                    self.sessions
                        .push(Session { id: Some(id.into_owned()), ..reader.session.clone() });
                }
            }
            if let (Some(length), true) = (head.content_length(), output.is_complete) {
                assert_eq!(length, output.body.len() as u64, "{head:?}");
            }
            let fresh = &output.body[reader.read..];
            if fresh.is_empty()
                || reader.is_replay
                // Its body is only for a client that does not follow it.
                || head.status() == 307
                || stream.heard.starts_with(&output.body)
                || envoy.callout_bodies.contains(&output.body)
                // A call may relay the response to another request, which carried its retry.
                || envoy.streams.iter().any(|other| other.heard == output.body)
                || output.body.ends_with(b"_payload_too_large")
            {
                continue;
            }
            let is_stream = head.has_media_type(http::EVENT_STREAM);
            let whole_events = fresh.windows(2).rposition(|pair| pair == b"\n\n").map(|at| at + 2);
            let length = match (output.is_complete, is_stream) {
                (true, _) => fresh.len(),
                (false, true) => whole_events.unwrap_or(0),
                (false, false) => continue,
            };
            reader.read += length;
            let text = str::from_utf8(&fresh[..length]).expect("the bridge writes UTF-8");
            if is_stream {
                assert!(text.is_empty() || text.ends_with("\n\n"), "half an event: {text}");
                text.split("\n\n").for_each(|event| self.read_event(index, event));
            } else {
                let session = reader.session.clone();
                self.read_message(&session, text);
            }
        }
    }

    fn read_event(&mut self, index: usize, event: &str) {
        let field = |name| event.lines().filter_map(move |line| line.strip_prefix(name));
        let (session, data) = (&mut self.readers[index].session, field("data: ").collect());
        match (field("event: ").next(), field("id: ").next()) {
            (Some("endpoint"), _) => {
                session.sse_endpoint = Some(data);
                self.sessions.push(session.clone());
                self.seen.insert("endpoint");
            }
            (Some("message"), _) => {
                let session = session.clone();
                self.read_message(&session, &data);
            }
            (None, Some(point)) => {
                self.resumption_points.push((session.clone(), point.to_owned()));
                self.seen.insert("resumption point");
            }
            _ => {}
        }
    }

    fn read_message(&mut self, session: &Session, text: &str) {
        serde_json::from_str::<serde::de::IgnoredAny>(text).expect("the bridge writes JSON");
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let message = json.get(0).unwrap_or(&json);
        let kind = match (message["method"].is_string(), message["id"].as_str()) {
            (true, _) if message["id"].is_null() => "notification",
            (true, _) => {
                self.questions.push((session.clone(), message.clone()));
                "question"
            }
            (false, Some(id)) if is_request_id(id) => {
                assert!(self.answered.insert(id.to_owned()), "a second response: {text}");
                if message["result"].is_object() { "result" } else { "error" }
            }
            (false, _) => "error without an id",
        };
        self.seen.insert(kind);
    }
}

/// It names the exchange twice, so that no garbling turns one request's id into another's.
pub fn request_id(exchange: usize) -> String {
    format!("{exchange}-is-the-id-of-{exchange}")
}

fn is_request_id(id: &str) -> bool {
    let exchange = id.split('-').next().and_then(|number| number.parse().ok());
    exchange.is_some_and(|exchange| request_id(exchange) == id)
}

pub fn request(id: &str, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn call(dice: &mut Dice<'_>) -> Value {
    let arguments = json!({"region": "north", "text": padding(dice)});
    json!({"name": "look", "arguments": arguments, "_meta": {"progressToken": 7}})
}
