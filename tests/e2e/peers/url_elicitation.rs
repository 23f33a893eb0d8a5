//! A legacy server's -32042 becomes `input_required` for a modern client that can visit URLs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Map, Value, json};
use support::{Call, LegacyServer, rpc};

use crate::fixtures::{serving, signed_in};

const URLS: [&str; 2] = ["https://example.com/sign-in", "https://example.com/pay"];

fn demand_visits(call: &Call) -> Value {
    let elicitations = URLS
        .map(|url| json!({"mode": "url", "elicitationId": url, "url": url, "message": "Visit"}));
    let error =
        json!({"code": -32042, "message": "Visit first", "data": {"elicitations": elicitations}});
    json!({"jsonrpc": "2.0", "id": call.id(), "error": error})
}

fn reply_as_json(call: Call) {
    let message = demand_visits(&call);
    call.reply_json(200, message);
}

fn reply_as_event(call: Call) {
    let message = demand_visits(&call);
    let stream = call.sse();
    stream.event(message);
    stream.end();
}

fn call_declaring(elicitation: Value) -> Value {
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": elicitation}});
    rpc::request(1, "tools/call", json!({"name": "echo", "_meta": meta}))
}

#[test]
fn the_client_is_asked_to_visit_each_url_and_its_retry_succeeds() {
    for refuse in [reply_as_json, reply_as_event] {
        let has_visited = Arc::new(AtomicBool::new(false));
        let is_allowed = has_visited.clone();
        let server = LegacyServer::new().on("tools/call", move |call| {
            if is_allowed.load(Ordering::Relaxed) {
                call.result(rpc::text_result("done"))
            } else {
                refuse(call)
            }
        });
        let gateway = serving(server.handler());
        let client = signed_in(&gateway);
        let mut call = call_declaring(json!({"url": {}}));

        let result = client.post_modern(call.clone()).send().result();
        assert_eq!(result["resultType"], "input_required", "{result}");
        let requests = result["inputRequests"].as_object().unwrap();
        assert_eq!(requests.len(), URLS.len(), "{result}");
        for (request, url) in requests.values().zip(URLS) {
            let params = json!({"mode": "url", "url": url, "message": "Visit"});
            assert_eq!(*request, json!({"method": "elicitation/create", "params": params}));
        }

        has_visited.store(true, Ordering::Relaxed);
        let answers: Map<_, _> =
            requests.keys().map(|key| (key.clone(), json!({"action": "accept"}))).collect();
        call["params"]["inputResponses"] = answers.into();
        if let Some(state) = result.get("requestState") {
            call["params"]["requestState"] = state.clone();
        }
        assert_eq!(client.post_modern(call).send().result()["content"][0]["text"], "done");
        assert_eq!(gateway.upstream.last("tools/call").params().get("inputResponses"), None);
    }
}

#[test]
fn a_client_that_declares_only_forms_gets_an_error() {
    let gateway = serving(LegacyServer::new().on("tools/call", reply_as_json).handler());
    let reply = gateway.post_modern(call_declaring(json!({"form": {}}))).send().message();
    assert!(reply["error"]["code"].as_i64().is_some_and(|code| code != -32042), "{reply}");
}

#[test]
fn a_client_that_declines_is_not_asked_again() {
    let gateway = serving(LegacyServer::new().on("tools/call", reply_as_json).handler());
    let mut call = call_declaring(json!({"url": {}}));
    let result = gateway.post_modern(call.clone()).send().result();
    let keys = result["inputRequests"].as_object().unwrap().keys();
    let answers: Map<_, _> = keys.map(|key| (key.clone(), json!({"action": "decline"}))).collect();
    call["params"]["inputResponses"] = answers.into();

    let reply = gateway.post_modern(call).send().message();
    assert!(reply["error"]["code"].is_i64(), "{reply}");
}
