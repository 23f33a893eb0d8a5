//! Requests for the tests of the gate. A list of headers is written as `name: value | name: value`.

use std::rc::Rc;

use super::{Approved, Checked, Gate, Passage};
use crate::config::Config;
use crate::protocol::http::{self, Headers};
use crate::protocol::json::Document;
use crate::protocol::jsonrpc::{Message, Request};
use crate::protocol::mirror;
use crate::runtime::body::Body;
use crate::runtime::budget::{Account, Budget};
use crate::runtime::platform::Platform;
use crate::runtime::stats::Stat;
use crate::runtime::stop::Stop;
use crate::state::{Address, Millis, Store};

/// The gate asks nothing of the platform, but a body cannot be made without one.
struct EmptyPlatform;

impl Store for EmptyPlatform {
    fn get(&self, _: &str) -> Option<(Vec<u8>, u32)> {
        None
    }
    fn set(&self, _: &str, _: &[u8], _: Option<u32>) -> bool {
        true
    }
}

impl Platform for EmptyPlatform {
    fn record(&self, _: Stat, _: u64) {}
    fn now(&self) -> Millis {
        0
    }
    fn random(&self) -> [u8; 16] {
        [0; 16]
    }
    fn count(&self, _: Stat, _: i64) {}
    fn route_name(&self) -> Option<String> {
        None
    }
    fn route_cluster(&self) -> Option<String> {
        None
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

pub fn headers(list: &str) -> Headers {
    let mut headers = Headers::default();
    for header in list.split(" | ").filter(|header| !header.is_empty()) {
        let (name, value) = header.split_once(": ").unwrap();
        headers.add(name, value);
    }
    headers
}

/// It is a POST to `/mcp`, unless `sent` says otherwise.
pub fn gate(passage: Passage, policy_headers: bool, sent: &str) -> Gate<'static> {
    let sent = headers(sent).or(&headers(":method: POST | :authority: a.test | :path: /mcp"));
    Gate { headers: Box::leak(Box::new(sent)), policy_headers, passage }
}

pub fn body(text: &str) -> Body {
    let budget = Budget::new(Config::parse(b"{}").unwrap().limits, Rc::new(EmptyPlatform));
    let account =
        Account::new(&budget, Address { slot: 0, exchange: 1 }, Box::new(Default::default));
    Body::new(&account, text.into()).unwrap()
}

/// A request from its members but `jsonrpc`.
pub fn request(members: &str) -> Request<'static> {
    let text: &str = format!(r#"{{"jsonrpc":"2.0",{members}}}"#).leak();
    let document = Box::leak(Box::new(Document::parse(text.as_bytes()).unwrap()));
    let Ok(Message::Request(request)) = Message::parse(document.root()) else {
        panic!("{members} is not a request");
    };
    request
}

pub fn forwarded(gate: Gate<'_>, approved: Approved) -> Headers {
    gate.headers.clone().edited(&approved.into_parts().0)
}

/// The mirror headers that later filters see, in the order of their names, or the refusal.
pub fn outcome(gate: Gate<'_>, checked: Result<Checked, Stop>) -> String {
    let headers = match checked {
        Ok(checked) => forwarded(gate, checked.untranslated(None)).filtered(mirror::is_mirror),
        Err(stop) => return refusal(&stop),
    };
    let line = |(name, value)| format!("{name}: {}", str::from_utf8(value).unwrap());
    let mut lines: Vec<_> = headers.iter().map(line).collect();
    lines.sort();
    lines.join(" | ")
}

/// The HTTP status and the JSON-RPC code.
pub fn refusal(stop: &Stop) -> String {
    let Stop::Refused(refusal) = stop else { panic!("{stop:?} is not a refusal") };
    format!("{} {}", refusal.status, refusal.error.code)
}

pub fn content_type(gate: Gate<'_>) -> Option<String> {
    let approved = gate.translated(gate.check(None).unwrap(), String::new());
    forwarded(gate, approved).text(http::CONTENT_TYPE).map(String::from)
}
