//! The tasks extension, by which a server answers a `tools/call` later, and is polled meanwhile.

use super::error::MISSING_CAPABILITY;
use super::json::Json;
use super::jsonrpc::Response;
use super::meta::{RESULT_TYPE, TASKS_EXTENSION};

pub const GET: &str = "tasks/get";
pub const UPDATE: &str = "tasks/update";
pub const CANCEL: &str = "tasks/cancel";
pub const TASK_ID: &str = "taskId";

/// A task's status, with what comes with it.
#[derive(Clone, Copy, Debug)]
pub enum Status<'a> {
    Working,
    /// With `inputRequests`.
    InputRequired(Json<'a>),
    /// With the call's result or its error.
    Ended(Result<Json<'a>, Json<'a>>),
    Cancelled,
    /// It has ended, and the result or the error is missing.
    Malformed,
}

impl<'a> Status<'a> {
    /// A status that a later revision adds counts as working.
    pub fn of(task: Json<'a>) -> Self {
        let object = |key| task.get(key).filter(|value| value.is_object());
        match task.get("status").and_then(Json::as_str).as_deref() {
            Some("input_required") => {
                object("inputRequests").map_or(Self::Working, Self::InputRequired)
            }
            Some("completed") => object("result").map(Ok).map_or(Self::Malformed, Self::Ended),
            Some("failed") => object("error").map(Err).map_or(Self::Malformed, Self::Ended),
            Some("cancelled") => Self::Cancelled,
            _ => Self::Working,
        }
    }
}

pub fn is_task(result: Json<'_>) -> bool {
    result.get(RESULT_TYPE).is_some_and(|kind| kind.is_str("task"))
}

/// Whether the server has refused a call because it can serve it only as a task.
pub fn is_required_by(response: &Response<'_>) -> bool {
    let path = ["data", "requiredCapabilities", "extensions", TASKS_EXTENSION];
    response.error_code() == Some(MISSING_CAPABILITY)
        && response.outcome.is_err_and(|error| error.at(&path).is_some())
}
