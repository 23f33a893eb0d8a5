//! Notifications in unusual places, and the ids of the events that carry them.

use std::collections::HashSet;

use serde_json::json;
use support::{Call, LegacyServer, rpc};

use crate::fixtures::{
    LATEST, TOOLS_CHANGED, discover, listening_server, modern_echo, notifying_legacy_server,
    serving, signed_in,
};

#[test]
fn a_list_change_on_a_calls_stream_reaches_the_open_listen() {
    let server = notifying_legacy_server().on("tools/call", |call| {
        let stream = call.sse();
        stream.event(rpc::notification(TOOLS_CHANGED, json!({})));
        stream.result(rpc::text_result("done"));
    });
    let gateway = serving(server.handler());
    let client = signed_in(&gateway);
    discover(&client).send().result();
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let listen = client.post_modern(rpc::request("listen", "subscriptions/listen", filter)).start();
    let get = gateway.upstream.next_held().sse();
    get.write(": open\n\n");
    let mut listen = listen.response();
    assert_eq!(listen.next_message()["method"], "notifications/subscriptions/acknowledged");

    let response = modern_echo(&client).send();
    assert_eq!(response.messages().len(), 1, "{response:?}");
    let change = listen.next_message();
    assert_eq!(change["method"], TOOLS_CHANGED);
    assert_eq!(change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "listen");
}

#[test]
fn a_batch_in_one_event_is_read() {
    let server = LegacyServer::new().revision("2025-03-26").on("tools/call", |call| {
        let params =
            json!({"progressToken": call.params()["_meta"]["progressToken"], "progress": 1});
        let batch = json!([
            rpc::notification("notifications/progress", params),
            call.result_message(rpc::text_result("done"))
        ]);
        let stream = call.sse();
        stream.event(batch);
        stream.end();
    });
    let gateway = serving(server.handler());
    let params = json!({"name": "echo", "_meta": {"progressToken": "token"}});
    let response = gateway.post_modern(rpc::request(1, "tools/call", params)).send();

    assert_eq!(response.result()["content"][0]["text"], "done");
    assert_eq!(response.messages()[0]["params"], json!({"progressToken": "token", "progress": 1}));
}

#[test]
fn a_batch_as_a_json_reply_is_read() {
    let server = LegacyServer::new().revision("2025-03-26").on("tools/call", |call| {
        let batch = json!([call.result_message(rpc::text_result("done"))]);
        call.reply_json(200, batch);
    });
    let gateway = serving(server.handler());
    assert_eq!(modern_echo(&gateway).send().result()["content"][0]["text"], "done");
}

#[test]
fn event_ids_are_unique_across_the_gets_of_a_session() {
    let gateway = serving(listening_server().on("subscriptions/listen", Call::hold).handler());
    for revision in ["2025-06-18", LATEST] {
        let session = gateway.session(revision);
        let mut seen = HashSet::new();
        for _ in 0..3 {
            let get = session.get().start();
            let listen = gateway.upstream.next_held().acknowledge_listen();
            listen.event(rpc::notification(TOOLS_CHANGED, json!({})));
            let mut get = get.response();
            assert_eq!(get.next_message()["method"], TOOLS_CHANGED);

            let ids: Vec<_> = get.events().into_iter().filter_map(|event| event.id).collect();
            // An older client reopens its GET only after an id.
            assert!(revision == LATEST || !ids.is_empty(), "{get:?}");
            for id in ids {
                assert!(seen.insert(id), "an id of {seen:?} is repeated in {get:?}");
            }
        }
    }
}
