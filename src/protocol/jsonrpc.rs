//! JSON-RPC messages, read in place and written as text.

use std::borrow::Cow;

use super::error::RpcError;
use super::json::{Json, Pieces};
use super::meta::META;
use super::method::Method;

#[derive(Clone, Debug)]
pub enum Message<'a> {
    Request(Request<'a>),
    Response(Response<'a>),
}

/// A request or, with no id, a notification.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub json: Json<'a>,
    pub id: Option<Json<'a>>,
    pub method: Method,
    pub method_name: Cow<'a, str>,
    /// An object. `null` counts as absent.
    pub params: Option<Json<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    pub json: Json<'a>,
    pub id: Option<Json<'a>>,
    /// The result or the error, both objects.
    pub outcome: Result<Json<'a>, Json<'a>>,
}

impl<'a> Message<'a> {
    pub fn parse(json: Json<'a>) -> Result<Self, RpcError> {
        let invalid = |why: &str| Err(RpcError::invalid_request(format!("Not JSON-RPC: {why}")));
        if !json.is_object() {
            return invalid("a message must be an object");
        }
        let [version, id, method, params, result, error] =
            json.deciding(["jsonrpc", "id", "method", "params", "result", "error"])?;
        if !version.is_some_and(|version| version.is_str("2.0")) {
            return invalid(r#""jsonrpc" must be "2.0""#);
        }
        let Some(method) = method else {
            let outcome = match (present(result), present(error)) {
                (Some(result), None) if result.is_object() => Ok(result),
                (None, Some(error)) if error.get("code").is_some_and(Json::is_number) => Err(error),
                _ => return invalid("a message needs a method, a result object or an error"),
            };
            return Ok(Self::Response(Response { json, id, outcome }));
        };
        let Some(method_name) = method.as_str() else {
            return invalid(r#""method" must be a string"#);
        };
        if id.is_some_and(|id| !is_id(id)) {
            return invalid(r#""id" must be a string or a number, of at most 1 KiB"#);
        }
        let params = present(params);
        if params.is_some_and(|params| !params.is_object()) {
            return invalid(r#""params" must be an object"#);
        }
        let method = Method::parse(&method_name);
        Ok(Self::Request(Request { json, id, method, method_name, params }))
    }
}

impl<'a> Request<'a> {
    pub fn param(&self, key: &str) -> Option<Json<'a>> {
        present(self.params?.get(key))
    }

    pub fn meta(&self, key: &str) -> Option<Json<'a>> {
        self.param(META)?.get(key)
    }

    /// A parameter that must be there, once, as a string.
    pub fn text_param(&self, key: &str) -> Result<Cow<'a, str>, RpcError> {
        let [value] = self.params.map_or(Ok([None]), |params| params.deciding([key]))?;
        value
            .and_then(Json::as_str)
            .ok_or_else(|| RpcError::invalid_params(format!("params.{key} must be a string")))
    }
}

impl Response<'_> {
    pub fn error_code(&self) -> Option<i32> {
        code_of(self.outcome.err()?)
    }

    pub fn error_message(&self) -> Option<Cow<'_, str>> {
        self.outcome.err()?.get("message")?.as_str()
    }

    /// Whether this answers the request with `id`. An error with no id counts too.
    pub fn answers(&self, id: &str) -> bool {
        match present(self.id) {
            None => self.outcome.is_err(),
            Some(own) if own.raw() == id => true,
            // Escapes make an id at most six times as long, so a longer one cannot be equal.
            Some(own) if own.is_string() && own.raw().len() > 6 * id.len() + 2 => false,
            // A JavaScript server rounds a 64-bit id.
            Some(own) if own.is_number() => own.as_f64() == id.trim_matches('"').parse().ok(),
            // The SDKs take a number that has come back as a string.
            Some(own) => own.raw().trim_matches('"') == id || id_key(own.raw()) == id_key(id),
        }
    }
}

pub fn code_of(error: Json<'_>) -> Option<i32> {
    error.get("code")?.raw().parse().ok()
}

fn present(value: Option<Json<'_>>) -> Option<Json<'_>> {
    value.filter(|value| !value.is_null())
}

/// Whether a value can be an id or a progress token. One is copied into many messages, so its
/// size is bounded.
pub fn is_id(value: Json<'_>) -> bool {
    (value.is_string() || value.is_number()) && value.raw().len() <= 1024
}

/// The id of a message that may be invalid in other ways.
pub fn readable_id(json: Json<'_>) -> Option<Json<'_>> {
    let [id] = json.deciding(["id"]).ok()?;
    id.filter(|&id| is_id(id))
}

/// A serialised id in a form that is equal for all spellings of one string.
pub fn id_key(id: &str) -> Cow<'_, str> {
    match id.contains('\\').then(|| serde_json::from_str::<String>(id)) {
        Some(Ok(text)) => format!("\"{text}\"").into(),
        _ => id.into(),
    }
}

fn message(id: Option<&str>, members: &[(&str, &str)]) -> String {
    let mut message = Pieces::default();
    message.member("jsonrpc", "\"2.0\"");
    for (key, raw) in id.map(|id| ("id", id)).iter().chain(members) {
        message.member(key, raw);
    }
    message.object()
}

/// Here and below, ids, parameters and results are serialised JSON.
pub fn request(id: Option<&str>, method: Method, params: &str) -> String {
    extension_request(id, method.as_str(), params)
}

pub fn extension_request(id: Option<&str>, method: &'static str, params: &str) -> String {
    message(id, &[("method", &["\"", method, "\""].concat()), ("params", params)])
}

pub fn result(id: &str, result: &str) -> String {
    message(Some(id), &[("result", result)])
}

pub fn error(id: Option<&str>, error: &RpcError) -> String {
    error_as_given(id, &error.to_json())
}

pub fn error_as_given(id: Option<&str>, error: &str) -> String {
    message(id, &[("error", error)])
}

pub fn cancellation(request_id: &str) -> String {
    request(None, Method::Cancelled, &Pieces::default().member("requestId", request_id).object())
}
