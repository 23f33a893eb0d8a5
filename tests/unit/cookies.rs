//! The cookies that go back to a legacy server.

use mcp_bridge::protocol::cookies;

use crate::support::headers;

#[test]
fn a_response_sets_cookies_by_name_and_its_attributes_are_dropped() {
    let response =
        headers(&[("set-cookie", "a=2; Path=/"), ("set-cookie", "c=3"), ("set-cookie", "junk")]);
    assert_eq!(cookies::updated("a=1; b=1", &response), "b=1; a=2; c=3");
}

#[test]
fn cookies_can_be_kept_from_replacing_the_clients_own() {
    assert_eq!(cookies::without("user=eve; replica=2", " user = ada"), "replica=2");
}
