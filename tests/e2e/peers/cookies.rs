//! Legacy servers whose sessions depend on cookies.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use support::{CookieJar, Gateway, LegacyServer};

use crate::fixtures::{assert_echoed, discover, modern_echo, serving, signed_in};

/// Three replicas behind a balancer that takes them in turn, unless its cookie names one.
fn balanced() -> Gateway {
    let replicas = [LegacyServer::new(), LegacyServer::new(), LegacyServer::new()];
    let turns = AtomicUsize::new(0);
    serving(move |call| {
        let mut cookies = call.header("cookie").unwrap_or_default().split("; ");
        if let Some(pinned) = cookies.find_map(|cookie| cookie.strip_prefix("replica=")) {
            let replica = &replicas[pinned.parse::<usize>().unwrap()];
            return replica.serve(call);
        }
        let turn = turns.fetch_add(1, Ordering::Relaxed) % replicas.len();
        replicas[turn]
            .serve(call.with_header("set-cookie", format!("replica={turn}; Path=/; HttpOnly")));
    })
}

/// A server whose cookie changes with each reply, as that of an AWS load balancer does.
fn rotating() -> Gateway {
    let (server, replies) = (LegacyServer::new(), AtomicUsize::new(0));
    serving(move |call| {
        let reply = replies.fetch_add(1, Ordering::Relaxed);
        server.serve(call.with_header("set-cookie", format!("AWSALB=value-{reply}; Path=/")));
    })
}

/// Connects and calls, sending back the latest cookies as a browser would.
#[track_caller]
fn assert_one_session_with_cookie_jar(gateway: &Gateway) {
    let mut jar = CookieJar::new(&signed_in(gateway));
    for request in [discover, modern_echo, modern_echo, modern_echo] {
        assert_eq!(jar.send(request).result()["resultType"], "complete");
    }
    let calls = gateway.upstream.received("tools/call");
    let sessions: HashSet<_> = calls.iter().map(|call| call.header("mcp-session-id")).collect();
    assert_eq!((calls.len(), sessions.len()), (3, 1), "{calls:#?}");
}

#[track_caller]
fn assert_one_session(gateway: &Gateway) {
    let handshakes = gateway.upstream.received("initialize");
    assert_eq!(handshakes.len(), 1, "{handshakes:#?}");
}

#[test]
fn a_client_that_keeps_no_cookies_stays_on_one_session() {
    for gateway in [balanced(), rotating()] {
        for _ in 0..4 {
            assert_echoed(&modern_echo(&signed_in(&gateway)).send().result());
        }
        assert_one_session(&gateway);
    }
}

#[test]
fn a_client_that_keeps_the_balancers_cookie_stays_on_one_session() {
    assert_one_session_with_cookie_jar(&balanced());
}

#[test]
fn a_client_that_keeps_a_changing_cookie_stays_on_one_session() {
    assert_one_session_with_cookie_jar(&rotating());
}

#[test]
fn an_anonymous_call_stays_on_the_replica_of_its_handshake() {
    let gateway = balanced();
    for _ in 0..3 {
        assert_echoed(&modern_echo(&gateway).send().result());
    }
}

#[test]
fn the_clients_own_cookie_goes_with_the_balancers_and_keeps_callers_apart() {
    let gateway = balanced();
    let sessions = ["user=ada", "user=grace"].map(|cookie| {
        assert_echoed(&modern_echo(&gateway.with_header("cookie", cookie)).send().result());
        let call = gateway.upstream.last("tools/call");
        assert!(call.header("cookie").unwrap().contains(cookie), "{call:?}");
        call.header("mcp-session-id").unwrap().to_owned()
    });
    assert_ne!(sessions[0], sessions[1]);
}
