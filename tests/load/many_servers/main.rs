//! `make bench-servers`: what a file of 200 servers costs, against a file of one.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use driver::payloads::{self, REVISION, TOOL};
use driver::settings::setting;
use driver::{Caller, CannedServer, process};
use serde_json::{Value, json};
use support::tools::{Scratch, program};
use support::{Client, Request, free_port, rpc, wait_until};

const MANY: usize = 200;
const CONNECTIONS: usize = 16;

/// `mcp-bridge run`, in front of entries that all lead to one server.
struct Gateway {
    command: Child,
    start_time: Duration,
    port: u16,
    servers: usize,
}

impl Gateway {
    fn start(folder: &Path, servers: usize, url: &str) -> Self {
        let entry =
            |index| (format!("server-{index}"), json!({"url": url, "headers": {"x-key": "1"}}));
        let file = folder.join(format!("{}.json", free_port()));
        fs::write(
            &file,
            json!({"mcpServers": Value::from_iter((1..=servers).map(entry))}).to_string(),
        )
        .unwrap();
        let (port, admin) = (free_port(), free_port());
        let mut command = program("MCP_BRIDGE");
        command.args(["run", "--servers"]).arg(file).env_remove("UPSTREAM");
        command
            .env("LISTEN", format!("127.0.0.1:{port}"))
            .env("ADMIN", format!("127.0.0.1:{admin}"));

        let start = Instant::now();
        let command = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut this = Self { command, start_time: Duration::ZERO, port, servers };
        // The command binds each port for a moment before Envoy does.
        wait_until("Envoy to start", || this.envoy_pid().is_some());
        wait_until("the gateway to start", || {
            TcpStream::connect(("127.0.0.1", admin)).is_ok()
                && Request::new(admin, "GET", "/ready").send().status == 200
        });
        this.start_time = start.elapsed();
        this
    }

    fn envoy_pid(&self) -> Option<u32> {
        let pid = self.command.id();
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.trim().parse().ok()
    }

    /// A legacy client's small call to the last server, which a search in order finds last.
    fn request(&self) -> Vec<u8> {
        let client = Client::new(self.port).at(&format!("/server-{}/mcp", self.servers));
        let call = rpc::tool_call(1, TOOL, payloads::small_arguments());
        client.session(REVISION).post(call).to_bytes()
    }

    fn cpu_micros_per_call(&self, request: &[u8], duration: Duration) -> f64 {
        let cpu_time = || {
            thread::sleep(Duration::from_millis(2));
            process::worker_cpu_time(self.envoy_pid().unwrap())
        };
        let (before, end) = (cpu_time(), Instant::now() + duration);
        let repeat = || {
            let (mut caller, mut calls) = (Caller::connect(self.port), 0);
            while Instant::now() < end {
                let reply: Value = serde_json::from_slice(&caller.call(request).body).unwrap();
                assert_eq!(reply["result"], payloads::small_result());
                calls += 1;
            }
            calls
        };
        let calls: u32 = thread::scope(|scope| {
            let threads: Vec<_> = (0..CONNECTIONS).map(|_| scope.spawn(repeat)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        (cpu_time() - before).as_secs_f64() * 1e6 / f64::from(calls)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        // A kill would leave its folder behind.
        let _ = Command::new("kill").arg(self.command.id().to_string()).status();
        let _ = self.command.wait();
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let rounds: usize = setting("BENCH_ROUNDS").unwrap_or(15);
    let duration = Duration::from_millis(setting("BENCH_MILLIS").unwrap_or(200));
    let (server, folder) = (CannedServer::with_small_results(), Scratch::create());
    let address = format!("127.0.0.1:{}", server.port());
    println!("{}. Medians of {rounds} rounds.\n", process::machine());
    println!(
        "| Servers | Start | CPU time of the start | Memory | CPU time a call |\n| --- | --- | --- | --- | --- |"
    );
    let start = |servers: usize, scheme: &str| {
        let gateway = Gateway::start(&folder, servers, &format!("{scheme}://{address}/mcp"));
        let (pid, seconds) = (gateway.envoy_pid().unwrap(), gateway.start_time.as_secs_f64());
        let (cpu, memory) = (process::cpu_time(pid).as_secs_f64(), process::resident_mib(pid));
        (
            gateway,
            format!("| {servers}, {scheme} | {seconds:.1} s | {cpu:.1} s | {memory:.0} MiB |"),
        )
    };
    // Each entry loads the system's CAs. The server speaks no TLS, so these get no call.
    let (_, row_with_tls) = start(MANY, "https");

    let gateways = [start(1, "http"), start(MANY, "http")];
    let requests = gateways.each_ref().map(|(gateway, _)| gateway.request());
    let round =
        || [0, 1].map(|index| gateways[index].0.cpu_micros_per_call(&requests[index], duration));
    // The first round warms up.
    let samples: Vec<[f64; 2]> = (0..=rounds).map(|_| round()).skip(1).collect();
    for (index, (_, row)) in gateways.iter().enumerate() {
        println!("{row} {:.0} µs |", median(samples.iter().map(|pair| pair[index]).collect()));
    }
    println!("{row_with_tls} |");
    let ratio = median(samples.iter().map(|[one, many]| many / one).collect());
    println!("\nWith {MANY} servers, a call costs {ratio:.2} times what it does with one.");
}
