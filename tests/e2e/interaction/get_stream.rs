//! The GET stream, which the server sees as `subscriptions/listen`.

use serde_json::{Value, json};
use support::rpc::{self, LEGACY_REVISIONS, MODERN};
use support::{Call, Ending, EnvoyConfig, Response, Session, wait_until};

use crate::listeners::{acknowledge, close};
use crate::messages::{TOOLS_CHANGED, every_input};
use crate::rig::{LATEST, OLDER, Rig, STREAMS, open_get};

const LISTEN: &str = "subscriptions/listen";

#[test]
fn list_changes_arrive_with_no_trace_of_the_subscription() {
    let rig = Rig::new();
    for revision in LEGACY_REVISIONS {
        let (_session, mut stream) = rig.listening(revision);
        for list in ["tools", "prompts", "resources"] {
            rig.listeners.list_changed(list);
            let message = stream.next_message();
            assert_eq!(
                message["method"],
                format!("notifications/{list}/list_changed"),
                "{revision}"
            );
            assert_eq!(message.get("id"), None);
        }
        rig.listeners.close_all();
        stream.wait_for_end();

        assert_eq!(stream.messages().len(), 3, "{stream:?}");
        assert!(!stream.text().contains("io.modelcontextprotocol"), "{stream:?}");
        // Clients before 2025-11-25 report an event with empty data as an error.
        let has_empty_data = stream.events().iter().any(|event| event.data.as_deref() == Some(""));
        assert!(revision == LATEST || !has_empty_data, "{stream:?}");
    }
}

#[test]
fn the_listen_is_a_modern_request_with_the_credentials_of_the_get() {
    let rig = Rig::new();
    let session = rig.session(OLDER);
    let get = session.get().header("authorization", "Bearer get").header("last-event-id", "stale");
    assert_eq!(get.open().status, 200);

    let listen = rig.upstream.last(LISTEN);
    assert_eq!((listen.method.as_str(), listen.path.as_str()), ("POST", "/mcp"));
    assert_eq!(listen.header("authorization"), Some("Bearer get"));
    assert_eq!(listen.header("content-type"), Some("application/json"));
    assert_eq!(listen.header("content-length"), Some(listen.body.len().to_string().as_str()));
    assert!(listen.header("accept").unwrap().contains("application/json"), "{listen:?}");
    assert_eq!(listen.headers.names_from("mcp-"), ["mcp-method", "mcp-protocol-version"]);
    assert!(!listen.headers.has("last-event-id"), "{listen:?}");
    assert_eq!(listen.meta("protocolVersion"), MODERN);
}

#[test]
fn the_filter_asks_only_for_what_the_server_offers() {
    let rig = Rig::new();
    let changes = json!({"listChanged": true});
    for (capabilities, filter) in [
        (json!({"tools": changes, "prompts": {}}), json!({"toolsListChanged": true})),
        (
            json!({"tools": {"listChanged": false}, "prompts": changes, "resources": changes}),
            json!({"promptsListChanged": true, "resourcesListChanged": true}),
        ),
    ] {
        rig.serve(|server| server.capabilities(capabilities));
        let _open = rig.listening(OLDER);
        assert_eq!(rig.upstream.last(LISTEN).params()["notifications"], filter);
    }
}

#[test]
fn a_quiet_stream_is_kept_alive_with_comments() {
    let rig = Rig::hasty();
    let (_session, mut stream) = rig.listening("2024-11-05");
    let mut comments = 0;
    while comments < 4 {
        let event = stream.next_event().expect("an open stream");
        assert_eq!(event.message(), None);
        comments += event.comments.len();
    }
    rig.listeners.list_changed("tools");
    assert_eq!(stream.next_message()["method"], TOOLS_CHANGED);
}

#[test]
fn a_stream_that_the_server_closes_ends_so_that_the_client_reopens_it() {
    let rig = Rig::new();
    for revision in LEGACY_REVISIONS {
        let (session, mut stream) = rig.listening(revision);
        rig.listeners.close_all();
        let ending = stream.wait_for_end();
        if revision == LATEST {
            assert_eq!(ending, Ending::Clean);
        } else {
            assert_eq!(ending, Ending::Reset, "{revision}");
            assert!(stream.events().iter().any(|event| event.id.is_some()), "{stream:?}");
        }

        let mut reopened = open_get(&session);
        rig.listeners.list_changed("tools");
        assert_eq!(reopened.next_message()["method"], TOOLS_CHANGED);
    }
}

#[test]
fn a_server_that_crashes_frees_the_stream() {
    let rig = Rig::new();
    let (_session, mut stream) = rig.listening(LATEST);
    rig.envoy.wait_for_stat(STREAMS, 1);
    rig.listeners.reset_all();
    stream.wait_for_end();
    rig.envoy.wait_for_stat(STREAMS, 0);
}

#[test]
fn an_older_client_that_does_not_reopen_is_a_client_with_no_get() {
    let rig = Rig::new();
    let (session, mut stream) = rig.listening(OLDER);
    assert_eq!(
        rig.declared_upstream(&session),
        json!({"roots": {}, "sampling": {}, "elicitation": {}})
    );

    rig.listeners.close_all();
    stream.wait_for_end();
    wait_until("the capabilities to be withdrawn", || rig.declared_upstream(&session) == json!({}));

    let _reopened = open_get(&session);
    assert_eq!(rig.declared_upstream(&session)["sampling"], json!({}));
}

#[test]
fn a_new_get_replaces_the_old_one() {
    let rig = Rig::new();
    let (session, mut old) = rig.listening(OLDER);
    let mut new = open_get(&session);
    old.wait_for_end();
    rig.listeners.wait_for_open(1);
    rig.envoy.wait_for_stat(STREAMS, 1);

    rig.listeners.list_changed("tools");
    assert_eq!(new.next_message()["method"], TOOLS_CHANGED);
    assert!(rig.declared_upstream(&session).get("sampling").is_some());
}

#[test]
fn a_disconnect_or_a_delete_closes_the_listen() {
    let rig = Rig::new();
    drop(rig.listening(OLDER));
    rig.listeners.wait_for_open(0);

    let (session, mut stream) = rig.listening(LATEST);
    assert_eq!(session.delete().status, 200);
    stream.wait_for_end();
    rig.listeners.wait_for_open(0);
    assert_eq!(session.get().send().status, 404);
}

#[track_caller]
fn assert_not_allowed(response: &Response) {
    assert_eq!(response.status, 405, "{response:?}");
    assert!(response.body.is_empty() && !response.headers.has("content-type"), "{response:?}");
}

fn capabilities_of(session: &Session) -> Value {
    session.initialized.result()["capabilities"].take()
}

#[test]
fn a_server_with_nothing_to_notify_means_405() {
    let rig = Rig::new();
    rig.serve(|server| server.capabilities(json!({"tools": {}})));
    for revision in LEGACY_REVISIONS {
        assert_not_allowed(&rig.session(revision).get().send());
    }
    assert_eq!(rig.declared_upstream(&rig.session_with(OLDER, every_input())), json!({}));
}

#[test]
fn a_server_that_will_not_listen_means_405_and_never_a_short_200() {
    let rig = Rig::new();
    let refusals: [fn(Call); 5] = [
        |call| call.error(404, -32601, "Method not found"),
        |call| call.error(200, -32601, "Method not found"),
        |call| close(acknowledge(call, json!({}))),
        |call| call.sse().end(),
        |call| call.complete(json!({})),
    ];
    for refusal in refusals {
        rig.serve(|server| server.on(LISTEN, refusal));
        let session = rig.session_with(OLDER, every_input());
        assert_not_allowed(&session.get().send());
        assert_eq!(rig.declared_upstream(&session), json!({}));
    }
}

#[test]
fn a_challenge_to_the_listen_reaches_the_client() {
    let rig = Rig::new();
    rig.serve(|server| {
        server
            .on(LISTEN, |call| call.with_header("www-authenticate", "Bearer").reply(401, "expired"))
    });
    let response = rig.session(LATEST).get().send();
    assert_eq!((response.status, response.header("www-authenticate")), (401, Some("Bearer")));
    assert_eq!(response.text(), "expired");
}

#[test]
fn an_initialize_with_the_old_sessions_id_promises_what_the_first_did() {
    for rig in [Rig::new(), Rig::without_lua()] {
        let session = rig.session(LATEST);
        let again = session.post(rpc::initialize(LATEST, json!({}))).send();
        assert_eq!(again.result()["capabilities"], capabilities_of(&session));
    }
}

#[test]
fn an_initialize_with_the_old_sessions_id_gets_what_the_server_has_begun_to_offer() {
    let rig = Rig::with(EnvoyConfig::new().workers(1));
    rig.serve(|server| server.capabilities(json!({"tools": {}})));
    let session = rig.session(LATEST);
    rig.serve(|server| server);
    let again = session.post(rpc::initialize(LATEST, json!({}))).send();
    assert_eq!(again.result()["capabilities"]["tools"], json!({"listChanged": true}));
}

#[test]
fn a_damaged_session_id_is_no_sign_of_the_lua_helper() {
    let rig = Rig::without_lua();
    let client = rig.with_header("mcp-session-id", "mcpb1.damaged");
    let initialized = client.post(rpc::initialize(LATEST, json!({}))).send();
    assert_eq!(initialized.result()["capabilities"], capabilities_of(&rig.session(LATEST)));
}

#[test]
fn the_lua_helper_marks_no_call() {
    let report_mark = r#"{name: report_mark, typed_config: {
      '@type': type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua,
      default_source_code: {inline_string: 'function envoy_on_request(handle)
        local mark = handle:streamInfo():dynamicMetadata():get("mcp_bridge")
        handle:headers():add("x-marked", tostring(mark ~= nil)) end'}}}"#;
    let rig = Rig::with(EnvoyConfig::new().filter_after(report_mark));
    let (session, list) = (rig.session(LATEST), rpc::request(1, "tools/list", json!({})));
    session.post(list.clone()).send().result();
    rig.post_modern(list).send().result();
    let requests = rig.upstream.take_requests();
    let marks: Vec<_> = requests.iter().filter_map(|request| request.header("x-marked")).collect();
    assert_eq!(marks, ["true", "false", "false"], "initialize, a legacy call and a modern call");
}

#[test]
fn initialize_promises_notifications_only_with_the_lua_helper() {
    let promised = capabilities_of(&Rig::new().session(LATEST));
    assert_eq!(promised["tools"], json!({"listChanged": true}));
    assert_eq!(promised["resources"], json!({"listChanged": true, "subscribe": true}));

    let rig = Rig::without_lua();
    for revision in LEGACY_REVISIONS {
        let session = rig.session(revision);
        assert_not_allowed(&session.get().send());
        let promised = capabilities_of(&session);
        for list in ["tools", "prompts", "resources"] {
            assert!(
                promised[list].is_object() && promised[list]["listChanged"] != true,
                "{promised}"
            );
        }
        if promised["resources"]["subscribe"] == true {
            let params = json!({"uri": "test://a"});
            let mut stream =
                session.post(rpc::request(1, "resources/subscribe", params.clone())).open();
            assert_eq!(stream.next_message()["result"], json!({}));
            rig.listeners.updated(params.clone());
            assert_eq!(stream.next_message()["params"], params);
        }
    }
}
