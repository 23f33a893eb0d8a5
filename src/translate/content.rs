//! Content blocks, in a form that the client's revision can parse.

use crate::protocol::json::{self, Json, Splice};
use crate::protocol::revision::{Feature, Revision};

/// Content of one text block.
pub fn text_blocks(text: &str) -> String {
    let mut blocks = String::with_capacity(text.len() + 64);
    blocks.push('[');
    open_text_block(&mut blocks, text);
    blocks + "}]"
}

fn open_text_block(output: &mut String, text: &str) {
    output.push_str(r#"{"type":"text","text":"#);
    json::push_quoted(output, text);
}

pub fn convert_block<'a>(splice: &mut Splice<'a>, block: Json<'a>, revision: Revision) {
    const KINDS: [&str; 5] = ["text", "image", "resource", "audio", "resource_link"];
    let Some(kind) = block.get("type") else { return };
    let open: fn(&mut String, Json<'_>) =
        match kind.position_in(&KINDS).and_then(|position| KINDS.get(position)) {
            Some(&"audio") if !revision.supports(Feature::Audio) => open_audio_as_resource,
            Some(&"resource_link") if !revision.supports(Feature::ResourceLinks) => {
                |output, link| open_text_block(output, &link_as_text(link))
            }
            None if kind.as_str().is_some() => |output, block| open_text_block(output, block.raw()),
            _ => return,
        };
    let mut converted = String::with_capacity(block.raw().len() + 96);
    open(&mut converted, block);
    block.each_named(&["annotations", "_meta"], &mut |_, member| {
        converted.extend([",", member.raw()]);
    });
    splice.replace(block, converted + "}");
}

fn open_audio_as_resource(output: &mut String, audio: Json<'_>) {
    let [media_type, data] = audio.pick(["mimeType", "data"]);
    output.push_str(r#"{"type":"resource","resource":{"uri":"mcp-bridge://audio""#);
    if let Some(media_type) = media_type {
        output.extend([r#","mimeType":"#, media_type.raw()]);
    }
    output.extend([r#","blob":"#, data.map_or("\"\"", Json::raw), "}"]);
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
