//! Loading the filter: defaults, refused settings, and the flag that single mode needs.

use serde_json::json;
use support::{Envoy, EnvoyConfig, Gateway, Mode, ModernServer, rpc};

use crate::fixtures::LATEST;

#[test]
fn an_absent_configuration_means_working_defaults() {
    let config = EnvoyConfig::in_mode(Mode::Single).edit_plugins(|plugin| {
        plugin.as_object_mut().unwrap().remove("configuration");
    });
    let gateway = Gateway::dedicated(config, ModernServer::new().handler());
    let response = gateway.session(LATEST).call_tool("echo", json!({}));
    assert_eq!(response.result(), rpc::text_result("{}"));
}

#[test]
fn an_unknown_key_or_a_bad_value_stops_the_load_and_the_log_names_its_path() {
    let servers =
        json!([{"name": "a", "host": "a"}, {"name": "b", "host": "b", "callout": {"path": 7}}]);
    for (settings, path) in [
        (json!({"limits": {"max_bodybytes": 1}}), "limits.max_bodybytes"),
        (json!({"servers": servers}), "servers[1].callout.path"),
    ] {
        let Err(log) = Envoy::try_start(EnvoyConfig::new().bridge(settings.clone())) else {
            panic!("Envoy accepted {settings}");
        };
        assert!(log.contains(path), "{log}");
        assert!(!log.contains("panicked"), "{log}");
    }
}

#[test]
fn without_the_flag_a_request_gets_an_error_that_names_it() {
    const FLAG: &str = "allow_on_headers_stop_iteration";
    let config = EnvoyConfig::in_mode(Mode::Single).edit_plugins(|plugin| {
        assert!(plugin.as_object_mut().unwrap().remove(FLAG).is_some());
    });
    let gateway = Gateway::dedicated(config, ModernServer::new().handler());
    for message in [rpc::initialize(LATEST, json!({})), rpc::tool_call(1, "echo", json!({}))] {
        let response = gateway.post(message).send();
        assert_eq!(response.status, 500, "{response:?}");
        assert!(
            response.json()["error"]["message"].as_str().unwrap().contains(FLAG),
            "{response:?}"
        );
    }
    assert_eq!(
        gateway.at("/health").get().send().status,
        405,
        "other paths still reach the server"
    );
}
