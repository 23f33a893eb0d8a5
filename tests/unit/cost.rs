//! No shape of message makes the work or the memory grow faster than its size.

mod flows;
mod meters;
mod shapes;

use mcp_bridge::protocol::json::Document;
use mcp_bridge::translate::tools;

use crate::support::json;

const BODY_BYTES: usize = 64 << 10;

#[test]
#[cfg(debug_assertions)]
fn no_shape_has_its_members_visited_many_times() {
    /// A member takes five bytes or more, so this allows ten walks of the widest object.
    const MAX_VISITS_PER_BYTE: usize = 2;
    for shape in shapes::all() {
        let body = shape.body(BODY_BYTES);
        let document = Document::parse(body.as_bytes()).unwrap();
        (shape.flow)(document.root());
        let visits = document.visits();
        assert!(
            (1..MAX_VISITS_PER_BYTE * body.len()).contains(&visits),
            "{}: {visits}",
            shape.name
        );
    }
}

#[test]
fn no_shape_takes_much_more_memory_than_its_size() {
    for shape in shapes::all() {
        let body = shape.body(BODY_BYTES);
        let document = Document::parse(body.as_bytes()).unwrap();
        let mut output_bytes = 0;
        let peak = meters::peak_bytes(|| output_bytes = (shape.flow)(document.root()));
        let sizes = peak as f64 / body.len().max(output_bytes) as f64;
        println!("{sizes:5.2} sizes: {}", shape.name);
        assert!(sizes <= shape.max_sizes, "{}: {sizes:.1} times its size", shape.name);
    }
}

#[test]
fn what_is_kept_of_a_tool_list_is_bounded() {
    let listed = |tool: &str, count: usize| {
        tools::facts(json(&format!(
            r#"{{"tools":[{}{{"name":"last","outputSchema":{{}}}}]}}"#,
            tool.repeat(count)
        )))
    };
    let plain = listed(r#"{"name":""},"#, 40_000);
    assert_eq!((plain.len(), &*plain.last().unwrap().0), (32 * 1024 + 1, "last"));

    let headers: String = (0..64).map(|number| format!(r#""x-mcp-header":"h{number}","#)).collect();
    let property = format!(r#""{}":{{{headers}"type":"string"}}"#, "p".repeat(250));
    let tool = format!(r#"{{"name":"","inputSchema":{{"properties":{{{property}}}}}}},"#);
    assert_eq!(listed(&tool, 50).len(), 51);
    assert!(listed(&tool, 200).len() * 64 * 250 < 2 << 20);
}
