//! HTTP framing: chunks, trailers, HTTP/2, and several requests on one connection.

use serde_json::{Value, json};
use support::{Call, Connection, EnvoyConfig, Gateway, Headers, ModernServer, rpc};

use crate::fixtures::{LATEST, echo_gateway, patterned_text, region_server};
use crate::http2;

/// Envoy drops HTTP/1.1 trailers unless told otherwise.
fn with_trailers() -> EnvoyConfig {
    let options = json!({"enable_trailers": true});
    EnvoyConfig::new()
        .edit_manager(|manager| manager["http_protocol_options"] = options.clone())
        .edit(|bootstrap| {
            bootstrap["static_resources"]["clusters"][0]["http_protocol_options"] = options
        })
}

#[test]
fn a_chunked_post_reaches_the_server_with_an_exact_length() {
    let gateway = echo_gateway();
    let initialized = gateway.post(rpc::initialize(LATEST, json!({}))).chunked(9).send();
    let session =
        gateway.with_header("mcp-session-id", initialized.header("mcp-session-id").unwrap());
    let call = rpc::tool_call(1, "echo", json!({"text": "héllo"}));
    for size in [1, 7, 1000] {
        session.post(&call).chunked(size).send().result();
        assert_eq!(gateway.upstream.last("tools/call").json(), &rpc::with_envelope(call.clone()));
    }
    for request in gateway.upstream.requests().iter().filter(|own| own.kind() != "initialize") {
        assert_eq!(request.header("content-length"), Some(request.body.len().to_string().as_str()));
        assert_eq!(request.header("transfer-encoding"), None);
    }
}

#[test]
fn a_client_that_expects_100_continue_is_served() {
    let gateway = echo_gateway();
    let call = gateway.session(LATEST).post(rpc::tool_call(1, "echo", json!({})));
    assert_eq!(call.header("expect", "100-continue").send().result(), rpc::text_result("{}"));
}

/// Envoy closes a connection that has two replies unsent when it parses the next request.
#[test]
fn pipelined_requests_that_the_bridge_answers_itself_are_all_served() {
    let gateway = echo_gateway();
    let session = gateway.session(LATEST);
    let pings = (0..5).map(|id| rpc::request(id, "ping", json!({})));
    let messages = pings.chain([rpc::tool_call(5, "echo", json!({}))]);
    let bytes: Vec<u8> = messages.flat_map(|message| session.post(message).to_bytes()).collect();
    let mut connection = Connection::open(session.port);
    connection.write(bytes);
    support::wait_until("the call", || gateway.upstream.received("tools/call").len() == 1);
}

#[test]
fn requests_on_one_connection_do_not_mix() {
    let gateway = echo_gateway();
    let session = gateway.session(LATEST);
    let mut connection = Connection::open(session.port);
    for id in 0..3 {
        connection.write(session.post(rpc::tool_call(id, "echo", json!({"n": id}))).to_bytes());
        connection.write(session.post(rpc::request(id, "ping", json!({}))).to_bytes());
    }
    support::wait_until("three calls", || gateway.upstream.received("tools/call").len() == 3);
    for (id, call) in gateway.upstream.received("tools/call").iter().enumerate() {
        assert_eq!(call.json(), &rpc::with_envelope(rpc::tool_call(id, "echo", json!({"n": id}))));
    }
}

#[test]
fn a_request_that_ends_with_trailers_is_bridged() {
    let gateway = Gateway::shared(with_trailers(), region_server().handler());
    let session = gateway.session(LATEST);
    for cache in ["cold", "warm"] {
        let call = session.post(rpc::tool_call(1, "query", json!({"region": "eu"})));
        let response = call.chunked(20).trailer("x-checksum", "1").send();
        assert_eq!(response.result(), json!({"content": []}), "{cache}");
    }
    let ping =
        session.post(rpc::request(2, "ping", json!({}))).chunked(20).trailer("x-checksum", "1");
    assert_eq!(ping.send().result(), json!({}));
}

#[test]
fn a_reply_that_ends_with_trailers_is_translated() {
    let gateway = Gateway::shared(
        with_trailers(),
        ModernServer::new().on("tools/call", Call::hold).handler(),
    );
    let session = gateway.session(LATEST);
    for (kind, start, end) in
        [("application/json", "", ""), ("text/event-stream", "data: ", "\n\n")]
    {
        let pending = session.post(rpc::tool_call(1, "echo", json!({}))).start();
        let reply = gateway.upstream.next_held().with_header("content-type", kind).stream(200);
        reply.write(format!(
            "{start}{}{end}",
            reply.result_message(json!({"resultType": "complete", "content": []}))
        ));
        reply.end_with_trailers(&Headers(vec![("server-timing".to_owned(), b"db;dur=1".to_vec())]));
        assert_eq!(pending.response().finish().result(), json!({"content": []}), "{kind}");
    }
}

#[test]
fn http2_works_with_and_without_trailers() {
    for (length, trailers) in [(10, false), (10, true), (50_000, false), (50_000, true)] {
        let gateway = Gateway::new(region_server().handler());
        let session = gateway.session(LATEST);
        let call =
            rpc::tool_call(1, "query", json!({"text": patterned_text(length), "region": "eu"}));
        let post = |message: &Value| http2::post(&session, &message.to_string(), trailers);

        assert_eq!(
            post(&call)["result"],
            json!({"content": []}),
            "{length} bytes, trailers: {trailers}"
        );
        assert!(gateway.upstream.last("tools/call").json() == &rpc::with_envelope(call));
        assert_eq!(post(&rpc::request(2, "ping", json!({})))["result"], json!({}));
        assert_eq!(
            post(&rpc::initialize(LATEST, json!({})))["result"]["serverInfo"]["name"],
            "scripted"
        );
    }
}

#[test]
fn a_refused_get_has_no_body_and_no_content_type() {
    // This server offers no notifications, so there is no stream to open.
    let response = echo_gateway().session(LATEST).get().send();
    assert_eq!((response.status, response.text().as_str()), (405, ""));
    assert_eq!(response.header("content-type"), None);
}
