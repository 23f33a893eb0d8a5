//! A legacy server may end a call's stream early, and expect a GET that fetches the rest.
//!
//! That GET is a callout first. A callout gives nothing until its stream ends, and some servers never
//! end a resumed stream. So after a while the client is asked for a retry, which becomes the GET.

use serde::{Deserialize, Serialize};

use super::request::{self, ModernRequest};
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, HeaderEdit};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::meta::REQUEST_STATE;
use crate::runtime::cause::Cause;
use crate::runtime::inbox::CalloutFailure;
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::server::session::{Owner, UpstreamSession};
use crate::server::{self, ServerResponse};
use crate::state::session_cookie::HeldSession;
use crate::state::{Key, Millis, seal};

/// The pause after a GET that has ended at once. The first GET has none, whatever the server's
/// `retry` says: a stream that only replays a stored response is the kind that stays open.
const PAUSE: Millis = 250;

/// How long the callout may take where the client can retry.
const CALLOUT_WAIT: Millis = 5000;

/// A server takes one GET for a stream, so Envoy must have closed the callout before the retry comes.
const CLOSE_WAIT: Millis = 600;

/// Every `requestState` of the bridge's starts with this. The number is the format's version.
const OWN_STATE: &str = "mcpb-";
const STATE_PREFIX: &str = "mcpb-resume-2.";
const MAX_STATE_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Resumption {
    last_event_id: Option<String>,
    next_allowed: Millis,
    /// It moves on whenever the server sends something new.
    deadline: Millis,
}

pub enum Resumed {
    Stream(Box<ServerResponse>),
    /// The server has given no point to resume from.
    Impossible,
    /// With the id of the last event.
    NeedsRetry(String),
}

/// What the client's retry brings back in `requestState`, sealed for one caller and one call. It
/// allows only a GET on the route, where a legacy client could send the same.
#[derive(Serialize, Deserialize)]
pub struct ResumptionPoint {
    pub last_event_id: String,
    /// The id under which the server knows the call.
    pub alias: u32,
    pub session: HeldSession,
}

impl Resumption {
    pub fn after(last_event_id: String) -> Self {
        Self { last_event_id: Some(last_event_id), ..Self::default() }
    }

    /// The id of the event after which the stream that has `ended` can be resumed.
    pub fn point_after(&mut self, task: &TaskHandle, ended: &ServerResponse) -> Option<String> {
        if self.deadline == 0
            || ended.last_event_id().is_some_and(|id| Some(id) != self.last_event_id.as_deref())
        {
            self.last_event_id =
                ended.last_event_id().map(String::from).or(self.last_event_id.take());
            self.deadline = task.now() + task.limits().input_timeout_ms;
        }
        self.last_event_id.clone().filter(|_| ended.is_event_stream())
    }

    /// Waits until the next GET may go.
    pub async fn pause(&mut self, task: &TaskHandle) -> Result<(), Stop> {
        task.sleep_until(self.next_allowed).await?;
        self.next_allowed = task.now() + PAUSE;
        if task.now() >= self.deadline {
            let what = "The server did not finish its stream in time";
            return Err(Stop::over_limit(200, "input_timeout_ms", what));
        }
        Ok(())
    }

    /// Fetches what follows `ended`. `can_retry` says whether the call may end in `input_required`.
    pub async fn resume(
        &mut self,
        session: &UpstreamSession<'_>,
        ended: &ServerResponse,
        can_retry: bool,
    ) -> Result<Resumed, Stop> {
        let exchange = session.owner.exchange;
        let task = &exchange.task;
        let Some(id) = &self.point_after(task, ended) else { return Ok(Resumed::Impossible) };
        exchange.responder.keep_open();
        self.pause(task).await?;
        let timeout = if can_retry { CALLOUT_WAIT } else { self.deadline - task.now() };
        match session.get(&get_headers(id), timeout).await? {
            Ok(resumed) if resumed.is_event_stream() => Ok(Resumed::Stream(Box::new(resumed))),
            Ok(refusal) => Err(refused(&refusal)),
            Err(CalloutFailure::Silent) if can_retry => {
                task.sleep_until(task.now() + CLOSE_WAIT).await?;
                Ok(Resumed::NeedsRetry(id.clone()))
            }
            Err(failure) => Err(server::explain(exchange, failure)),
        }
    }
}

/// What turns a POST into the resuming GET.
pub fn get_headers(last_event_id: &str) -> [HeaderEdit; 2] {
    [http::set(http::METHOD, "GET"), http::set(http::LAST_EVENT_ID, last_event_id.to_owned())]
}

pub fn refused(response: &ServerResponse) -> Stop {
    Stop::failed(format!(
        "The server ended its stream before its response, and answered the resumption with HTTP status {}",
        response.status
    )).because(Cause::EndedEarly)
}

pub fn request_state(
    request: &ModernRequest<'_>,
    session: &UpstreamSession<'_>,
    last_event_id: String,
) -> String {
    let alias = request.alias.parse().unwrap_or_default();
    let point = ResumptionPoint { last_event_id, alias, session: session.as_held() };
    [STATE_PREFIX, &seal::seal(key(session.owner, request.call_key), &point)].concat()
}

/// `None` if the request is no retry of the bridge's. One that does not open must not run anew.
pub fn point_of(owner: &Owner<'_>, retry: &Request<'_>) -> Result<Option<ResumptionPoint>, Stop> {
    let state = retry.param(REQUEST_STATE).filter(|_| retry.method.takes_input());
    let Some(text) = state.and_then(Json::as_str).filter(|text| text.starts_with(OWN_STATE)) else {
        return Ok(None);
    };
    let sealed = text.strip_prefix(STATE_PREFIX).filter(|own| own.len() <= MAX_STATE_BYTES);
    let point = sealed.and_then(|own| seal::open(key(owner, request::call_key(retry)), own));
    let fits_headers = |point: &ResumptionPoint| {
        point.session.is_well_formed() && !point.last_event_id.contains(char::is_control)
    };
    let why = "The requestState has been altered, or belongs to another caller or call";
    let invalid = || Stop::from(RpcError::invalid_params(why)).with_status(400);
    point.filter(fits_headers).map(Some).ok_or_else(invalid)
}

/// Whether the request is a retry with a state that a modern server has given out.
pub fn has_servers_request_state(request: &Request<'_>) -> bool {
    let state = request.param(REQUEST_STATE).and_then(Json::as_str);
    state.is_some_and(|text| !text.starts_with(OWN_STATE))
}

fn key(owner: &Owner<'_>, call: Key) -> Key {
    Key::of(&[&owner.identity.0, &call.0])
}
