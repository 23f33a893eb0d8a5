//! With default settings no call runs twice, and no success comes from a session that lacks its
//! caller's earlier state or holds another's. Statuses, resets, lost sessions and eras are mixed.

use std::collections::{BTreeMap, BTreeSet};

use mcp_bridge::protocol::http::{self, Headers};
use serde_json::{Value, json};

use super::super::Dice;
use super::clients::request;
use super::counting_server::CountingServer;
use super::envoy::{Deployment, Envoy};
use super::process::WORKERS;
use super::server::{Era, Request, Server};
use super::{AMPLE_BUFFER_LIMIT, MODERN, MODES, UPSTREAM_SESSION_IDLE};

const PYTHON: &str = "python-httpx2/2";
const MAX_REDIRECTS: usize = 20;
/// Each is 20 ms longer than the last, so together they outlast every timeout.
const MAX_PAUSES: u64 = 300;

const PODS: [&[Era]; 7] = [
    &[Era::Legacy],
    &[Era::Legacy],
    &[Era::Legacy],
    &[Era::Legacy, Era::Modern],
    &[Era::LegacyWithoutSessions, Era::Modern],
    &[Era::LegacyWithoutSessions],
    &[Era::Modern],
];

#[derive(Default)]
struct Client {
    name: &'static str,
    is_modern: bool,
    token: Option<&'static str>,
    agent: &'static str,
    /// `None` for a client that returns no cookies.
    jar: Option<BTreeMap<String, String>>,
    session_id: Option<String>,
    /// Its calls that have succeeded in a session, since it was last told of a loss.
    stored: BTreeSet<String>,
    /// Each response that it has had, for a failure's message.
    history: Vec<String>,
    /// The stream of its open request, that request's body, and how often it has been redirected.
    waiting: Option<(usize, Value, usize)>,
}

fn clients() -> Vec<Client> {
    let modern = |name, token, agent, keeps_cookies: bool| Client {
        name,
        is_modern: true,
        token,
        agent,
        jar: keeps_cookies.then(BTreeMap::new),
        ..Client::default()
    };
    vec![
        modern("anonymous-1", None, PYTHON, true),
        modern("anonymous-2", None, "browser", true),
        modern("anonymous-3", None, "node", false),
        modern("team-1", Some("team"), PYTHON, true),
        modern("team-2", Some("team"), PYTHON, true),
        modern("own-1", Some("one"), "node", false),
        modern("own-2", Some("two"), "browser", true),
        Client { name: "legacy", agent: "node", ..Client::default() },
    ]
}

/// Returns a name for each kind of outcome that a client saw.
pub fn holds_for_each_call(choices: &[u8]) -> BTreeSet<&'static str> {
    let mut dice = Dice(choices);
    let limits = json!({
        "max_upstream_sessions": dice.pick(&[2, 64, 64]),
        "upstream_session_idle_ms": UPSTREAM_SESSION_IDLE,
    });
    let deployment = Deployment {
        mode: dice.pick(&MODES),
        settings: json!({"limits": limits}),
        buffer_limits: vec![AMPLE_BUFFER_LIMIT],
        has_get_helper: true,
    };
    let mut counting = CountingServer::default();
    (counting.pods, counting.refusal) = (dice.pick(&PODS).to_vec(), dice.roll(256));
    let server = Server { counting: Some(counting), ..Server::new(Era::Legacy, false) };
    let mut envoy = Envoy::new(deployment, server, dice, Dice(&[]));
    let (mut clients, mut seen) = (clients(), BTreeSet::new());
    while !envoy.dice.is_spent() {
        for _ in 0..=envoy.dice.roll(3) {
            let chosen = envoy.dice.roll(clients.len());
            clients[chosen].begin(&mut envoy);
        }
        let mut pauses = (1..=MAX_PAUSES).map(|count| 20 * count);
        while let Some(client) = clients.iter().find(|client| client.waiting.is_some()) {
            let Some(pause) = pauses.next() else {
                panic!("{:?} hangs after {:#?}", client.waiting, client.history);
            };
            envoy.settle(|_| true);
            envoy.advance(pause);
            clients.iter_mut().for_each(|client| seen.extend(client.read(&mut envoy)));
        }
        let (event, pods) = (envoy.dice.roll(16), envoy.dice.pick(&PODS));
        let counting = envoy.server.counting.as_mut().unwrap();
        let twice: Vec<_> = counting.runs.iter().filter(|&(_, &runs)| runs > 1).collect();
        assert!(twice.is_empty(), "{twice:?} with the refusal {}", counting.refusal % 7);
        match event {
            0 => counting.sessions.clear(),
            1 => counting.pods = pods.to_vec(),
            2 => (0..3).for_each(|_| envoy.advance(UPSTREAM_SESSION_IDLE / 2)),
            _ => {}
        }
    }
    seen
}

impl Client {
    fn begin(&mut self, envoy: &mut Envoy<'_>) {
        if self.waiting.is_some() {
            return;
        }
        let call = format!("{}/{}", self.name, envoy.streams.len());
        let (method, mut params) = match envoy.dice.roll(8) {
            0 if !self.is_modern => ("initialize", json!({"protocolVersion": "2025-11-25"})),
            0 | 1 => ("tools/list", json!({})),
            _ => ("tools/call", json!({"name": "count", "arguments": {"call": call}})),
        };
        if self.is_modern {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        self.send(envoy, "/mcp", request(&call, method, params), 0);
    }

    fn send(&mut self, envoy: &mut Envoy<'_>, path: &str, message: Value, redirects: usize) {
        let method = message["method"].as_str().unwrap();
        let jar = self.jar.iter().flatten().map(|(name, value)| format!("{name}={value}"));
        let cookies = jar.collect::<Vec<_>>().join("; ");
        let mut head = Headers::default();
        for (name, value) in [
            (http::METHOD, Some("POST")),
            (http::AUTHORITY, Some("example.com")),
            (http::PATH, Some(path)),
            (http::CONTENT_TYPE, Some(http::JSON)),
            (http::PROTOCOL_VERSION, Some(if self.is_modern { MODERN } else { "2025-11-25" })),
            (http::SESSION_ID, self.session_id.as_deref().filter(|_| method != "initialize")),
            ("mcp-method", self.is_modern.then_some(method)),
            ("mcp-name", (self.is_modern && method == "tools/call").then_some("count")),
            ("authorization", self.token),
            ("user-agent", Some(self.agent)),
            ("cookie", Some(cookies.as_str()).filter(|list| !list.is_empty())),
        ] {
            value.into_iter().for_each(|value| head.add(name, value));
        }
        let (worker, body) = (envoy.dice.roll(WORKERS), message.to_string().into_bytes());
        self.waiting = Some((envoy.streams.len(), message, redirects));
        envoy.admit(worker, Request { head, body });
    }

    fn read(&mut self, envoy: &mut Envoy<'_>) -> Option<&'static str> {
        let (stream, message, redirects) =
            self.waiting.take_if(|(stream, ..)| !envoy.streams[*stream].is_open())?;
        let output = envoy.streams[stream].output();
        let (head, body) = (output.head.clone()?, output.body.clone());
        drop(output);
        let (status, cookie) = (head.status(), head.text("set-cookie"));
        let text = String::from_utf8_lossy(&body);
        self.history.push(format!("{} {status} {cookie:?} {text:.160}", message["id"]));
        if let (Some(jar), Some(line)) = (&mut self.jar, head.text("set-cookie")) {
            let (name, value) = line.split(';').next()?.split_once('=')?;
            jar.insert(name.to_owned(), value.to_owned());
        }
        if head.status() == 307 && redirects < MAX_REDIRECTS {
            self.send(envoy, &head.text("location")?, message, redirects + 1);
            return Some("redirect");
        }
        if message["method"] == "initialize" {
            self.session_id = head.text(http::SESSION_ID).map(String::from);
            self.stored.clear();
        }
        let response: Value = serde_json::from_slice(&body).unwrap_or_default();
        match &response["result"] {
            _ if message["method"] != "tools/call" => None,
            result if result["isError"] == true => {
                self.stored.clear();
                Some("loss")
            }
            Value::Null if response["error"]["message"].to_string().contains("readOnlyHint") => {
                Some("refusal")
            }
            Value::Null => Some("failure"),
            result if result["structuredContent"]["session"] == "ignored" => None,
            result => Some(self.check_success(&result["structuredContent"]["session"], &message)),
        }
    }

    fn check_success(&mut self, session: &Value, call: &Value) -> &'static str {
        let names = session.as_array().into_iter().flatten();
        let in_session: BTreeSet<String> =
            names.map(|name| name.as_str().unwrap().into()).collect();
        let is_own = |name: &String| name.split('/').next() == Some(self.name);
        assert!(in_session.iter().all(is_own), "{} shares {in_session:?}", self.name);
        // A legacy client names its session itself, and the server decides what that is worth.
        assert!(
            !self.is_modern || self.stored.is_subset(&in_session),
            "{} has lost some of {:?}: {:#?}",
            self.name,
            self.stored,
            self.history
        );
        if session.is_null() {
            return "success without a session";
        }
        self.stored.insert(call["id"].as_str().unwrap().to_owned());
        if self.stored.len() > 1 { "success with earlier state" } else { "first success" }
    }
}
