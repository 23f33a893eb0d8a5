//! More large uploads at once than the buffer budget allows.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use driver::payloads::{self, MIB, REVISION, TOOL};
use driver::{CannedServer, process};
use serde_json::json;
use support::{Connection, Envoy, EnvoyConfig, Mode, rpc};

use crate::gauges::{self, check_all_freed};
use crate::peers::read_to_end;
use crate::report::Report;

const UPLOADS: usize = 200;
/// One upload in this many never sends its last byte.
const UNFINISHED_EVERY: usize = 4;
/// Just under the default `max_body_bytes`.
const TEXT_BYTES: usize = 16 * MIB - 4096;
const MAX_VM_MIB: f64 = 512.0;

pub fn run(mode: Mode, report: &mut Report) {
    let server = CannedServer::with_small_results();
    let limits = json!({"limits": {"body_timeout_ms": 25_000}});
    // At the default of 1 s, a worker this busy may close a connection before it writes the 503.
    let config = EnvoyConfig::in_mode(mode)
        .edit_manager(|manager| manager["delayed_close_timeout"] = json!("10s"));
    let envoy = Envoy::start(config.bridge(limits).upstream(server.port()));
    let session = envoy.client().session(REVISION);
    let small_call = || session.call_tool(TOOL, payloads::small_arguments()).result();
    small_call();
    let call = rpc::tool_call(1, TOOL, json!({"query": payloads::text(TEXT_BYTES)}));
    let request = session.post(call).to_bytes();
    let (most, last_byte) = request.split_at(request.len() - 1);

    let all_sent = Barrier::new(UPLOADS);
    let statuses: Vec<_> = thread::scope(|scope| {
        let upload = |number: usize| {
            let (port, all_sent) = (envoy.port(), &all_sent);
            scope.spawn(move || {
                let sent = std::panic::catch_unwind(|| send_until_answered(port, most));
                if all_sent.wait().is_leader() {
                    // The budget is at its fullest now.
                    small_call();
                }
                let mut connection = sent.unwrap();
                if !number.is_multiple_of(UNFINISHED_EVERY) {
                    connection.write(last_byte);
                }
                read_to_end(connection).map(|response| response.status)
            })
        };
        let threads: Vec<_> = (0..UPLOADS).map(upload).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });

    let count = |status| statuses.iter().filter(|&&got| got == Some(status)).count();
    let [served, refused, timed_out] = [200, 503, 408].map(count);
    let others = UPLOADS - served - refused - timed_out;
    let over_budget = envoy.stat("mcp_bridge.refusals.server.default.reason.max_buffered_bytes");
    report.check(
        format!("Of {UPLOADS} uploads of 16 MiB, {served} got 200, {refused} got 503, {timed_out} got 408 and {others} none of these; a small call works meanwhile"),
        "503 for the excess, 408 if unfinished",
        others == 0 && served > 0 && timed_out > 0 && refused > 0 && refused as u64 == over_budget,
    );
    let vm = process::largest_vm_mib(envoy.pid());
    let peak = process::peak_resident_mib(envoy.pid());
    report.check(
        format!("The largest VM reached {vm:.0} MiB, and Envoy with two workers {peak:.0} MiB"),
        format!("VM under {MAX_VM_MIB} MiB"),
        vm < MAX_VM_MIB,
    );
    check_all_freed(report, &envoy, &[gauges::BUFFERED_BYTES]);
}

/// Stops at an early answer, which writing on to a closed connection could destroy.
pub fn send_until_answered(port: u16, bytes: &[u8]) -> Connection {
    let mut connection = Connection::open(port);
    for piece in bytes.chunks(MIB / 4) {
        connection.write(piece);
        if !connection.stays_silent(Duration::from_millis(1)) {
            break;
        }
    }
    connection
}
