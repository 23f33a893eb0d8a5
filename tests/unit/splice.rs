//! Edits that leave every other byte alone.

use mcp_bridge::protocol::json::{Json, Splice};

use crate::support::json;

fn edited(text: &str, edit: impl FnOnce(&mut Splice<'static>, Json<'static>)) -> String {
    let root = json(text);
    let mut splice = Splice::new(root);
    edit(&mut splice, root);
    splice.finish()
}

#[test]
fn a_removed_member_takes_one_comma_with_it() {
    for (keys, expected) in [
        (&[][..], r#"{ "a":1.0, "b":[2] , "c":"\u0033", "d":4 }"#),
        (&["a"], r#"{ "b":[2] , "c":"\u0033", "d":4 }"#),
        (&["b"], r#"{ "a":1.0 , "c":"\u0033", "d":4 }"#),
        (&["d"], r#"{ "a":1.0, "b":[2] , "c":"\u0033" }"#),
        (&["a", "b"], r#"{ "c":"\u0033", "d":4 }"#),
        (&["b", "c"], r#"{ "a":1.0, "d":4 }"#),
        (&["b", "d"], r#"{ "a":1.0 , "c":"\u0033" }"#),
        (&["a", "c"], r#"{ "b":[2], "d":4 }"#),
        (&["a", "b", "c", "d"], "{  }"),
    ] {
        let text = r#"{ "a":1.0, "b":[2] , "c":"\u0033", "d":4 }"#;
        assert_eq!(edited(text, |splice, root| splice.remove(root, keys)), expected);
    }
}

#[test]
fn new_members_go_last_and_only_into_objects() {
    for (text, expected) in [
        ("{}", r#"{"new":1}"#),
        (r#"{"a":1 }"#, r#"{"a":1 ,"new":1}"#),
        (r#"{"old":1}"#, r#"{"new":1}"#),
        (r#"{"old":1,"a":2,"old":3}"#, r#"{"a":2,"new":1}"#),
        ("[1]", "[1]"),
        ("null", "null"),
    ] {
        let reshaped = edited(text, |splice, root| {
            splice.replace_members(root, &["old"], r#""new":1"#);
        });
        assert_eq!(reshaped, expected);
    }
}

#[test]
fn edits_apply_by_position_whatever_their_order() {
    let output = edited(r#"{"a":1,"b":2,"c":true}"#, |splice, root| {
        splice.append(root, r#""d":4"#);
        splice.replace(root.get("c").unwrap(), "{}");
        splice.wrap(root.get("c").unwrap(), "[", "]");
        splice.replace(root.get("a").unwrap(), "100");
    });
    assert_eq!(output, r#"{"a":100,"b":2,"c":[{}],"d":4}"#);
}

#[test]
fn a_replaced_value_survives_the_removal_of_its_neighbour() {
    let output = edited(r#"{"a":1,"b":2}"#, |splice, root| {
        splice.replace(root.get("a").unwrap(), "3");
        splice.remove(root, &["b"]);
    });
    assert_eq!(output, r#"{"a":3}"#);
}

#[test]
fn an_edit_inside_a_removed_item_is_dropped() {
    let output = edited(r#"[{"n":1},{"n":2},{"n":3}]"#, |splice, root| {
        splice.retain_items(root, |splice, item| {
            splice.replace(item.get("n").unwrap(), "0");
            item.raw() == r#"{"n":2}"#
        });
    });
    assert_eq!(output, r#"[{"n":0}]"#);
}

#[test]
fn a_splice_of_an_inner_value_yields_only_that_value() {
    let inner = json(r#"{"padding":0,"inner":{"a":1},"z":2}"#).get("inner").unwrap();
    let mut splice = Splice::new(inner);
    splice.append(inner, r#""b":2"#);
    assert_eq!(splice.finish(), r#"{"a":1,"b":2}"#);
}

#[test]
fn thousands_of_edits_apply_by_position_whatever_their_order() {
    let text = |number: usize| match number % 1500 {
        0 => "9".repeat(70_000),
        1..100 => number.to_string().repeat(900),
        _ => (number % 3 + 1).to_string(),
    };
    let output = edited(&format!("[{}]", ["0"; 5000].join(",")), |splice, root| {
        let items: Vec<_> = root.items().collect();
        for number in (0..5000).map(|step| step * 7 % 5000) {
            splice.replace(items[number], text(number));
        }
        items.iter().rev().for_each(|&item| splice.wrap(item, "[", "]"));
    });
    let expected: Vec<_> = (0..5000).map(|number| format!("[{}]", text(number))).collect();
    assert!(output == format!("[{}]", expected.join(",")));
}
