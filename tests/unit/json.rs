//! Validating JSON (RFC 8259), and reading it in place.

use mcp_bridge::protocol::json::{Document, Json, Pieces, Repeated, SyntaxError, quote};

use crate::support::json;

fn syntax_error(text: impl AsRef<[u8]>) -> Option<SyntaxError> {
    Document::parse(text.as_ref()).err()
}

#[test]
fn every_form_of_value_is_accepted_as_written() {
    let scalars = "true false null 0 -0 7 -12 10 0.5 -0.25 1e5 1E+5 12.50e-30 9007199254740993";
    let others = [
        r#""""#,
        r#""\"\\\/\b\f\n\r\t\u00e9\uD83D""#,
        "\"é \u{7f}\"",
        "{}",
        "[ ]",
        r#"{ "a" : [1 , {}] , "" : 2 }"#,
    ];
    for value in scalars.split(' ').chain(others) {
        assert_eq!(json(&format!(" \t{value}\r\n")).raw(), value);
        let items: Vec<_> = json(&format!("[{value},{value}]")).items().map(Json::raw).collect();
        assert_eq!(items, [value; 2]);
    }
}

#[test]
fn an_error_names_the_first_wrong_byte() {
    #[rustfmt::skip]
    let cases = [
        ("", 0), ("  ", 2), ("tru", 0), ("NaN", 0), ("'a'", 0), ("1 2", 2), ("\u{c}1", 0),
        ("01", 1), ("-01", 2), ("-", 1), ("+1", 0), (".5", 0), ("1.", 2), ("1e", 2), ("1e+", 3),
        ("[", 1), ("[1", 2), ("[1,]", 3), ("[,1]", 1), ("[1}", 2), ("[1 2]", 3), ("[]]", 2),
        ("{", 1), ("{]", 1), ("{1:2}", 1), (r#"{"a"}"#, 4), (r#"{"a":}"#, 5), (r#"{"a":1,}"#, 7),
        (r#""a"#, 2), (r#""\x""#, 1), (r#""\u12""#, 1), (r#""\u12g4""#, 1), ("\"a\nb\"", 2),
    ];
    for (text, at) in cases {
        assert_eq!(syntax_error(text), Some(SyntaxError::Unexpected(at)), "{text:?}");
    }
    assert_eq!(syntax_error(b"\"a\xff\""), Some(SyntaxError::Encoding(2)));
}

#[test]
fn a_byte_order_mark_is_ignored() {
    assert_eq!(json("\u{feff}[1]").raw(), "[1]");
}

#[test]
fn nesting_stops_at_256() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(syntax_error(nested(256)), None);
    assert_eq!(syntax_error(nested(257)), Some(SyntaxError::TooDeep));
}

/// Strings are scanned by the byte and by the block, so every offset is a case.
#[test]
fn a_special_byte_is_found_at_any_offset_of_a_string() {
    for (filler, after) in [("a", 0), (" ", 9), ("#", 140)] {
        for before in 0..200 {
            let (head, tail) = (filler.repeat(before), filler.repeat(after));
            let control = syntax_error(format!("\"{head}\u{1f}{tail}\""));
            assert_eq!(control, Some(SyntaxError::Unexpected(before + 1)));
            let bad_escape = syntax_error(format!("\"{head}\\x{tail}\""));
            assert_eq!(bad_escape, Some(SyntaxError::Unexpected(before + 1)));
            let list = json(&format!(r#"["{head}","{head}\"{tail}é",[1]]"#));
            let lengths: Vec<_> = list.items().map(|item| item.raw().len()).collect();
            assert_eq!(lengths, [before + 2, before + after + 6, 3]);
        }
    }
}

/// The totals that the parser asks for, and whether it gets to the end within `limit`.
fn index_requests(text: &str, limit: usize) -> (Vec<usize>, bool) {
    let mut asked = Vec::new();
    let parsed = Document::parse_within(text.as_bytes(), &mut |total| {
        asked.push(total);
        total <= limit
    });
    (asked, parsed.is_some())
}

#[test]
fn the_scalars_of_an_array_take_no_room_in_the_index() {
    let list = format!("[{}]", [r#"1,"a",null"#; 1000].join(","));
    assert_eq!(index_requests(&list, usize::MAX), index_requests("[]", usize::MAX));
}

#[test]
fn the_index_grows_only_as_far_as_it_is_allowed() {
    let list = format!("[{}]", [r#"{"a":[1]}"#; 1000].join(","));
    let (totals, is_parsed) = index_requests(&list, usize::MAX);
    assert!(is_parsed && totals.len() > 1 && totals.is_sorted());
    for (granted, total) in totals.iter().enumerate() {
        assert_eq!(index_requests(&list, total - 1), (totals[..=granted].to_vec(), false));
    }
    let broken = Document::parse_within(b"[1,", &mut |_| true);
    assert_eq!(broken.unwrap().err(), Some(SyntaxError::Unexpected(3)));
}

#[test]
fn each_value_is_of_one_kind() {
    let kinds = [Json::is_object, Json::is_array, Json::is_string, Json::is_number, Json::is_null];
    for (own, text) in ["{}", "[]", r#""1""#, "-1", "null", "true"].into_iter().enumerate() {
        assert_eq!(kinds.map(|is| is(json(text))), [0, 1, 2, 3, 4].map(|kind| kind == own));
    }
}

#[test]
fn scalars_are_read_without_coercion() {
    for (text, boolean, number, string) in [
        ("true", Some(true), None, None),
        ("false", Some(false), None, None),
        ("-2.5e1", None, Some(-25.0), None),
        ("null", None, None, None),
        (r#""true""#, None, None, Some("true")),
        (r#""1""#, None, None, Some("1")),
        (r#""\u0061\n\ud83d\ude00""#, None, None, Some("a\n😀")),
        (r#""\ud83d""#, None, None, None),
    ] {
        let value = json(text);
        assert_eq!((value.as_bool(), value.as_f64()), (boolean, number), "{text}");
        assert_eq!(value.as_str().as_deref(), string, "{text}");
    }
}

#[test]
fn members_are_found_past_nested_and_long_values() {
    let long = quote(&"x".repeat(200));
    let object = json(&format!(
        r#"{{ "a" : [{{"c":0}},[{long}]] , {long}:{long},"\u0062":{{"c":[ 1 ]}},"c":2 }}"#
    ));
    assert_eq!(object.at(&["b", "c"]).map(Json::raw), Some("[ 1 ]"));
    assert_eq!(object.get("c").map(Json::raw), Some("2"));
    assert_eq!(object.at(&["a", "c"]).map(Json::raw), None);
    assert_eq!(object.members().nth(2).unwrap().raw(), r#""\u0062":{"c":[ 1 ]}"#);
    assert_eq!((object.members().count(), object.items().count()), (4, 0));
    for childless in ["{ }", "[ ]", r#""a""#, "12"].map(json) {
        assert_eq!((childless.members().count(), childless.items().count()), (0, 0));
    }
}

#[test]
fn a_deciding_key_may_stand_once_in_any_spelling() {
    let repeated = |key: &str| Err(Repeated(key.into()));
    for (text, expected) in [
        (r#"{"name":1,"x":2,"x":3,"id":4}"#, Ok([Some("4"), Some("1")])),
        (r#"{"x":{"id":1,"id":2}}"#, Ok([None, None])),
        (r#"{"Name":1}"#, repeated("name")),
        (r#"{"id":1,"id":1}"#, repeated("id")),
        (r#"{"name":1,"n\u0061me":2}"#, repeated("name")),
        (r#"{"NAME":1,"name":2}"#, repeated("name")),
    ] {
        let found = json(text).deciding(["id", "name"]);
        assert_eq!(found.map(|values| values.map(|value| value.map(Json::raw))), expected);
    }
}

#[test]
fn a_letter_that_unicode_folds_to_ascii_is_another_spelling() {
    for key in ["taſkId", r"ta\u017fkId", "tas\u{212a}Id", r"tas\u212AId", r"TASK\u0049D"] {
        let object = json(&format!(r#"{{"é":1,"\ud800":2,"{key}":3}}"#));
        assert_eq!(object.deciding(["taskId"]).unwrap_err().0, "taskId", "{key}");
        assert!(object.get("taskId").is_none(), "{key}");
    }
}

#[test]
fn any_text_is_quoted_as_serde_json_does_and_reads_back() {
    for odd in ('\0'..='?').chain(['\\', '\u{7f}', '\u{80}', 'ſ', '€', '😀']) {
        for before in [0, 15, 16, 47, 48, 130] {
            let text = format!("{}{odd}{odd}z", "a".repeat(before));
            assert_eq!(quote(&text), serde_json::to_string(&text).unwrap());
            let object = json(&format!("{{{0}:{0}}}", quote(&text)));
            assert_eq!(object.get(&text).and_then(Json::as_str).as_deref(), Some(&*text));
        }
    }
}

#[test]
fn pieces_are_joined_by_single_commas() {
    assert_eq!(Pieces::default().push("").push("1").push("").push("2").array(), "[1,2]");
    let object = Pieces::default().member("a", "1").member("", &quote("\"é\n")).object();
    assert_eq!(object, r#"{"a":1,"":"\"é\n"}"#);
}
