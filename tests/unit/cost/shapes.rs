//! Messages in which one part is repeated until it is nearly all of the message.

use mcp_bridge::protocol::json::Json;

use super::flows::*;
use crate::support::expand;

type Flow = fn(Json<'_>) -> usize;

pub struct Shape {
    pub name: String,
    pub flow: Flow,
    /// The most memory that the flow may take, in sizes of the message or of a larger output.
    pub max_sizes: f64,
    /// Its `*` stands for the repeated part.
    frame: String,
    /// Its `%` stands for a number that differs each time.
    part: String,
}

impl Shape {
    fn new(name: &str, flow: Flow, frame: &str, part: &str) -> Self {
        let (name, frame, part) = (name.to_owned(), expand(frame), expand(part));
        Self { name, flow, max_sizes: 4.1, frame, part }
    }

    /// A list too short to reach the bound on its facts may keep them all.
    fn keeps_facts(self) -> Self {
        Self { max_sizes: 15.0, ..self }
    }

    pub fn body(&self, bytes: usize) -> String {
        let parts = match self.part.split_once('%') {
            None => self.part.repeat(bytes / self.part.len()),
            Some((before, after)) => (0x10_0000..0x10_0000 + bytes / (self.part.len() + 5))
                .map(|number| format!("{before}{number:x}{after}"))
                .collect(),
        };
        self.frame.replace('*', &parts)
    }
}

const ENVELOPE: &str = r#""@protocolVersion":"2026-07-28","@clientCapabilities":{}"#;

fn call(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{params},"name":"t"}}}}"#)
}

fn result(members: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{{members}}}}}"#)
}

fn tool(members: &str) -> String {
    result(&format!(r#""tools":[{{{members},"name":"t"}}]"#))
}

fn form(schema: &str) -> String {
    format!(r#"{{"method":"elicitation/create","params":{{"requestedSchema":{{{schema}}}}}}}"#)
}

pub fn all() -> Vec<Shape> {
    [kinds_of_member(), wide_objects(), long_lists()].into_iter().flatten().collect()
}

#[rustfmt::skip]
fn kinds_of_member() -> Vec<Shape> {
    let nested = format!(r#""a":{}{},"#, "[".repeat(200), "]".repeat(200));
    let number = format!(r#""a":{},"#, "1".repeat(4000));
    let kinds = [
        ("small keys", r#""k%":0,"#),
        ("empty keys", r#""":0,"#),
        ("escaped keys", r#""\u006b%":0,"#),
        ("short escaped keys", r#""\n":0,"#),
        ("long escaped keys", r#""io.modelcontextprotocol\/clientCapabilitiez":0,"#),
        ("non-ASCII keys", r#""éſ%":0,"#),
        ("long non-ASCII keys", r#""ſſſſſſſſſſſſſſſſſſſ%":0,"#),
        ("known keys in capitals", r#""IO.MODELCONTEXTPROTOCOL/SUBSCRIPTIONID":0,"#),
        ("a repeated known key", r#""type":0,"#),
        ("long numbers", &number),
        ("tiny containers", r#""a":{},"#),
        ("deep nesting", &nested),
    ];
    let shapes = kinds.iter().flat_map(|(kind, part)| [
        Shape::new(&format!("{kind} in params"), legacy_call, &call(r#"*"z":0"#), part),
        Shape::new(&format!("{kind} in arguments"), legacy_call, &call(r#""arguments":{*"p1":0}"#), part),
    ]);
    let spaces = Shape::new("white space", legacy_call, &call(r#""arguments":{*"p1":0}"#), " ");
    shapes.chain([spaces]).collect()
}

#[rustfmt::skip]
fn wide_objects() -> Vec<Shape> {
    let places: [(&str, Flow, String); _] = [
        ("a request", legacy_call, call(r#""z":0"#).replacen('{', "{*", 1)),
        ("a nested argument", legacy_call, call(r#""arguments":{"deep":{*"p0":0}}"#)),
        ("legacy _meta", legacy_call, call(r#""_meta":{*"z":0}"#)),
        ("modern _meta", modern_call, call(&format!(r#""_meta":{{*{ENVELOPE}}}"#))),
        ("modern params", modern_call, call(&format!(r#"*"_meta":{{{ENVELOPE}}}"#))),
        ("a subscription's _meta", subscribe, call(r#""_meta":{*"z":0}"#)),
        ("client capabilities", initialize, call(r#""capabilities":{*"z":0}"#)),
        ("client info", initialize, call(r#""clientInfo":{*"name":"c"}"#)),
        ("a listen filter", listen, call(r#""notifications":{*"z":0}"#)),
        ("a modern result", result_for_legacy, result(r#"*"resultType":"complete""#)),
        ("a legacy result", list_for_modern, result(r#"*"tools":[]"#)),
        ("an error", resource_for_legacy, r#"{"jsonrpc":"2.0","id":1,"error":{*"code":-32602}}"#.into()),
        ("a link", result_for_legacy, result(r#""content":[{*"type":"resource_link"}]"#)),
        ("server capabilities", discovery, result(r#""capabilities":{*"tasks":{}}"#)),
        ("a legacy tool", list_for_modern, tool(r#"*"execution":{}"#)),
        ("an input schema", list_for_legacy, tool(r#""inputSchema":{"properties":{*"p":{"type":"string","x-mcp-header":"p"}}}"#)),
        ("an output schema", list_for_legacy, tool(r##""outputSchema":{*"$ref":"#"}"##)),
        ("a form field", question, form(r#""properties":{"f":{*"oneOf":[]}}"#)),
    ];
    let shape = |(place, flow, frame): &(&str, Flow, String)| {
        Shape::new(&format!("small keys in {place}"), *flow, frame, r#""k%":0,"#)
    };
    places.iter().map(shape).collect()
}

#[rustfmt::skip]
fn long_lists() -> Vec<Shape> {
    let notice = r#"{"jsonrpc":"2.0","method":"notifications/x"}"#;
    let headers: String = (0..64).map(|number| format!(r#""x-mcp-header":"h{number}","#)).collect();
    let (tools, content) = (result(r#""tools":[*{}]"#), result(r#""content":[*{}]"#));
    let sampling = r#"{"method":"sampling/createMessage","params":{"messages":[{"content":[*0]}]}}"#;
    vec![
        Shape::new("a batch", batch, &format!("[*{notice}]"), &format!("{notice},")),
        Shape::new("versions", discovery, &result(r#""supportedVersions":[*""]"#), r#""\n","#),
        Shape::new("text blocks", result_for_legacy, &content, r#"{"type":"text","text":""},"#),
        Shape::new("empty blocks", result_for_legacy, &content, "{},"),
        Shape::new("empty tools", list_for_legacy, &tools, "{},"),
        Shape::new("tiny modern tools", list_for_legacy, &tools, r#"{"name":"%"},"#).keeps_facts(),
        Shape::new("tiny legacy tools", list_for_modern, &tools, r#"{"name":"%","execution":0},"#),
        Shape::new("types of an annotated property", list_for_legacy, &tool(&format!(r#""inputSchema":{{"properties":{{"p":{{{headers}"type":[*"string"]}}}}}}"#)), r#""null","#),
        Shape::new("annotated tools", list_for_legacy, &tools, &format!(r#"{{"name":"%","inputSchema":{{"properties":{{"{}":{{{headers}"type":"string"}}}}}}}},"#, "p".repeat(250))).keeps_facts(),
        Shape::new("keys to remove", result_for_legacy, &result(r#"*"z":0"#), r#""":0,"ttlMs":0,"#),
        Shape::new("boolean schemas", list_for_legacy, &tool(r#""inputSchema":{"properties":{*"z":{}}}"#), r#""":false,"#),
        Shape::new("references", list_for_legacy, &tool(r#""outputSchema":{"anyOf":[*{}]}"#), r##"{"$ref":"#"},"##),
        Shape::new("wrapped output schemas", list_for_legacy, &tools, r#"{"outputSchema":{}},"#),
        Shape::new("unknown blocks", result_for_legacy, &content, r#"{"type":""},"#),
        Shape::new("required fields", question, &form(r#""properties":{"f":{"type":"array"}},"required":[*""]"#), r#""%","#),
        Shape::new("choices", question, &form(r#""properties":{"f":{"oneOf":[*{}]}}"#), r#"{"const":"%"},"#),
        Shape::new("sampling blocks", question, sampling, r#"{"type":"text"},"#),
        Shape::new("wide blocks", result_for_legacy, &content, &format!(r#"{{{}"type":"text"}},"#, r#""k":0,"#.repeat(90))),
        Shape::new("structured output as text", result_for_legacy, &result(r#""structuredContent":[*0]"#), r#""","#),
        Shape::new("one long integer", legacy_call, &call(r#""arguments":{"p1":1.*}"#), "0"),
        Shape::new("one long text", result_for_legacy, &result(r#""content":[{"type":"text","text":"*"}]"#), "a"),
    ]
}
