//! Every client era against every server era, at one address, down to the bytes.

use serde_json::{Value, json};
use support::{Call, Client, Headers, LegacyServer, ModernServer, Response};

use crate::fixtures::{SERVER_INFO, caller, discover, echo, serving};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Era {
    Legacy,
    Modern,
    Dual,
}

// Spellings that a parser and a serialiser would not give back.
const ARGUMENTS: &str = r#"{"z": 1.0,  "a":9007199254740993, "s":"\u00e9\/"}"#;
const CONTENT: &str = r#"[ {"text":"\u00e9", "type":"text", "x-ratio": 1.50e0} ]"#;

const ENVELOPE: &str = concat!(
    r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"raw-client","version":"1.0.0"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}"#,
);

/// The same call, as a client of `era` writes it.
fn request_text(era: Era, id: &Value) -> String {
    let envelope = if era == Era::Modern { format!(",{ENVELOPE}") } else { String::new() };
    let params =
        format!(r#"{{"name":"echo", "arguments":{ARGUMENTS},"_meta":{{"a/b":1{envelope}}}}}"#);
    format!(r#"{{"method":"tools/call", "params":{params},"id":{id},"jsonrpc":"2.0"}}"#)
}

/// The same result, as a server of `era` writes it.
fn reply_text(era: Era, id: &Value) -> String {
    let (info, result_type) = match era {
        Era::Modern => {
            let info = json!({"name": "scripted", "version": "1.0.0"});
            (format!(r#","{SERVER_INFO}":{info}"#), r#","resultType":"complete""#)
        }
        _ => (String::new(), ""),
    };
    let result = format!(r#"{{"content":{CONTENT},"_meta":{{"c/d":2{info}}}{result_type}}}"#);
    format!(r#"{{"result":{result}, "id":{id},"jsonrpc":"2.0"}}"#)
}

fn server(era: Era) -> impl Fn(Call) + Send + Sync {
    let reply = |era| {
        move |call: Call| {
            let text = reply_text(era, call.id());
            call.reply_json(200, text);
        }
    };
    let legacy = LegacyServer::new().on("tools/call", reply(Era::Legacy));
    let modern = ModernServer::new().on("tools/call", reply(Era::Modern));
    move |call| match era {
        Era::Modern => modern.serve(call),
        Era::Dual if !call.meta("protocolVersion").is_null() => modern.serve(call),
        _ => legacy.serve(call),
    }
}

fn mcp_headers(headers: &Headers) -> Vec<String> {
    let line = |name: &String| match headers.get(name).unwrap() {
        id if name == "mcp-session-id" && id.starts_with("legacy-") => {
            format!("{name}: the server's")
        }
        value => format!("{name}: {value}"),
    };
    headers.names_from("mcp-").iter().map(line).collect()
}

fn send(era: Era, client: &Client, body: &str) -> Response {
    match era {
        Era::Modern => {
            discover(client).send().result();
            echo(client).body(body).send()
        }
        _ => client.session("2025-11-25").post(body).send(),
    }
}

#[test]
fn each_peer_receives_exactly_what_a_peer_of_its_own_era_would_have_sent() {
    use Era::{Dual, Legacy, Modern};
    let id = json!("call-1");
    for (client_era, server_era, upstream_era) in [
        (Legacy, Legacy, Legacy),
        (Legacy, Modern, Modern),
        (Legacy, Dual, Modern),
        (Modern, Legacy, Legacy),
        (Modern, Modern, Modern),
        (Modern, Dual, Modern),
    ] {
        println!("{client_era:?} client, {server_era:?} server");
        let gateway = serving(server(server_era));
        let response = send(client_era, &caller(&gateway, "alice"), &request_text(client_era, &id));

        let calls = gateway.upstream.received("tools/call");
        let [call] = &calls[..] else { panic!("{calls:#?}") };
        // Only on a session that several requests share does the id have to change.
        let upstream_id =
            if (client_era, upstream_era) == (Modern, Legacy) { call.id() } else { &id };
        assert_eq!(call.text(), request_text(upstream_era, upstream_id));
        let expected: &[&str] = match upstream_era {
            Modern => {
                &["mcp-method: tools/call", "mcp-name: echo", "mcp-protocol-version: 2026-07-28"]
            }
            _ => &["mcp-protocol-version: 2025-11-25", "mcp-session-id: the server's"],
        };
        assert_eq!(mcp_headers(&call.headers), expected);
        assert_eq!(call.header("authorization"), Some("Bearer alice"));

        assert_eq!((response.status, response.text()), (200, reply_text(client_era, &id)));
        assert_eq!(response.header("content-type"), Some("application/json"));
        assert_eq!(mcp_headers(&response.headers), [""; 0]);
    }
}

#[test]
fn a_modern_servers_own_refusals_reach_a_modern_client() {
    let gateway = serving(ModernServer::new().handler());
    echo(&gateway).send().result();
    echo(&gateway).header("mcp-method", "other").send().expect_error(400, -32020);
    echo(&gateway).body("").send().expect_error(400, -32020);
    assert_eq!(gateway.upstream.last("POST").text(), "");
}
