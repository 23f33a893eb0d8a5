//! Content blocks, in a form that the client's revision can parse.

use crate::protocol::json::{self, Json, Pieces, Splice};
use crate::protocol::revision::{Feature, Revision};

/// Content of one text block.
pub fn text_blocks(text: &str) -> String {
    ["[", &text_members(text).object(), "]"].concat()
}

fn text_members(text: &str) -> Pieces {
    let mut members = Pieces::default();
    members.member("type", "\"text\"").member("text", &json::quote(text));
    members
}

pub fn convert_block<'a>(splice: &mut Splice<'a>, block: Json<'a>, revision: Revision) {
    let mut converted = match block.get("type").and_then(Json::as_str).as_deref() {
        Some("audio") if !revision.supports(Feature::Audio) => audio_as_resource(block),
        Some("resource_link") if !revision.supports(Feature::ResourceLinks) => {
            text_members(&link_as_text(block))
        }
        None | Some("text" | "image" | "resource" | "audio" | "resource_link") => return,
        Some(_) => text_members(block.raw()),
    };
    for member in block.members().filter(|member| member.key.is_in(&["annotations", "_meta"])) {
        converted.push(member.raw());
    }
    splice.replace(block, converted.object());
}

fn audio_as_resource(audio: Json<'_>) -> Pieces {
    let mut resource = Pieces::default();
    resource.member("uri", "\"mcp-bridge://audio\"");
    if let Some(media_type) = audio.get("mimeType") {
        resource.member("mimeType", media_type.raw());
    }
    resource.member("blob", audio.get("data").map_or("\"\"", Json::raw));
    let mut members = Pieces::default();
    members.member("type", "\"resource\"").member("resource", &resource.object());
    members
}

fn link_as_text(link: Json<'_>) -> String {
    const KEYS: [&str; 6] = ["uri", "name", "title", "description", "mimeType", "size"];
    let mut text = "Link to a resource".to_owned();
    for (key, value) in KEYS.into_iter().zip(link.pick(KEYS)) {
        if let Some(value) = value {
            text.extend(["\n", key, ": ", &value.as_str().unwrap_or(value.raw().into())]);
        }
    }
    text
}
