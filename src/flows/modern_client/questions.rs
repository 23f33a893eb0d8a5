//! The questions that a legacy server has put during a call, and the `requestState` that leads the
//! client's retry back to that call.

use serde::{Deserialize, Serialize};

use super::request;
use crate::protocol::error::RpcError;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::{self, Request};
use crate::protocol::meta::REQUEST_STATE;
use crate::runtime::budget::Permit;
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::server::session::Owner;
use crate::state::session_cookie::HeldSession;
use crate::state::{Address, Key, hop};
use crate::translate::declaration::Inputs;
use crate::translate::to_modern;

/// The number is the format's version.
const STATE_PREFIX: &str = "mcpb-input-1.";
const MAX_STATE_BYTES: usize = 16 * 1024;

const MAX_QUESTIONS: usize = 64;

/// Those that the server still waits for.
#[derive(Default)]
pub struct Questions(Vec<Question>);

pub struct Question {
    /// Its key in `inputRequests`: the text of its id.
    key: String,
    /// As the server wrote it.
    pub id: String,
    input_request: String,
    /// The server's message, if it has come on the session's GET. It may then be another call's.
    pub shared_message: Option<String>,
    pub is_asked: bool,
    _permit: Permit,
}

/// It is sealed by this process, for one caller and one call.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub call: Address,
    pub round: usize,
    /// The id and the progress token under which the server knows the call.
    pub alias: String,
    pub session: HeldSession,
}

impl Questions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// False if the client cannot be asked this.
    pub fn add(
        &mut self,
        task: &TaskHandle,
        request: &Request<'_>,
        inputs: Inputs,
        is_shared: bool,
    ) -> Result<bool, Stop> {
        let Some((id, input_request)) = request.id.zip(to_modern::input_request(request, inputs))
        else {
            return Ok(false);
        };
        let key = key_of(id);
        if self.0.len() == MAX_QUESTIONS || self.0.iter().any(|own| own.key == key) {
            return Ok(false);
        }
        self.0.push(Question {
            _permit: task.account.reserve(2 * request.json.raw().len())?,
            key,
            id: id.raw().to_owned(),
            input_request,
            shared_message: is_shared.then(|| request.json.raw().to_owned()),
            is_asked: false,
        });
        Ok(true)
    }

    /// For the server's `notifications/cancelled`.
    pub fn withdraw(&mut self, cancellation: &Request<'_>) {
        let key = cancellation.param("requestId").map(key_of);
        self.0.retain(|own| Some(&own.key) != key.as_ref());
    }

    /// The `inputRequests` for all of them.
    pub fn ask(&mut self) -> String {
        let mut requests = Pieces::default();
        for question in &mut self.0 {
            question.is_asked = true;
            requests.push(&[&json::quote(&question.key), ":", &question.input_request].concat());
        }
        requests.object()
    }

    /// The server's responses for those that `inputResponses` answers. The others stay.
    pub fn answer(&mut self, input_responses: Json<'_>) -> Vec<String> {
        let mut responses = Vec::new();
        self.0.retain(|question| {
            let result = input_responses.get(&question.key).filter(|own| own.is_object());
            let result = result.filter(|_| question.is_asked);
            responses.extend(result.map(|result| jsonrpc::result(&question.id, result.raw())));
            result.is_none()
        });
        responses
    }

    pub fn take(&mut self, is_wanted: impl Fn(&Question) -> bool) -> Vec<Question> {
        self.0.extract_if(.., |question| is_wanted(question)).collect()
    }
}

fn key_of(id: Json<'_>) -> String {
    id.as_str().map_or_else(|| id.raw().to_owned(), String::from)
}

/// What a retry must share with its call: the caller, the method, the name and the arguments.
pub fn binding(owner: &Owner<'_>, call: &Request<'_>) -> Key {
    let arguments = call.param("arguments").map_or("{}", Json::raw);
    let unspaced: Vec<u8> = arguments.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    Key::of(&[&owner.identity.0, &request::call_key(call).0, &unspaced])
}

impl Ticket {
    pub fn to_state(&self, task: &TaskHandle, binding: Key) -> String {
        [STATE_PREFIX, &hop::seal(task.runtime.store(), &binding.0, self)].concat()
    }

    /// `None` if the request is no such retry. One that does not open must not run anew.
    pub fn of(owner: &Owner<'_>, retry: &Request<'_>) -> Result<Option<Self>, Stop> {
        let state = retry.param(REQUEST_STATE).and_then(Json::as_str).unwrap_or_default();
        let Some(sealed) = state.strip_prefix(STATE_PREFIX) else { return Ok(None) };
        let store = owner.exchange.task.runtime.store();
        let ticket = (sealed.len() <= MAX_STATE_BYTES)
            .then(|| hop::open(store, &binding(owner, retry).0, sealed));
        ticket.flatten().map(Some).ok_or_else(|| {
            invalid_state("has been altered, belongs to another caller or call, or was given out by another Envoy process. Replicas need affinity for each client")
        })
    }
}

pub fn invalid_state(problem: &str) -> Stop {
    let error = RpcError::invalid_params(format!("The requestState {problem}"));
    Stop::refused(400, Cause::UnknownCall, error)
}
