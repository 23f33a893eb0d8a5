//! The two instances of paired mode: wrong wiring, and what a client can learn of their talk.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Client, EnvoyConfig, Gateway, Headers, Mode, ModernServer, rpc};

const OUTER: usize = 1;
const INNER: usize = 2;

/// Headers named after what the instances and the Lua helper tell each other.
const FORGED: [&str; 4] =
    ["mcp_bridge", "mcp_bridge.inner", "wasm.mcp_bridge.outer", "x-mcp-bridge-inner"];

fn forging(client: &Client) -> Client {
    FORGED.iter().fold(client.clone(), |client, name| client.with_header(name, "1"))
}

#[test]
fn wrong_wiring_gets_a_prompt_error_that_names_the_fix() {
    type Rewire = fn(&mut Vec<Value>);
    let cases: [(Mode, Rewire, &str); 5] = [
        (Mode::Paired, |filters| drop(filters.remove(INNER)), r#""role": "inner""#),
        (Mode::Paired, |filters| drop(filters.remove(OUTER)), r#""role": "outer""#),
        (Mode::Paired, |filters| filters.swap(OUTER, INNER), r#""role": "outer""#),
        (Mode::PairedSharedVm, |filters| filters.swap(OUTER, INNER), r#""role": "outer""#),
        // What Istio loads if both resources omit pluginConfig.
        (Mode::PairedSharedVm, |filters| forget_roles(filters), r#""role": "outer""#),
    ];
    for (mode, rewire, fix) in cases {
        let gateway = Gateway::dedicated(
            EnvoyConfig::in_mode(mode).edit_filters(rewire),
            ModernServer::new().handler(),
        );
        for client in [gateway.client.clone(), forging(&gateway)] {
            for message in
                [rpc::initialize("2025-06-18", json!({})), rpc::tool_call(1, "echo", json!({}))]
            {
                let start = Instant::now();
                let response = client.post(message).send();
                assert!(start.elapsed() < Duration::from_secs(5), "{:?}", start.elapsed());
                assert_eq!(response.status, 500, "{fix}: {response:?}");
                assert!(
                    response.json()["error"]["message"].as_str().unwrap().contains(fix),
                    "{fix}: {response:?}"
                );
            }
        }
        gateway.envoy.wait_for_log(fix);
        assert!(
            gateway.upstream.received("tools/call").is_empty(),
            "a call went past the bridge unread"
        );
        assert_eq!(
            gateway.at("/health").get().send().status,
            405,
            "other paths still reach the server"
        );
    }
}

fn forget_roles(filters: &mut [Value]) {
    for filter in filters
        .iter_mut()
        .filter_map(|filter| filter.pointer_mut("/typed_config/config/configuration/value"))
    {
        *filter = json!("");
    }
}

/// Header lines, without the values that differ from run to run.
fn steady(headers: &Headers) -> Vec<String> {
    let varying =
        ["host", "date", "x-request-id", "x-envoy-upstream-service-time", "mcp-session-id"];
    let line = |(name, value): &(String, Vec<u8>)| {
        if varying.contains(&name.as_str()) {
            name.clone()
        } else {
            format!("{name}: {}", String::from_utf8_lossy(value))
        }
    };
    let mut lines: Vec<_> = headers.0.iter().map(line).collect();
    lines.sort();
    lines
}

/// Everything that the client and the server see of a short session.
fn transcript(mode: Mode, dress: fn(&Client) -> Client) -> Vec<String> {
    let server = ModernServer::new().on("prompts/get", |call| {
        call.sse().result(json!({"messages": [], "resultType": "complete"}))
    });
    let gateway = Gateway::shared(EnvoyConfig::in_mode(mode), server.handler());
    let session = dress(&gateway).session("2025-06-18");
    let responses = [
        session.initialized.clone(),
        session.call_tool("echo", json!({"n": 1})),
        session.call("prompts/get", json!({"name": "streamed"})),
        session.call("resources/list", json!({})),
        session.call("ping", json!({})),
        session.post("{").send(),
        dress(&gateway).post_modern(rpc::tool_call(1, "echo", json!({}))).send(),
        session.delete(),
    ];
    let responses = responses.iter().map(|seen| {
        format!("{} {:?} {} {:?}", seen.status, steady(&seen.headers), seen.text(), seen.trailers)
    });
    let requests = gateway.upstream.requests().into_iter().map(|mut seen| {
        FORGED.iter().for_each(|name| seen.headers.remove(name));
        // The one callout's id depends on what its worker has sent before.
        let mut body = seen.text().to_owned();
        if seen.headers.get("mcp-method") == Some("tools/list") {
            body = body.replace(&seen.id().to_string(), "<id>");
        }
        format!("{} {:?} {body} {:?}", seen.path, steady(&seen.headers), seen.trailers)
    });
    responses.chain(requests).collect()
}

#[test]
fn neither_peer_can_tell_paired_mode_from_single_mode_and_forged_headers_change_nothing() {
    let expected = transcript(Mode::Single, Client::clone);
    for mode in [Mode::Paired, Mode::PairedSharedVm] {
        for dress in [Client::clone, forging] {
            let seen = transcript(mode, dress);
            assert_eq!(seen.len(), expected.len(), "{mode:?}");
            seen.iter()
                .zip(&expected)
                .for_each(|(seen, expected)| assert_eq!(seen, expected, "{mode:?}"));
        }
    }
}
