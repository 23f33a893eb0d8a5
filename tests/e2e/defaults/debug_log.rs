//! The debug log says why each request went as it did, and gives nothing of the caller's away.

use serde_json::json;
use support::{EnvoyConfig, Gateway, rpc};

use crate::fixtures::*;

#[test]
fn it_has_a_line_for_each_decision_and_no_credential_session_id_or_argument() {
    let gateway =
        Gateway::dedicated(EnvoyConfig::new().log_level("debug"), counting_server().handler());
    let client = with_token(&gateway, "secret-token");
    let call = rpc::tool_call(1, "count", json!({"note": "secret-argument"}));
    counted(client.follow(|client| client.post_modern(call.clone())));
    let session = client.session(LATEST);
    counted(session.post(&call).send());
    count(&gateway).send();

    for decision in [
        "evidence RefusedModern",
        "Modern goes Translated",
        "not run (session), so sent again by callout",
        "the session is the caller's",
        "Initialize goes AsItCame",
        "passed unread",
        "redirected",
    ] {
        gateway.envoy.wait_for_log(decision);
    }
    let log = gateway.envoy.log();
    for secret in ["secret-token", "secret-argument", "legacy-", "mcpb1-"] {
        assert!(!log.contains(secret), "the log has {secret}:\n{log}");
    }
}
