//! Every step at which an exchange waits for the server.

use std::fmt;

use serde_json::json;
use support::{Client, Request, rpc};

use crate::peers::Era::{self, Legacy, Modern};
use crate::peers::{LATEST, LISTEN, OLDER, call, caller, discover, listen, subscribe};

#[derive(Clone, Copy)]
pub struct Step {
    pub server: Era,
    pub exchange: Exchange,
    /// The `Received::kind` of the request to the server, and how many of that kind come before it.
    pub waits_for: (&'static str, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    Initialize,
    Call,
    RetriedCall,
    List,
    Notification,
    Get,
    HttpSse,
    Subscribe,
    ModernDiscover,
    ModernDiscoverInSession,
    /// Its caller has sent nothing before.
    ModernCall,
    ModernCallInSession,
    ModernListen,
}

impl Exchange {
    /// Does what must come first, and returns the exchange's own request.
    pub fn prepare(self, client: &Client) -> Request {
        let list = rpc::request(1, "tools/list", json!({}));
        let notification = rpc::notification("com.example/noted", json!({}));
        let discovered = || {
            let client = caller(client, "known");
            client.post_modern(discover()).send().result();
            client
        };
        match self {
            Self::Initialize => client.post(rpc::initialize(LATEST, json!({}))),
            Self::Call => client.session(LATEST).post(call("echo")),
            // With no GET and no resumption, the retry is a callout.
            Self::RetriedCall => client.session(OLDER).post(call("retry")),
            Self::List => client.session(LATEST).post(list),
            Self::Notification => client.session(LATEST).post(notification),
            Self::Get => client.session(LATEST).get(),
            Self::HttpSse => client.at("/sse").get(),
            Self::Subscribe => client.session(OLDER).post(subscribe()),
            Self::ModernDiscover => client.post_modern(discover()),
            Self::ModernDiscoverInSession => discovered().post_modern(discover()),
            Self::ModernCall => client.post_modern(call("echo")),
            Self::ModernCallInSession => discovered().post_modern(call("echo")),
            Self::ModernListen => discovered().post_modern(listen()),
        }
    }

    /// Whether a response that ends cleanly at status 200 must hold a result or an error.
    pub fn needs_answer(self) -> bool {
        !matches!(self, Self::Notification | Self::Get | Self::HttpSse | Self::ModernListen)
    }
}

impl Step {
    /// Whether the request is the bridge's own, and so under one of its timeouts.
    pub fn is_callout(self) -> bool {
        match self.waits_for {
            ("server/discover", 0) | ("tools/call", 1) => true,
            ("tools/list", _) => self.exchange == Exchange::Call,
            ("initialize", _) => self.exchange == Exchange::ModernCall,
            (kind, _) => matches!(kind, "notifications/initialized" | "resources/subscribe"),
        }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { server, exchange, waits_for: (kind, earlier) } = self;
        write!(formatter, "{exchange:?} to a {server:?} server, at {kind} {}", earlier + 1)
    }
}

pub fn all() -> Vec<Step> {
    use Exchange::*;

    let probe = ("server/discover", 0);
    let steps = [
        (Modern, Initialize, probe),
        (Modern, Initialize, ("server/discover", 1)),
        (Modern, Call, ("tools/list", 0)),
        (Modern, Call, ("tools/call", 0)),
        (Modern, RetriedCall, ("tools/call", 1)),
        (Modern, List, ("tools/list", 0)),
        (Modern, Notification, ("com.example/noted", 0)),
        (Modern, Get, (LISTEN, 0)),
        (Modern, HttpSse, (LISTEN, 0)),
        (Modern, Subscribe, (LISTEN, 0)),
        (Modern, ModernCall, probe),
        (Modern, ModernCall, ("tools/call", 0)),
        (Legacy, ModernDiscover, ("initialize", 0)),
        (Legacy, ModernDiscoverInSession, ("ping", 0)),
        (Legacy, ModernCall, probe),
        (Legacy, ModernCall, ("initialize", 0)),
        (Legacy, ModernCall, ("notifications/initialized", 0)),
        (Legacy, ModernCall, ("tools/call", 0)),
        (Legacy, ModernCall, ("tools/call", 1)),
        (Legacy, ModernCallInSession, ("tools/call", 0)),
        (Legacy, ModernListen, ("resources/subscribe", 0)),
        (Legacy, ModernListen, ("GET", 0)),
        (Legacy, Initialize, ("initialize", 0)),
        (Legacy, Call, ("tools/call", 0)),
    ];
    steps.map(|(server, exchange, waits_for)| Step { server, exchange, waits_for }).to_vec()
}
