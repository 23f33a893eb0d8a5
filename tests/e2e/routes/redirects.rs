//! After an internal redirect of a translated request, no untranslated answer reaches the client.

use support::{Call, LegacyServer, ModernServer, Response};

use crate::fixtures::*;

/// One is an MCP endpoint to the bridge, and one is not.
const TARGETS: [&str; 2] = ["/moved/mcp", "/moved"];

fn redirecting_calls(
    target: &'static str,
    handler: impl Fn(Call) + Send + Sync,
) -> impl Fn(Call) + Send + Sync {
    move |call| {
        if call.kind() != "tools/call" || call.path == target {
            return handler(call);
        }
        let location = format!("http://{}{target}", call.header("host").unwrap());
        call.with_header("location", location).reply(307, "");
    }
}

#[track_caller]
fn assert_names_the_policy(response: &Response) {
    assert_eq!(response.status, 500, "{response:?}");
    assert!(response.text().contains("internal_redirect_policy"), "{response:?}");
}

#[test]
fn a_legacy_clients_call_fails_clearly() {
    for target in TARGETS {
        let gateway = named("redirected", redirecting_calls(target, ModernServer::new().handler()));
        assert_names_the_policy(&gateway.session(LATEST).post(echo_call()).send());
    }
}

#[test]
fn a_modern_clients_call_fails_clearly() {
    for target in TARGETS {
        let gateway = named("redirected", redirecting_calls(target, LegacyServer::new().handler()));
        let client = with_token(&gateway, "a");
        discover(&client).result();
        assert_names_the_policy(&client.post_modern(echo_call()).send());
    }
}

#[test]
fn a_call_that_needs_no_translation_follows_the_redirect() {
    for target in TARGETS {
        let modern = named("redirected", redirecting_calls(target, ModernServer::new().handler()));
        assert_echoed(&modern.post_modern(echo_call()).send());
        let legacy = named("redirected", redirecting_calls(target, LegacyServer::new().handler()));
        assert_echoed(&legacy.session(LATEST).post(echo_call()).send());
    }
}
