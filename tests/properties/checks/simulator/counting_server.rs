//! Servers of both eras behind one route, whose one tool records each run and then often fails.

use std::collections::BTreeMap;

use mcp_bridge::protocol::http::{self, Headers};
use serde_json::{Value, json};

use super::super::Dice;
use super::MODERN;
use super::server::{Close, Era, Response};

/// How a server refuses a session that it does not know: the status, the error's code and its
/// message. With no code the body is not JSON-RPC.
const REFUSALS: [(u16, Option<i32>, &str); 7] = [
    (404, Some(-32001), "Session not found"),
    (400, Some(-32000), "Bad Request: No valid session ID provided"),
    (404, None, ""),
    (410, None, "Gone"),
    (503, Some(-32001), "Unknown session"),
    (401, Some(-32000), "Unauthorized"),
    (500, None, "Internal Server Error"),
];

/// How the tool fails after it has run. Several look like a refusal.
const FAILURES: [(u16, Option<i32>, &str); 12] = [
    (500, Some(-32603), "The database session was closed"),
    (404, None, r#"{"detail":"No such order"}"#),
    (404, None, r#"{"detail":"Checkout session not found"}"#),
    (404, None, ""),
    (410, None, "Gone"),
    (400, None, "Bad Request"),
    (400, Some(-32000), "Declined"),
    (400, Some(-32600), "Bad Request: Missing session ID"),
    (404, Some(-32601), "Method not found"),
    (401, Some(-32000), "Unauthorized"),
    (500, None, "Internal Server Error"),
    (503, None, ""),
];

#[derive(Default)]
pub struct CountingServer {
    /// Each request meets one of these.
    pub pods: Vec<Era>,
    pub refusal: usize,
    /// How often each call has run, by its name.
    pub runs: BTreeMap<String, usize>,
    /// The names of the calls that have run in each session.
    pub sessions: BTreeMap<String, Vec<String>>,
    opened: usize,
}

fn failure((status, code, message): (u16, Option<i32>, &str), id: &Value) -> Response {
    match code {
        // A handler of all exceptions does not know the request's id.
        Some(code @ -32603) => Response::error(status, &Value::Null, code, message),
        Some(code) => Response::error(status, id, code, message),
        None => Response::text(status, message),
    }
}

fn result(id: &Value, result: Value) -> Response {
    Response::new(
        200,
        http::JSON,
        json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string(),
    )
}

impl CountingServer {
    pub fn respond(&mut self, head: &Headers, message: &Value, dice: &mut Dice<'_>) -> Response {
        let (era, id) = (dice.pick(&self.pods), &message["id"]);
        let method = message["method"].as_str().unwrap_or_default();
        let is_modern = head.get(http::PROTOCOL_VERSION) == Some(MODERN.as_bytes());
        let session = head.text(http::SESSION_ID).unwrap_or_default().into_owned();
        let refusal = REFUSALS[self.refusal % REFUSALS.len()];
        match era {
            _ if dice.one_in(40) => return Response::text(503, "no healthy upstream"),
            Era::Modern if !is_modern => {
                return Response::error(400, id, -32022, "Unsupported protocol version");
            }
            Era::Modern => {}
            _ if is_modern => {
                return Response::error(400, &Value::Null, -32000, "Unsupported protocol version");
            }
            Era::Legacy if method != "initialize" && !self.sessions.contains_key(&session) => {
                return failure(refusal, id);
            }
            _ => {}
        }
        let mut response = match method {
            _ if head.get(http::METHOD) == Some(b"DELETE") => {
                self.sessions.remove(&session);
                Response::text(200, "")
            }
            _ if id.is_null() => Response::text(202, ""),
            "server/discover" => {
                result(id, json!({"supportedVersions": [MODERN], "capabilities": {}}))
            }
            "initialize" => {
                result(id, json!({"protocolVersion": "2025-11-25", "capabilities": {}}))
            }
            "tools/list" => result(id, json!({"tools": [{"name": "count", "inputSchema": {}}]})),
            // The bridge has named the session, and nothing in the reply shows that it was ignored.
            "tools/call" if era == Era::LegacyWithoutSessions && !session.is_empty() => {
                self.run(message, None, refusal, dice);
                result(id, json!({"content": [], "structuredContent": {"session": "ignored"}}))
            }
            "tools/call" => {
                self.run(message, (era == Era::Legacy).then_some(&session), refusal, dice)
            }
            _ => result(id, json!({})),
        };
        if method == "initialize" && era == Era::Legacy {
            self.opened += 1;
            self.sessions.insert(format!("session-{}", self.opened), Vec::new());
            response.head.add(http::SESSION_ID, format!("session-{}", self.opened));
        }
        response
    }

    fn run(
        &mut self,
        message: &Value,
        session: Option<&String>,
        refusal: (u16, Option<i32>, &str),
        dice: &mut Dice<'_>,
    ) -> Response {
        let (id, name) = (&message["id"], message["params"]["arguments"]["call"].as_str().unwrap());
        *self.runs.entry(name.to_owned()).or_default() += 1;
        let state = session.and_then(|session| self.sessions.get_mut(session));
        let state = state.map(|state| (state.push(name.to_owned()), state.clone()).1);
        let success = result(id, json!({"content": [], "structuredContent": {"session": state}}));
        match dice.roll(12) {
            0 => Response { close: Close::Breaks, body: Vec::new(), ..success },
            1..=3 => {
                let chosen = dice.pick(&FAILURES);
                // A tool that ends its session and fails just as the transport would has left no trace.
                if chosen != refusal && dice.one_in(3) {
                    self.sessions.remove(session.map_or("", String::as_str));
                }
                failure(chosen, id)
            }
            _ => success,
        }
    }
}
