//! Every legacy SDK release against the tasks of the TypeScript 2.6.0 server.

use serde_json::json;
use support::sdk::{Client, ConnectOptions, Release, Server, ServerKind, report_of, text_of};
use support::{Envoy, EnvoyConfig};

#[test]
fn every_legacy_release_sees_a_task_as_a_slow_call() {
    let server = Server::start(ServerKind::TasksTs);
    let envoy = Envoy::start(EnvoyConfig::new().upstream(server.port()));
    for release in Release::LEGACY {
        println!("{release}");
        let mut options = ConnectOptions::new(&envoy.url("/mcp")).sampling("Hello.");
        if release.knows_elicitation() {
            options = options.eliciting(json!({"name": "Ada"}));
        }
        let client = &mut Client::connect(release, &options);
        gets_results_and_errors(client);
        answers_input_requests(client, release);
        hears_progress_and_cancels(client, &format!("{release} cancels"));
        departs(Client::connect(release, &options), client, &format!("{release} departs"));
    }
    envoy.wait_for_stat("mcp_bridge.held_calls", 0);
}

fn gets_results_and_errors(client: &mut Client) {
    assert_eq!(text_of(&client.call_tool("slow", json!({}))), "from a task");
    assert_eq!(text_of(&client.call_tool("either", json!({}))), "direct");
    let error = client.try_call_tool("fail", json!({})).unwrap_err();
    assert!(error.code == Some(-32050) && error.message.contains("Out of paper"), "{error:?}");
}

fn answers_input_requests(client: &mut Client, release: Release) {
    let messages = json!([{"role": "user", "content": {"type": "text", "text": "Greet me."}}]);
    let params = json!({"messages": messages, "maxTokens": 10});
    let mut requests = json!({"sample": {"method": "sampling/createMessage", "params": params}});
    if release.knows_elicitation() {
        let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        let params = json!({"message": "Your name?", "requestedSchema": schema});
        requests["name"] = json!({"method": "elicitation/create", "params": params});
    }
    let answers = report_of(&client.call_tool("ask", json!({"requests": requests})));
    assert_eq!(answers["sample"]["content"]["text"], "Hello.");
    assert_eq!(
        answers["name"]["content"]["name"] == "Ada",
        release.knows_elicitation(),
        "{answers}"
    );
}

fn hears_progress_and_cancels(client: &mut Client, key: &str) {
    let call = client.start_tool_with_progress("wait", json!({"key": key}));
    let progress = [(); 2].map(|()| client.wait_for_progress(call)["progress"].as_f64().unwrap());
    assert!(progress[0] < progress[1], "{progress:?}");
    // Other calls go on between the polls.
    client.wait_for_wait_status(key, "waiting");
    client.cancel(call);
    client.wait_for_wait_status(key, "aborted");
    assert!(client.finish(call).is_err());
}

fn departs(mut leaver: Client, observer: &mut Client, key: &str) {
    let call = leaver.start_tool_with_progress("wait", json!({"key": key}));
    // By now the bridge knows the task's id.
    leaver.wait_for_progress(call);
    drop(leaver);
    observer.wait_for_wait_status(key, "aborted");
}
