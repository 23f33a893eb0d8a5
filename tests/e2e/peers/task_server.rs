//! A scripted server whose tool `slow` runs only as a task, behind the bridge.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};
use support::{
    Call, Connection, EnvoyConfig, Gateway, ModernServer, Received, Session, rpc, wait_until,
};

use crate::fixtures::{ListeningClient, listening_server};

pub const TASKS: &str = "io.modelcontextprotocol/tasks";
pub const TASK_ID: &str = "task-1";
/// The id of the call that [`TaskServer::start_call`] makes.
pub const CALL_ID: u64 = 7;
/// The route adds this header, so a callout lacks it.
pub const ROUTE_HEADER: &str = "x-route";

struct Task {
    /// What `tasks/get` returns.
    state: Value,
    polled_at: Vec<Instant>,
}

/// It derefs to the [`Gateway`]. The task is `working` until the test sets another status.
pub struct TaskServer {
    gateway: Gateway,
    task: Arc<Mutex<Task>>,
}

pub fn config() -> EnvoyConfig {
    let header = json!([{"header": {"key": ROUTE_HEADER, "value": "yes"}}]);
    EnvoyConfig::new().edit_virtual_host(|host| host["request_headers_to_add"] = header)
}

impl TaskServer {
    pub fn new() -> Self {
        Self::behind(Gateway::shared(config(), drop))
    }

    /// With an Envoy of its own, whose stats can be read.
    pub fn with_limits(limits: Value) -> Self {
        Self::behind(Gateway::dedicated(config().bridge(json!({"limits": limits})), drop))
    }

    fn behind(gateway: Gateway) -> Self {
        let task = Task { state: Value::Null, polled_at: Vec::new() };
        let server = Self { gateway, task: Arc::new(Mutex::new(task)) };
        server.set_status("working", json!({}));
        server.serve(|server| server);
        server
    }

    /// Changes the server from the next request on.
    pub fn serve(&self, change: impl FnOnce(ModernServer) -> ModernServer) {
        self.upstream.set_handler(change(server(&self.task)).handler());
    }

    /// `details` are further members of the task, such as `result`.
    pub fn set_status(&self, status: &str, details: Value) {
        let mut state = json!({
            "taskId": TASK_ID,
            "status": status,
            "createdAt": "2026-07-28T00:00:00Z",
            "lastUpdatedAt": "2026-07-28T00:00:00Z",
            "ttlMs": null,
            "pollIntervalMs": 20,
        });
        state.as_object_mut().unwrap().extend(details.as_object().unwrap().clone());
        self.task.lock().unwrap().state = state;
    }

    pub fn complete(&self, text: &str) {
        let mut result = rpc::text_result(text);
        result["resultType"] = json!("complete");
        self.set_status("completed", json!({"result": result}));
    }

    pub fn polled_at(&self) -> Vec<Instant> {
        self.task.lock().unwrap().polled_at.clone()
    }

    /// Waits for `count` more polls.
    #[track_caller]
    pub fn wait_for_polls(&self, count: usize) {
        let total = self.polled_at().len() + count;
        wait_until(&format!("{total} polls"), || self.polled_at().len() >= total);
    }

    #[track_caller]
    pub fn connect(&self, revision: &str) -> ListeningClient {
        ListeningClient::connect(self, revision, json!({"elicitation": {}, "roots": {}}))
    }

    /// Calls `slow`, and returns once its task has been polled.
    #[track_caller]
    pub fn start_call(&self, session: &Session) -> Connection {
        let polls = self.polled_at().len();
        let post = session.post(slow_call()).start();
        wait_until("the first poll", || self.polled_at().len() > polls);
        post
    }
}

pub fn slow_call() -> Value {
    rpc::tool_call(CALL_ID, "slow", json!({"size": 3}))
}

/// The whole reply to [`slow_call`].
pub fn text_reply(text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": CALL_ID, "result": rpc::text_result(text)})
}

pub fn declares_tasks(request: &Received) -> bool {
    request.meta("clientCapabilities")["extensions"][TASKS].is_object()
}

pub fn refuse_for_lack_of(call: Call, capabilities: Value) {
    let data = json!({"requiredCapabilities": capabilities});
    call.reply_error(400, json!({"code": -32021, "message": "Missing capability", "data": data}));
}

/// The tool `either` makes a task whenever it may, and otherwise answers directly.
fn server(task: &Arc<Mutex<Task>>) -> ModernServer {
    let tools =
        ["slow", "either"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    let (created, polled) = (task.clone(), task.clone());
    let create = requiring_tasks(move |call| {
        let state = created.lock().unwrap().state.clone();
        let mut handle = json!({"resultType": "task", "status": "working"});
        for key in ["taskId", "createdAt", "lastUpdatedAt", "ttlMs", "pollIntervalMs"] {
            handle[key] = state[key].clone();
        }
        call.result(handle);
    });
    let get = move |call: Call| {
        let mut task = polled.lock().unwrap();
        task.polled_at.push(Instant::now());
        call.complete(task.state.clone());
    };
    listening_server()
        .capabilities(json!({"tools": {"listChanged": true}, "extensions": {TASKS: {}}}))
        .tools(json!(tools))
        .on("tools/call", move |call| {
            if call.params()["name"] == "either" && !declares_tasks(&call) {
                return call.complete(rpc::text_result("direct"));
            }
            create(call);
        })
        .on("tasks/get", requiring_tasks(get))
        .on("tasks/update", requiring_tasks(|call| call.complete(json!({}))))
        .on("tasks/cancel", requiring_tasks(|call| call.complete(json!({}))))
}

fn requiring_tasks(handler: impl Fn(Call)) -> impl Fn(Call) {
    move |call| {
        if !declares_tasks(&call) {
            return refuse_for_lack_of(call, json!({"extensions": {TASKS: {}}}));
        }
        if call.kind() != "tools/call" && call.header("mcp-name") != Some(TASK_ID) {
            return call.error(400, -32020, "Header mismatch");
        }
        handler(call);
    }
}

impl std::ops::Deref for TaskServer {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}
