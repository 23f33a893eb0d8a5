//! Changes to the file of servers while the gateway runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use support::{Call, LegacyServer, ModernServer, Upstream, rpc};

use crate::command::{Gateway, assert_has};
use crate::servers::url_of;
use crate::servers_file::ServersFile;

/// Runs `call` again and again for as long as `change` takes.
pub fn under_load<T>(mut call: impl FnMut() + Send, change: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&is_done);
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                call();
                thread::sleep(Duration::from_millis(5));
            }
        });
        change()
    })
}

#[test]
fn a_save_takes_effect_and_the_other_servers_notice_nothing() {
    let server = ModernServer::new().capabilities(json!({"tools": {"listChanged": true}}));
    let server = server.on("subscriptions/listen", Call::hold).on("prompts/get", Call::hold);
    let (modern, legacy) =
        (Upstream::start(server.handler()), Upstream::start(LegacyServer::new().handler()));
    let added = Upstream::start(ModernServer::new().handler());
    let mut servers =
        json!({"new": {"url": url_of(&modern, "/")}, "old": {"url": url_of(&legacy, "/")}});
    let file = ServersFile::new(&servers);
    let gateway = Gateway::start(&mut file.command("run"));

    let session = gateway.client_of("new").session_with("2025-11-25", json!({"elicitation": {}}));
    let opening = session.get().start();
    let listen = modern.next_held().acknowledge_listen();
    let mut stream = opening.response();
    let open_call = session.post(rpc::request(1, "prompts/get", json!({"name": "slow"}))).start();
    let held = modern.next_held();
    let pinned = gateway.client_of("old").with_header("authorization", "Bearer own");
    let echo = rpc::tool_call(1, "echo", json!({}));
    let calls = || {
        session.call_tool("echo", json!({})).result();
        pinned.post_modern(echo.clone()).send().result();
    };
    let call_added = || gateway.client_of("added").post_modern(echo.clone()).send();

    under_load(calls, || {
        let start = Instant::now();
        servers["added"] = json!({"url": url_of(&added, "/"), "headers": {"x-key": "first"}});
        assert_has(&gateway.reload_after(|| file.save_by_rename(&servers)), "Reloaded");
        assert!(start.elapsed() < Duration::from_secs(10));
        call_added().result();
        assert_eq!(added.last("tools/call").header("x-key"), Some("first"));

        servers["added"]["headers"]["x-key"] = json!("second");
        gateway.reload_after(|| file.save_in_place(&servers));
        call_added().result();
        assert_eq!(added.last("tools/call").header("x-key"), Some("second"));

        let outcome = gateway.reload_after(|| file.save_in_place(&json!({"added": {}})));
        assert_has(&outcome, "the old config stays in force");
        assert_has(&outcome, "the entry \"added\"");
        call_added().result();

        servers["added"]["allowedTools"] = json!([]);
        gateway.reload_after(|| file.save_in_place(&servers));
        assert_eq!(call_added().status, 403);

        servers.as_object_mut().unwrap().remove("added");
        gateway.reload_after(|| file.save_by_rename(&servers));
        assert_eq!(call_added().status, 404);
    });

    assert_eq!(legacy.received("initialize").len(), 1, "the upstream session went on");
    let changed = "notifications/tools/list_changed";
    listen.event(rpc::notification(changed, json!({})));
    assert_eq!(stream.next_message()["method"], changed);

    // The call and the stream are older than the config that takes the answer.
    let form = json!({"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}});
    let question = json!({"name": {"method": "elicitation/create", "params": form}});
    held.result(json!({"resultType": "input_required", "inputRequests": question}));
    let asked = stream.next_message();
    let accepted =
        json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"action": "accept", "content": {}}});
    session.start_answer(session.post(accepted));
    modern.next_held().complete(json!({"messages": []}));
    assert_eq!(open_call.response().finish().result(), json!({"messages": []}));

    let successor = Upstream::start(LegacyServer::new().handler());
    servers["old"]["url"] = json!(url_of(&successor, "/"));
    gateway.reload_after(|| file.save_in_place(&servers));
    pinned.post_modern(echo).send().result();
    let old_call = legacy.last("tools/call");
    for request in successor.requests() {
        assert_ne!(request.header("mcp-session-id"), old_call.header("mcp-session-id"));
    }
}
