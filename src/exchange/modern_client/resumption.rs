//! A legacy server may end a call's stream early, and expect a GET that fetches the rest.

use super::upstream_session::UpstreamSession;
use crate::exchange::parts::ServerResponse;
use crate::exchange::runtime::event::Callout;
use crate::exchange::runtime::stop::Stop;
use crate::protocol::http;
use crate::state::Millis;

/// The pause after a GET that has ended at once. The first GET has none, whatever the server's
/// `retry` says: a stream that replays a stored response may stay open, and a callout cannot read that.
const PAUSE: Millis = 250;

#[derive(Default)]
pub struct Resumption {
    last_event_id: Option<String>,
    next_allowed: Millis,
    /// It moves on whenever the server sends something new.
    deadline: Millis,
}

impl Resumption {
    /// The stream that continues `ended`. `None` if the server has given no point to resume from.
    pub async fn resume(
        &mut self,
        session: &UpstreamSession<'_>,
        ended: &ServerResponse,
    ) -> Result<Option<ServerResponse>, Stop> {
        let (exchange, upstream) = (session.caller.exchange, &session.caller.upstream);
        let task = &exchange.task;
        if let Some(id) =
            ended.last_event_id().filter(|&id| Some(id) != self.last_event_id.as_deref())
        {
            self.last_event_id = Some(id.to_owned());
            self.deadline = task.now() + exchange.limits().input_timeout_ms;
        }
        let Some(id) = self.last_event_id.as_ref().filter(|_| ended.is_event_stream()) else {
            return Ok(None);
        };
        exchange.responder.keep_open();
        task.wait(Some(self.next_allowed), |_| None::<()>).await?;
        self.next_allowed = task.now() + PAUSE;
        if task.now() >= self.deadline {
            return Err(Stop::over_limit(
                200,
                "input_timeout_ms",
                "The server did not finish its stream in time",
            ));
        }
        let mut get =
            Callout { timeout: self.deadline - task.now(), ..session.callout(String::new()) };
        get.headers = get.headers.edited(&[
            http::set(http::METHOD, "GET"),
            http::unset(http::CONTENT_TYPE),
            http::set(http::ACCEPT, http::EVENT_STREAM),
            http::set(http::LAST_EVENT_ID, id.clone()),
        ]);
        let resumed = upstream.call(get).await?.map_err(|failure| upstream.explain(failure))?;
        if !resumed.is_event_stream() {
            return Err(Stop::failed(format!(
                "The server ended its stream before its response, and answered the resumption with HTTP status {}",
                resumed.status
            )));
        }
        Ok(Some(resumed))
    }
}
