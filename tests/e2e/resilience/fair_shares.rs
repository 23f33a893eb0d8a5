//! At a shared limit, the caller who holds most gives way.

use std::net::Ipv4Addr;

use serde_json::json;
use support::{Call, Client, Connection, Response, ResponseStream, Session, wait_for, wait_until};

use crate::fixtures::*;

const MOST: usize = 4;

fn with_few_held_calls_and_subscriptions() -> Turn {
    let limits = json!({"max_held_calls": MOST, "max_subscriptions": MOST});
    Turn::take(limited(limits), server().handler())
}

/// A session whose calls are asked on their POST, and wait for input after it has ended.
struct Asker {
    session: Session,
    address: Ipv4Addr,
}

impl Asker {
    fn new(client: &Client) -> Self {
        Self::at(Ipv4Addr::LOCALHOST, client)
    }

    fn at(address: Ipv4Addr, client: &Client) -> Self {
        Self { session: eliciting(client, LATEST), address }
    }

    fn ask(&self, id: usize) -> Response {
        let mut post = Connection::open_from(self.address, self.session.port);
        post.write(self.session.post(with_id(tool_call("ask", 0, 1), id)).to_bytes());
        post.response().finish()
    }

    #[track_caller]
    fn assert_held(&self, id: usize) {
        let reply = self.ask(id);
        assert_eq!(reply.message()["method"], "elicitation/create", "{reply:?}");
    }

    #[track_caller]
    fn assert_refused(&self, id: usize) {
        let reply = self.ask(id);
        assert!(reply.text().contains("max_held_calls"), "{reply:?}");
    }
}

/// Ends the calls left behind, which would otherwise outlast the turn.
impl Drop for Asker {
    fn drop(&mut self) {
        let _ = self.session.request("DELETE").start().try_response();
    }
}

/// The askers of `greedy` count as one caller, so `other` gets half of the limit and no more.
#[track_caller]
fn assert_shared_evenly(turn: &Turn, greedy: &[Asker], other: &Asker) {
    let mut askers = greedy.iter().cycle();
    askers.by_ref().take(MOST).enumerate().for_each(|(id, asker)| asker.assert_held(id));
    askers.next().unwrap().assert_refused(MOST);
    for id in 0..MOST / 2 {
        other.assert_held(id);
        turn.envoy.wait_for_stat(HELD_CALLS, MOST as u64);
    }
    other.assert_refused(MOST);
}

#[test]
fn sessions_with_no_credentials_are_callers_of_their_own() {
    let turn = with_few_held_calls_and_subscriptions();
    assert_shared_evenly(&turn, &[Asker::new(&turn)], &Asker::new(&turn));
}

#[test]
fn the_sessions_of_one_credential_are_one_caller() {
    let turn = with_few_held_calls_and_subscriptions();
    let greedy = [(); MOST].map(|()| Asker::new(&caller(&turn, "greedy")));
    assert_shared_evenly(&turn, &greedy, &Asker::new(&caller(&turn, "other")));
}

#[test]
fn the_credentials_of_one_address_are_one_caller() {
    let turn = with_few_held_calls_and_subscriptions();
    let address = Ipv4Addr::new(127, 0, 0, 2);
    let greedy: Vec<_> = (0..MOST).map(|token| Asker::at(address, &caller(&turn, token))).collect();
    assert_shared_evenly(&turn, &greedy, &Asker::new(&turn));
}

#[test]
fn the_addresses_and_credentials_of_one_principal_are_one_caller() {
    let turn = with_few_held_calls_and_subscriptions();
    let user = |name| turn.at(WITH_PRINCIPAL).with_header("x-user", name);
    let asker =
        |number| Asker::at(Ipv4Addr::new(127, 0, 0, number), &caller(&user("greedy"), number));
    assert_shared_evenly(&turn, &[1, 2, 3, 4].map(asker), &Asker::new(&user("other")));
}

#[test]
fn a_newcomer_is_refused_if_nobody_holds_more_than_it_would() {
    let turn = with_few_held_calls_and_subscriptions();
    let askers: Vec<_> = (0..MOST).map(|token| Asker::new(&caller(&turn, token))).collect();
    askers.iter().for_each(|asker| asker.assert_held(1));
    Asker::new(&caller(&turn, "newcomer")).assert_refused(1);
    assert_eq!(turn.refusals("max_held_calls"), 1);
}

#[test]
fn a_held_call_that_gives_way_gets_the_limits_error() {
    let turn = with_few_held_calls_and_subscriptions();
    let greedy = eliciting(&caller(&turn, "greedy"), OLDER);
    let mut get = open_stream(greedy.get());
    let ask = |id| {
        let post = greedy.post(with_id(tool_call("ask", 0, 1), id)).start();
        assert_eq!(get.next_message()["method"], "elicitation/create");
        post
    };
    let mut posts: Vec<_> = (0..MOST).map(ask).collect();

    let other = Asker::new(&caller(&turn, "other"));
    other.assert_held(1);
    let moment = std::time::Duration::from_millis(1);
    let ended = wait_for("a call to give way", || {
        posts.iter_mut().position(|post| !post.stays_silent(moment))
    });
    let reply = posts.swap_remove(ended).response().finish();
    assert!(reply.text().contains("max_held_calls"), "{reply:?}");
    greedy.delete();
}

/// Waits until one of the first [`MOST`] listens has ended, and its client's stream with it.
#[track_caller]
fn assert_one_gave_way(turn: &Turn, greedy: &mut [ResponseStream], gauge: &str) {
    let listens = &turn.upstream.received(LISTEN)[..MOST];
    let ended = wait_for("a stream to give way", || {
        listens.iter().position(|listen| listen.is_disconnected())
    });
    greedy[ended].wait_for_end();
    turn.envoy.wait_for_stat(gauge, MOST as u64);
    assert_eq!(listens.iter().filter(|listen| listen.is_disconnected()).count(), 1);
}

#[test]
fn subscriptions_are_shared() {
    let turn = with_few_held_calls_and_subscriptions();
    let session = caller(&turn, "greedy").session(OLDER);
    let mut greedy: Vec<_> = (0..MOST).map(|number| subscribe(&session, number, 0)).collect();
    let _other = subscribe(&caller(&turn, "other").session(OLDER), 0, 0);
    assert_one_gave_way(&turn, &mut greedy, SUBSCRIPTIONS);
}

#[test]
fn streams_are_shared() {
    let turn = Turn::take(limited(json!({"max_streams": MOST})), server().handler());
    let get = |name| caller(&turn, name).session(OLDER).get();
    let mut greedy: Vec<_> = (0..MOST).map(|_| open_stream(get("greedy"))).collect();
    assert_eq!(get("greedy").send().status, 503);
    let _other = open_stream(get("other"));
    assert_one_gave_way(&turn, &mut greedy, STREAMS);
}

#[test]
fn exchanges_are_shared() {
    let turn = Turn::take(limited(json!({"max_exchanges": MOST})).workers(1), server().handler());
    let [greedy, other] = ["greedy", "other"].map(|name| caller(&turn, name).session(LATEST));
    let start = |id| start_slow_call(&turn, greedy.post(with_id(tool_call("slow", 0, 0), id)));
    let calls: Vec<_> = (0..MOST).map(start).map(|(post, call)| (post, call.unwrap())).collect();
    assert!(start(MOST).1.is_none(), "a call over the limit was let in");

    assert_serves(&other, 1);
    let is_ended = |(_, call): &(Connection, Call)| call.is_disconnected();
    wait_until("a call to give way", || calls.iter().any(is_ended));
    let (mut ended, _kept): (Vec<_>, Vec<_>) = calls.into_iter().partition(is_ended);
    assert_eq!(ended.len(), 1);
    let reply = ended.remove(0).0.response().finish();
    assert!(reply.text().contains("max_exchanges"), "{reply:?}");
}
