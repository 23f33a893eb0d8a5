//! Requests with `Upgrade`, whose bodies never end.

use serde_json::json;
use support::{Call, Gateway, Request};

use crate::fixtures::*;

fn accepting_websockets() -> Gateway {
    let config = limited(json!({})).edit_manager(|manager| {
        manager["upgrade_configs"] = json!([{"upgrade_type": "websocket"}])
    });
    let mcp = server();
    Gateway::shared(config, move |call: Call| match call.path.as_str() {
        _ if call.headers.has("upgrade") => {
            call.write_raw(
                "HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
            );
        }
        "/tunnelled" => call.reply(200, "through the tunnel"),
        _ => mcp.serve(call),
    })
}

fn upgrading(request: Request) -> Request {
    request.header("connection", "upgrade").header("upgrade", "websocket")
}

#[test]
fn a_websocket_passes() {
    let gateway = accepting_websockets();
    let before_the_era_is_known = gateway.request("GET");
    let in_a_session = || gateway.session(LATEST).get();
    let at_the_sse_path = || gateway.at("/sse").get();
    let assert_passes = |get: Request| {
        let mut socket = upgrading(get).start();
        assert_eq!(socket.next_status(), 101);
        // The scripted server reads only HTTP, so that is what the tunnel carries.
        socket.write(gateway.at("/tunnelled").request("GET").to_bytes());
        assert_eq!(socket.response().finish().text(), "through the tunnel");
    };
    assert_passes(before_the_era_is_known);
    assert_passes(in_a_session());
    assert_passes(at_the_sse_path());
}

#[test]
fn a_post_with_an_upgrade_is_refused_at_once() {
    let gateway = accepting_websockets();
    let session = gateway.session(LATEST);
    let call = tool_call("text", 0, 1);
    for post in [gateway.post(&call), session.post(&call), gateway.post_modern(call)] {
        assert_eq!(upgrading(post.body("")).start().next_status(), 400);
    }
    assert!(gateway.upstream.requests().iter().all(|request| !request.headers.has("upgrade")));
}
