//! Anyone can make up a session id, so only a request that the route lets through may write a record.

use serde_json::json;
use support::{Client, Gateway, ModernServer, Request, rpc, wait_until};

use crate::rules::{self, BANNED_HEADER, assert_denied};

const RECORDS: &str = "mcp_bridge.sessions";
const REVISION: &str = "2025-11-25";

/// A gateway whose records can be counted, and a replica that issues ids unknown to it.
struct Replicas {
    gateway: Gateway,
    issuer: Gateway,
}

impl Replicas {
    fn start() -> Self {
        let server = || {
            ModernServer::new()
                .capabilities(json!({
                    "logging": {},
                    "tools": {"listChanged": true},
                    "resources": {"subscribe": true},
                }))
                .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
                .handler()
        };
        Self {
            gateway: Gateway::dedicated(rules::config(), server()),
            issuer: Gateway::shared(rules::config(), server()),
        }
    }

    /// The gateway cannot tell this session's id from a forged one.
    fn unknown_session(&self) -> Client {
        self.issuer.session(REVISION).via(self.gateway.port)
    }

    fn banned_session(&self) -> Client {
        self.unknown_session().with_header(BANNED_HEADER, "yes")
    }

    /// Opens a session and waits for its record, so that the gauge is known to be current.
    #[track_caller]
    fn assert_no_records(&self) {
        self.gateway.session(REVISION);
        wait_until("the new session's record", || self.gateway.envoy.stat(RECORDS) > 0);
        assert_eq!(self.gateway.envoy.stat(RECORDS), 1, "a refused request wrote a record");
    }
}

fn set_level(session: &Client) -> Request {
    session.post(rpc::request(1, "logging/setLevel", json!({"level": "error"})))
}

fn subscribe(session: &Client) -> Request {
    session.post(rpc::request(1, "resources/subscribe", json!({"uri": "test://a"})))
}

fn unsubscribe(session: &Client) -> Request {
    session.post(rpc::request(1, "resources/unsubscribe", json!({"uri": "test://a"})))
}

fn delete(session: &Client) -> Request {
    session.request("DELETE")
}

#[test]
fn a_request_that_the_bridge_answers_gets_the_routes_refusal_if_its_id_has_no_record() {
    let replicas = Replicas::start();
    let responses =
        [set_level, unsubscribe, delete].map(|request| request(&replicas.banned_session()).send());
    replicas.assert_no_records();
    responses.iter().for_each(assert_denied);
}

#[test]
fn a_get_or_a_subscription_that_the_route_refuses_writes_no_record() {
    let replicas = Replicas::start();
    for request in [Client::get, subscribe] {
        assert_denied(&request(&replicas.banned_session()).send());
    }
    replicas.assert_no_records();
}

#[test]
fn an_id_with_no_record_gets_one_after_a_trip_on_the_route() {
    let replicas = Replicas::start();
    let (upstream, envoy) = (&replicas.gateway.upstream, &replicas.gateway.envoy);
    type MakeRequest = fn(&Client) -> Request;
    let requests: [(MakeRequest, _); 3] =
        [(set_level, "server/discover"), (unsubscribe, "server/discover"), (delete, "DELETE")];
    let sessions = requests.map(|(request, on_route)| {
        let session = replicas.unknown_session();
        let response = request(&session).send();
        assert_eq!(response.status, 200, "{response:?}");
        let kinds: Vec<_> = upstream.take_requests().iter().map(|r| r.kind().to_owned()).collect();
        assert_eq!(kinds, [on_route]);
        session
    });
    envoy.wait_for_stat(RECORDS, 3);

    let [with_level, unsubscribed, deleted] = sessions;
    assert_eq!(set_level(&unsubscribed).send().result(), json!({}));
    assert_eq!(set_level(&deleted).send().status, 404);
    assert!(upstream.requests().is_empty(), "{:?}", upstream.requests());
    with_level.post(rpc::tool_call(1, "echo", json!({}))).send().result();
    assert_eq!(upstream.last("tools/call").meta("logLevel"), "error");
}
