//! What a call needs to know of its tool: the arguments that go into headers, and the form of its
//! output. It is learnt from each `tools/list` that the bridge translates, or else fetched.

mod catalogs;
mod fetch;
mod repeated_lists;
mod single_flight;
mod unchecked_calls;

pub use catalogs::{learn, mark_stale};
pub use fetch::{Cursors, PageRequest};
pub use repeated_lists::{learn_and_keep, recall};
pub use single_flight::last_failure;
pub use unchecked_calls::refuse_unchecked;

use self::single_flight::Need;
use super::parts::Exchange;
use super::policy::{Checked, Passage};
use crate::protocol::annotations::Annotation;
use crate::protocol::error::{HEADER_MISMATCH, RpcError};
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::runtime::stop::Stop;
use crate::translate::tools::ToolFacts;

pub struct CheckedCall {
    pub checked: Checked,
    pub wraps_output: bool,
    /// It is a `tools/call`, and the server's tool list could not be had.
    pub lacks_definition: bool,
}

/// Takes a request through the policy gate, with its tool's definition if it is a `tools/call`.
pub async fn check(
    exchange: &Exchange,
    passage: Passage,
    request: &Request<'_>,
    page_request: PageRequest<'_>,
) -> Result<CheckedCall, Stop> {
    let gate = exchange.gate(passage);
    if request.method != Method::CallTool {
        let checked = gate.check(Some(request))?;
        return Ok(CheckedCall { checked, wraps_output: false, lacks_definition: false });
    }
    let tool = gate.check_name(request)?;
    let is_last_check = exchange.request.server.policy_headers && !passage.is_checked_by_server();
    let need = if is_last_check { Need::Recent } else { Need::Any };
    let check = |facts: &Option<ToolFacts>| {
        gate.check_call(Some(request), Some(facts.as_ref().map_or(Ok(&[][..]), annotations_of)?))
    };
    let mut found = single_flight::facts(exchange, &tool, need, page_request).await?;
    let mut checked = check(&found.facts);
    // The server may have changed or mended the tool since its definition was cached.
    let may_be_outdated =
        found.facts.as_ref().is_some_and(|facts| match (&facts.annotations, &checked) {
            (Err(_), _) => true,
            (_, Err(stop)) => stop.has_code(HEADER_MISMATCH),
            (Ok(annotations), Ok(_)) => {
                passage.is_checked_by_server() && gate.has_doubtful_param(annotations)
            }
        });
    if may_be_outdated && found.is_cached {
        mark_stale(exchange);
        found = single_flight::facts(exchange, &tool, need, page_request).await?;
        checked = check(&found.facts);
    }
    Ok(CheckedCall {
        checked: checked?,
        wraps_output: found.facts.as_ref().is_some_and(|facts| facts.wraps_output),
        lacks_definition: found.facts.is_none(),
    })
}

/// The same for a `tools/call`, from the cache alone. `None` if that does not have the tool.
pub fn check_cached(
    exchange: &Exchange,
    passage: Passage,
    call: &Request<'_>,
) -> Result<Option<CheckedCall>, Stop> {
    let gate = exchange.gate(passage);
    let Some(facts) = single_flight::cached_facts(exchange, &gate.check_name(call)?) else {
        return Ok(None);
    };
    let checked = gate.check_call(Some(call), Some(annotations_of(&facts)?))?;
    Ok(Some(CheckedCall { checked, wraps_output: facts.wraps_output, lacks_definition: false }))
}

fn annotations_of(facts: &ToolFacts) -> Result<&[Annotation], RpcError> {
    let invalid =
        |why| RpcError::invalid_params(format!("The tool cannot be called, because {why}"));
    facts.annotations.as_deref().map_err(invalid)
}
