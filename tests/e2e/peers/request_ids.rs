//! Servers that do not give an id back as they got it.

use serde_json::{Value, json};
use support::{Call, Gateway, LegacyServer, rpc};

use crate::fixtures::{LATEST, initialize_result, serving, signed_in};

fn rewriting_ids(rewrite: fn(&Value) -> Value) -> Gateway {
    let replying = |result: Value| {
        move |call: Call| {
            let message = json!({"jsonrpc": "2.0", "id": rewrite(call.id()), "result": result});
            call.reply_json(200, message);
        }
    };
    let server = LegacyServer::new()
        .on("initialize", replying(initialize_result(LATEST)))
        .on("ping", replying(json!({})))
        .on("tools/list", replying(json!({"tools": []})))
        .on("tools/call", replying(rpc::text_result("done")));
    serving(server.handler())
}

#[track_caller]
fn assert_replies_have_the_clients_ids(gateway: &Gateway) {
    let client = signed_in(gateway);
    for id in [json!("text"), json!(5)] {
        for method in ["server/discover", "tools/list", "tools/call"] {
            let response = client
                .post_modern(rpc::request(id.clone(), method, json!({"name": "echo"})))
                .send();
            assert_eq!(response.result()["resultType"], "complete", "{response:?}");
            assert_eq!(response.message()["id"], id);
        }
    }
}

#[test]
fn a_server_may_read_any_string_id_as_zero() {
    assert_replies_have_the_clients_ids(&rewriting_ids(|id| json!(id.as_i64().unwrap_or(0))));
}

#[test]
fn a_server_may_keep_ids_in_32_bits() {
    assert_replies_have_the_clients_ids(&rewriting_ids(
        |id| json!(id.as_i64().unwrap_or(0) as i32),
    ));
}

/// The TypeScript SDK matches a response by `Number(id)`, and the Python SDK by `int(id)`.
#[test]
fn a_server_may_give_a_number_back_as_a_string() {
    assert_replies_have_the_clients_ids(&rewriting_ids(|id| match id {
        Value::Number(number) => json!(number.to_string()),
        other => other.clone(),
    }));
}
