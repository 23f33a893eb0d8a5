//! The end of a call whose mirror headers policy relies on, but which nothing can check.

use super::single_flight::last_failure;
use crate::flows::parts::{Exchange, Phase, Watch};
use crate::flows::policy::Passage;
use crate::protocol::http::HeaderEdit;
use crate::protocol::jsonrpc;
use crate::protocol::method::Method;
use crate::runtime::stop::Stop;
use crate::state::fetches::Failure;

/// A client renews its token only when it is challenged, and a callout's reply never goes to a
/// client. So if the fetch was challenged, a `tools/list` with `session_headers` takes the call's
/// place on the route, and the client gets the challenge to that.
pub async fn refuse_unchecked(
    exchange: &Exchange,
    passage: Passage,
    session_headers: Vec<HeaderEdit>,
) -> Stop {
    let responder = &exchange.responder;
    if last_failure(exchange) == Some(Failure::Challenged) && responder.phase() == Phase::Awaiting {
        let body = jsonrpc::request(Some(&exchange.fresh_id()), Method::ListTools, "{}");
        let list = exchange.gate(passage).own_message(Method::ListTools.as_str(), None, body);
        exchange.forward(list.with(session_headers), Watch::Response);
        match exchange.response(None).await {
            Ok(mut response) if response.is_challenge() => {
                responder.conclude(response.relay_failure(responder).await);
                return Stop::Closed;
            }
            Ok(_) => {}
            Err(stop) => return stop,
        }
    }
    let why =
        "The tool's headers cannot be checked, because the server's tool list could not be fetched";
    Stop::failed(why).with_status(502)
}
