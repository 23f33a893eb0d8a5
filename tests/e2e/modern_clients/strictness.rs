//! The checks of a modern server, which the legacy one behind the bridge does not make.

use serde_json::{Value, json};
use support::{Call, Gateway, LegacyServer, Received, Request, rpc};

use crate::fixtures::{STATED_LEGACY, bridged, caller, echo, echo_with_meta, listen, serving};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// Each request has id 1, must be refused, and must not reach the server.
#[track_caller]
fn assert_refused(gateway: &Gateway, status: u16, code: i64, requests: Vec<Request>) {
    for request in requests {
        println!("{}", String::from_utf8_lossy(&request.to_bytes()));
        let response = request.send();
        response.expect_error(status, code);
        assert_eq!(response.json()["id"], 1);
    }
    for request in gateway.upstream.requests() {
        assert_eq!(request.id(), "mcp-bridge-probe", "{request:?}");
    }
}

#[test]
fn missing_and_mismatched_headers_get_400_and_32020() {
    let gateway = serving(LegacyServer::new().handler());
    for client in [gateway.client.clone(), gateway.at(STATED_LEGACY)] {
        let post = |method, params| client.post_modern(rpc::request(1, method, params));
        let call = || echo(&client);
        let requests = vec![
            call().without("mcp-protocol-version"),
            call().without("mcp-method"),
            call().without("mcp-name"),
            call().without("mcp-protocol-version").without("mcp-method").without("mcp-name"),
            call().header("mcp-protocol-version", "2025-11-25"),
            call().header("mcp-protocol-version", "2027-01-01"),
            call().add_header("mcp-protocol-version", "2025-11-25"),
            echo_with_meta(&client, json!({VERSION: "2027-01-01"})),
            call().header("mcp-method", "tools/list"),
            call().header("mcp-method", "Tools/Call"),
            call().header("mcp-method", "=?base64?dG9vbHMvY2FsbA==?="),
            call().header("mcp-name", "other"),
            call().header("mcp-name", "Echo"),
            call().add_header("mcp-name", "other"),
            call().header("mcp-name", "=?base64?b3RoZXI=?="),
            call().header("mcp-name", "=?base64?ZWNob!==?="),
            call().header("mcp-name", "=?BASE64?ZWNobw==?="),
            post("tools/call", json!({"name": "héllo"})).header("mcp-name", b"h\xe9llo"),
            post("tools/call", json!({"name": "=?base64?ZWNobw==?="})),
            post("prompts/get", json!({"name": "a"})).header("mcp-name", "b"),
            post("resources/read", json!({"uri": "test://a"})).header("mcp-name", "test://b"),
            post("resources/read", json!({"uri": "test://a"})).without("mcp-name"),
            post("server/discover", json!({})).without("mcp-method"),
        ];
        assert_refused(&gateway, 400, -32020, requests);
    }
}

#[test]
fn a_name_in_the_sentinel_is_decoded_before_it_is_compared() {
    let gateway = serving(LegacyServer::new().handler());
    let alice = caller(&gateway, "alice");
    for (name, header) in [
        ("echo", "=?base64?ZWNobw==?="),
        ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
        (" padded ", "=?base64?IHBhZGRlZCA=?="),
        ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
    ] {
        let call = alice.post_modern(rpc::tool_call(1, name, json!({})));
        call.header("mcp-name", header).send().result();
        assert_eq!(gateway.upstream.last("tools/call").params()["name"], name);
    }
}

#[test]
fn a_missing_or_malformed_envelope_gets_400_and_32602() {
    let gateway = serving(LegacyServer::new().handler());
    let with_params = |params: Value| {
        let list = rpc::request(1, "tools/list", params);
        gateway.post_modern(rpc::request(1, "tools/list", json!({}))).body(list.to_string())
    };
    let requests = vec![
        with_params(json!({})).body(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#),
        with_params(json!({})),
        with_params(json!({"_meta": {}})),
        with_params(json!({"_meta": []})),
        with_params(json!({"_meta": {VERSION: rpc::MODERN}})),
        with_params(json!({"_meta": {CAPABILITIES: {}}})),
        echo_with_meta(&gateway, json!({VERSION: 20260728})),
        echo_with_meta(&gateway, json!({CAPABILITIES: []})),
        echo_with_meta(&gateway, json!({"io.modelcontextprotocol/clientInfo": "me"})),
        echo_with_meta(&gateway, json!({"io.modelcontextprotocol/logLevel": "loud"})),
        listen(&gateway, 1, json!("everything")),
    ];
    assert_refused(&gateway, 400, -32602, requests);
}

#[test]
fn an_unsupported_version_gets_400_and_32022_with_the_supported_ones() {
    let gateway = serving(LegacyServer::new().handler());
    for version in ["2027-01-01", "1900-01-01", "v999", "2025-11-25"] {
        let request = echo_with_meta(&gateway, json!({VERSION: version}))
            .header("mcp-protocol-version", version);
        assert_refused(&gateway, 400, -32022, vec![request.clone()]);
        let data = &request.send().json()["error"]["data"];
        assert_eq!(*data, json!({"supported": [rpc::MODERN], "requested": version}));
    }
}

#[test]
fn removed_methods_get_404_and_32601_although_the_server_has_them() {
    let gateway = serving(LegacyServer::new().handler());
    let params = json!({"uri": "test://a", "level": "info", "taskId": "1"});
    let requests = [
        "initialize",
        "ping",
        "logging/setLevel",
        "resources/subscribe",
        "resources/unsubscribe",
        "tasks/list",
        "tasks/get",
        "tasks/result",
        "tasks/cancel",
    ]
    .map(|method| gateway.post_modern(rpc::request(1, method, params.clone())));
    assert_refused(&gateway, 404, -32601, requests.into());
}

#[test]
fn a_method_that_the_server_lacks_gets_404_and_32601() {
    fn not_found(call: &Received) -> Value {
        json!({"jsonrpc": "2.0", "id": call.id(), "error": {"code": -32601, "message": "No"}})
    }
    let replies: [fn(Call); 4] = [
        |call| call.error(200, -32601, "No"),
        |call| call.error(404, -32601, "No"),
        |call| {
            let stream = call.sse();
            stream.event(not_found(&stream));
            stream.end();
        },
        |call| {
            let stream = call.sse();
            stream.write("id: primer\ndata:\n\n");
            stream.event(not_found(&stream));
            stream.end();
        },
    ];
    for reply in replies {
        for method in ["com.example/unknown", "prompts/list"] {
            let gateway = bridged(LegacyServer::new().on(method, reply));
            let params = json!({"_meta": {"io.modelcontextprotocol/logLevel": "info"}});
            let response = gateway.post_modern(rpc::request(1, method, params)).send();
            response.expect_error(404, -32601);
            assert_eq!(response.header("content-type"), Some("application/json"));
            assert_eq!(response.json()["id"], 1);
            assert_eq!(gateway.upstream.received(method).len(), 1);
        }
    }
}

#[test]
fn a_body_that_is_not_one_request_gets_400() {
    let gateway = serving(LegacyServer::new().handler());
    let call = rpc::with_envelope(rpc::tool_call(1, "echo", json!({})));
    let repeated =
        |member: &str| call.to_string().replacen(member, &format!("{member},{member}"), 1);
    for (body, code) in [
        ("{broken".to_owned(), -32700),
        (String::new(), -32700),
        (json!([call]).to_string(), -32600),
        (json!({"jsonrpc": "2.0", "id": 1, "result": {}}).to_string(), -32600),
        (call.to_string().replacen("\"id\":1", "\"id\":null", 1), -32600),
        (repeated(r#""name":"echo""#), -32600),
        (repeated(r#""id":1"#), -32600),
        (
            call.to_string()
                .replace("\"_meta\":{", r#""_meta":{"progressToken":1,"progressToken":2,"#),
            -32600,
        ),
    ] {
        println!("{body}");
        echo(&gateway).body(body).send().expect_error(400, code);
    }
    assert_eq!(gateway.upstream.received("initialize").len(), 0);
}
