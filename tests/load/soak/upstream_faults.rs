//! A server that is reset, stalls or dies in the middle of an exchange.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::sdk::{LegacyMode, Server, ServerKind};
use support::{Ending, Envoy, EnvoyConfig, Gateway, Mode, Request, ResponseStream, rpc};

use crate::cases::check_prompt;
use crate::gauges::{self, check_all_freed};
use crate::interruption::{self, Point, Unfinished};
use crate::peers::{self, LATEST, OLDER, read_to_end};
use crate::report::Report;
use crate::steps::Step;

/// Shorter than every timeout in force, so that none can stand in for noticing the fault.
const PROMPT: Duration = Duration::from_secs(2);

pub fn reset(mode: Mode, report: &mut Report) {
    let waits = Waits { callout: PROMPT, forwarded: PROMPT };
    interrupt_all(report, peers::config(mode, json!({})), waits, Unfinished::reset);
}

/// The bridge times its own requests out. Envoy's idle timeout bounds those of the client.
pub fn stalled(mode: Mode, report: &mut Report) {
    let (own, idle) = (Duration::from_secs(3), Duration::from_secs(8));
    let limits =
        json!({"callout_timeout_ms": own.as_millis(), "input_timeout_ms": own.as_millis()});
    let config = peers::config(mode, limits).edit_manager(|manager| {
        manager["stream_idle_timeout"] = json!(format!("{}s", idle.as_secs()))
    });
    interrupt_all(report, config, Waits { callout: own + PROMPT, forwarded: idle + PROMPT }, drop);
}

/// The longest that a client may wait, by the kind of request that the fault hits.
struct Waits {
    callout: Duration,
    forwarded: Duration,
}

fn interrupt_all(report: &mut Report, config: EnvoyConfig, limits: Waits, fault: fn(Unfinished)) {
    let envoy = Arc::clone(&Gateway::shared(config.clone(), drop).envoy);
    let run = |&(step, point): &(Step, Point)| {
        let (_gateway, client, call) = interruption::hold(&config, step);
        fault(Unfinished::new(call, point));
        let start = Instant::now();
        if let Some(response) = read_to_end(client).filter(|response| response.status == 200) {
            let is_answered = response.messages().iter().any(|message| message.get("id").is_some());
            assert!(is_answered || !step.exchange.needs_answer(), "no answer in {response:?}");
        }
        start.elapsed()
    };
    let (callouts, forwarded): (Vec<_>, Vec<_>) =
        interruption::all().into_iter().partition(|(step, _)| step.is_callout());
    check_prompt(report, "exchanges in a callout ended", limits.callout, &callouts, run);
    check_prompt(report, "other exchanges ended", limits.forwarded, &forwarded, run);
    check_all_freed(report, &envoy, &[gauges::STREAMS]);
}

/// A real server of each era, killed under open calls and streams, and then started again.
pub fn killed(mode: Mode, report: &mut Report) {
    for kind in [ServerKind::ModernTs, ServerKind::LegacyTs(LegacyMode::SessionsSse)] {
        let server = Server::start_with(kind, flags(kind));
        let port = server.port();
        let envoy = Envoy::start(peers::config(mode, json!({})).upstream(port));
        let (requests, next_call) = traffic(&envoy, kind);
        let mut open: Vec<ResponseStream> = requests.into_iter().map(Request::open).collect();
        assert!(open.iter().all(|stream| stream.status == 200 && stream.is_sse()), "{open:?}");

        drop(server);
        let start = Instant::now();
        let endings: Vec<Ending> = open.iter_mut().map(ResponseStream::wait_for_end).collect();
        let waited = start.elapsed();
        let call = &open[ENDLESS_CALL];
        let has_failed = || call.messages().iter().any(|message| message.get("error").is_some());
        assert!(endings[ENDLESS_CALL] == Ending::Reset || has_failed(), "no error in {call:?}");
        let _server = Server::start_on(kind, port);
        next_call.send().result();

        let era = if kind == ServerKind::ModernTs { "modern" } else { "legacy" };
        let (count, seconds) = (open.len(), waited.as_secs_f64());
        report.check(
            format!("{count} streams of a {era} server ended after {seconds:.2} s; calls work once it is back"),
            format!("within {} s", PROMPT.as_secs()),
            waited <= PROMPT,
        );
        check_all_freed(report, &envoy, &[gauges::STREAMS]);
    }
}

/// A listen is acknowledged only with the first bytes of the legacy server's stream.
fn flags(kind: ServerKind) -> &'static [&'static str] {
    if kind == ServerKind::ModernTs { &[] } else { &["--keep-alive-ms", "200"] }
}

/// Where [`traffic`] puts the call, whose client must learn that it failed.
const ENDLESS_CALL: usize = 1;

/// Requests of the other era that stay open, and a call for later.
fn traffic(envoy: &Envoy, kind: ServerKind) -> (Vec<Request>, Request) {
    let echo = rpc::tool_call(3, "echo", json!({"text": "back"}));
    if kind == ServerKind::ModernTs {
        let (latest, older) = (envoy.client().session(LATEST), envoy.client().session(OLDER));
        let open = vec![
            latest.get(),
            latest.post(endless_call()),
            older.get(),
            older.post(peers::subscribe()),
        ];
        (open, latest.post(echo))
    } else {
        let client = envoy.client().with_header("authorization", "Bearer soak");
        client.post_modern(peers::discover()).send().result();
        let open = vec![client.post_modern(peers::listen()), client.post_modern(endless_call())];
        (open, client.post_modern(echo))
    }
}

fn endless_call() -> Value {
    let params =
        json!({"name": "wait", "arguments": {"key": "soak"}, "_meta": {"progressToken": 1}});
    rpc::request(2, "tools/call", params)
}
