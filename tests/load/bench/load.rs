//! Driving one case for a while, and checking every answer.

use std::borrow::Cow;
use std::thread;
use std::time::{Duration, Instant};

use driver::{Caller, CannedServer, payloads, process};
use serde_json::Value;

use crate::proxy::{Proxy, Running};
use crate::rows::Case;
use crate::work::Work;

/// Lets the proxy finish with the last request and sleep, which settles its CPU time.
const SETTLE: Duration = Duration::from_millis(2);

/// What one case measured in one round.
pub struct Sample {
    pub cpu_micros_per_request: f64,
    pub latencies: Vec<Duration>,
}

pub struct Load<'a> {
    case: Case,
    proxy: &'a Running,
    server: &'a CannedServer,
    lanes: Vec<Lane>,
}

/// One connection's request, which it repeats.
struct Lane {
    id: usize,
    request: Vec<u8>,
    /// The last answer that was parsed and found right. An equal one needs no parsing.
    verified: Option<Vec<u8>>,
    /// The digits of the changing tool in the last answer.
    last_list_number: Vec<u8>,
}

impl<'a> Load<'a> {
    /// The JSON-RPC id of each request is its index.
    pub fn new(
        case: Case,
        proxy: &'a Running,
        server: &'a CannedServer,
        requests: Vec<Vec<u8>>,
    ) -> Self {
        let lane =
            |(id, request)| Lane { id, request, verified: None, last_list_number: Vec::new() };
        Self { case, proxy, server, lanes: requests.into_iter().enumerate().map(lane).collect() }
    }

    pub fn run(&mut self, duration: Duration) -> Sample {
        let case = self.case;
        // The first call on each connection is not measured; it also warms the bridge's caches.
        let connect = |lane: &mut Lane| {
            let mut caller = Caller::connect(self.proxy.port());
            lane.call(case, &mut caller);
            caller
        };
        let mut callers: Vec<_> = self.lanes.iter_mut().map(connect).collect();
        let cpu_time = || {
            thread::sleep(SETTLE);
            process::cpu_time(self.proxy.pid())
        };
        self.server.take_counts();
        let before = cpu_time();
        let end = Instant::now() + duration;
        let latencies: Vec<_> = thread::scope(|scope| {
            let lanes = self.lanes.iter_mut().zip(&mut callers);
            let threads: Vec<_> = lanes
                .map(|(lane, caller)| scope.spawn(move || lane.repeat(case, caller, end)))
                .collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        let cpu = cpu_time() - before;
        self.check_upstream(latencies.len() as u64);
        let cpu_micros_per_request = cpu.as_secs_f64() * 1e6 / latencies.len() as f64;
        Sample { cpu_micros_per_request, latencies }
    }

    /// Each call must have reached the server once, translated if it went through a bridge.
    fn check_upstream(&self, calls: u64) {
        let (case, (requests, modern)) = (self.case, self.server.take_counts());
        if case.proxy == Proxy::FastMcp {
            return assert!(modern >= calls, "{case:?}: {modern} requests for {calls} calls");
        }
        let expected = if is_translated(case) || case.work == Work::ModernCall { calls } else { 0 };
        assert_eq!((requests, modern), (calls, expected), "{case:?}: all and modern requests");
    }
}

impl Lane {
    fn repeat(&mut self, case: Case, caller: &mut Caller, end: Instant) -> Vec<Duration> {
        let mut latencies = vec![self.call(case, caller)];
        while Instant::now() < end {
            latencies.push(self.call(case, caller));
        }
        latencies
    }

    fn call(&mut self, case: Case, caller: &mut Caller) -> Duration {
        let start = Instant::now();
        let response = caller.call(&self.request);
        let latency = start.elapsed();
        assert_eq!(response.path_or_status(), "200", "{case:?}: {response:?}");
        if case.work == Work::Initialize {
            assert!(response.header("mcp-session-id").is_some(), "{case:?}: {response:?}");
        }
        let mut body = Cow::from(&response.body);
        if let Work::ChangedToolList { .. } = case.work {
            let digits = payloads::changing_digits(&body).expect("the changing tool");
            let number = body[digits.clone()].to_vec();
            assert!(number > self.last_list_number, "{case:?}: an old list");
            self.last_list_number = number;
            body.to_mut()[digits].fill(b'0');
        }
        if self.verified.as_deref() != Some(&*body) {
            assert!(is_right(case, self.id, &body), "{case:?}: wrong answer {response:?}");
            self.verified = Some(body.into_owned());
        }
        latency
    }
}

fn is_translated(case: Case) -> bool {
    case.proxy.is_bridge() && case.work.needs_bridging()
}

fn is_right(case: Case, id: usize, body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body);
    let last_event = text.lines().rev().find_map(|line| line.strip_prefix("data:"));
    let message: Value = last_event.unwrap_or(&text).parse().unwrap_or_default();
    let result = &message["result"];
    message["id"] == id
        && match case.proxy {
            // It rebuilds the result, with members of its own.
            Proxy::FastMcp => result["content"] == case.work.legacy_result()["content"],
            _ if matches!(case.work, Work::CallOfLegacyServer { .. }) => {
                result["content"] == case.work.legacy_result()["content"]
                    && result["resultType"] == "complete"
            }
            _ if is_translated(case) => *result == case.work.legacy_result(),
            _ => *result == case.work.modern_result(),
        }
}
