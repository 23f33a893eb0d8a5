//! What a call needs to know of its tool: the arguments that go into headers, and the form of its
//! output. It is learnt from each `tools/list` that the bridge translates, or else fetched.

mod catalogs;
mod fetch;
mod repeated_lists;
mod single_flight;
mod unchecked_calls;

pub use catalogs::{learn, mark_stale};
pub use fetch::{Cursors, Lister};
pub use repeated_lists::{learn_and_keep, recall};
pub use single_flight::last_failure;
pub use unchecked_calls::is_refused_for_era;

use self::single_flight::Need;
use crate::client::Exchange;
use crate::policy::{Checked, Passage};
use crate::protocol::annotations::Annotation;
use crate::protocol::error::{HEADER_MISMATCH, RpcError};
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra;
use crate::runtime::stop::Stop;
use crate::server::profile;
use crate::translate::tools::ToolFacts;

pub struct CheckedCall {
    pub checked: Checked,
    pub wraps_output: bool,
    /// It is a `tools/call` whose tool is not known to be read-only.
    pub may_have_effect: bool,
    /// It is a `tools/call`, and the server's tool list could not be had.
    pub lacks_definition: bool,
}

impl CheckedCall {
    pub fn without_tool(checked: Checked) -> Self {
        Self { checked, wraps_output: false, may_have_effect: false, lacks_definition: false }
    }

    pub fn of_tool(checked: Checked, facts: Option<&ToolFacts>) -> Self {
        Self {
            checked,
            wraps_output: facts.is_some_and(|facts| facts.wraps_output),
            may_have_effect: facts.is_none_or(|facts| !facts.is_read_only),
            lacks_definition: facts.is_none(),
        }
    }
}

/// Takes a request through the policy gate, with its tool's definition if it is a `tools/call`.
pub async fn check(
    exchange: &Exchange,
    passage: Passage,
    request: &Request<'_>,
    lister: &Lister<'_>,
) -> Result<CheckedCall, Stop> {
    let gate = exchange.gate(passage);
    if request.method != Method::CallTool {
        let checked = gate.check(Some(request))?;
        return Ok(CheckedCall::without_tool(checked));
    }
    let tool = gate.check_name(request)?;
    let is_last_check = exchange.request.server.policy_headers && !passage.is_checked_by_server();
    let need = if is_last_check { Need::Recent } else { Need::Any };
    let check = |facts: &Option<ToolFacts>| {
        gate.check_call(Some(request), Some(facts.as_ref().map_or(Ok(&[][..]), annotations_of)?))
    };
    let mut found = single_flight::facts(exchange, &tool, need, lister).await?;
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
        found = single_flight::facts(exchange, &tool, need, lister).await?;
        checked = check(&found.facts);
    }
    Ok(CheckedCall::of_tool(checked?, found.facts.as_ref()))
}

/// The same, but a call that lacks its definition goes no further if policy needs its headers, or if
/// a server of the other era has refused the list: a modern one beside it would refuse the call.
pub async fn check_or_refuse(
    exchange: &Exchange,
    passage: Passage,
    request: &Request<'_>,
    lister: &Lister<'_>,
) -> Result<CheckedCall, Stop> {
    let call = check(exchange, passage, request, lister).await?;
    let is_left_to_server = passage.client == ProtocolEra::Modern && passage.is_checked_by_server();
    let is_needed_by_policy = exchange.request.server.policy_headers && !is_left_to_server;
    let needs_other_form = || {
        passage == Passage::LEGACY_TO_MODERN
            && is_refused_for_era(exchange)
            && profile::do_callouts_reach_server(exchange)
    };
    if call.lacks_definition && (is_needed_by_policy || needs_other_form()) {
        return Err(refuse_unchecked(exchange, passage, request, lister).await);
    }
    Ok(call)
}

pub async fn refuse_unchecked(
    exchange: &Exchange,
    passage: Passage,
    call: &Request<'_>,
    lister: &Lister<'_>,
) -> Stop {
    let tool = call.text_param("name").unwrap_or_default();
    Box::pin(unchecked_calls::refuse(exchange, passage, lister, &tool)).await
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
    Ok(Some(CheckedCall::of_tool(checked, Some(&facts))))
}

fn annotations_of(facts: &ToolFacts) -> Result<&[Annotation], RpcError> {
    let invalid =
        |why| RpcError::invalid_params(format!("The tool cannot be called, because {why}"));
    facts.annotations.as_deref().map_err(invalid)
}
