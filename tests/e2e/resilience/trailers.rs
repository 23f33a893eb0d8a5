//! Envoy's decompressor adds trailers to each body that it inflates, in the middle of the chain.

use serde_json::{Value, json};
use support::compression::gzip;
use support::{Call, EnvoyConfig, Gateway, LISTENER_PORT, LegacyServer, Request, rpc};

use crate::chains::{self, MANAGER, filter};
use crate::fixtures::*;

/// One chunk, and several that pass paired mode's buffer limit.
const SIZES: [usize; 2] = [10, 40 * KIB];

const HTTP2_PORT: u16 = 11_000;
const FRONT_PORT: u16 = 11_001;
const BACK_PORT: u16 = 11_002;

/// It makes each body end with its last data, as an HTTP/2 peer's may, and not with an empty chunk.
const BUFFERING_SCRIPT: &str = "
function envoy_on_request(handle) handle:body() end
function envoy_on_response(handle) handle:body() end";

/// The first decompressor inflates requests, and the second responses. A copy of the listener speaks
/// HTTP/2 on both sides, with plain listeners that convert.
fn config() -> EnvoyConfig {
    let decompressor = chains::decompressor().to_string();
    let config = EnvoyConfig::new().filter_before(&decompressor).filter_after(&decompressor);
    config.edit(|bootstrap| {
        let resources = &mut bootstrap["static_resources"];
        let script = json!({"default_source_code": {"inline_string": BUFFERING_SCRIPT}});
        let plain = json!([filter("lua.v3.Lua", script), filter("router.v3.Router", json!({}))]);
        for (port, next) in
            [(FRONT_PORT, Some(HTTP2_PORT)), (HTTP2_PORT, Some(BACK_PORT)), (BACK_PORT, None)]
        {
            let mut listener = resources["listeners"][0].clone();
            chains::move_to(&mut listener, port);
            if port != HTTP2_PORT {
                listener["per_connection_buffer_limit_bytes"] = json!(1024 * KIB);
                listener.pointer_mut(MANAGER).unwrap()["http_filters"] = plain.clone();
            }
            if let Some(next) = next {
                let mut cluster = resources["clusters"][0].clone();
                cluster["name"] = json!(format!("to-{next}"));
                let host = &mut cluster["load_assignment"]["endpoints"][0]["lb_endpoints"][0];
                host["endpoint"]["address"]["socket_address"]["port_value"] = json!(next);
                chains::speak_http2(&mut cluster, json!({}));
                let routes = &mut listener.pointer_mut(MANAGER).unwrap()["route_config"];
                routes["virtual_hosts"][0]["routes"] =
                    json!([{"match": {"prefix": "/"}, "route": {"cluster": cluster["name"]}}]);
                chains::push(&mut resources["clusters"], cluster);
            }
            chains::push(&mut resources["listeners"], listener);
        }
    })
}

/// Runs `flow` over HTTP/1.1 and over HTTP/2.
fn between_decompressors<H>(handler: impl Fn() -> H, flow: impl Fn(&Gateway))
where
    H: Fn(Call) + Send + Sync + 'static,
{
    for port in [LISTENER_PORT, FRONT_PORT] {
        println!("through the listener {port}");
        let mut gateway = Gateway::shared(config(), handler());
        gateway.client = gateway.via(gateway.envoy.port_for(port));
        flow(&gateway);
    }
}

fn compressed(request: Request, message: &Value) -> Request {
    request.header("content-encoding", "gzip").body(gzip(message.to_string().as_bytes()))
}

fn reply_compressed(call: Call, result: Value) {
    let message = call.result_message(result);
    let (media_type, body) = if call.params()["name"] == "text" {
        ("application/json", message.to_string())
    } else {
        let progress = json!({"progressToken": "token", "progress": 1});
        let progress = rpc::notification("notifications/progress", progress);
        ("text/event-stream", format!("data: {progress}\n\ndata: {message}\n\n"))
    };
    let call = call.with_header("content-type", media_type).with_header("content-encoding", "gzip");
    call.reply(200, gzip(body.as_bytes()));
}

fn call_with_progress(tool: &str, result_bytes: usize) -> Value {
    let mut call = tool_call(tool, 0, result_bytes);
    call["params"]["_meta"] = json!({"progressToken": "token"});
    call
}

/// A JSON reply and an event stream, of each size.
fn replies() -> impl Iterator<Item = (&'static str, usize)> {
    ["text", "slow"].into_iter().flat_map(|tool| SIZES.map(|bytes| (tool, bytes)))
}

fn modern_reply(call: Call) {
    let mut result = requested_text(&call);
    result["resultType"] = json!("complete");
    reply_compressed(call, result);
}

#[test]
fn a_compressed_request_is_translated() {
    between_decompressors(
        || server().handler(),
        |gateway| {
            compressed(gateway.post(""), &rpc::initialize(LATEST, json!({}))).send().result();
            let session = gateway.session(LATEST);
            // The first call also waits for the tool list.
            for padding in [SIZES, SIZES].concat() {
                let response = compressed(session.post(""), &tool_call("text", padding, 1)).send();
                assert_text(&response.message(), 1);
                let arrived = gateway.upstream.last("tools/call");
                assert_eq!(arrived.params()["arguments"]["padding"], "x".repeat(padding));
                assert_eq!(arrived.header("mcp-name"), Some("text"));
            }
        },
    );
}

#[test]
fn a_modern_servers_compressed_reply_is_translated() {
    between_decompressors(
        || server().on("tools/call", modern_reply).handler(),
        |gateway| {
            let session = gateway.session(LATEST);
            for (tool, bytes) in replies() {
                let response = session.post(call_with_progress(tool, bytes)).send();
                let reply = response.messages().pop().unwrap();
                assert_text(&reply, bytes);
                assert_eq!(reply["result"].get("resultType"), None);
            }
        },
    );
}

#[test]
fn a_legacy_servers_compressed_reply_is_translated() {
    let answer = |call: Call| {
        let result = requested_text(&call);
        reply_compressed(call, result);
    };
    between_decompressors(
        || LegacyServer::new().without_sessions().on("tools/call", answer).handler(),
        |gateway| {
            for (tool, bytes) in replies() {
                let response = gateway.post_modern(call_with_progress(tool, bytes)).send();
                let reply = response.messages().pop().unwrap();
                assert_text(&reply, bytes);
                assert_eq!(reply["result"]["resultType"], "complete");
            }
        },
    );
}

/// The call's response is held open after its hidden end, and the retry's is read to the end.
#[test]
fn a_question_in_a_compressed_reply_is_asked_and_answered() {
    let ask_once = |call: Call| {
        if call.params().get("inputResponses").is_some() {
            return modern_reply(call);
        }
        let form =
            json!({"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}});
        let question = json!({"method": "elicitation/create", "params": form});
        let result = json!({"resultType": "input_required", "inputRequests": {"name": question}});
        reply_compressed(call, result);
    };
    let gateway = Gateway::shared(config(), server().on("tools/call", ask_once).handler());
    let session = eliciting(&gateway, OLDER);
    let mut get = open_stream(session.get());
    for tool in ["text", "slow"] {
        let post = session.post(call_with_progress(tool, 10)).start();
        accept(&session, &get.next_message());
        assert_text(&post.response().finish().messages().pop().unwrap(), 10);
    }
}

/// The server has ended long before this neighbour lets the last chunk through.
#[test]
fn a_reply_that_a_neighbour_slows_down_is_read_to_its_end() {
    const BYTES: usize = 20 * KIB;
    let limit = json!({"response_rate_limit": {"fixed_limit": {"limit_kbps": 20}, "percentage": {"numerator": 100}}});
    let config = EnvoyConfig::new().filter_after(&filter("fault.v3.HTTPFault", limit).to_string());
    let answer = |call: Call| {
        let message = call.result_message(requested_text(&call));
        let reply = call.with_header("content-type", "application/json").stream(200);
        reply.write(message.to_string());
        reply.end();
    };
    let gateway = Gateway::dedicated(config, server().on("tools/call", answer).handler());
    assert_serves(&gateway.session(LATEST), BYTES);
}
