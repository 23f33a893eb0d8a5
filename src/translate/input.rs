//! The requests inside an `input_required` result, as requests to a legacy client.

use super::declaration::Inputs;
use super::{form, tools};
use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json, Pieces, Splice};
use crate::protocol::jsonrpc;
use crate::protocol::method::Method;
use crate::protocol::revision::{Feature, Revision};

#[derive(Clone, Copy, Debug)]
pub struct Client {
    pub revision: Revision,
    pub inputs: Inputs,
}

/// One entry of `inputRequests` as a request with `id`, or why this client cannot be asked it.
pub fn question(request: Json<'_>, id: &str, client: Client) -> Result<String, String> {
    let name = request.get("method").and_then(Json::as_str).unwrap_or_default();
    let method = Method::parse(&name);
    let params = request.get("params").filter(|params| params.is_object());
    let params = match (method, params) {
        (Method::ListRoots, _) if client.inputs.roots => params.map_or("{}", Json::raw).to_owned(),
        (Method::Sample, Some(params)) if client.inputs.sampling.is_some() => {
            sampling(params, client)?
        }
        (Method::Elicit, Some(params)) if client.inputs.elicitation.is_some() => {
            elicitation(params, id, client)?
        }
        (Method::Sample | Method::Elicit, None) => return Err(format!("its {name} has no params")),
        _ => return Err(format!("the client did not declare support for {}", excerpt(&name))),
    };
    Ok(jsonrpc::request(Some(id), method, &params))
}

fn elicitation(params: Json<'_>, id: &str, client: Client) -> Result<String, String> {
    let mut splice = Splice::new(params);
    if params.get("mode").is_some_and(|mode| mode.is_str("url")) {
        if !client.inputs.elicits_by_url() {
            return Err(format!(
                "this {} client does not support URL elicitation",
                client.revision.as_str()
            ));
        }
        let mut members = Pieces::default();
        members.member("elicitationId", id);
        splice.replace_members(params, &["elicitationId"], members.as_str());
    } else if !client.inputs.elicits_by_form() {
        return Err("the client does not support form elicitation".to_owned());
    } else if !client.revision.supports(Feature::RichElicitation) {
        splice.remove(params, &["mode"]);
        if let Some(schema) = params.get("requestedSchema") {
            form::simplify(&mut splice, schema)?;
        }
    }
    Ok(splice.finish())
}

fn sampling(params: Json<'_>, client: Client) -> Result<String, String> {
    let offered_tools = params.get("tools").filter(|list| list.items().next().is_some());
    if offered_tools.is_some() && !client.inputs.samples_with_tools() {
        return Err(format!(
            "this {} client does not support sampling with tools",
            client.revision.as_str()
        ));
    }
    let mut splice = Splice::new(params);
    match offered_tools {
        Some(list) => _ = tools::convert_list(&mut splice, list),
        None => splice.remove(params, &["tools", "toolChoice"]),
    }
    if let Some(messages) = params.get("messages") {
        if client.revision.supports(Feature::RichSampling) || client.inputs.samples_with_tools() {
            wrap_tool_results(&mut splice, messages, client.revision);
        } else {
            splice.replace(messages, one_block_each(messages, client.revision)?);
        }
    }
    Ok(splice.finish())
}

fn blocks(content: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    content.items().chain([content]).filter(|block| block.is_object())
}

fn wrap_tool_results<'a>(splice: &mut Splice<'a>, messages: Json<'a>, revision: Revision) {
    for block in messages.items().filter_map(|message| message.get("content")).flat_map(blocks) {
        if block.get("type").is_some_and(|kind| kind.is_str("tool_result")) {
            let added = tools::convert_result(splice, block, revision, false);
            splice.append(block, &added);
        }
    }
}

/// Older revisions take one block in a message, so a message with several becomes several.
fn one_block_each(messages: Json<'_>, revision: Revision) -> Result<String, String> {
    let kinds: &[&str] = match revision.supports(Feature::Audio) {
        true => &["text", "image", "audio"],
        false => &["text", "image"],
    };
    let mut converted = Pieces::default();
    for message in messages.items() {
        let [Some(content), role] = message.pick(["content", "role"]) else { continue };
        let role = role.filter(|role| role.is_str("assistant")).map_or("\"user\"", Json::raw);
        for block in blocks(content) {
            let kind = block.get("type");
            if kind.and_then(|kind| kind.position_in(kinds)).is_none() {
                return Err(format!(
                    "sampling in {} cannot carry {} content",
                    revision.as_str(),
                    json::quote(excerpt(&kind.and_then(Json::as_str).unwrap_or_default()))
                ));
            }
            if content.is_object() {
                converted.push(message.raw());
            } else {
                converted.push(
                    &Pieces::default().member("role", role).member("content", block.raw()).object(),
                );
            }
        }
    }
    Ok(converted.array())
}
