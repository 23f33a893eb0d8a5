//! Envoy gets a new configuration while clients are at work.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, thread};

use serde_json::{Value, json};
use support::{EnvoyConfig, Gateway, LISTENER_PORT, LegacyServer, free_port, rpc, wait_until};

use crate::fixtures::*;

const GENERATIONS: usize = 3;
/// Longer than a reload takes, and short enough to wait for.
const UPSTREAM_SESSION_IDLE_MS: u64 = 4000;

/// A folder of xDS files, which Envoy watches.
struct ControlPlane {
    folder: PathBuf,
    port: u16,
    /// The bridge's filters come as extension configs, as in Istio, and not inside the listener.
    uses_ecds: bool,
}

impl ControlPlane {
    fn new(uses_ecds: bool) -> Self {
        let port = free_port();
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("xds-{port}"));
        fs::create_dir_all(&folder).unwrap();
        let control_plane = Self { folder, port, uses_ecds };
        control_plane.publish(0);
        control_plane
    }

    fn source(&self, name: &str) -> Value {
        json!({"path_config_source": {"path": self.folder.join(format!("{name}.json"))}})
    }

    fn bootstrap(&self) -> EnvoyConfig {
        EnvoyConfig::new().port(LISTENER_PORT, self.port).edit(|bootstrap| {
            bootstrap["node"] = json!({"id": "test", "cluster": "test"});
            bootstrap["static_resources"]["listeners"] = json!([]);
            bootstrap["dynamic_resources"]["lds_config"] = self.source("listener");
        })
    }

    /// Each generation renames a marker server in the stats. Number [`GENERATIONS`] also starts new VMs, as a new module does.
    fn publish(&self, generation: usize) {
        let servers = json!([{"name": "kept", "path": "/mcp"}, {"name": format!("g{generation}"), "path": "/marker/mcp"}]);
        let limits = json!({"upstream_session_idle_ms": UPSTREAM_SESSION_IDLE_MS});
        let settings = json!({"servers": servers, "limits": limits});
        let config = EnvoyConfig::new().bridge(settings).edit_plugins(|plugin| {
            let is_new_build = generation >= GENERATIONS;
            plugin["vm_config"]["environment_variables"] =
                json!({"key_values": {"BUILD": is_new_build.to_string()}});
        });
        let config = config.edit_filters(|filters| {
            for filter in filters.iter_mut().filter(|filter| self.uses_ecds && filter["typed_config"]["config"].is_object()) {
                let name = filter["name"].as_str().unwrap().to_owned();
                let discovery = json!({"config_source": self.source(&name), "type_urls": [filter["typed_config"]["@type"]]});
                let extension = std::mem::replace(filter, json!({"name": name, "config_discovery": discovery}));
                self.write(&name, "core.v3.TypedExtensionConfig", extension);
            }
        });
        let mut listener = config.bootstrap()["static_resources"]["listeners"][0].clone();
        listener["address"]["socket_address"]["port_value"] = json!(self.port);
        self.write("listener", "listener.v3.Listener", listener);
    }

    /// Envoy notices a file only when it is renamed into place.
    fn write(&self, name: &str, kind: &str, mut resource: Value) {
        resource["@type"] = json!(format!("type.googleapis.com/envoy.config.{kind}"));
        let draft = self.folder.join("draft");
        fs::write(&draft, json!({"resources": [resource]}).to_string()).unwrap();
        fs::rename(draft, self.folder.join(format!("{name}.json"))).unwrap();
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Stops the load also when the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn reload_under_load(gateway: &Gateway, control_plane: &ControlPlane) {
    let (stopped, calls) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stopped);
        for _ in 0..3 {
            scope.spawn(|| {
                let session = bridged_session(gateway);
                while !stopped.load(Ordering::Relaxed) {
                    assert_echoed(&session.post(echo_call()).send());
                    calls.fetch_add(1, Ordering::Relaxed);
                    thread::sleep(std::time::Duration::from_millis(5));
                }
            });
        }
        for generation in 0..=GENERATIONS {
            control_plane.publish(generation);
            wait_until("the new configuration to serve", || {
                bridged_session(&gateway.at("/marker/mcp"));
                gateway.envoy.stat(&format!("mcp_bridge.sessions_opened.server.g{generation}")) > 0
            });
            let target = calls.load(Ordering::Relaxed) + 30;
            wait_until("calls under the new configuration", || {
                calls.load(Ordering::Relaxed) >= target
            });
        }
    });
}

fn assert_reloads_lose_nothing(control_plane: ControlPlane) {
    let gateway = Gateway::dedicated(control_plane.bootstrap(), interactive_server().handler());
    let deleted = gateway.session(LATEST);
    assert_eq!(deleted.delete().status, 200);
    let session = eliciting_session(&gateway);
    session.call("logging/setLevel", json!({"level": "error"})).result();
    let mut stream = session.get().open();
    let asking = session.post(rpc::tool_call(1, "ask", json!({}))).start();
    let question = stream.next_message();
    let waiting = session.post(rpc::tool_call(2, "wait", json!({}))).start();
    let held = gateway.upstream.next_held();

    reload_under_load(&gateway, &control_plane);

    held.complete(rpc::text_result("slow"));
    assert_eq!(waiting.response().finish().result(), rpc::text_result("slow"));
    assert_eq!(session.post(answer(&question, "before")).send().status, 202);
    assert_eq!(asking.response().finish().result(), rpc::text_result("before"));
    let asking = session.post(rpc::tool_call(3, "ask", json!({}))).start();
    assert_eq!(session.post(answer(&stream.next_message(), "after")).send().status, 202);
    assert_eq!(asking.response().finish().result(), rpc::text_result("after"));
    assert_eq!(gateway.upstream.last("tools/call").meta("logLevel"), "error");
    assert_eq!(deleted.post(echo_call()).send().status, 404);
}

#[test]
fn a_new_listener_loses_no_session_and_no_request() {
    assert_reloads_lose_nothing(ControlPlane::new(false));
}

#[test]
fn a_new_extension_config_loses_no_session_and_no_request() {
    assert_reloads_lose_nothing(ControlPlane::new(true));
}

/// Callers open sessions under each configuration and leave. One more keeps calling throughout.
fn assert_idle_upstream_sessions_are_deleted(control_plane: ControlPlane) {
    // An old listener's VMs then end long before the sessions that they opened are idle.
    let config = control_plane.bootstrap().args(&["--drain-time-s", "1"]);
    let gateway = Gateway::dedicated(config, LegacyServer::new().handler());
    let sessions_in = |kind| -> BTreeSet<_> {
        let requests = gateway.upstream.received(kind);
        requests
            .iter()
            // A caller's first call goes with no session, and is refused.
            .filter_map(|request| request.header("mcp-session-id").map(str::to_owned))
            .collect()
    };
    let call_as = |name: &str| {
        let caller = gateway.with_header("authorization", format!("Bearer {name}"));
        assert_echoed(&caller.post_modern(echo_call()).send());
    };
    for generation in 0..=GENERATIONS {
        control_plane.publish(generation);
        wait_until("the new configuration to serve", || {
            call_as("steady");
            initialize(&gateway.at("/marker/mcp"));
            gateway.envoy.stat(&format!("mcp_bridge.requests.server.g{generation}")) > 0
        });
        (0..4).for_each(|number| call_as(&format!("{generation}-{number}")));
    }
    call_as("steady");
    let used = sessions_in("tools/call");
    assert_eq!(used.len(), 4 * (GENERATIONS + 1) + 1, "a reload lost the steady caller's session");

    // This last configuration sees no request at all.
    control_plane.publish(GENERATIONS + 1);
    wait_until("a DELETE of every session", || sessions_in("DELETE") == used);
    assert_eq!(gateway.upstream.received("DELETE").len(), used.len());
}

#[test]
fn idle_upstream_sessions_are_deleted_after_new_listeners() {
    assert_idle_upstream_sessions_are_deleted(ControlPlane::new(false));
}

#[test]
fn idle_upstream_sessions_are_deleted_after_new_extension_configs() {
    assert_idle_upstream_sessions_are_deleted(ControlPlane::new(true));
}
