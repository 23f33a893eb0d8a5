//! A legacy server may end a call's stream early, and expect a GET that fetches the rest.
//!
//! That GET is a callout first. A callout gives nothing until its stream ends, and some servers never
//! end a resumed stream. So after a while the client is asked for a retry, which becomes the GET.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::upstream_session::UpstreamSession;
use crate::flows::parts::ServerResponse;
use crate::protocol::http::{self, HeaderEdit};
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::meta::REQUEST_STATE;
use crate::runtime::event::Callout;
use crate::runtime::inbox::CalloutFailure;
use crate::runtime::stop::Stop;
use crate::state::{self, Millis};

/// The pause after a GET that has ended at once. The first GET has none, whatever the server's
/// `retry` says: a stream that only replays a stored response is the kind that stays open.
const PAUSE: Millis = 250;

/// How long the callout may take where the client can retry.
const CALLOUT_WAIT: Millis = 5000;

/// A server takes one GET for a stream, so Envoy must have closed the callout before the retry comes.
const CLOSE_WAIT: Millis = 600;

/// The number is the format's version.
const STATE_PREFIX: &str = "mcpb-resume-1.";
const MAX_STATE_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Resumption {
    pub last_event_id: Option<String>,
    next_allowed: Millis,
    /// It moves on whenever the server sends something new.
    deadline: Millis,
}

pub enum Resumed {
    Stream(Box<ServerResponse>),
    /// The server has given no point to resume from.
    Impossible,
    NeedsRetry,
}

/// What the client's retry brings back in `requestState`. A forged one gains nothing: the GET takes
/// the route, where a legacy client could send the same.
#[derive(Serialize, Deserialize)]
pub struct ResumptionPoint {
    pub last_event_id: String,
    /// The id under which the server knows the call.
    pub alias: String,
    pub session_id: Option<String>,
    pub version: String,
    pub cookies: String,
    /// The session was opened for this call, and is deleted after it.
    pub ends_session: bool,
}

impl Resumption {
    /// Fetches what follows `ended`. `can_retry` says whether the call may end in `input_required`.
    pub async fn resume(
        &mut self,
        session: &UpstreamSession<'_>,
        ended: &ServerResponse,
        can_retry: bool,
    ) -> Result<Resumed, Stop> {
        let (exchange, upstream) = (session.caller.exchange, &session.caller.upstream);
        let task = &exchange.task;
        if self.deadline == 0
            || ended.last_event_id().is_some_and(|id| Some(id) != self.last_event_id.as_deref())
        {
            self.last_event_id =
                ended.last_event_id().map(String::from).or(self.last_event_id.take());
            self.deadline = task.now() + exchange.limits().input_timeout_ms;
        }
        let Some(id) = self.last_event_id.as_ref().filter(|_| ended.is_event_stream()) else {
            return Ok(Resumed::Impossible);
        };
        exchange.responder.keep_open();
        task.sleep_until(self.next_allowed).await?;
        self.next_allowed = task.now() + PAUSE;
        if task.now() >= self.deadline {
            return Err(Stop::over_limit(
                200,
                "input_timeout_ms",
                "The server did not finish its stream in time",
            ));
        }
        let timeout = if can_retry { CALLOUT_WAIT } else { self.deadline - task.now() };
        let mut get = Callout { timeout, ..session.callout(String::new()) };
        get.headers = get.headers.edited(&get_headers(id));
        match upstream.call(get).await? {
            Ok(resumed) if resumed.is_event_stream() => Ok(Resumed::Stream(Box::new(resumed))),
            Ok(refusal) => Err(refused(&refusal)),
            Err(CalloutFailure::Silent) if can_retry => {
                task.sleep_until(task.now() + CLOSE_WAIT).await?;
                Ok(Resumed::NeedsRetry)
            }
            Err(failure) => Err(upstream.explain(failure)),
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
    ))
}

impl ResumptionPoint {
    pub fn to_request_state(&self) -> String {
        [STATE_PREFIX, &URL_SAFE_NO_PAD.encode(state::encode(self))].concat()
    }

    pub fn of(retry: &Request<'_>) -> Option<Self> {
        let text = retry
            .param(REQUEST_STATE)
            .filter(|text| text.raw().len() <= MAX_STATE_BYTES)
            .and_then(Json::as_str)?;
        let point: Self =
            state::decode(&URL_SAFE_NO_PAD.decode(text.strip_prefix(STATE_PREFIX)?).ok()?)?;
        let session_id = point.session_id.as_deref().unwrap_or_default();
        let fits_headers = [&point.last_event_id, session_id, &point.version, &point.cookies]
            .iter()
            .all(|value| !value.contains(|character: char| character.is_ascii_control()));
        let is_number =
            point.alias.parse().is_ok_and(|number: u32| number.to_string() == point.alias);
        (fits_headers && is_number).then_some(point)
    }
}
