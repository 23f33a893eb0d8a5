//! Input that has no end or no meaning, from either side.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use driver::payloads::MIB;
use serde_json::json;
use support::{Call, EnvoyConfig, Gateway, Mode, Request, Response};

use crate::cases::check_prompt;
use crate::gauges::{self, check_all_freed};
use crate::interruption;
use crate::peers::{self, Era, LATEST, LISTEN, read_to_end};
use crate::report::Report;
use crate::steps::{self, Exchange, Step};

/// Half of the callout timeout, which would otherwise pass for a refusal.
const QUICK: Duration = Duration::from_secs(5);
const DEPTH: usize = 100_000;
/// Where an endless line stops, so that a bridge which never refuses it cannot fill the machine.
const ENDLESS_MIB: usize = 128;
const NOT_UTF8: &[u8] = b"\xff\xfe\xc3(";

const REQUEST_HEADERS: [&str; 12] = [
    "accept",
    "authorization",
    "content-type",
    "cookie",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-param-region",
    "mcp-protocol-version",
    "mcp-session-id",
    "origin",
    "user-agent",
];
const RESPONSE_HEADERS: [&str; 5] = [
    "access-control-allow-origin",
    "content-encoding",
    "content-type",
    "mcp-session-id",
    "set-cookie",
];

pub fn run(mode: Mode, report: &mut Report) {
    let config = peers::config(mode, json!({}));
    let witness = Gateway::shared(config.clone(), peers::modern_server().handler());
    let bridged_calls = [(Era::Modern, Exchange::Call), (Era::Legacy, Exchange::ModernCall)];
    let steps_at = |kinds: &[&str]| -> Vec<Step> {
        let is_wanted = |step: &Step| is_bridged(step) && kinds.contains(&step.waits_for.0);
        steps::all().into_iter().filter(is_wanted).collect()
    };
    let mut exchanges = steps::all();
    exchanges.dedup_by_key(|step| (step.server, step.exchange));

    let what = "requests nested 100,000 deep refused";
    check_prompt(report, what, QUICK, &bridged_calls, |&call| deep_request(&config, call));
    let what = "replies nested 100,000 deep refused";
    check_prompt(report, what, QUICK, &steps_at(&["tools/call"]), |&step| {
        refused_reply(&config, step, |call| {
            let (id, deep) = (call.id().clone(), nested());
            call.reply_json(
                200,
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":{deep}}}}}"#),
            );
        })
    });
    let streams = steps_at(&["tools/call", LISTEN, "GET"]);
    check_prompt(report, "endless SSE lines cut off", QUICK, &streams, |&step| {
        refused_reply(&config, step, endless_line)
    });
    let what = "endless tool lists refused";
    check_prompt(report, what, QUICK, &[&config], |config| endless_pages(config));
    let what = "exchanges survived each header not being UTF-8";
    check_prompt(report, what, QUICK, &exchanges, |&step| bad_headers(&config, step));

    witness.session(LATEST).call_tool("echo", json!({})).result();
    check_all_freed(report, &witness.envoy, &[gauges::BUFFERED_BYTES]);
}

fn is_bridged(step: &Step) -> bool {
    use Exchange::*;
    let has_modern_client = matches!(
        step.exchange,
        ModernDiscover | ModernDiscoverInSession | ModernCall | ModernCallInSession | ModernListen
    );
    has_modern_client == (step.server == Era::Legacy)
}

fn nested() -> String {
    "[".repeat(DEPTH) + &"]".repeat(DEPTH)
}

fn deep_request(config: &EnvoyConfig, (era, exchange): (Era, Exchange)) -> Duration {
    let gateway = Gateway::shared(config.clone(), era.server());
    let params = format!(r#"{{"name":"echo","arguments":{{"a":{}}}}}"#, nested());
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let request = exchange.prepare(&gateway).body(body);
    let start = Instant::now();
    request.send().expect_error(400, -32700);
    start.elapsed()
}

fn refused_reply(config: &EnvoyConfig, step: Step, reply: impl Fn(Call) + Send) -> Duration {
    let (_gateway, client, call) = interruption::hold(config, step);
    let start = Instant::now();
    let response = std::thread::scope(|scope| {
        scope.spawn(move || reply(call));
        read_to_end(client)
    });
    let is_refusal =
        |response: &Response| response.status >= 400 || response.message().get("error").is_some();
    assert!(response.as_ref().is_none_or(is_refusal), "{response:?}");
    start.elapsed()
}

fn endless_line(call: Call) {
    let (stream, piece) = (interruption::begin_events(call), "x".repeat(MIB));
    stream.write("data: ");
    let sent = (0..ENDLESS_MIB).take_while(|_| stream.write(&piece)).count();
    assert!(sent < ENDLESS_MIB, "Envoy took all {sent} MiB");
}

fn endless_pages(config: &EnvoyConfig) -> Duration {
    let pages = AtomicUsize::new(0);
    let server = peers::modern_server().on("tools/list", move |call| {
        let page = pages.fetch_add(1, Relaxed);
        let tool = json!({"name": format!("tool_{page}"), "inputSchema": {"type": "object"}});
        call.complete(json!({"tools": [tool], "nextCursor": page.to_string()}));
    });
    let gateway = Gateway::shared(config.clone(), server.handler());
    let session = gateway.session(LATEST);
    let start = Instant::now();
    let why = session.call_tool("echo", json!({})).expect_error(200, -32603);
    assert!(why.contains("max_tool_pages"), "{why}");
    start.elapsed()
}

/// Some of these headers decide nothing, so any prompt end will do. Returns the longest wait.
fn bad_headers(config: &EnvoyConfig, step: Step) -> Duration {
    let wait = |request: Request| {
        let start = Instant::now();
        read_to_end(request.start());
        start.elapsed()
    };
    let from_client = REQUEST_HEADERS.map(|name| {
        let gateway = Gateway::shared(config.clone(), step.server.server());
        let request = step.exchange.prepare(&gateway);
        // The scripted servers insist on text, so one that reads no header takes over.
        gateway.upstream.set_handler(|call| call.reply(400, ""));
        wait(request.header(name, NOT_UTF8))
    });
    let from_server = RESPONSE_HEADERS.map(|name| {
        let gateway = Gateway::shared(config.clone(), step.server.server());
        let (request, serve) = (step.exchange.prepare(&gateway), step.server.server());
        gateway.upstream.set_handler(move |call| serve(call.with_header(name, NOT_UTF8)));
        wait(request)
    });
    from_client.into_iter().chain(from_server).max().unwrap()
}
