//! The cookies that go back to a legacy server.

use mcp_bridge::protocol::cookies;

use crate::support::headers;

fn updated(cookies: &str, lines: &[&str]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| ("set-cookie", *line)).collect();
    cookies::updated(cookies, &headers(&lines), &["/team/mcp"], 1_800_000_000)
}

#[test]
fn a_response_sets_cookies_by_name_and_its_attributes_are_dropped() {
    assert_eq!(updated("a=1; b=1", &["a=2; Path=/", "c=\"3\"", "junk"]), "b=1; a=2; c=\"3\"");
}

#[test]
fn a_cookie_that_has_expired_is_removed() {
    for attributes in ["Max-Age=0", "max-age=-1", "Expires=Thu, 01 Jan 1970 00:00:00 GMT"] {
        assert_eq!(updated("a=1; b=1", &[&format!("a=gone; {attributes}")]), "b=1", "{attributes}");
    }
    let outranked = "a=2; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT";
    assert_eq!(updated("a=1", &[outranked]), "a=2");
}

#[test]
fn a_cookie_for_another_path_is_not_kept() {
    for (path, expected) in [
        ("/team", "a=2"),
        ("/team/", "a=2"),
        ("/team/mcp", "a=2"),
        ("/tea", "a=1"),
        ("/admin", "a=1"),
    ] {
        assert_eq!(updated("a=1", &[&format!("a=2; Path={path}")]), expected, "{path}");
    }
}

#[test]
fn cookies_can_be_kept_from_replacing_the_clients_own() {
    assert_eq!(cookies::without("user=eve; replica=2", " user = ada"), "replica=2");
}
