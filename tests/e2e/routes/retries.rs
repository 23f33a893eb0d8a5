//! The retry after `input_required` rides the POST of the client's answer.

use std::time::Duration;

use serde_json::{Value, json};
use support::sdk::backend::{KEY, KEY_HEADER};
use support::sdk::{self, ConnectOptions, Release, text_of};
use support::{
    Call, Connection, EnvoyConfig, Gateway, ModernServer, ReplyStream, ResponseStream, Session, rpc,
};

use crate::fixtures::*;

const PYTHON_AGENT: &str = "python-httpx/0.28.1";
const CHALLENGE: &str = "Bearer error=\"invalid_token\"";

/// It leaves every tool call to the test.
fn server() -> ModernServer {
    ModernServer::new()
        .capabilities(json!({"tools": {"listChanged": true}}))
        .on("subscriptions/listen", |call| drop(call.acknowledge_listen()))
        .on("tools/call", Call::hold)
}

fn question() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let form = json!({"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": schema}});
    json!({"resultType": "input_required", "inputRequests": {"name": form}})
}

fn accepted() -> Value {
    json!({"action": "accept", "content": {"name": "Ada"}})
}

fn send_progress(stream: &ReplyStream, progress: u32) {
    let params =
        json!({"progressToken": stream.params()["_meta"]["progressToken"], "progress": progress});
    stream.event(rpc::notification("notifications/progress", params));
}

fn complete(stream: ReplyStream) {
    let mut result = rpc::text_result("done");
    result["resultType"] = json!("complete");
    stream.result(result);
}

/// A session with an open GET.
struct Caller {
    gateway: Gateway,
    session: Session,
    get: ResponseStream,
}

impl Caller {
    /// Only what takes the route reaches this caller's server.
    fn on_keyed_route(agent: &str) -> Self {
        Self::new(named("keyed", demanding_key(server().handler())), agent)
    }

    fn new(gateway: Gateway, agent: &str) -> Self {
        let client = with_token(&gateway, "valid").with_header("user-agent", agent);
        initialize(&client).result();
        let session = client.session_with(LATEST, json!({"elicitation": {}}));
        let get = session.get().open();
        assert_eq!(get.status, 200, "{get:?}");
        Self { gateway, session, get }
    }

    /// Starts the call with id 1, and returns its POST and what reached the server.
    fn call(&self) -> (Connection, Call) {
        let mut call = echo_call();
        call["params"]["_meta"] = json!({"progressToken": "token"});
        let post = self.session.post(call).header("x-request-label", "the call").start();
        (post, self.gateway.upstream.next_held())
    }

    /// Starts a call, which the server answers with a question.
    fn be_asked(&self) -> Connection {
        let (post, call) = self.call();
        call.result(question());
        post
    }

    /// Starts the POST that answers the next request on the GET.
    fn answer(&mut self, method: &str, result: Value) -> Connection {
        let request = self.get.next_message();
        assert_eq!(request["method"], method);
        self.session.post(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).start()
    }

    fn fill_form(&mut self) -> Connection {
        self.answer("elicitation/create", accepted())
    }
}

#[track_caller]
fn assert_accepted(answer: Connection) {
    let response = answer.response().finish();
    assert!(response.status == 202 && response.body.is_empty(), "{response:?}");
}

#[track_caller]
fn assert_done(post: Connection) {
    let expected = json!({"jsonrpc": "2.0", "id": 1, "result": rpc::text_result("done")});
    assert_eq!(post.response().finish().message(), expected);
}

#[test]
fn a_retry_takes_the_route_with_the_calls_own_headers_and_its_progress_is_live() {
    let mut caller = Caller::on_keyed_route("node");
    let post = caller.be_asked();
    let mut answer = caller.fill_form();

    let retry = caller.gateway.upstream.next_held().sse();
    assert_eq!(retry.params()["inputResponses"], json!({"name": accepted()}));
    assert_eq!(retry.header(KEY_HEADER), Some(KEY));
    assert_eq!(retry.header("mcp-name"), Some("echo"));
    assert_eq!(retry.header("x-request-label"), Some("the call"));
    for step in 1..=2 {
        send_progress(&retry, step);
        let update = caller.get.next_message();
        assert_eq!(update["params"], json!({"progressToken": "token", "progress": step}));
    }
    assert!(answer.stays_silent(Duration::from_millis(50)), "a 202 would end the retry");
    complete(retry);
    assert_accepted(answer);
    assert_done(post);
}

#[test]
fn cancelling_aborts_a_retry() {
    let mut caller = Caller::on_keyed_route("node");
    let _post = caller.be_asked();
    let answer = caller.fill_form();
    let retry = caller.gateway.upstream.next_held().sse();
    send_progress(&retry, 1);
    caller.get.next_message();

    assert_eq!(
        caller.session.notify("notifications/cancelled", json!({"requestId": 1})).status,
        202
    );
    retry.wait_for_disconnect();
    assert_accepted(answer);
}

#[test]
fn a_401_on_a_retry_reaches_the_calls_post() {
    let mut caller = Caller::on_keyed_route("node");
    let post = caller.be_asked();
    let answer = caller.fill_form();
    caller.gateway.upstream.next_held().with_header("www-authenticate", CHALLENGE).reply(401, "");

    let refusal = post.response().finish();
    assert_eq!((refusal.status, refusal.header("www-authenticate")), (401, Some(CHALLENGE)));
    assert_accepted(answer);
}

#[test]
fn a_refusal_whose_body_follows_its_head_reaches_the_calls_post_whole() {
    let mut caller = Caller::on_keyed_route("node");
    for status in [401, 403, 429, 500, 503] {
        let post = caller.be_asked();
        let mut answer = caller.fill_form();
        let reply = caller.gateway.upstream.next_held().stream(status);
        assert!(answer.stays_silent(Duration::from_millis(100)), "a 202 would cut off the body");
        reply.write("not now");
        reply.end();

        let refusal = post.response().finish();
        assert_eq!((refusal.status, refusal.text().as_str()), (status, "not now"));
        assert_accepted(answer);
    }
}

#[test]
fn a_401_reaches_the_answers_post_once_the_calls_stream_has_begun() {
    let mut caller = Caller::on_keyed_route("node");
    let (post, call) = caller.call();
    let first = call.sse();
    send_progress(&first, 1);
    let mut stream = post.response();
    assert_eq!(stream.next_message()["method"], "notifications/progress");
    first.result(question());
    let answer = caller.fill_form();
    caller.gateway.upstream.next_held().with_header("www-authenticate", CHALLENGE).reply(401, "");

    let refusal = answer.response().finish();
    assert_eq!((refusal.status, refusal.header("www-authenticate")), (401, Some(CHALLENGE)));
}

#[test]
fn a_rule_behind_the_bridge_can_refuse_a_retry() {
    // With a principal, a retry carries the credentials of the answer.
    let mut gateway = named("by-header", server().handler());
    gateway.client = gateway.with_header("x-user", "alice");
    let mut caller = Caller::new(gateway, "node");
    let post = caller.be_asked();
    let answer =
        json!({"jsonrpc": "2.0", "id": caller.get.next_message()["id"], "result": accepted()});
    let _answer = with_token(&caller.session, "revoked").post(answer).start();

    assert_eq!(post.response().status, 403);
    assert_eq!(caller.gateway.upstream.received("tools/call").len(), 1);
}

#[test]
fn a_round_with_no_question_rides_the_answer_to_a_ping() {
    let mut caller = Caller::on_keyed_route("node");
    let (post, call) = caller.call();
    call.result(json!({"resultType": "input_required", "requestState": "opaque"}));
    let answer = caller.answer("ping", json!({}));

    let retry = caller.gateway.upstream.next_held();
    assert_eq!(retry.params()["requestState"], "opaque");
    assert!(retry.params()["inputResponses"].as_object().is_none_or(|answers| answers.is_empty()));
    retry.complete(rpc::text_result("done"));
    assert_accepted(answer);
    assert_done(post);
}

#[test]
fn a_python_clients_retry_rides_a_ping_if_its_callout_is_turned_away() {
    let mut caller = Caller::new(named("keyed", server().handler()), PYTHON_AGENT);
    let post = caller.be_asked();
    // The probe has reached the server, so the bridge expects a callout to.
    caller.gateway.upstream.set_handler(demanding_key(server().handler()));
    assert_accepted(caller.fill_form());
    let answer = caller.answer("ping", json!({}));

    let retry = caller.gateway.upstream.next_held();
    assert_eq!(retry.params()["inputResponses"], json!({"name": accepted()}));
    retry.complete(rpc::text_result("done"));
    assert_accepted(answer);
    assert_done(post);
}

fn connect(release: Release, gateway: &Gateway) -> sdk::Client {
    let options = ConnectOptions::new(&gateway.envoy.url("/mcp")).eliciting(json!({"name": "Ada"}));
    sdk::Client::connect(release, &options)
}

#[test]
fn sdk_clients_get_a_retrys_progress_before_its_result() {
    let config = sdk::backend::routed(EnvoyConfig::new());
    let gateway = Gateway::dedicated(config, demanding_key(server().handler()));
    for release in [Release::Ts("1.22.0"), Release::Ts("1.32.3"), Release::Py("1.30.0")] {
        let mut client = connect(release, &gateway);
        client.request("tools/list", json!({}));
        let call = client.start_tool_with_progress("echo", json!({}));
        gateway.upstream.next_held().result(question());

        let retry = gateway.upstream.next_held().sse();
        send_progress(&retry, 1);
        assert_eq!(client.wait_for_progress(call)["progress"], 1, "{release}");
        complete(retry);
        assert_eq!(text_of(&client.finish(call).unwrap()), "done", "{release}");
    }
}

#[test]
fn the_python_sdks_other_requests_do_not_wait_for_a_retry_where_callouts_work() {
    let gateway = Gateway::dedicated(EnvoyConfig::new(), server().handler());
    let mut client = connect(Release::Py("1.30.0"), &gateway);
    let call = client.start_tool("echo", json!({}));
    gateway.upstream.next_held().result(question());
    let retry = gateway.upstream.next_held();

    assert_eq!(client.request("tools/list", json!({}))["tools"][0]["name"], "echo");
    retry.complete(rpc::text_result("done"));
    assert_eq!(text_of(&client.finish(call).unwrap()), "done");
}
