//! With a `principal`, that and not the token says whose a legacy server's session is.

use support::{Client, LegacyServer};

use crate::fixtures::*;

fn user(client: &Client, name: &str, token: &str) -> Client {
    with_token(client, token).with_header("x-user", name)
}

#[test]
fn a_session_survives_a_token_refresh() {
    let gateway = named("by-header", LegacyServer::new().handler());
    let before = session_used(&gateway.upstream, &user(&gateway, "alice", "old"));
    let after = session_used(&gateway.upstream, &user(&gateway, "alice", "new"));

    assert_eq!(before, after);
    assert_eq!(gateway.upstream.last("tools/call").header("authorization"), Some("Bearer new"));
}

#[test]
fn principals_with_one_token_have_a_session_each() {
    let gateway = named("by-header", LegacyServer::new().handler());
    let sessions = ["alice", "bob", "alice"]
        .map(|name| session_used(&gateway.upstream, &user(&gateway, name, "gateway")));

    assert_ne!(sessions[0], sessions[1]);
    assert_eq!(sessions[0], sessions[2]);
}

#[test]
fn callers_without_the_principal_share_nothing_whatever_their_token() {
    let gateway = named("by-header", LegacyServer::new().handler());
    let anonymous = with_token(&gateway, "gateway");

    assert_ne!(
        session_used(&gateway.upstream, &anonymous),
        session_used(&gateway.upstream, &anonymous)
    );
}
