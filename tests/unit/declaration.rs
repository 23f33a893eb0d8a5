//! What the bridge keeps of a client's identity and capabilities.

use mcp_bridge::translate::declaration::Declaration;

use crate::support::{declared, expand, json};

fn within(budget: usize, info: &str, capabilities: &str) -> Declaration {
    Declaration::new(Some(json(info)), Some(json(capabilities)), budget)
}

#[test]
fn input_capabilities_are_carried_as_declared() {
    let all = r#"{"roots":{"listChanged":true},"sampling":{"context":{},"tools":{}},"elicitation":{"form":{},"url":{}}}"#;
    let expected =
        r#"{"roots":{},"sampling":{"context":{},"tools":{}},"elicitation":{"form":{},"url":{}}}"#;
    assert_eq!(declared(all).capabilities(true), expected);
    assert_eq!(declared(all).capabilities(false), "{}");
}

#[test]
fn an_elicitation_capability_with_no_mode_means_form() {
    for (capabilities, expected) in [
        (r#"{"roots":null,"sampling":true}"#, [false, false, false, false]),
        (r#"{"sampling":{"context":{},"tools":null}}"#, [true, false, false, false]),
        (r#"{"sampling":{"tools":{}}}"#, [true, true, false, false]),
        (r#"{"elicitation":{}}"#, [true, false, true, false]),
        (r#"{"elicitation":{"url":{}}}"#, [true, false, false, true]),
        (r#"{"elicitation":{"form":{},"url":{}}}"#, [true, false, true, true]),
    ] {
        let can = declared(capabilities).inputs;
        let found =
            [can.any(), can.samples_with_tools(), can.elicits_by_form(), can.elicits_by_url()];
        assert_eq!(found, expected, "{capabilities}");
    }
}

#[test]
fn other_capabilities_pass_but_neither_kind_of_tasks() {
    for (capabilities, expected) in [
        (r#"{"tasks":{"list":{}},"extensions":{"@tasks":{}},"experimental":{}}"#, "{}"),
        (r#"{"custom" : {"n":1.0},"flag":true}"#, r#"{"custom" : {"n":1.0}}"#),
        (
            r#"{"extensions":{"@tasks":{},"@ui":{"a":[]}},"roots":{},"experimental":{"x":{},"y":{}}}"#,
            r#"{"experimental":{"x":{},"y":{}},"extensions":{"@ui":{"a":[]}},"roots":{}}"#,
        ),
    ] {
        assert_eq!(declared(capabilities).capabilities(true), expand(expected));
    }
}

#[test]
fn nothing_needs_to_be_declared() {
    assert_eq!(Declaration::new(None, None, 700), Declaration::default());
    assert_eq!(within(700, "1", "[]"), Declaration::default());
}

#[test]
fn a_shrinking_budget_takes_the_least_useful_part_first() {
    let info = r#"{"name":"c","version":"1","title":"C","icons":[],"description":"A client"}"#;
    let plain_info = r#"{"name":"c","version":"1","title":"C"}"#;
    let (small, large) = (r#""s":{"a":1}"#, r#""large-extension":{"types":["a","b","c"]}"#);
    let capabilities = format!(r#"{{"extensions":{{{small},{large}}}}}"#);
    let (whole, emptied) =
        (format!("{small},{large}"), format!(r#"{small},"large-extension":{{}}"#));
    // Each budget is at an edge. 36 bytes are set aside for the names of the groups.
    for (budget, kept_info, extensions) in [
        (165, info, &*whole),
        (164, plain_info, &whole),
        (128, plain_info, &whole),
        (127, plain_info, &emptied),
        (107, plain_info, &emptied),
        (106, plain_info, r#""s":{},"large-extension":{}"#),
        (102, plain_info, r#""s":{},"large-extension":{}"#),
        (101, plain_info, r#""s":{}"#),
        (81, plain_info, r#""s":{}"#),
        (76, plain_info, ""),
        (75, r#"{"name":"c","version":"1"}"#, r#""s":{}"#),
    ] {
        let kept = within(budget, info, &capabilities);
        let expected = if extensions.is_empty() {
            String::new()
        } else {
            format!(r#""extensions":{{{extensions}}}"#)
        };
        assert_eq!((&*kept.client_info, kept.capabilities), (kept_info, expected), "{budget}");
    }
}

#[test]
fn a_long_name_is_cut_between_characters_to_half_the_budget() {
    for (character, kept) in [("a", 36), ("世", 12), (r"\n", 18), (r"\u0000", 6)] {
        let info =
            |count: usize| format!(r#"{{"name":"{0}","version":"{0}"}}"#, character.repeat(count));
        assert_eq!(within(200, &info(500), "{}").client_info, info(kept));
    }
}

#[test]
fn at_most_1024_settings_are_read() {
    let settings =
        |count| (0..count).map(|n| format!(r#""k{n}":{{}}"#)).collect::<Vec<_>>().join(",");
    let many = format!(r#"{{"first":{{}},"experimental":{{{}}},"last":{{}}}}"#, settings(1100));
    let expected = format!(r#""first":{{}},"experimental":{{{}}}"#, settings(1023));
    assert_eq!(within(usize::MAX, "{}", &many).capabilities, expected);
}
