//! Loads that would exhaust the VM or the proxy, under the default limits and the shipped timeouts.

use std::io::Write;
use std::net::TcpStream;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use driver::payloads::MIB;
use driver::process;
use serde_json::json;
use support::{Call, EnvoyConfig, Gateway, Mode, Response, Session, wait_for};

use crate::gauges::{self, check_all_freed};
use crate::peers::{self, LATEST, LISTEN, has_text, read_to_end, sized_call};
use crate::report::Report;
use crate::streams;
use crate::uploads::send_until_answered;

const LARGE_BYTES: usize = 15_000_000;
/// What Istio and Envoy Gateway give a proxy by default.
const MAX_RESIDENT_MIB: f64 = 1024.0;

/// At the default of 1 s, a busy worker may close a connection before it writes its 503.
fn patient(mode: Mode) -> EnvoyConfig {
    peers::config(mode, json!({}))
        .edit_manager(|manager| manager["delayed_close_timeout"] = json!("10s"))
}

/// The bridge keeps the bodies of this session's calls, in case the server asks for input.
fn eliciting_session(gateway: &Gateway) -> Session {
    let session = gateway.session_with(LATEST, json!({"elicitation": {}}));
    session.post(sized_call(0, "text", 0, 1)).send().result();
    session
}

fn check_peak_memory(report: &mut Report, gateway: &Gateway) {
    let pid = gateway.envoy.pid();
    let (vm, peak) = (process::largest_vm_mib(pid), process::peak_resident_mib(pid));
    report.check(
        format!("The largest VM reached {vm:.0} MiB, and Envoy {peak:.0} MiB"),
        format!("Envoy under {MAX_RESIDENT_MIB} MiB"),
        peak < MAX_RESIDENT_MIB,
    );
}

/// Stands in for a slow server, which would double the sockets that this load takes.
const DELAY_SLOW_CALLS: &str = r#"
name: delay
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
  headers: [{ name: mcp-name, string_match: { exact: slow } }]
  delay: { fixed_delay: 3600s, percentage: { numerator: 100 } }
"#;

pub fn slow_calls(mode: Mode, report: &mut Report) {
    const SMALL_CALLS: usize = 12_000;
    const LARGE_CALLS: usize = 12;
    // With one worker all calls meet one VM.
    let config = patient(mode).workers(1).filter_after(DELAY_SLOW_CALLS);
    let gateway = Gateway::dedicated(config, peers::sizing_server().handler());
    let session = eliciting_session(&gateway);
    let request = |id, padding| session.post(sized_call(id, "slow", padding, 0)).to_bytes();
    let outcomes = |started: usize| {
        wait_for("each call to be forwarded or refused", || {
            let [forwarded, refused] = ["http.mcp.fault.delays_injected", "mcp_bridge.refusals"]
                .map(|name| gateway.envoy.stat(name) as usize);
            (forwarded + refused >= started).then_some((forwarded, refused))
        })
    };

    let start_small = |id| {
        let mut socket = TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
        socket.write_all(&request(id, 16_000)).unwrap();
        socket
    };
    let small: Vec<_> = (0..SMALL_CALLS).map(start_small).collect();
    outcomes(SMALL_CALLS);
    let started = SMALL_CALLS + LARGE_CALLS;
    let start_large = |id| send_until_answered(gateway.port, &request(id, LARGE_BYTES));
    let large: Vec<_> = (SMALL_CALLS..started).map(start_large).collect();
    let (forwarded, refused) = outcomes(started);
    drop((small, large));
    gateway.envoy.wait_for_stat(gauges::BUFFERED_BYTES, 0);
    let next = session.post(sized_call(0, "text", LARGE_BYTES, 1)).send();
    report.check(
        format!("Of {SMALL_CALLS} slow calls of 16 KB and then {LARGE_CALLS} of 15 MB, {forwarded} were forwarded and {refused} refused; a large call afterwards got {}", next.status),
        "the excess refused, then 200",
        refused > 0 && forwarded + refused == started && has_text(&next, 1),
    );
    check_peak_memory(report, &gateway);
    check_all_freed(report, &gateway.envoy, &[gauges::BUFFERED_BYTES]);
}

pub fn unread_results(mode: Mode, report: &mut Report) {
    const CLIENTS: usize = 80;
    /// The shipped idle timeout, and Envoy's waits to drain and to close.
    const TIME_LIMIT: Duration = Duration::from_secs(90 + 5 + 1 + 4);
    const UNSENT_BYTES: &str = "http.mcp.downstream_cx_tx_bytes_buffered";
    let gateway =
        Gateway::dedicated(peers::config(mode, json!({})), peers::sizing_server().handler());
    let (session, pid) = (eliciting_session(&gateway), gateway.envoy.pid());
    let before = process::resident_mib(pid);
    let ask = |id| session.post(sized_call(id, "text", 0, LARGE_BYTES)).open();
    let unread: Vec<_> = (0..CLIENTS).map(ask).collect();
    let served = unread.iter().filter(|response| response.status == 200).count();
    let growth = process::resident_mib(pid) - before;
    report.note(format!(
        "{served} of {CLIENTS} results of 15 MB that nobody reads grew Envoy by {growth:.0} MiB"
    ));

    let start = Instant::now();
    let unsent = || gateway.envoy.stat(UNSENT_BYTES) as usize / MIB;
    let at_first = unsent();
    while unsent() > 0 && start.elapsed() < TIME_LIMIT {
        sleep(Duration::from_millis(500));
    }
    report.check(
        format!(
            "Envoy held {at_first} MiB of them, and {} MiB after {} s",
            unsent(),
            start.elapsed().as_secs()
        ),
        format!("none after {} s", TIME_LIMIT.as_secs()),
        at_first > 0 && unsent() == 0,
    );
    drop(unread);
    check_all_freed(report, &gateway.envoy, &[gauges::BUFFERED_BYTES]);
}

pub fn streams_and_large_bodies(mode: Mode, report: &mut Report) {
    const CLIENTS: usize = 16;
    const CALLS_EACH: usize = 3;
    /// Just under the default `max_body_bytes`.
    const BODY_BYTES: usize = 16 * MIB - 4096;
    let gateway =
        Gateway::dedicated(patient(mode), peers::sizing_server().on(LISTEN, Call::hold).handler());
    let streams = streams::open_all(&gateway);
    let session = eliciting_session(&gateway);
    let call = |id| {
        let request = session.post(sized_call(id, "text", BODY_BYTES, BODY_BYTES)).to_bytes();
        let response = read_to_end(send_until_answered(gateway.port, &request));
        gateway.upstream.take_requests();
        response
    };
    let is_served = |response: &Response| has_text(response, BODY_BYTES);
    let alone = call(0).is_some_and(|response| is_served(&response));

    let outcomes: Vec<_> = thread::scope(|scope| {
        let outcome = |id| {
            call(id).map(|response| {
                (is_served(&response), response.text().contains("max_buffered_bytes"))
            })
        };
        let start = |client| scope.spawn(move || [client; CALLS_EACH].map(outcome));
        let clients: Vec<_> = (0..CLIENTS).map(start).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).flatten().collect()
    });
    let served = outcomes.iter().filter(|(is_served, _)| *is_served).count();
    let refused = outcomes.iter().filter(|(_, is_refused)| *is_refused).count();
    let (calls, open) = (CLIENTS * CALLS_EACH, gateway.envoy.stat(gauges::STREAMS));
    report.check(
        format!("Beside {open} streams, a call of 16 MiB each way {}; of {calls} from {CLIENTS} clients at once, {served} were served and {refused} refused", if alone { "works" } else { "fails" }),
        format!("{} streams, and each call served or refused", streams::STREAMS),
        alone && served > 0 && served + refused == calls && open == streams::STREAMS as u64,
    );
    check_peak_memory(report, &gateway);
    drop(streams);
    check_all_freed(report, &gateway.envoy, &[gauges::STREAMS, gauges::BUFFERED_BYTES]);
}
