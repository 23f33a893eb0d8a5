//! Each flow beside Envoy's own filters, under buffer limits from 1 KiB: delivered, or a clear error.

use std::thread;

use serde_json::json;
use support::{Call, Gateway, LegacyServer, Mode, Response, rpc, wait_until};

use crate::chains::{self, Chain, Neighbour, Side};
use crate::fixtures::*;

/// Over every limit of the chains.
const LARGE: usize = 200 * KIB;

/// Runs `flow` on all chains at once, each with a server of its own, and names those where it fails.
fn on_every_chain<H>(handler: impl Fn() -> H + Sync, flow: impl Fn(Chain, &Gateway) + Sync)
where
    H: Fn(Call) + Send + Sync + 'static,
{
    let config = chains::config();
    let run = |chain: Chain| {
        let mut gateway = Gateway::shared(config.clone(), handler());
        gateway.client = gateway.via(gateway.envoy.port_for(chain.client_port()));
        flow(chain, &gateway);
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let start = |chain: Chain| {
            let thread = thread::Builder::new().name(format!("{chain:?}"));
            (chain, thread.spawn_scoped(scope, move || run(chain)).unwrap())
        };
        let threads: Vec<_> = chains::all().into_iter().map(start).collect();
        threads
            .into_iter()
            .filter_map(|(chain, thread)| thread.join().err().map(|_| chain))
            .collect()
    });
    assert!(failed.is_empty(), "failed on {failed:?}");
}

fn modern_server() -> impl Fn(Call) + Send + Sync + 'static {
    server().handler()
}

/// Only single mode may fail to carry what is over the limit, and then the operator is told.
#[track_caller]
fn assert_reported_as_over_the_limit(chain: Chain, gateway: &Gateway, bytes: usize) {
    assert!(
        Mode::current() == Mode::Single && bytes > chain.limit,
        "{bytes} bytes were not carried"
    );
    wait_until("the refusal to be counted", || {
        refusals(&gateway.envoy.stats(), "buffer_limit") > 0
    });
    gateway.envoy.wait_for_log("buffer limit");
}

#[track_caller]
fn assert_outcome(chain: Chain, response: &Response, request_bytes: usize, result_bytes: usize) {
    match response.status {
        413 if chain.may_refuse_request(request_bytes) => {}
        500 if chain.may_refuse_reply(result_bytes) => {}
        200 => assert_text(&response.message(), result_bytes),
        _ => panic!("{response:?}"),
    }
}

#[test]
fn initialize_and_a_small_call_with_a_cold_and_a_warm_tool_cache() {
    on_every_chain(modern_server, |chain, gateway| {
        let session = gateway.session(LATEST);
        assert_serves(&session, 100);
        assert_serves(&session, 100);
        assert_eq!(gateway.upstream.received("tools/list").len(), 1);
        if chain.neighbour == Neighbour::Compressor(Side::Before) {
            let stats = gateway.envoy.stats();
            assert!(
                stats.keys().any(|name| name.ends_with("gzip.compressed")),
                "nothing was compressed"
            );
        }
    });
}

/// In single mode these get past a small limit only if Envoy drops the chunks that the module
/// discards. The ABI does not promise that: see `discard_chunk` in `src/host/sdk/contexts.rs`.
#[test]
fn a_large_request_and_a_large_result() {
    on_every_chain(modern_server, |chain, gateway| {
        let session = gateway.session(LATEST);
        assert_serves(&session, 1);
        for (padding, result_bytes) in [(LARGE, 1), (0, LARGE)] {
            let response = session.post(tool_call("text", padding, result_bytes)).send();
            assert_outcome(chain, &response, padding, result_bytes);
        }
    });
}

/// Single mode has to leave such a request in Envoy's buffer.
#[track_caller]
fn assert_outcome_of_waiting_request(chain: Chain, gateway: &Gateway, response: &Response) {
    if response.status == 413 && !chain.may_refuse_request(LARGE) {
        assert_reported_as_over_the_limit(chain, gateway, LARGE);
    } else {
        assert_outcome(chain, response, LARGE, 1);
    }
}

#[test]
fn a_large_request_that_meets_a_cold_tool_cache_or_is_chunked() {
    on_every_chain(modern_server, |chain, gateway| {
        let session = gateway.session(LATEST);
        let post = session.post(tool_call("text", LARGE, 1));
        assert_outcome_of_waiting_request(chain, gateway, &post.clone().send());
        assert_serves(&session, 1);
        assert_outcome_of_waiting_request(chain, gateway, &post.chunked(4 * KIB).send());
    });
}

/// Envoy fails such a stream in the middle of the module's write.
#[test]
fn a_request_that_passes_the_limit_only_once_it_is_translated() {
    on_every_chain(modern_server, |chain, gateway| {
        let session = gateway.session(LATEST);
        assert_serves(&session, 1);
        let padding = chain.limit - 10 - tool_call("text", 0, 1).to_string().len();
        let post = session.post(tool_call("text", padding, 1));
        for response in [post.clone().send(), post.chunked(500).send()] {
            if response.status != 413 {
                assert_text(&response.message(), 1);
            }
        }
        assert_serves(&session, 1);
    });
}

#[test]
fn a_9_kb_notification_on_the_get() {
    on_every_chain(
        || server().on(LISTEN, Call::hold).handler(),
        |chain, gateway| {
            let (listen, mut get) = open_held_get(gateway, &gateway.session(OLDER));
            for bytes in [100, 9000] {
                notify(&listen, bytes);
                match try_next_message(&mut get) {
                    Some(message) => assert_eq!(message["params"]["padding"], "x".repeat(bytes)),
                    None => assert_reported_as_over_the_limit(chain, gateway, bytes),
                }
            }
        },
    );
}

fn assert_result_follows_elicitation(tool: &str) {
    const RESULT_BYTES: usize = 11_000;
    on_every_chain(modern_server, |chain, gateway| {
        let session = eliciting(gateway, OLDER);
        let mut get = open_stream(session.get());
        let mut call = tool_call(tool, 0, RESULT_BYTES);
        call["params"]["_meta"] = json!({"progressToken": "token"});
        let post = session.post(call).start();
        let answer = json!({"action": "accept", "content": {"name": "Ada"}});
        let answered = session.answer(&get.next_message()["id"], answer);
        let mut response = post.response();
        response.wait_for_end();
        // The retry rides the answer, so its reply meets the neighbour as any other reply does.
        if answered.status == 500 && chain.may_refuse_reply(RESULT_BYTES) {
            let has_failed = response.status == 500 || response.message()["error"].is_object();
            return assert!(has_failed, "{response:?}");
        }
        assert_eq!(answered.status, 202, "{answered:?}");
        if response.is_sse() {
            let on_post = response.messages().into_iter().find(|message| message["id"] == 1);
            assert_text(&on_post.unwrap_or_else(|| get.next_message()), RESULT_BYTES);
        } else {
            assert_outcome(chain, &response, 0, RESULT_BYTES);
        }
    });
}

#[test]
fn an_11_kb_result_after_an_elicitation_in_a_json_reply() {
    assert_result_follows_elicitation("ask");
}

#[test]
fn an_11_kb_result_after_an_elicitation_in_an_sse_reply() {
    assert_result_follows_elicitation("ask_on_stream");
}

#[test]
fn a_modern_client_with_a_legacy_server() {
    let legacy_server = || {
        let answer = |call: Call| {
            let result = requested_text(&call);
            call.result(result);
        };
        LegacyServer::new().on("tools/call", answer).handler()
    };
    on_every_chain(legacy_server, |chain, gateway| {
        let client = caller(gateway, "one");
        client.post_modern(rpc::request(1, "tools/list", json!({}))).send().result();
        for result_bytes in [100, LARGE] {
            let response = client.post_modern(tool_call("text", 0, result_bytes)).send();
            assert_outcome(chain, &response, 0, result_bytes);
        }
        let large = tool_call("text", LARGE, 1);
        assert_outcome(chain, &client.post_modern(large.clone()).send(), LARGE, 1);
        let needs_a_handshake = caller(gateway, "two").post_modern(large);
        assert_outcome_of_waiting_request(chain, gateway, &needs_a_handshake.send());
    });
}
