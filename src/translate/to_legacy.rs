//! A modern server's responses and notifications, as a legacy client takes them.

use super::progress::Progress;
use super::tools::{self, Listed};
use super::{content, envelope};
use crate::protocol::error::{INVALID_PARAMS, RESOURCE_NOT_FOUND, RpcError, excerpt};
use crate::protocol::json::{Json, Pieces, Splice};
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::meta::{MODERN_RESULT_FIELDS, RESULT_TYPE};
use crate::protocol::method::Method;
use crate::protocol::revision::Revision;

/// The request that a response belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// As the client wrote it.
    pub id: &'a str,
    pub method: Method,
    pub revision: Revision,
    pub wraps_output: bool,
}

pub fn requires_input(result: Json<'_>) -> bool {
    result.get(RESULT_TYPE).is_some_and(|kind| kind.is_str("input_required"))
}

pub fn response(response: &Response<'_>, call: Call<'_>) -> String {
    response_and_tools(response, call).0
}

/// The response and, if it is a tool list, the facts of its tools.
pub fn response_and_tools(response: &Response<'_>, call: Call<'_>) -> (String, Option<Listed>) {
    let (mut splice, mut listed) = (Splice::new(response.json), None);
    restore_id(&mut splice, response, call.id);
    match response.outcome {
        Ok(result) => {
            if let Some(kind) = result.get(RESULT_TYPE).filter(|kind| !kind.is_str("complete")) {
                let (kind, revision) = (excerpt(kind.raw()), call.revision.as_str());
                let why = format!(
                    "The server answered with resultType {kind}, which {revision} cannot express here"
                );
                return (jsonrpc::error(Some(call.id), &RpcError::internal(why)), None);
            }
            listed = convert_result(&mut splice, result, call);
        }
        Err(error) => {
            if call.method == Method::ReadResource
                && is_resource_not_found(response, error)
                && let Some(code) = error.get("code")
            {
                splice.replace(code, RESOURCE_NOT_FOUND.to_string());
            }
        }
    }
    (splice.finish(), listed)
}

/// The response to a call, from the result or the error that its task has ended with.
pub fn task_response(outcome: Result<Json<'_>, Json<'_>>, call: Call<'_>) -> String {
    match outcome {
        Ok(result) => {
            let mut splice = Splice::new(result);
            convert_result(&mut splice, result, call);
            jsonrpc::result(call.id, &splice.finish())
        }
        Err(error) => jsonrpc::error_as_given(Some(call.id), error.raw()),
    }
}

/// Gives a response the id as the client wrote it.
pub fn restore_id<'a>(splice: &mut Splice<'a>, response: &Response<'a>, id: &'a str) {
    match response.id {
        Some(own) => splice.replace(own, id),
        None => splice.append(response.json, Pieces::default().member("id", id).as_str()),
    }
}

fn convert_result<'a>(splice: &mut Splice<'a>, result: Json<'a>, call: Call<'_>) -> Option<Listed> {
    let (mut added, mut listed) = (String::new(), None);
    match call.method {
        Method::CallTool => {
            added = tools::convert_result(splice, result, call.revision, call.wraps_output)
        }
        Method::ListTools => {
            listed = result.get("tools").map(|list| tools::convert_list(splice, list))
        }
        Method::GetPrompt => {
            let messages = result.get("messages").into_iter().flat_map(Json::items);
            for block in messages.filter_map(|message| message.get("content")) {
                content::convert_block(splice, block, call.revision);
            }
        }
        _ => {}
    }
    envelope::strip(splice, result, &MODERN_RESULT_FIELDS, &added);
    listed
}

/// Modern servers use -32602 both for a missing resource and for a malformed URI. The TypeScript SDK
/// adds a `reason` to the second.
fn is_resource_not_found(response: &Response<'_>, error: Json<'_>) -> bool {
    response.error_code() == Some(INVALID_PARAMS)
        && match error.get("data").filter(|data| data.is_object()) {
            Some(data) => data.get("uri").is_some() && data.get("reason").is_none(),
            None => response
                .error_message()
                .is_some_and(|text| text.to_ascii_lowercase().contains("not found")),
        }
}

pub fn notification(notification: &Request<'_>) -> String {
    call_notification(notification, &mut Progress::default())
}

/// A notification from one of a call's trips. `progress` is what the call has reported so far.
pub fn call_notification(notification: &Request<'_>, progress: &mut Progress) -> String {
    let mut splice = Splice::new(notification.json);
    if let Some(params) = notification.params {
        if notification.method == Method::Progress {
            progress.continue_in(&mut splice, params);
        }
        envelope::strip(&mut splice, params, &[], "");
    }
    splice.finish()
}
