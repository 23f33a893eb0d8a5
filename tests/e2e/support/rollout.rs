//! A real server of each era behind one route, as in a canary or a rolling update.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::sdk::{self, ConnectOptions, Era, Release, Server, ServerKind};
use crate::{Client, Envoy, EnvoyConfig, Response, rpc, wait_until};

/// It leads to a cluster of each era, by weight.
pub const WEIGHTED: &str = "/weighted/mcp";
/// It leads to one cluster, with a pod of each era.
pub const PODS: &str = "/pods/mcp";

const TOOL: &str = "read_records";

pub struct Rollout {
    pub envoy: Envoy,
    /// The legacy one and the modern-only one. Neither keeps sessions.
    servers: Mutex<[Server; 2]>,
    /// Each call has a number of its own as its argument.
    calls: AtomicI64,
    failures: Mutex<Vec<String>>,
}

#[derive(Debug)]
pub struct Tally {
    pub calls: usize,
    pub failures: Vec<String>,
    pub run_twice: usize,
    /// On the legacy server and on the modern one.
    pub runs: [usize; 2],
}

/// It begins with 30% of the weight on the modern server.
pub fn start_envoy(config: EnvoyConfig, [old, new]: [u16; 2]) -> Envoy {
    let clusters = json!([{"name": "old", "weight": 70}, {"name": "new", "weight": 30}]);
    let split = json!({"runtime_key_prefix": "rollout", "clusters": clusters});
    let route = |path, action| json!({"match": {"path": path}, "route": action}).to_string();
    let config = config
        .cluster("old", old)
        .cluster("new", new)
        .cluster("pods", old)
        .route(&route(WEIGHTED, json!({"weighted_clusters": split, "timeout": "0s"})))
        .route(&route(PODS, json!({"cluster": "pods", "timeout": "0s"})))
        .edit(|bootstrap| {
            let clusters = bootstrap["static_resources"]["clusters"].as_array_mut().unwrap();
            let pods = "/load_assignment/endpoints/0/lb_endpoints";
            let new_pod = clusters[clusters.len() - 2].pointer(pods).unwrap()[0].clone();
            let cluster = clusters.last_mut().unwrap();
            cluster["type"] = json!("STATIC");
            cluster.pointer_mut(pods).unwrap().as_array_mut().unwrap().push(new_pod);
            let layers = &mut bootstrap["layered_runtime"]["layers"];
            let mut all = layers.as_array().cloned().unwrap_or_default();
            all.push(json!({"name": "admin", "admin_layer": {}}));
            *layers = all.into();
        });
    Envoy::start(config)
}

pub fn set_modern_weight(envoy: &Envoy, percent: usize) {
    let old = 100 - percent;
    let path = format!("/runtime_modify?rollout.old={old}&rollout.new={percent}");
    assert_eq!(envoy.admin_client().at(&path).request("POST").body("").send().status, 200);
}

impl Rollout {
    pub fn start(config: EnvoyConfig) -> Self {
        let servers = [Era::LegacyStateless, Era::ModernOnly]
            .map(|era| Server::start(ServerKind::RecordingTs(era)));
        let envoy = start_envoy(config, servers.each_ref().map(Server::port));
        Self {
            envoy,
            servers: Mutex::new(servers),
            calls: AtomicI64::new(0),
            failures: Mutex::default(),
        }
    }

    /// A client with no SDK, which connects and makes `calls` calls.
    pub fn run_raw_client(&self, client: &Client, is_modern: bool, calls: usize) {
        let mut client = client.clone();
        if !is_modern {
            let opened = client.follow(|own| own.post(rpc::initialize("2025-11-25", json!({}))));
            self.note_response(&opened);
            client = client.with_header("mcp-protocol-version", "2025-11-25");
            if let Some(id) = opened.header("mcp-session-id") {
                client = client.with_header("mcp-session-id", id);
            }
        }
        for _ in 0..calls {
            let number = self.calls.fetch_add(1, Ordering::Relaxed);
            let call = rpc::tool_call(1, TOOL, json!({"tenant": number}));
            self.note_response(&client.follow(|own| match is_modern {
                true => {
                    own.post_modern(call.clone()).header("mcp-param-tenant", number.to_string())
                }
                false => own.post(&call),
            }));
        }
    }

    /// The official clients of both eras make calls while the modern server's weight takes each of
    /// `weights`, for `calls_at_each` calls.
    pub fn move_under_sdk_clients(&self, weights: &[usize], calls_at_each: i64) {
        let url = self.envoy.url(WEIGHTED);
        let legacy = [Release::Ts("1.32.3"), Release::Py("1.30.0")];
        let pinned = legacy.into_iter().chain(Release::MODERN).map(|release| (release, false));
        let releases = pinned.chain(Release::MODERN.map(|release| (release, true)));
        set_modern_weight(&self.envoy, weights[0]);
        let is_over = AtomicBool::new(false);
        let clients: Vec<_> = releases
            .map(|(release, is_auto)| {
                let options = ConnectOptions::new(&url);
                let options = if is_auto { options.dual_era() } else { options };
                (sdk::Client::connect(release, &options), options)
            })
            .collect();
        thread::scope(|scope| {
            for (client, options) in clients {
                let is_over = &is_over;
                scope.spawn(move || self.run_sdk_client(client, &options, is_over));
            }
            let mover = scope.spawn(|| {
                for &weight in weights {
                    set_modern_weight(&self.envoy, weight);
                    for _ in 0..calls_at_each {
                        let so_far = self.calls.load(Ordering::Relaxed);
                        wait_until("a call", || self.calls.load(Ordering::Relaxed) > so_far);
                    }
                }
            });
            let moved = mover.join();
            is_over.store(true, Ordering::Relaxed);
            moved.unwrap();
        });
    }

    /// It connects anew every few calls, so that each weight meets handshakes too.
    fn run_sdk_client(
        &self,
        mut client: sdk::Client,
        options: &ConnectOptions,
        is_over: &AtomicBool,
    ) {
        while !is_over.load(Ordering::Relaxed) {
            let mut outcomes = vec![client.try_request("tools/list", json!({}))];
            for _ in 0..8 {
                let number = self.calls.fetch_add(1, Ordering::Relaxed);
                outcomes.push(client.try_call_tool(TOOL, json!({"tenant": number})));
            }
            outcomes.push(client.try_request("terminate", json!({})));
            outcomes.push(client.connect_anew(options).map(|()| Value::Null));
            let failed = outcomes.iter().filter(|own| own.as_ref().map_or(true, is_error_result));
            self.failures.lock().unwrap().extend(failed.map(|own| format!("{own:?}")));
        }
    }

    fn note_response(&self, response: &Response) {
        let has_result = response.status == 200
            && response.message().get("result").is_some_and(Value::is_object);
        if !has_result || is_error_result(&response.result()) {
            self.failures.lock().unwrap().push(format!("{response:?}"));
        }
    }

    /// What has happened since the last tally.
    pub fn tally(&self) -> Tally {
        let mut times = BTreeMap::<String, usize>::new();
        let runs = self.servers.lock().unwrap().each_ref().map(|server| {
            let taken = Client::new(server.port()).at("/take-runs").request("POST").body("").send();
            let runs = taken.json().as_array().unwrap().clone();
            for run in &runs {
                *times.entry(run["arguments"]["tenant"].to_string()).or_default() += 1;
            }
            runs.len()
        });
        Tally {
            calls: self.calls.swap(0, Ordering::Relaxed) as usize,
            failures: std::mem::take(&mut self.failures.lock().unwrap()),
            run_twice: times.values().filter(|&&count| count > 1).count(),
            runs,
        }
    }
}

fn is_error_result(result: &Value) -> bool {
    result["isError"] == true
}
