//! Tool definitions and tool results. Legacy revisions allow only objects as structured output,
//! so any other is wrapped as `{"result": ...}`, in the schema and in the content alike.

use serde::{Deserialize, Serialize};

use super::content;
use crate::protocol::annotations::{self, Annotation, Annotations};
use crate::protocol::json::{self, Json, Member, Splice};
use crate::protocol::revision::{Feature, Revision};
use crate::protocol::schema;

const WRAPPED_ROOT: &str = "#/properties/result";

/// What a call needs to know from a tool's definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolFacts {
    pub annotations: Annotations,
    pub wraps_output: bool,
    /// The tool's `annotations.readOnlyHint`.
    pub is_read_only: bool,
}

impl Default for ToolFacts {
    fn default() -> Self {
        Self { annotations: Ok(Vec::new()), wraps_output: false, is_read_only: false }
    }
}

/// The tools of one `tools/list` result, by name.
pub type Listed = Vec<(String, ToolFacts)>;

/// The parts of a tool definition that the bridge reads.
#[derive(Clone, Copy, Default)]
struct Definition<'a> {
    name: Option<Json<'a>>,
    input: Option<Json<'a>>,
    output: Option<Json<'a>>,
    is_read_only: bool,
}

impl<'a> Definition<'a> {
    fn of(tool: Json<'a>) -> Self {
        let mut definition = Self::default();
        for Member { key, value, .. } in tool.members() {
            if key == "name" {
                definition.name = Some(value);
            } else if key == "inputSchema" {
                definition.input = Some(value);
            } else if key == "outputSchema" && !value.is_null() {
                definition.output = Some(value);
            } else if key == "annotations" {
                definition.is_read_only =
                    value.get("readOnlyHint").and_then(Json::as_bool) == Some(true);
            }
        }
        definition
    }

    fn wraps_output(self) -> bool {
        self.output.is_some_and(|output| !describes_object(output))
    }
}

/// Builds a [`Listed`]. A tool's facts can take many times the memory of its definition, so the list
/// is bounded. Both bounds are far above what the tool cache holds.
struct Listing {
    listed: Listed,
    may_have_annotations: bool,
    /// How many more tools may be listed that have no annotations and no wrapped output.
    plain_tools_left: usize,
    /// How much more memory the other tools may take.
    bytes_left: usize,
}

impl Listing {
    const MAX_PLAIN_TOOLS: usize = 32 * 1024;
    const MIN_BYTES: usize = 2 * 1024 * 1024;

    fn new(list: Json<'_>) -> Self {
        Self {
            listed: Listed::new(),
            may_have_annotations: annotations::may_hold_any(list),
            plain_tools_left: Self::MAX_PLAIN_TOOLS,
            bytes_left: list.raw().len().max(Self::MIN_BYTES),
        }
    }

    /// Says whether the tool's annotations are valid.
    fn add(&mut self, tool: Definition<'_>, wraps_output: bool) -> bool {
        let input = tool.input.filter(|_| self.may_have_annotations);
        let annotations = input.map_or(Ok(Vec::new()), annotations::of_input_schema);
        let is_valid = annotations.is_ok();
        let is_plain = !wraps_output && annotations.as_ref().is_ok_and(Vec::is_empty);
        if self.bytes_left > 0
            && (!is_plain || self.plain_tools_left > 0)
            && let Some(name) = tool.name.and_then(Json::as_str)
        {
            if is_plain {
                self.plain_tools_left -= 1;
            } else {
                let paths: usize = annotations.iter().flatten().map(annotation_bytes).sum();
                let bytes = size_of::<(String, ToolFacts)>() + name.len() + paths;
                self.bytes_left = self.bytes_left.saturating_sub(bytes);
            }
            let facts = ToolFacts { annotations, wraps_output, is_read_only: tool.is_read_only };
            self.listed.push((name.into_owned(), facts));
        }
        is_valid
    }
}

fn annotation_bytes(annotation: &Annotation) -> usize {
    let path: usize = annotation.path.iter().map(|name| size_of::<String>() + name.len()).sum();
    size_of::<Annotation>() + annotation.name.len() + path
}

pub fn facts(result: Json<'_>) -> Listed {
    let Some(tools) = result.get("tools") else { return Listed::new() };
    let mut listing = Listing::new(tools);
    for tool in tools.items() {
        let definition = Definition::of(tool);
        if definition.name.is_some() {
            listing.add(definition, definition.wraps_output());
        }
    }
    listing.listed
}

/// Converts each tool of a list, and leaves out those whose annotations are invalid. It returns
/// what a call to a modern server needs of [`facts`], which saves reading a long list twice.
pub fn convert_list<'a>(splice: &mut Splice<'a>, tools: Json<'a>) -> Listed {
    let mut listing = Listing::new(tools);
    splice.retain_items(tools, |splice, tool| {
        // Only a legacy server's sessions depend on the hint, and it would enlarge what each call reads.
        let definition = Definition { is_read_only: false, ..Definition::of(tool) };
        let wraps_output = definition.wraps_output();
        if !listing.add(definition, wraps_output) {
            return false;
        }
        if let Some(input) = definition.input {
            spell_out_booleans(splice, input);
        }
        match definition.output {
            Some(output) if wraps_output => wrap_schema(splice, output),
            Some(output) => spell_out_booleans(splice, output),
            None => {}
        }
        true
    });
    listing.listed
}

fn describes_object(schema: Json<'_>) -> bool {
    schema.get("type").is_some_and(|kind| kind.is_str("object"))
}

/// Legacy revisions want an object as the schema of each top-level property.
fn spell_out_booleans<'a>(splice: &mut Splice<'a>, schema: Json<'a>) {
    let Some(properties) = schema.get("properties") else { return };
    for property in properties.members() {
        spell_out_boolean(splice, property.value);
    }
}

fn spell_out_boolean<'a>(splice: &mut Splice<'a>, schema: Json<'a>) {
    if let Some(accepts_all) = schema.as_bool() {
        splice.replace(schema, if accepts_all { "{}" } else { r#"{"not":{}}"# });
    }
}

fn wrap_schema<'a>(splice: &mut Splice<'a>, schema: Json<'a>) {
    const BEFORE: &str = r#"{"type":"object","properties":{"result":"#;
    const AFTER: &str = r#"},"required":["result"]}"#;
    // `$schema` is allowed only at the root of a resource.
    if let Some(dialect) = schema.get("$schema") {
        let before = [r#"{"$schema":"#, dialect.raw(), ",", BEFORE.trim_start_matches('{')];
        splice.wrap(schema, &before.concat(), AFTER);
        splice.remove(schema, &["$schema"]);
    } else {
        splice.wrap(schema, BEFORE, AFTER);
    }
    spell_out_boolean(splice, schema);
    rebase_references(splice, schema);
}

/// Makes local references point into the wrapper. Those under an `$id` are relative to that schema,
/// and so stay as they are.
fn rebase_references<'a>(splice: &mut Splice<'a>, schema: Json<'a>) {
    let id = schema.get("$id").and_then(Json::as_str);
    if id.is_some_and(|id| !id.is_empty() && !id.starts_with('#')) {
        return;
    }
    for keyword in schema.members() {
        match keyword.key.position_in(&["$recursiveRef", "$ref", "$dynamicRef"]) {
            // Draft 2019-09 allows it no target but the root.
            Some(0) => {
                splice.replace_member(&keyword, &[r#""$ref":""#, WRAPPED_ROOT, "\""].concat())
            }
            Some(_) if keyword.value.is_string() => rebase_reference(splice, keyword.value),
            _ => {
                for (_, subschema) in schema::subschemas(&keyword) {
                    rebase_references(splice, subschema);
                }
            }
        }
    }
}

fn rebase_reference<'a>(splice: &mut Splice<'a>, reference: Json<'a>) {
    if let Some(target) = reference.as_str()
        && let Some(pointer) = target.strip_prefix('#')
        && (pointer.is_empty() || pointer.starts_with('/'))
    {
        splice.replace(reference, json::quote(&[WRAPPED_ROOT, pointer].concat()));
    }
}

/// Converts the content of a tool's result, and returns any members that the result must gain.
pub fn convert_result<'a>(
    splice: &mut Splice<'a>,
    result: Json<'a>,
    revision: Revision,
    wraps_output: bool,
) -> String {
    let [blocks, structured] = result.pick(["content", "structuredContent"]);
    for block in blocks.into_iter().flat_map(Json::items) {
        content::convert_block(splice, block, revision);
    }
    if let Some(structured) = structured.filter(|value| wraps_output || !value.is_object()) {
        splice.wrap(structured, r#"{"result":"#, "}");
    }
    let as_text = || {
        let unreadable = structured.filter(|_| !revision.supports(Feature::StructuredContent));
        unreadable.map(|value| content::text_blocks(value.raw()))
    };
    let Some(blocks) = blocks else {
        return [r#""content":"#, as_text().as_deref().unwrap_or("[]")].concat();
    };
    if blocks.is_array()
        && blocks.items().next().is_none()
        && let Some(text) = as_text()
    {
        splice.replace(blocks, text);
    }
    String::new()
}
