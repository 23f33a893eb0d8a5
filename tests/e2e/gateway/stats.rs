//! What the stats count, and how they come out in Prometheus's format.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use support::{Envoy, EnvoyConfig, Gateway, LegacyServer, ModernServer, rpc, wait_until};

use crate::fixtures::*;

fn bridge_stats(envoy: &Envoy) -> BTreeSet<String> {
    envoy.stats().into_keys().filter(|name| name.starts_with("mcp_bridge.")).collect()
}

#[test]
fn stats_have_bounded_labels_and_true_counts() {
    let servers =
        json!([{"name": "new-one", "path": "/new/mcp"}, {"name": "old_one", "path": "/old/mcp"}]);
    let settings =
        json!({"servers": servers, "limits": {"max_sessions": 8, "max_body_bytes": 4096}});
    let modern = ModernServer::new().on("prompts/list", |call| call.reply(200, "not JSON-RPC"));
    let legacy = LegacyServer::new();
    let gateway = Gateway::dedicated(EnvoyConfig::new().bridge(settings), move |call| {
        if call.path == "/old/mcp" { legacy.serve(call) } else { modern.serve(call) }
    });
    let (new, old, envoy) = (gateway.at("/new/mcp"), gateway.at("/old/mcp"), &gateway.envoy);

    let session = new.session("2025-03-26");
    for _ in 0..3 {
        assert_echoed(&session.post(echo_call()).send());
    }
    session.call("prompts/list", json!({})).expect_error(200, -32603);
    session.post(echo_call()).header("mcp-name", "other").send().expect_error(400, -32020);
    assert_eq!(session.post(" ".repeat(5000)).send().status, 413);
    assert_echoed(&new.post_modern(echo_call()).send());
    servers_own_session(&old);
    assert_echoed(&old.post_modern(echo_call()).header("authorization", "Bearer a").send());

    for line in [
        r#"requests{server="new-one",revision="2025-03-26",method="initialize",outcome="bridged"} 1"#,
        r#"requests{server="new-one",revision="2025-03-26",method="tools_call",outcome="bridged"} 3"#,
        r#"requests{server="new-one",revision="2025-03-26",method="tools_call",outcome="refused"} 1"#,
        r#"requests{server="new-one",revision="2025-03-26",method="prompts_list",outcome="failed"} 1"#,
        r#"requests{server="new-one",revision="2026-07-28",method="tools_call",outcome="passed"} 1"#,
        r#"requests{server="old_one",revision="2025-11-25",method="initialize",outcome="passed"} 1"#,
        r#"requests{server="old_one",revision="2026-07-28",method="tools_call",outcome="bridged"} 1"#,
        r#"sessions_opened{server="new-one",revision="2025-03-26"} 1"#,
        r#"upstream_sessions_opened{server="old_one"} 1"#,
        r#"probes{server="new-one",outcome="discovered"} 1"#,
        r#"refusals{server="new-one",reason="max_body_bytes"} 1"#,
        r#"sessions{} 1"#,
    ] {
        let line = format!("\nmcp_bridge_{line}\n");
        wait_until(&format!("{line} among {:#?}", bridge_stats(envoy)), || {
            envoy.admin("/stats/prometheus?usedonly").contains(&line)
        });
    }

    for number in 0..24 {
        let junk = format!("junk{number}");
        let client = gateway.with_header("host", &junk).at(&format!("/{junk}/mcp"));
        let mut handshake = rpc::initialize(&junk, json!({}));
        handshake["params"]["clientInfo"]["name"] = json!(junk);
        let id = client.post(handshake).send().header("mcp-session-id").unwrap().to_owned();
        for client in [
            client.with_header("mcp-session-id", id),
            client.with_header("mcp-protocol-version", &junk),
        ] {
            drop(client.post(rpc::request(1, &junk, json!({}))).send());
            drop(client.post(rpc::tool_call(1, &junk, json!({}))).send());
        }
        drop(client.post_modern(rpc::request(1, &junk, json!({}))).send());
    }
    let names = bridge_stats(envoy);
    assert!(names.iter().all(|name| !name.contains("junk")), "{names:#?}");
    assert_eq!(envoy.stat("mcp_bridge.sessions_opened.server.default"), 24);
    let records = envoy.stat("mcp_bridge.sessions");
    assert!((1..=8).contains(&records), "{records}");
    assert!(envoy.stat("mcp_bridge.evictions.table.sessions") >= 25 - records);
}

#[test]
fn translated_requests_show_how_long_they_took_and_when_the_last_one_was() {
    let server = ModernServer::new().on("prompts/get", |call| {
        thread::sleep(Duration::from_millis(300));
        call.complete(json!({"messages": []}));
    });
    let config =
        EnvoyConfig::new().edit(|bootstrap| bootstrap["stats_flush_interval"] = json!("0.1s"));
    let gateway = Gateway::dedicated(config, server.handler());
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let (session, before) = (gateway.session(LATEST), now());
    session.call("prompts/get", json!({"name": "slow"})).result();
    let after = now();
    gateway.post_modern(rpc::request(1, "prompts/get", json!({"name": "slow"}))).send().result();

    let value = |series: &str| {
        let page = gateway.envoy.admin("/stats/prometheus?filter=mcp_bridge");
        let line = page.lines().find_map(|line| line.strip_prefix(series));
        line.map_or(0.0, |value| value.trim().parse::<f64>().unwrap())
    };
    let duration = |suffix: &str, bound: &str| {
        let labels = format!(r#"server="default",method="prompts_get"{bound}"#);
        value(&format!("mcp_bridge_request_duration_ms_{suffix}{{{labels}}}"))
    };
    wait_until("the one translated request", || duration("count", "") == 1.0);
    assert_eq!(duration("bucket", r#",le="250""#), 0.0);
    // Envoy keeps two digits of each sample.
    let most = (after - before).as_millis() as f64 * 1.1;
    assert!((300.0..most).contains(&duration("sum", "")), "{}", duration("sum", ""));
    let needed = value(r#"mcp_bridge_last_needed_seconds{server="default"}"#) as u64;
    assert!((before.as_secs()..=after.as_secs()).contains(&needed), "{needed}");
}
