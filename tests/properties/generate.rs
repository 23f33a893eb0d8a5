//! Seeded inputs, and the runner that tries a property on them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// The same inputs on every run, and more of them if `PROPTEST_CASES` says so. A failure shows the
/// smallest input that proptest can find.
pub fn for_all<S: Strategy>(cases: u32, inputs: S, check: impl Fn(S::Value)) {
    let asked = std::env::var("PROPTEST_CASES").map_or(0, |text| text.parse().unwrap());
    let config = Config {
        cases: cases.max(asked),
        rng_seed: RngSeed::Fixed(20_260_728),
        failure_persistence: None,
        max_shrink_iters: 512,
        max_shrink_time: 20_000,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        check(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure:?}"));
}

/// Bytes for a `Dice`.
pub fn choices(max: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..max)
}

fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", "", " ", "\n\t", "\r\n  "][..])
}

/// Runs of every length, so that an escape falls at each place in the scanner's words and blocks.
pub fn json_string(max_run: usize) -> impl Strategy<Value = String> + Clone {
    let odd =
        ["", "é", "😀", "\u{7f}", "{[,:]}", r#"\""#, r"\\", r"\n", r"\/", r"\u0041", r"\ud800"];
    let piece = (prop_oneof![0..4_usize, 0..max_run], select(odd.to_vec()));
    vec(piece, 0..4).prop_map(|pieces| {
        let inside: String = pieces.iter().map(|(run, odd)| "a".repeat(*run) + odd).collect();
        format!("\"{inside}\"")
    })
}

pub fn json_object(
    keys: impl Strategy<Value = String>,
    values: impl Strategy<Value = String>,
    max_members: usize,
) -> impl Strategy<Value = String> {
    let member = (space(), keys, space(), space(), values, space())
        .prop_map(|(a, key, b, c, value, d)| format!("{a}{key}{b}:{c}{value}{d}"));
    (vec(member, 0..=max_members), space())
        .prop_map(|(members, space)| format!("{{{}{space}}}", members.join(",")))
}

/// Valid JSON in spellings that a round trip through a parser would not keep.
pub fn json() -> BoxedStrategy<String> {
    let scalars = ["null", "true", "false", "0", "-0", "1.50", "1E+400", "12345678901234567890123"];
    let leaf = prop_oneof![select(scalars.to_vec()).prop_map(String::from), json_string(200)];
    let nested = leaf.prop_recursive(4, 24, 4, |inner| {
        let item =
            (space(), inner.clone(), space()).prop_map(|(a, item, b)| [a, &item, b].concat());
        let array = (vec(item, 0..5), space())
            .prop_map(|(items, space)| format!("[{}{space}]", items.join(",")));
        prop_oneof![array, json_object(json_string(150), inner, 4)]
    });
    nested.boxed()
}

/// `text` with one byte replaced, inserted or removed.
pub fn nearly(text: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), select(&b"\"\\,:{}[]0-+.eu \x00\x01\x1f"[..])];
    (text, any::<Index>(), 0..2_usize, proptest::option::of(byte)).prop_map(
        |(mut text, at, removed, inserted)| {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + removed), inserted);
            text
        },
    )
}
