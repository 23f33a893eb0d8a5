//! An SDK client under a test's control.

use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::process::{PATIENCE, Process, node, python};
use super::{ConnectOptions, Release, text_of};

/// What the SDK raised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallError {
    /// The JSON-RPC code or, from some TypeScript releases, an HTTP status.
    pub code: Option<i64>,
    pub message: String,
    pub data: Value,
}

/// A command that has been sent, and whose outcome `Client::finish` collects.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Pending(u64);

pub struct Client {
    release: Release,
    process: Process,
    last_id: u64,
    handshake: Value,
    /// Replies and events that no wait has taken yet, oldest first.
    inbox: Vec<Value>,
}

impl Client {
    #[track_caller]
    pub fn connect(release: Release, options: &ConnectOptions) -> Self {
        match Self::try_connect(release, options) {
            Ok(client) => client,
            Err(error) => panic!("{release} could not connect: {error:?}"),
        }
    }

    #[track_caller]
    pub fn try_connect(release: Release, options: &ConnectOptions) -> Result<Self, CallError> {
        let mut client = Self::unconnected(release);
        client.connect_anew(options)?;
        Ok(client)
    }

    /// Starts the driver alone, which can then make one connection after another.
    pub fn unconnected(release: Release) -> Self {
        Self::trusting(release, None)
    }

    /// The same, with a CA for `https` URLs.
    pub fn trusting(release: Release, ca: Option<&Path>) -> Self {
        let trust = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"].map(|name| Some((name, ca?)));
        let trust = trust.into_iter().flatten();
        let process = match release {
            Release::Ts(version) => {
                Process::spawn(node("clients/driver.mjs").arg(version).envs(trust))
            }
            Release::Py(version) => {
                Process::spawn(python(version, "clients/driver.py").envs(trust))
            }
        };
        Self { release, process, last_id: 0, handshake: Value::Null, inbox: Vec::new() }
    }

    /// Connects with a new instance of the SDK's client, and forgets the events of the last.
    #[track_caller]
    pub fn connect_anew(&mut self, options: &ConnectOptions) -> Result<(), CallError> {
        while self.receive(Instant::now()).is_ok() {}
        self.inbox.clear();
        self.handshake = self.try_request("connect", options.0.clone())?;
        Ok(())
    }

    /// `protocolVersion`, `serverInfo`, `capabilities`, `instructions` and `sessionId`.
    pub fn handshake(&self) -> &Value {
        &self.handshake
    }

    /// Runs an MCP method through the SDK's own function for it, or a command of the driver.
    #[track_caller]
    pub fn try_request(&mut self, command: &str, params: Value) -> Result<Value, CallError> {
        let pending = self.start(command, params);
        self.finish(pending)
    }

    #[track_caller]
    pub fn request(&mut self, command: &str, params: Value) -> Value {
        match self.try_request(command, params) {
            Ok(result) => result,
            Err(error) => panic!("{command} failed for {}: {error:?}", self.release),
        }
    }

    #[track_caller]
    pub fn try_call_tool(&mut self, name: &str, arguments: Value) -> Result<Value, CallError> {
        self.try_request("tools/call", tool_call(name, arguments))
    }

    #[track_caller]
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", tool_call(name, arguments))
    }

    /// Sends a command without waiting for it, so that several can run at once.
    pub fn start(&mut self, command: &str, params: Value) -> Pending {
        self.send(command, params, false)
    }

    pub fn start_tool(&mut self, name: &str, arguments: Value) -> Pending {
        self.send("tools/call", tool_call(name, arguments), false)
    }

    pub fn start_tool_with_progress(&mut self, name: &str, arguments: Value) -> Pending {
        self.send("tools/call", tool_call(name, arguments), true)
    }

    #[track_caller]
    pub fn finish(&mut self, Pending(id): Pending) -> Result<Value, CallError> {
        let mut reply =
            self.wait_for("a reply", |message| message["id"] == id && message["event"].is_null());
        match reply.get("error") {
            None => Ok(reply["result"].take()),
            Some(error) => Err(CallError {
                code: error["code"].as_i64(),
                message: error["message"].as_str().unwrap_or_default().to_owned(),
                data: error["data"].clone(),
            }),
        }
    }

    #[track_caller]
    pub fn cancel(&mut self, Pending(id): Pending) {
        self.request("cancel", json!({ "id": id }));
    }

    /// Answers a request that `wait_for_request` returned.
    #[track_caller]
    pub fn answer(&mut self, request: &Value, result: Value) {
        self.request("answer", json!({ "ticket": request["ticket"], "result": result }));
    }

    /// Ends the session as the SDK does, with a DELETE. Dropping the client only disconnects.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.request("terminate", json!({}));
    }

    /// The next progress update of this call, with `progress` and `total`.
    #[track_caller]
    pub fn wait_for_progress(&mut self, Pending(id): Pending) -> Value {
        self.wait_for("progress", |message| message["event"] == "progress" && message["id"] == id)
    }

    /// The params of the next notification of this method. Logs are `notifications/message`.
    #[track_caller]
    pub fn wait_for_notification(&mut self, method: &str) -> Value {
        self.wait_for_method("notification", method)["params"].take()
    }

    /// The next server request of this method, with its `params`.
    #[track_caller]
    pub fn wait_for_request(&mut self, method: &str) -> Value {
        self.wait_for_method("request", method)
    }

    /// The status of the next response to this HTTP method: `"GET"` tells when the stream is open.
    #[track_caller]
    pub fn wait_for_http(&mut self, method: &str) -> u64 {
        self.wait_for_method("http", method)["status"].as_u64().expect("a status")
    }

    /// Polls the server until its `wait` tool with this key is `waiting`, `aborted` or `released`.
    #[track_caller]
    pub fn wait_for_wait_status(&mut self, key: &str, expected: &str) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let result = self.call_tool("wait_status", json!({ "key": key }));
            let status = text_of(&result);
            if status == expected {
                return;
            }
            assert!(
                Instant::now() < deadline,
                "{}: {key} is {status}, not {expected}",
                self.release
            );
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Takes the oldest message that matches, waiting for one if need be.
    #[track_caller]
    pub fn wait_for(&mut self, what: &str, matches: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(index) = self.inbox.iter().position(&matches) {
                return self.inbox.remove(index);
            }
            if let Err(error) = self.receive(deadline) {
                let inbox = Value::from(self.inbox.clone()).to_string();
                panic!("{} waited for {what}: {error}; it has {inbox:.4000}", self.release);
            }
        }
    }

    /// Takes the events of one kind, such as `notification` or `error`, that have come so far.
    pub fn take_events(&mut self, kind: &str) -> Vec<Value> {
        while self.receive(Instant::now()).is_ok() {}
        let (taken, kept) = self.inbox.drain(..).partition(|message| message["event"] == kind);
        self.inbox = kept;
        taken
    }

    #[track_caller]
    fn wait_for_method(&mut self, kind: &str, method: &str) -> Value {
        self.wait_for(method, |message| message["event"] == kind && message["method"] == method)
    }

    fn send(&mut self, command: &str, params: Value, progress: bool) -> Pending {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "command": command, "progress": progress });
        if !params.is_null() {
            message["params"] = params;
        }
        self.process.write_line(&message.to_string());
        Pending(self.last_id)
    }

    fn receive(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let line = self.process.read_line(deadline)?;
        let message = serde_json::from_str(&line)
            .unwrap_or_else(|error| panic!("{} printed {line:.200}: {error}", self.release));
        self.inbox.push(message);
        Ok(())
    }
}

fn tool_call(name: &str, arguments: Value) -> Value {
    let mut params = json!({ "name": name });
    params["arguments"] = arguments;
    params
}
