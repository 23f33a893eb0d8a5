//! No shape of message costs much more time than its scan, or much more memory than its size.

mod flows;
mod meters;
mod shapes;

use std::hint::black_box;

use mcp_bridge::protocol::json::Document;
use mcp_bridge::translate::tools;

use crate::support::json;
use shapes::Shape;

/// A busy machine moves even a ratio of CPU times. Work that grows faster than its input is far
/// past this.
const NOISE: f64 = 1.5;

fn body_bytes() -> usize {
    let default = if cfg!(debug_assertions) { 48 << 10 } else { 16 << 20 };
    std::env::var("COST_BYTES").map_or(default, |bytes| bytes.parse().unwrap())
}

fn translate(shape: &Shape, body: &str) {
    black_box((shape.flow)(Document::parse(body.as_bytes()).unwrap().root()));
}

/// The best times of the scan alone and of the whole work. They take turns, so that a busy
/// machine slows both.
fn seconds(shape: &Shape, body: &str, rounds: usize) -> (f64, f64) {
    (0..rounds).fold((f64::MAX, f64::MAX), |(scan, whole), _| {
        let scanned = meters::cpu_seconds(|| drop(black_box(Document::parse(body.as_bytes()))));
        (scan.min(scanned), whole.min(meters::cpu_seconds(|| translate(shape, body))))
    })
}

/// For the table: `cargo test --release --test unit cost:: -- --nocapture`.
#[test]
fn no_shape_takes_much_longer_than_its_scan() {
    let mut slow = Vec::new();
    for shape in shapes::all() {
        let body = shape.body(body_bytes());
        let is_fast = |(scan, whole): &(f64, f64)| whole / scan <= shape.max_scans * NOISE;
        let best = Some(seconds(&shape, &body, 2)).filter(is_fast);
        let best @ (scan, whole) = best.unwrap_or_else(|| seconds(&shape, &body, 5));
        println!("{:6.1} scans, {:7.1} ms: {}", whole / scan, whole * 1e3, shape.name);
        if !is_fast(&best) {
            slow.push(format!("{}: {:.1} scans", shape.name, whole / scan));
        }
    }
    assert!(slow.is_empty(), "{slow:#?}");
}

#[test]
fn no_shape_takes_much_more_memory_than_its_size() {
    /// What does not grow with the message.
    const FIXED_BYTES: usize = 64 << 10;
    let mut large = Vec::new();
    for shape in shapes::all() {
        let body = shape.body(body_bytes().max(128 << 10));
        let document = Document::parse(body.as_bytes()).unwrap();
        let mut output_bytes = 0;
        let peak = meters::peak_bytes(|| output_bytes = (shape.flow)(document.root()));
        let sizes = peak.saturating_sub(FIXED_BYTES) as f64 / body.len().max(output_bytes) as f64;
        println!(
            "{sizes:6.1} sizes, output {:.1}: {}",
            output_bytes as f64 / body.len() as f64,
            shape.name
        );
        if sizes > shape.max_sizes {
            large.push(format!("{}: {sizes:.1} sizes", shape.name));
        }
    }
    assert!(large.is_empty(), "{large:#?}");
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
