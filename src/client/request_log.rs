//! How one request appears in the stats and in access logs.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use crate::protocol::error::excerpt;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::revision::Revision;
use crate::runtime::event::StreamAction;
use crate::runtime::stats::{Outcome, Stat};
use crate::runtime::task::TaskHandle;

pub struct RequestLog {
    task: Rc<TaskHandle>,
    revision: Cell<Option<Revision>>,
    method: Cell<&'static str>,
    error_code: Cell<Option<i32>>,
    is_counted: Cell<bool>,
}

impl RequestLog {
    pub(super) fn new(task: &Rc<TaskHandle>, revision: Option<Revision>) -> Self {
        Self {
            task: Rc::clone(task),
            revision: Cell::new(revision),
            method: Cell::new("unknown"),
            error_code: Cell::new(None),
            is_counted: Cell::new(false),
        }
    }

    pub fn set_revision(&self, revision: Revision) {
        self.revision.set(Some(revision));
    }

    pub fn revision(&self) -> Option<Revision> {
        self.revision.get()
    }

    /// The code of the error that the client gets if the request ends now.
    pub fn note_error(&self, code: Option<i32>) {
        self.error_code.set(code);
    }

    pub fn set_method(&self, label: &'static str) {
        self.method.set(label);
    }

    /// Counts the request, unless that has been done.
    pub fn record_outcome(&self, outcome: Outcome) {
        if !self.is_counted.replace(true) {
            let (revision, method) = (self.revision.get(), self.method.get());
            self.task.count(|server| Stat::Requests { server, revision, method, outcome });
            if self.is_filter_state_on() && outcome != Outcome::Passed {
                self.log_outcome(outcome);
            }
        }
    }

    fn log_outcome(&self, outcome: Outcome) {
        self.task.act(StreamAction::SetFilterState("mcp_bridge.outcome", outcome.as_str().into()));
        if let (Some(code), Outcome::Failed | Outcome::Refused) = (self.error_code.get(), outcome) {
            self.task.act(StreamAction::SetFilterState(
                "mcp_bridge.error_code",
                code.to_string().into(),
            ));
        }
    }

    pub fn is_filter_state_on(&self) -> bool {
        self.task.runtime.config.filter_state
    }

    pub fn set_filter_state(&self, client_info: Option<Json<'_>>, request: &Request<'_>) {
        if !self.is_filter_state_on() {
            return;
        }
        let [name, version] = client_info.map_or([None; 2], |info| info.pick(["name", "version"]));
        let tool = request.param("name").filter(|_| request.method == Method::CallTool);
        let from_client = |value: Option<Json<'_>>| Some(for_log(&value?.as_str()?).into());
        let method = match request.method {
            Method::Other => for_log(&request.method_name).into(),
            known => known.as_str().into(),
        };
        let set = |field, text: Option<Cow<'static, str>>| {
            if let Some(text) = text {
                self.task.act(StreamAction::SetFilterState(field, text));
            }
        };
        set("mcp_bridge.client_name", from_client(name));
        set("mcp_bridge.client_version", from_client(version));
        set("mcp_bridge.revision", self.revision.get().map(|revision| revision.as_str().into()));
        set("mcp_bridge.method", Some(method));
        set("mcp_bridge.tool", from_client(tool));
    }
}

fn for_log(text: &str) -> String {
    let text = excerpt(text);
    if text.chars().any(is_unsafe) { text.replace(is_unsafe, "_") } else { text.to_owned() }
}

/// These would let a client forge log lines.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '"' | '\\' | '\u{2028}' | '\u{2029}')
}
