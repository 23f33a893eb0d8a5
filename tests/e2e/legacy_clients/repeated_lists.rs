//! A worker recognises a tool list that it has translated before. No client can tell.

use serde_json::json;
use support::{Call, Client, EnvoyConfig, Gateway, Response, rpc};

use crate::fixtures::{LATEST, param_headers, region_server};

const TOOLS: &str = r#"[{"name":"query","inputSchema":{"properties":{"any":true,"region":{"type":"string","x-mcp-header":"Region"}}}}]"#;
const ID_FIRST: &str = r#"{"jsonrpc":"2.0","id":ID,"result":RESULT}"#;
const ID_LAST: &str = r#"{"result":RESULT,"jsonrpc":"2.0","id":ID}"#;

fn gateway() -> Gateway {
    let server = region_server().on("tools/list", Call::hold);
    Gateway::shared(EnvoyConfig::new().workers(1), server.handler())
}

fn modern_list(frame: &str, id: &str, tools: &str) -> String {
    let result = format!(r#"{{"resultType":"complete","tools":{tools},"cacheScope":"private"}}"#);
    frame.replace("ID", id).replace("RESULT", &result)
}

fn legacy_list(frame: &str, id: &str, tools: &str) -> String {
    let result = format!(r#"{{"tools":{}}}"#, tools.replace("true", "{}"));
    frame.replace("ID", id).replace("RESULT", &result)
}

fn list(gateway: &Gateway, client: &Client, id: &str, reply: impl FnOnce(Call)) -> Response {
    let request = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list"}}"#);
    let connection = client.post(request).start();
    reply(gateway.upstream.next_held());
    connection.response().finish()
}

#[test]
fn each_caller_gets_the_list_under_its_own_id_and_learns_from_it() {
    for (frame, is_stream) in [(ID_FIRST, false), (ID_LAST, false), (ID_LAST, true)] {
        let gateway = gateway();
        for (caller, id) in ["1", "20", r#""three""#, "4"].into_iter().enumerate() {
            let session = gateway.with_header("authorization", caller.to_string()).session(LATEST);
            let sent = modern_list(frame, id, TOOLS);
            let response = list(&gateway, &session, id, |call| match is_stream {
                true => {
                    let stream = call.sse();
                    stream.event(&sent);
                    stream.end();
                }
                false => call.reply_json(200, &sent),
            });
            let expected = legacy_list(frame, id, TOOLS);
            assert!(response.text().contains(&expected), "{response:?}");
            assert_eq!(response.message(), expected.parse::<serde_json::Value>().unwrap());

            session.post(rpc::tool_call(1, "query", json!({"region": "eu"}))).send().result();
            assert_eq!(param_headers(&gateway.upstream.last("tools/call")), ["region: eu"]);
            assert_eq!(gateway.upstream.received("tools/list").len(), caller + 1);
        }
    }
}

#[test]
fn a_response_that_differs_in_one_byte_is_read_for_itself() {
    let gateway = gateway();
    let session = gateway.session(LATEST);
    let answered_with = |id, tools: &str| {
        list(&gateway, &session, "1", |call| call.reply_json(200, modern_list(ID_FIRST, id, tools)))
    };
    // The first two make the worker keep the list.
    for tools in [TOOLS, TOOLS, TOOLS, &TOOLS.replace("any", "and"), TOOLS, TOOLS] {
        assert_eq!(answered_with("1", tools).text(), legacy_list(ID_FIRST, "1", tools));
    }
    let message = answered_with("2", TOOLS).expect_error(200, -32603);
    assert!(message.contains("another request"), "{message}");
    let message = answered_with("1", &TOOLS.replace("true", "trux")).expect_error(200, -32603);
    assert!(message.contains("not valid JSON"), "{message}");
}
