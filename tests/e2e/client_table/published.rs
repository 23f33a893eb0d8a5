//! Markdown tables, and the check that the docs show them.

use std::io::Write;

use support::repository_root;

pub fn header(columns: &[&str]) -> String {
    row(columns) + &row(&vec!["---"; columns.len()])
}

pub fn row(cells: &[&str]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

/// Writes past the harness's capture, which then shows the rest only on a failure.
pub fn print(table: &str) {
    std::io::stdout().write_all(format!("\n{table}\n").as_bytes()).unwrap();
}

#[track_caller]
pub fn assert_in_docs(table: &str) {
    let docs = std::fs::read_to_string(repository_root().join("docs/clients.md")).unwrap();
    assert!(
        docs.contains(&format!("\n\n{table}\n")),
        "docs/clients.md does not show the table above"
    );
}
