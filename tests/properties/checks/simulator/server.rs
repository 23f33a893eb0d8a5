//! A scripted MCP server of either era.

use std::collections::BTreeMap;

use mcp_bridge::protocol::http::{self, Headers};
use serde_json::{Value, json};

use super::super::Dice;
use super::counting_server::CountingServer;
use super::{MODERN, URIS, faults, padding};

pub const MARK: &str = "notification-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub head: Headers,
    pub body: Vec<u8>,
}

pub struct Response {
    pub head: Headers,
    pub body: Vec<u8>,
    pub close: Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Close {
    Ends,
    StaysOpen,
    Breaks,
    NeverAnswers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Modern,
    Legacy,
    LegacyWithoutSessions,
}

pub struct Server {
    pub era: Era,
    pub is_faulty: bool,
    pub is_stalled: bool,
    /// Its notifications are all small, and those with a text have [`MARK`] and a unique number in it.
    pub is_terse: bool,
    /// It sends no notifications in response to a held call's later trips.
    pub is_quiet_on_retries: bool,
    /// It answers in place of all that is here.
    pub counting: Option<CountingServer>,
    pub log: Vec<Request>,
    /// Each session, and whether the bridge owes it a DELETE.
    pub sessions: BTreeMap<String, bool>,
}

impl Response {
    pub fn new(status: u16, media_type: &str, body: String) -> Self {
        let head = Headers::default()
            .with(http::STATUS, status.to_string())
            .with(http::CONTENT_TYPE, media_type);
        Self { head, body: body.into_bytes(), close: Close::Ends }
    }

    pub fn text(status: u16, body: &str) -> Self {
        Self::new(status, "text/plain", body.to_owned())
    }

    pub fn error(status: u16, id: &Value, code: i32, message: &str) -> Self {
        let error =
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
        Self::new(status, http::JSON, error.to_string())
    }

    fn open_stream(events: String) -> Self {
        Self { close: Close::StaysOpen, ..Self::new(200, http::EVENT_STREAM, events) }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.close, Close::Ends | Close::Breaks)
    }
}

impl Server {
    pub fn new(era: Era, is_faulty: bool) -> Self {
        Self {
            era,
            is_faulty,
            is_stalled: false,
            is_terse: false,
            is_quiet_on_retries: false,
            counting: None,
            log: Vec::new(),
            sessions: BTreeMap::new(),
        }
    }

    pub fn respond(&mut self, request: Request, dice: &mut Dice<'_>) -> Response {
        let message = serde_json::from_slice(&request.body).unwrap_or_default();
        if let Some(counting) = &mut self.counting {
            return counting.respond(&request.head, &message, dice);
        }
        let session = request.head.text(http::SESSION_ID).unwrap_or_default().into_owned();
        let mut response = match self.era {
            Era::Modern => self.modern(&request.head, &message, dice),
            _ => self.legacy(&request.head, &session, &message, dice),
        };
        if self.is_stalled {
            response.close = Close::NeverAnswers;
        } else if self.is_faulty && dice.one_in(6) {
            faults::spoil(&mut response, dice);
            if matches!(response.head.status(), 400 | 404) {
                // The bridge may take this to mean that the session is gone.
                self.sessions.remove(&session);
            }
        }
        self.log.push(request);
        response
    }

    fn legacy(
        &mut self,
        head: &Headers,
        session: &str,
        message: &Value,
        dice: &mut Dice<'_>,
    ) -> Response {
        let has_sessions = self.era == Era::Legacy;
        let method = message["method"].as_str().unwrap_or_default();
        if head.get(http::PROTOCOL_VERSION) == Some(MODERN.as_bytes()) {
            return Response::error(400, &Value::Null, -32000, "Unsupported protocol version");
        }
        if method == "initialize" {
            let info = json!({"name": "old", "version": "1"});
            let result = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities(), "serverInfo": info});
            let mut response = self.answer(message, result, dice);
            if has_sessions {
                let session = format!("session-{}-id", self.log.len());
                response.head.add(http::SESSION_ID, session.as_str());
                self.sessions.insert(session, false);
            }
            return response;
        }
        match self.sessions.get_mut(session) {
            Some(is_owed) => *is_owed |= method == "notifications/initialized",
            None if has_sessions && session.is_empty() => {
                return Response::error(400, &Value::Null, -32000, "Bad Request: No session ID");
            }
            None if has_sessions => {
                return Response::error(404, &Value::Null, -32001, "Session not found");
            }
            None => {}
        }
        match head.get(http::METHOD).unwrap_or_default() {
            b"DELETE" => {
                self.sessions.remove(session);
                Response::text(200, "")
            }
            b"GET" if has_sessions && !dice.one_in(8) => {
                Response::open_stream(self.aside(message, dice))
            }
            b"GET" => Response::text(405, ""),
            _ if method.is_empty() || message["id"].is_null() => Response::text(202, ""),
            _ => self.answer(message, result(method, dice), dice),
        }
    }

    /// What comes next on a stream that has stayed open.
    pub fn more(&self, dice: &mut Dice<'_>) -> (String, Close) {
        let closes = [Close::StaysOpen, Close::StaysOpen, Close::Ends, Close::Breaks];
        let mut events = self.aside(&Value::Null, dice).into_bytes();
        if self.is_faulty && dice.one_in(6) {
            faults::garble(&mut events, dice);
        }
        (String::from_utf8_lossy(&events).into_owned(), dice.pick(&closes))
    }

    fn modern(&self, head: &Headers, message: &Value, dice: &mut Dice<'_>) -> Response {
        let method = message["method"].as_str().unwrap_or_default();
        if head.get(http::METHOD) != Some(b"POST") {
            return Response::text(405, "");
        }
        if head.get(http::PROTOCOL_VERSION) != Some(MODERN.as_bytes()) {
            return Response::error(400, &message["id"], -32022, "Unsupported protocol version");
        }
        let mut result = match method {
            _ if message["id"].is_null() => return Response::text(202, ""),
            "subscriptions/listen" if dice.one_in(10) => {
                return Response::error(404, &message["id"], -32601, "Method not found");
            }
            "subscriptions/listen" => {
                let params = json!({"notifications": message["params"]["notifications"]});
                let events = notice("notifications/subscriptions/acknowledged", params);
                return Response::open_stream(events);
            }
            "server/discover" => {
                json!({"supportedVersions": [MODERN], "capabilities": capabilities()})
            }
            "tools/call" | "prompts/get" if dice.roll(3) < 2 => {
                return self.answer(message, input_required(dice), dice);
            }
            "tools/call" if dice.one_in(10) => {
                return Response::error(400, &message["id"], -32020, "Header mismatch");
            }
            _ => result(method, dice),
        };
        result["resultType"] = "complete".into();
        self.answer(message, result, dice)
    }

    /// The response as JSON, or as a stream on which other messages may come first.
    fn answer(&self, request: &Value, result: Value, dice: &mut Dice<'_>) -> Response {
        let response = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        if !dice.one_in(2) {
            return Response::new(200, http::JSON, response.to_string());
        }
        // The clients' ids are strings, and the bridge's own are numbers.
        let is_retry = self.era == Era::Modern && request["id"].is_number();
        let count = if is_retry && self.is_quiet_on_retries { 0 } else { dice.roll(3) };
        let asides: String = (0..count).map(|_| self.aside(request, dice)).collect();
        Response::new(200, http::EVENT_STREAM, asides + &event(&response))
    }

    fn aside(&self, request: &Value, dice: &mut Dice<'_>) -> String {
        let padding = match self.is_terse {
            true => format!("{MARK}{}.{}", self.log.len(), dice.0.len()),
            false => padding(dice),
        };
        let token = &request["params"]["_meta"]["progressToken"];
        match dice.roll(6) {
            0 => notice("notifications/progress", json!({"progressToken": token, "progress": 1})),
            1 => notice("notifications/message", json!({"level": "error", "data": padding})),
            2 => notice("notifications/tools/list_changed", json!({})),
            3 => {
                let params = json!({"uri": dice.pick(&URIS), "padding": padding});
                notice("notifications/resources/updated", params)
            }
            4 => event(
                &json!({"jsonrpc": "2.0", "id": 0, "method": dice.pick(&["ping", "roots/list"])}),
            ),
            _ => ": comment\r\n\r\n".to_owned(),
        }
    }
}

fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {}})
}

fn result(method: &str, dice: &mut Dice<'_>) -> Value {
    match method {
        "tools/list" => {
            let region = json!({"type": "string", "x-mcp-header": "Region"});
            let input = json!({"type": "object", "properties": {"region": region}});
            let output = json!({"type": "array", "items": {"$ref": "#"}});
            json!({
                "tools": [{"name": "look", "inputSchema": input, "outputSchema": output}],
                "nextCursor": dice.one_in(4).then_some("more"),
                "cacheScope": dice.pick(&["private", "public"]),
            })
        }
        "tools/call" => {
            json!({"content": [{"type": "text", "text": padding(dice)}], "structuredContent": []})
        }
        _ => json!({}),
    }
}

fn input_required(dice: &mut Dice<'_>) -> Value {
    let roots = json!({"method": "roots/list"});
    let content = json!({"type": "text", "text": padding(dice)});
    let params = json!({"messages": [{"role": "user", "content": content}], "maxTokens": 1});
    let sample = json!({"method": "sampling/createMessage", "params": params});
    let requests = match dice.roll(4) {
        0 => json!({"roots": roots}),
        1 => json!({"sample": sample}),
        2 => json!({"roots": roots, "sample": sample}),
        _ => json!({}),
    };
    json!({"resultType": "input_required", "inputRequests": requests, "requestState": "state"})
}

fn notice(method: &str, params: Value) -> String {
    event(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

fn event(message: &Value) -> String {
    format!("event: message\r\ndata: {message}\r\n\r\n")
}
