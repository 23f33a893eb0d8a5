//! How one request appears in the stats and in access logs.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use super::request::ClientRequest;
use crate::protocol::error::excerpt;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::revision::Revision;
use crate::protocol::{http, mirror};
use crate::runtime::cause::Cause;
use crate::runtime::stats::{LogField, Outcome, Stat};
use crate::runtime::task::TaskHandle;

const UNKNOWN_METHOD: &str = "unknown";

pub struct RequestLog {
    task: Rc<TaskHandle>,
    request: Rc<ClientRequest>,
    revision: Cell<Option<Revision>>,
    method: Cell<&'static str>,
    /// If the request fails now: why, and the code of the error that the client gets.
    failure: Cell<(Cause, Option<i32>)>,
    is_described: Cell<bool>,
    is_passing: Cell<bool>,
    is_counted: Cell<bool>,
}

impl RequestLog {
    pub(super) fn new(task: &Rc<TaskHandle>, request: &Rc<ClientRequest>) -> Self {
        Self {
            task: Rc::clone(task),
            request: Rc::clone(request),
            revision: Cell::new(request.revision),
            method: Cell::new(UNKNOWN_METHOD),
            failure: Cell::new((Cause::Internal, None)),
            is_described: Cell::new(false),
            is_passing: Cell::new(false),
            is_counted: Cell::new(false),
        }
    }

    pub fn set_revision(&self, revision: Revision) {
        self.revision.set(Some(revision));
    }

    pub fn revision(&self) -> Option<Revision> {
        self.revision.get()
    }

    pub fn set_method(&self, label: &'static str) {
        self.method.set(label);
    }

    pub fn note_cause(&self, cause: Cause, code: Option<i32>) {
        self.failure.set((cause, code));
    }

    /// For each JSON-RPC response of the server's, with its error's code.
    pub fn note_error(&self, code: Option<i32>) {
        self.note_cause(code.map_or(Cause::BadReply, Cause::of_error), code);
    }

    /// Logs the request as passed already, because Envoy writes the line of a client that leaves
    /// before it tells the bridge. Any other outcome replaces this one.
    pub fn note_passing(&self) {
        if !self.is_passing.replace(true) {
            self.log_outcome(Outcome::Passed);
        }
    }

    pub fn has_passed(&self) -> bool {
        self.is_counted.get() && self.is_passing.get()
    }

    /// Counts the request, unless that has been done.
    pub fn record_outcome(&self, outcome: Outcome) {
        if self.is_counted.replace(true) {
            return;
        }
        let (task, revision, method) = (&self.task, self.revision.get(), self.method.get());
        let was_left = self.is_passing.get() && outcome == Outcome::Abandoned;
        let outcome = if was_left { Outcome::Passed } else { outcome };
        task.count(|server| Stat::Requests { server, revision, method, outcome });
        if outcome == Outcome::Passed {
            return self.note_passing();
        }
        self.is_passing.set(false);
        self.log_outcome(outcome);
        if outcome == Outcome::Failed {
            let (cause, code) = self.failure.get();
            task.report_failure(cause, code);
        }
        let (runtime, server) = (&task.runtime, &self.request.server.name);
        if outcome != Outcome::Refused {
            let duration = Stat::Duration { server: Rc::clone(server), method };
            runtime.platform.record(duration, task.age());
        }
        if matches!(outcome, Outcome::Bridged | Outcome::Failed) {
            runtime.show_needed(server, task.now());
        }
    }

    fn log_outcome(&self, outcome: Outcome) {
        if !self.is_described.replace(true) {
            self.task.log(fields_of_head(&self.request, self.revision.get(), self.method.get()));
        }
        self.task.log([outcome_field(outcome)]);
    }

    pub fn is_filter_state_on(&self) -> bool {
        self.task.runtime.config.filter_state
    }

    /// Logs what a request's body says.
    pub fn set_filter_state(&self, client_info: Option<Json<'_>>, request: &Request<'_>) {
        self.is_described.set(true);
        let [name, version] = client_info.map_or([None; 2], |info| info.pick(["name", "version"]));
        let param = |method, name| request.param(name).filter(|_| request.method == method);
        let from_client = |value: Option<Json<'_>>| Some(for_log(&value?.as_str()?));
        let revision = from_client(param(Method::Initialize, "protocolVersion"))
            .or_else(|| revision_text(&self.request, self.revision.get()));
        let method = match request.method {
            Method::Other => for_log(&request.method_name),
            known => known.as_str().into(),
        };
        self.task.log([
            ("mcp_bridge.client_name", from_client(name)),
            ("mcp_bridge.client_version", from_client(version)),
            ("mcp_bridge.revision", revision),
            ("mcp_bridge.method", Some(method)),
            ("mcp_bridge.tool", from_client(param(Method::CallTool, "name"))),
        ]);
    }
}

pub fn outcome_field(outcome: Outcome) -> LogField {
    ("mcp_bridge.outcome", Some(outcome.as_str().into()))
}

pub fn revision_field(request: &ClientRequest, known: Option<Revision>) -> LogField {
    ("mcp_bridge.revision", revision_text(request, known))
}

/// What can be logged of a request without its body. `method` is its label in the stats.
fn fields_of_head(
    request: &ClientRequest,
    revision: Option<Revision>,
    method: &'static str,
) -> [LogField; 3] {
    let name = request.headers.get(mirror::NAME).filter(|_| method == Method::CallTool.as_str());
    let tool = name.and_then(|name| mirror::value_of(mirror::NAME, name));
    [
        revision_field(request, revision),
        ("mcp_bridge.method", (method != UNKNOWN_METHOD).then_some(method.into())),
        ("mcp_bridge.tool", tool.map(|tool| for_log(&tool))),
    ]
}

fn revision_text(request: &ClientRequest, known: Option<Revision>) -> Option<Cow<'static, str>> {
    let claimed = || Some(for_log(&request.headers.text(http::PROTOCOL_VERSION)?));
    known.map(|revision| revision.as_str().into()).or_else(claimed)
}

fn for_log(text: &str) -> Cow<'static, str> {
    excerpt(text).replace(is_unsafe, "_").into()
}

/// These would let a client forge log lines.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '"' | '\\' | '\u{2028}' | '\u{2029}')
}
