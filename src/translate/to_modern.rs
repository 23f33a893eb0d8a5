//! A legacy server's responses and notifications, as a modern client takes them.

use super::declaration::Inputs;
use super::to_legacy::restore_id;
use crate::protocol::error::{
    INTERNAL_ERROR, INVALID_PARAMS, RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED,
};
use crate::protocol::json::{self, Json, Pieces, Splice};
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::listen::Filter;
use crate::protocol::meta::{self, LogLevel, META};
use crate::protocol::method::{self, Method};

const INPUT_REQUESTS: &str = "inputRequests";

/// The request that a response belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// As the client wrote it.
    pub id: &'a str,
    pub method: Method,
    /// A JSON object, or empty.
    pub server_info: &'a str,
}

pub fn response(response: &Response<'_>, call: Call<'_>) -> String {
    let mut splice = Splice::new(response.json);
    restore_id(&mut splice, response, call.id);
    match response.outcome {
        Ok(result) => complete(&mut splice, result, call),
        Err(error) => {
            if let (Some(code), Some(legacy)) = (error.get("code"), response.error_code()) {
                splice.replace(code, error_code(legacy).to_string());
            }
        }
    }
    splice.finish()
}

pub fn error_code(legacy: i32) -> i32 {
    match legacy {
        RESOURCE_NOT_FOUND => INVALID_PARAMS,
        URL_ELICITATION_REQUIRED => INTERNAL_ERROR,
        other => other,
    }
}

/// A response made from a result of the bridge's own.
pub fn own_result(result: Json<'_>, call: Call<'_>) -> String {
    let mut splice = Splice::new(result);
    complete(&mut splice, result, call);
    jsonrpc::result(call.id, &splice.finish())
}

fn complete<'a>(splice: &mut Splice<'a>, result: Json<'a>, call: Call<'_>) {
    let mut members = Pieces::default();
    members.member(meta::RESULT_TYPE, "\"complete\"");
    for (key, default) in [(meta::TTL, "0"), (meta::CACHE_SCOPE, "\"private\"")] {
        if call.method.is_cacheable() && result.get(key).is_none() {
            members.member(key, default);
        }
    }
    if !call.server_info.is_empty() {
        set_meta(splice, result, meta::SERVER_INFO, call.server_info, &mut members);
    }
    if call.method == Method::ListTools {
        without_tasks(splice, result);
    }
    splice.replace_members(result, &[meta::RESULT_TYPE], members.as_str());
}

/// The bridge does not carry the tasks of 2025-11-25, so a tool that needs them is left out.
fn without_tasks<'a>(splice: &mut Splice<'a>, result: Json<'a>) {
    let Some(tools) = result.get("tools").filter(|tools| tools.is_array()) else { return };
    splice.retain_items(tools, |splice, tool| {
        let Some(execution) = tool.get("execution") else { return true };
        let needs_task =
            execution.get("taskSupport").is_some_and(|support| support.is_str("required"));
        if !needs_task {
            splice.remove(tool, &["execution"]);
        }
        !needs_task
    });
}

/// The `input_required` response that asks for the visits that a -32042 error lists.
pub fn url_requests(response: &Response<'_>, call: Call<'_>) -> Option<String> {
    const MAX_REQUESTS: usize = 64;
    let error = response
        .outcome
        .err()
        .filter(|_| response.error_code() == Some(URL_ELICITATION_REQUIRED))?;
    let mut requests = Pieces::default();
    for (number, elicitation) in
        error.at(&["data", "elicitations"])?.items().take(MAX_REQUESTS).enumerate()
    {
        elicitation.get("url").filter(|url| url.is_string())?;
        let mut params = Pieces::default();
        params
            .member("mode", "\"url\"")
            .push_members_except(elicitation, &["mode", "elicitationId"]);
        let mut request = Pieces::default();
        request
            .member("method", &json::quote(Method::Elicit.as_str()))
            .member("params", &params.object());
        requests.member(&format!("url-{number}"), &request.object());
    }
    (!requests.as_str().is_empty())
        .then(|| input_required(&[(INPUT_REQUESTS, &requests.object())], call))
}

/// A server's request as an entry of `inputRequests`, if the client has declared that it can answer.
pub fn input_request(request: &Request<'_>, inputs: Inputs) -> Option<String> {
    let is_declared = match request.method {
        Method::ListRoots => inputs.roots,
        Method::Sample if request.param("tools").is_some() => inputs.samples_with_tools(),
        Method::Sample => inputs.sampling.is_some(),
        Method::Elicit if request.param("mode").is_some_and(|mode| mode.is_str("url")) => {
            inputs.elicits_by_url()
        }
        Method::Elicit => inputs.elicits_by_form(),
        _ => false,
    };
    if !is_declared {
        return None;
    }
    let (mut entry, mut params) = (Pieces::default(), Pieces::default());
    if let Some(own) = request.params {
        params.push_members_except(own, &["elicitationId", "task"]);
    }
    entry
        .member("method", &json::quote(request.method.as_str()))
        .member("params", &params.object());
    Some(entry.object())
}

/// The `input_required` response for a server's requests.
pub fn questions(input_requests: &str, state: &str, call: Call<'_>) -> String {
    let state = json::quote(state);
    input_required(&[(INPUT_REQUESTS, input_requests), (meta::REQUEST_STATE, &state)], call)
}

/// The `input_required` response that asks for nothing but a retry with `state`.
pub fn retry_request(state: &str, call: Call<'_>) -> String {
    input_required(&[(meta::REQUEST_STATE, &json::quote(state))], call)
}

fn input_required(members: &[(&str, &str)], call: Call<'_>) -> String {
    let mut result = Pieces::default();
    result.member(meta::RESULT_TYPE, "\"input_required\"");
    for (key, value) in members {
        result.member(key, value);
    }
    if !call.server_info.is_empty() {
        result
            .member(META, &Pieces::default().member(meta::SERVER_INFO, call.server_info).object());
    }
    jsonrpc::result(call.id, &result.object())
}

/// Whether a retry says that the user has turned down one of [`url_requests`].
pub fn has_declined(request: &Request<'_>) -> bool {
    let mut answers = request.param(meta::INPUT_RESPONSES).into_iter().flat_map(Json::members);
    answers.any(|answer| !answer.value.get("action").is_some_and(|action| action.is_str("accept")))
}

/// Sets one `_meta` key of `holder`. If it has no `_meta`, that member goes into `members`.
fn set_meta<'a>(
    splice: &mut Splice<'a>,
    holder: Json<'a>,
    key: &str,
    value: &str,
    members: &mut Pieces,
) {
    let mut entry = Pieces::default();
    entry.member(key, value);
    match holder.get(META) {
        Some(own) if own.is_object() => _ = splice.replace_members(own, &[key], entry.as_str()),
        Some(other) => splice.replace(other, entry.object()),
        None => _ = members.member(META, &entry.object()),
    }
}

/// The notifications that one request asked for.
#[derive(Clone, Copy, Debug)]
pub struct Audience<'a> {
    /// The value that replaced the request's id and progress token on the way to the server.
    pub alias: &'a str,
    pub progress_token: Option<&'a str>,
    pub log_level: Option<LogLevel>,
}

/// A notification from a request's stream, if it is for that request.
pub fn notification(notification: &Request<'_>, audience: Audience<'_>) -> Option<String> {
    let mut splice = Splice::new(notification.json);
    match notification.method {
        Method::Progress => {
            let token = notification
                .param(meta::PROGRESS_TOKEN)
                .filter(|token| token.raw() == audience.alias || token.is_str(audience.alias))?;
            splice.replace(token, audience.progress_token?);
        }
        Method::Log if LogLevel::parse(notification.param("level")?)? >= audience.log_level? => {}
        Method::Other if !method::is_legacy_feature(&notification.method_name) => {}
        _ => return None,
    }
    Some(splice.finish())
}

/// A notification from the GET stream, tagged with the listen request's id.
pub fn subscribed(notification: &Request<'_>, id: &str) -> String {
    let mut splice = Splice::new(notification.json);
    let mut members = Pieces::default();
    match notification.params {
        Some(params) => {
            set_meta(&mut splice, params, meta::SUBSCRIPTION_ID, id, &mut members);
            splice.append(params, members.as_str());
        }
        None => {
            members.member("params", &subscription_meta(id).object());
            splice.replace_members(notification.json, &["params"], members.as_str());
        }
    }
    splice.finish()
}

/// The `_meta` member that ties a message to a listen request.
pub fn subscription_meta(id: &str) -> Pieces {
    let mut members = Pieces::default();
    members.member(META, &Pieces::default().member(meta::SUBSCRIPTION_ID, id).object());
    members
}

pub fn acknowledgement(honoured: &Filter, id: &str) -> String {
    let params = subscription_meta(id).push(honoured.to_member().as_str()).object();
    jsonrpc::request(None, Method::Acknowledged, &params)
}
