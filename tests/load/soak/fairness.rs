//! One caller takes all that it can under the default limits, and another must still be served.

use std::time::Instant;

use driver::Caller;
use serde_json::json;
use support::filters::rbac_allowing;
use support::{Call, Connection, Gateway, Mode, rpc, wait_until};

use crate::gauges::{self, check_all_freed};
use crate::peers::{self, LATEST, LISTEN, OLDER, caller, has_text, sized_call};
use crate::report::Report;

pub fn padded_subscribes(mode: Mode, report: &mut Report) {
    const SUBSCRIBES: usize = 40;
    const RESULT_BYTES: usize = 40_000;
    let server = peers::sizing_server().on(LISTEN, |call| drop(call.acknowledge_listen()));
    let gateway = Gateway::dedicated(peers::config(mode, json!({})).workers(1), server.handler());
    let greedy = caller(&gateway, "greedy").session(OLDER);
    // Each size is tried until it is refused, so that the smaller ones fill what is left.
    let mut padding = 15_000_000;
    let (mut parked, mut parked_bytes) = (Vec::new(), 0);
    while parked.len() < SUBSCRIBES && padding > 0 {
        let params =
            json!({"uri": format!("test://{}", parked.len()), "padding": "x".repeat(padding)});
        let post = greedy.post(rpc::request(parked.len(), "resources/subscribe", params));
        match post.start().try_response().filter(|post| post.is_sse()) {
            Some(post) => {
                parked.push(post);
                parked_bytes += padding;
            }
            None => padding /= 2,
        }
        gateway.upstream.take_requests();
    }
    let other = caller(&gateway, "other").session(LATEST);
    let response = other.post(sized_call(1, "text", 0, RESULT_BYTES)).send();
    report.check(
        format!(
            "With {} subscribes of {} MB in all parked, another caller's 40 KB result got {}",
            parked.len(),
            parked_bytes / 1_000_000,
            response.status
        ),
        format!("{SUBSCRIBES}, and its result"),
        parked.len() == SUBSCRIBES && has_text(&response, RESULT_BYTES),
    );
    drop(parked);
    check_all_freed(report, &gateway.envoy, &[gauges::SUBSCRIPTIONS, gauges::BUFFERED_BYTES]);
}

pub fn unauthorized_uploads(mode: Mode, report: &mut Report) {
    const UPLOADS: usize = 5400;
    let config = peers::config(mode, json!({})).filter_after(&rbac_allowing("good"));
    let gateway = Gateway::dedicated(config, peers::sizing_server().handler());
    let good = caller(&gateway, "good").session(LATEST);
    let park = |number: usize| {
        let client = caller(&gateway, &format!("made-up-{number}"));
        let request = client.post(sized_call(1, "text", 45_000, 0)).to_bytes();
        let mut connection = Connection::open(gateway.port);
        connection.write(&request[..request.len() - 1]);
        connection
    };
    let parked: Vec<_> = (0..UPLOADS).map(park).collect();
    wait_until("the budget to be full", || gateway.envoy.stat("mcp_bridge.refusals") > 0);
    let response = good.post(sized_call(1, "text", 100_000, 1)).send();
    report.check(
        format!(
            "With {UPLOADS} uploads parked under made-up tokens, a call of 100 KB got {}",
            response.status
        ),
        "its result",
        has_text(&response, 1),
    );
    drop(parked);
    check_all_freed(report, &gateway.envoy, &[gauges::BUFFERED_BYTES]);
}

pub fn held_calls_left_behind(mode: Mode, report: &mut Report) {
    /// The defaults of `max_held_calls` and `max_held_calls_per_session`.
    const MOST: usize = 4096;
    const MOST_IN_A_SESSION: usize = 32;
    let gateway =
        Gateway::dedicated(peers::config(mode, json!({})), peers::modern_server().handler());
    let open = |name| caller(&gateway, name).session_with(LATEST, json!({"roots": {}}));
    let mut sessions: Vec<_> = (0..=MOST / MOST_IN_A_SESSION).map(|_| open("greedy")).collect();
    let mut connection = Caller::connect(gateway.port);
    for session in &sessions {
        for id in 0..MOST_IN_A_SESSION {
            connection.call(&session.post(rpc::tool_call(id, "ask", json!({}))).to_bytes());
        }
    }
    let left_behind = gateway.envoy.stat(gauges::HELD_CALLS);

    let other = open("other");
    let is_asked = other.post(peers::call("ask")).send().message()["method"] == "roots/list";
    let outcome = if is_asked { "was asked for its input" } else { "was refused" };
    report.check(
        format!("With {left_behind} calls left waiting by one caller, another {outcome}"),
        format!("{MOST}, and asked"),
        left_behind == MOST as u64 && is_asked,
    );
    sessions.push(other);
    sessions.iter().for_each(|session| drop(session.delete()));
    check_all_freed(report, &gateway.envoy, &[gauges::HELD_CALLS]);
}

pub fn long_stream(mode: Mode, report: &mut Report) {
    const NOTIFICATIONS: usize = 10_000;
    let server = peers::modern_server().on(LISTEN, Call::hold);
    let gateway = Gateway::dedicated(peers::config(mode, json!({})), server.handler());
    let get = gateway.session(OLDER).get().start();
    let listen = gateway.upstream.next_held().acknowledge_listen();
    let mut get = get.response();
    let meta = json!({"io.modelcontextprotocol/subscriptionId": listen.id()});
    let params = json!({"padding": "x".repeat(4096), "_meta": meta});
    let notification = rpc::notification("notifications/tools/list_changed", params).to_string();

    let start = Instant::now();
    let delivered = std::thread::scope(|scope| {
        scope.spawn(|| (0..NOTIFICATIONS).all(|_| listen.event(&notification)));
        let events = std::iter::from_fn(|| get.next_event());
        events.filter_map(|event| event.message()).take(NOTIFICATIONS).count()
    });
    let seconds = start.elapsed().as_secs_f64();
    report.check(
        format!("One GET carried {delivered} of {NOTIFICATIONS} notifications of 4 KB, in {seconds:.1} s"),
        "all",
        delivered == NOTIFICATIONS,
    );
    drop(get);
    check_all_freed(report, &gateway.envoy, &[gauges::STREAMS]);
}
