//! What a server offers to notify of, and what a listener asks for.

use mcp_bridge::protocol::listen::{Filter, Lists, Offers};

use crate::support::{call, json, lists, notice};

fn filter(notifications: &str) -> Option<Filter> {
    let params = format!(r#"{{"notifications":{notifications}}}"#);
    Filter::of(&call("subscriptions/listen", &params), 2)
}

#[test]
fn only_a_true_flag_is_an_offer() {
    for (capabilities, lists, updates) in [
        (r#"{"tools":{"listChanged":true}}"#, lists("tools"), false),
        (r#"{"prompts":{"listChanged":true}}"#, lists("prompts"), false),
        (r#"{"resources":{"listChanged":true}}"#, lists("resources"), false),
        (r#"{"resources":{"subscribe":true}}"#, lists(""), true),
    ] {
        let offers = Offers::of(json(capabilities));
        assert_eq!((offers, offers.any()), (Offers { lists, updates }, true));
    }
    let none =
        r#"{"tools":{"subscribe":true,"listChanged":false},"prompts":{"listChanged":"true"}}"#;
    assert!(!Offers::of(json(none)).any());
}

#[test]
fn offers_intersect_flag_by_flag() {
    let offers = |bits: u8| {
        let [tools, prompts, resources, updates] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        Offers { lists: Lists { tools, prompts, resources }, updates }
    };
    for (left, right) in (0..16).flat_map(|left| (0..16).map(move |right| (left, right))) {
        assert_eq!(offers(left).and(offers(right)), offers(left & right));
    }
}

#[test]
fn a_filter_keeps_what_is_switched_on_up_to_its_bound() {
    for (asked, kept) in [
        ("{}", "{}"),
        (r#"{"toolsListChanged":false,"resourceSubscriptions":[],"other":true}"#, "{}"),
        (r#"{"toolsListChanged":true,"promptsListChanged":1}"#, r#"{"toolsListChanged":true}"#),
        (
            r#"{"resourcesListChanged":true,"promptsListChanged":true}"#,
            r#"{"promptsListChanged":true,"resourcesListChanged":true}"#,
        ),
        (
            r#"{"resourceSubscriptions":["a\"",1,"b","c"]}"#,
            r#"{"resourceSubscriptions":["a\"","b"]}"#,
        ),
    ] {
        let filter = filter(asked).unwrap();
        assert_eq!(filter.to_member().as_str(), format!(r#""notifications":{kept}"#));
        assert_eq!(filter.is_empty(), kept == "{}");
    }
    assert_eq!(["null", "[]"].map(filter), [None, None]);
}

#[test]
fn a_list_change_is_admitted_only_by_its_own_flag() {
    let lists = ["tools", "prompts", "resources"];
    for asked in lists {
        let filter = filter(&format!(r#"{{"{asked}ListChanged":true}}"#)).unwrap();
        let admitted =
            lists.map(|list| filter.admits(&notice(&format!("{list}/list_changed"), "{}")));
        assert_eq!(admitted, lists.map(|list| list == asked));
        assert!(!filter.admits(&notice("message", "{}")));
    }
}

#[test]
fn an_update_is_admitted_for_a_subscribed_resource_or_a_part_of_it() {
    let filter = filter(r#"{"resourceSubscriptions":["x://a","x://dir/"]}"#).unwrap();
    for (uri, expected) in [
        ("x://a", true),
        ("x://a/b", true),
        ("x://a?b", true),
        ("x://a#b", true),
        ("x://dir/b", true),
        ("x://ab", false),
        ("x://dir", false),
    ] {
        let update = notice("resources/updated", &format!(r#"{{"uri":"{uri}"}}"#));
        assert_eq!(filter.admits(&update), expected, "{uri}");
        assert_eq!(filter.has_uri(uri), uri == "x://a", "{uri}");
    }
}
