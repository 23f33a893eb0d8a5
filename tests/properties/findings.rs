//! Orders of events that once made an exchange hang, or hold more than its limits count.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use mcp_bridge::config::Config;
use mcp_bridge::flows::{
    self, Action, Credentials, Event, Platform, Resource, Runtime, Signal, Stat, StreamAction, Task,
};
use mcp_bridge::protocol::http::{self, Headers};
use mcp_bridge::state::{Address, Key, Millis, Store};
use serde_json::{Value, json};

use crate::checks::MemoryStore;

const ADDRESS: Address = Address { slot: 0, exchange: 1 };

const LAST_WRITE_ROOM: usize = 16_000;

/// The surroundings of an exchange whose events a test gives by hand.
#[derive(Default)]
struct Process {
    store: MemoryStore,
    now: Cell<Millis>,
}

impl Store for Process {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        self.store.get(key)
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        self.store.set(key, value, version)
    }
}

impl Platform for Process {
    fn record(&self, _: Stat, _: u64) {}
    fn now(&self) -> Millis {
        self.now.get()
    }

    fn random(&self) -> [u8; 16] {
        [7; 16]
    }

    fn count(&self, _: Stat, _: i64) {}

    fn route_name(&self) -> Option<String> {
        None
    }

    fn route_cluster(&self) -> Option<String> {
        Some("upstream".to_owned())
    }

    fn client_ip(&self) -> Option<String> {
        None
    }

    fn jwt_payloads(&self) -> Vec<String> {
        Vec::new()
    }

    fn jwt_claim(&self, _: &str, _: &str) -> Option<Vec<u8>> {
        None
    }

    fn is_response_from_upstream(&self) -> bool {
        true
    }

    fn can_turn_get_into_post(&self) -> bool {
        true
    }
}

fn bridge(era: &str) -> (Rc<Process>, Rc<Runtime>) {
    let process = Rc::new(Process::default());
    let config = json!({"upstream_era": era, "translate": "when_possible", "limits": {"upstream_session_idle_ms": 1000}});
    let config = Config::parse(config.to_string().as_bytes()).unwrap();
    let runtime = Runtime::new(config, process.clone());
    flows::prepare(&runtime);
    (process, runtime)
}

fn post_head(headers: Headers) -> Headers {
    headers.with(http::METHOD, "POST").with(http::AUTHORITY, "example.com").with(http::PATH, "/mcp")
}

/// Starts a POST, and returns the event that brings its body.
fn post(runtime: &Rc<Runtime>, headers: Headers, method: &str, params: Value) -> (Task, Event) {
    let headers = post_head(headers).with("mcp-method", method);
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let task = flows::start(runtime, ADDRESS, flows::recognize(runtime, headers).unwrap(), true);
    (task, Event::RequestBody { chunk: body.to_string().into_bytes(), end: true })
}

fn head(status: &str, media_type: &str) -> Headers {
    Headers::default().with(http::STATUS, status).with(http::CONTENT_TYPE, media_type)
}

/// Runs a modern request whose forwarded form gets `response`. `answer` gives each callout its
/// `result` or `error`. Returns the other actions too.
fn run(
    runtime: &Rc<Runtime>,
    method: &str,
    response: (Headers, &str),
    mut answer: impl FnMut(&Value) -> Value,
) -> (Task, Vec<Action>) {
    let envelope = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }});
    let version = Headers::default().with(http::PROTOCOL_VERSION, "2026-07-28");
    let (mut task, body) = post(runtime, version, method, envelope);
    let (mut events, mut others) = (VecDeque::from([body]), Vec::new());
    while let Some(event) = events.pop_front() {
        for action in task.handle(event, LAST_WRITE_ROOM) {
            match action {
                Action::Stream(StreamAction::Forward { .. }) => events.extend([
                    Event::ResponseHead { headers: response.0.clone(), end: false },
                    Event::ResponseBody { chunk: response.1.into(), end: true },
                ]),
                Action::Callout { callout, id } => {
                    let message: Value = serde_json::from_slice(&callout.body).unwrap();
                    let mut body = answer(&message);
                    (body["jsonrpc"], body["id"]) = (json!("2.0"), message["id"].clone());
                    let response = Some((head("200", http::JSON), body.to_string().into_bytes()));
                    events.extend(id.map(|id| Event::CalloutResponse { id, response }));
                }
                other => others.push(other),
            }
        }
    }
    (task, others)
}

/// The same in front of a legacy server that has no sessions. Returns the callouts' messages.
fn serve(runtime: &Rc<Runtime>, response: (Headers, &str)) -> (Task, Vec<Value>) {
    let mut callouts = Vec::new();
    let (task, _) = run(runtime, "prompts/list", response, |message| {
        callouts.push(message.clone());
        json!({"result": {"protocolVersion": "2025-11-25", "capabilities": {}}})
    });
    (task, callouts)
}

fn handshakes(callouts: &[Value]) -> usize {
    callouts.iter().filter(|message| message["method"] == "initialize").count()
}

#[test]
fn a_flood_of_server_requests_starts_few_callouts() {
    let pings = "data: {\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"ping\"}\n\n".repeat(2000);
    let (_, callouts) = serve(&bridge("legacy").1, (head("200", http::EVENT_STREAM), &pings));
    let answers = callouts.iter().filter(|message| message["result"].is_object()).count();
    assert_eq!(answers, 64);
}

#[test]
fn a_server_without_sessions_that_blames_the_session_leaves_no_exchange_behind() {
    let (_, runtime) = bridge("legacy");
    for _ in 0..3 {
        let (task, callouts) = serve(&runtime, (head("400", "text/plain"), "Bad input: session"));
        assert!(handshakes(&callouts) <= 1, "{callouts:?}");
        assert!(task.is_finished());
    }
}

#[test]
fn the_handshake_with_a_server_without_sessions_is_kept_until_it_has_been_idle() {
    let (process, runtime) = bridge("legacy");
    let (_, callouts) = serve(&runtime, (head("400", "text/plain"), "Server not initialized"));
    assert_eq!(handshakes(&callouts), 1);
    for (now, expected_entries) in [(999, 1), (1998, 1), (2998, 0)] {
        process.now.set(now);
        flows::reap_idle_sessions(&runtime);
        assert_eq!(process.store.rows("upstream_sessions").len(), expected_entries, "at {now}");
        let (_, callouts) = serve(&runtime, (head("401", "text/plain"), ""));
        assert!(expected_entries == 0 || handshakes(&callouts) == 0, "at {now}");
    }
}

/// An answer is as large as a body, and the reference that addresses it can be forged.
#[test]
fn only_a_call_keeps_an_answer() {
    let params = json!({"uri": "test://a"});
    let (_, runtime) = bridge("modern");
    let (mut task, body) = post(&runtime, Headers::default(), "resources/subscribe", params);
    assert!(
        task.handle(body, LAST_WRITE_ROOM)
            .iter()
            .any(|action| matches!(action, Action::Stream(StreamAction::Forward { .. })))
    );
    let held = runtime.budget.held(Resource::Bytes);
    for _ in 0..1000 {
        let (session, credentials) = (Key::default(), Credentials::default());
        let answer = Signal::Answer {
            session,
            number: 1,
            message: "{}".to_owned(),
            credentials,
            retry_post: None,
        };
        task.handle(Event::Signal(answer), LAST_WRITE_ROOM);
    }
    assert_eq!(runtime.budget.held(Resource::Bytes), held);
    assert!(!task.is_finished());
}

/// Runs a legacy request up to the end of the server's `result`. Returns the actions that follow.
fn run_legacy(task: &mut Task, body: Event, result: Value) -> Vec<Action> {
    let chunk = json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string().into_bytes();
    task.handle(body, LAST_WRITE_ROOM);
    let head = Event::ResponseHead { headers: head("200", http::JSON), end: false };
    task.handle(head, LAST_WRITE_ROOM);
    task.handle(Event::ResponseBody { chunk, end: true }, LAST_WRITE_ROOM)
}

/// A held call, and the POST of its answer, which waits to carry the retry.
fn call_and_retry_post() -> (Task, Task) {
    let (_, runtime) = bridge("modern");
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}});
    let (mut initialize, body) = post(&runtime, Headers::default(), "initialize", params);
    let discovered = json!({"supportedVersions": ["2026-07-28"], "capabilities": {}});
    let actions = run_legacy(&mut initialize, body, discovered);
    let reply = actions.into_iter().find_map(|action| match action {
        Action::Stream(StreamAction::Reply(reply)) => Some(reply),
        _ => None,
    });
    let session = reply.unwrap().headers.filtered(|name| name == http::SESSION_ID);
    let session = session.with(http::ACCEPT, http::JSON_OR_EVENT_STREAM);

    let (mut call, body) = post(&runtime, session.clone(), "prompts/get", json!({"name": "a"}));
    let requests = json!({"roots": {"method": "roots/list"}});
    let asking = json!({"resultType": "input_required", "inputRequests": requests});
    let events = run_legacy(&mut call, body, asking).into_iter().find_map(|action| match action {
        Action::Stream(StreamAction::Finish { body, .. }) => String::from_utf8(body).ok(),
        _ => None,
    });
    let events = events.unwrap();
    let data = events.lines().find_map(|line| line.strip_prefix("data: "));
    let question: Value = serde_json::from_str(data.unwrap()).unwrap();

    let request = flows::recognize(&runtime, post_head(session)).unwrap();
    let mut retry_post = flows::start(&runtime, ADDRESS, request, true);
    let chunk = json!({"jsonrpc": "2.0", "id": question["id"], "result": {}}).to_string().into();
    let actions = retry_post.handle(Event::RequestBody { chunk, end: true }, LAST_WRITE_ROOM);
    assert!(
        matches!(actions.last(), Some(Action::Send(_, Signal::Answer { retry_post: Some(_), .. }))),
        "{actions:?}"
    );
    (call, retry_post)
}

/// Any caller can make up the `Last-Event-ID` that addresses another caller's exchange.
#[test]
fn a_resuming_get_cannot_end_the_post_that_carries_a_retry() {
    let (_call, mut retry_post) = call_and_retry_post();
    let from = Address { slot: 0, exchange: 2 };
    let resume = Signal::Resume { session: Key::default(), after: 0, from };
    let actions = retry_post.handle(Event::Signal(resume), LAST_WRITE_ROOM);
    assert!(matches!(actions[..], [Action::Send(_, Signal::Undelivered)]), "{actions:?}");
    assert!(!retry_post.is_finished());
}

#[test]
fn a_call_is_told_if_the_post_that_was_to_carry_its_retry_closes_first() {
    let (_call, mut retry_post) = call_and_retry_post();
    let actions = retry_post.handle(Event::Closed { was_cut_short: false }, LAST_WRITE_ROOM);
    assert!(matches!(actions[..], [Action::Send(_, Signal::RideBroken { .. }), ..]), "{actions:?}");
}
