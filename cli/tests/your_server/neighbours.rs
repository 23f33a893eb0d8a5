//! What a web page or a greedy client can do to the gateway.

use std::fs;

use serde_json::json;
use support::{Call, ModernServer, Request, UnreadReply, Upstream, rpc};

use crate::command::{Gateway, assert_has, mcp_bridge};
use crate::servers::url_of;

pub fn assert_admin_port_only_reads(gateway: &Gateway) {
    let status = |method, path| {
        let request = Request::new(gateway.admin_port, method, path);
        request.header("origin", "http://page.example.com").body("").send().status
    };
    for path in ["/quitquitquit", "/logging?level=trace", "/stats/recentlookups/enable"] {
        assert_eq!(status("POST", path), 404, "{path}");
    }
    assert_eq!(status("GET", "/config_dump"), 404);
    assert_has(&gateway.admin("/stats/prometheus"), "envoy_server_live{} 1");
}

#[test]
#[ignore = "moves 1.2 GB; `make test-command` runs it"]
fn replies_that_nobody_reads_cannot_exhaust_memory() {
    const MIB: usize = 1 << 20;
    let answer = |call: Call| {
        let length = call.json()["params"]["arguments"]["length"].as_u64().unwrap();
        call.complete(rpc::text_result(&"x".repeat(length as usize)));
    };
    let upstream = Upstream::start(ModernServer::new().on("tools/call", answer).handler());
    let gateway = Gateway::start(&mut mcp_bridge("run", &url_of(&upstream, "/mcp")));
    let session = gateway.client().session("2025-11-25");

    let large = rpc::tool_call(1, "text", json!({"length": 15_000_000}));
    let _unread: Vec<_> = (0..80).map(|_| UnreadReply::over_http2(&session, &large, 0)).collect();

    let other = gateway.client().session("2025-11-25").call_tool("text", json!({"length": 1}));
    assert_eq!(other.result(), rpc::text_result("x"));
    let status =
        fs::read_to_string(format!("/proc/{}/status", gateway.envoy_pid().unwrap())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_bytes = peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024;
    assert!(peak_bytes < 900 * MIB, "Envoy peaked at {} MiB", peak_bytes / MIB);
    println!("Envoy peaked at {} MiB", peak_bytes / MIB);
}
