//! A client that disconnects at each stage of each exchange.

use std::thread::sleep;

use driver::payloads;
use serde_json::json;
use support::{Connection, EnvoyConfig, Gateway, Mode, rpc};

use crate::cases::run_all;
use crate::gauges::{self, check_all_freed};
use crate::interruption::{self, SETTLE, Unfinished};
use crate::peers::{self, LATEST, LISTEN, OLDER};
use crate::report::Report;
use crate::steps::{self, Step};

/// Stages at which the exchange waits for the client.
#[derive(Clone, Copy, Debug)]
enum Turn {
    SendingLargeBody,
    ReadingLargeResult,
    AskedOnGet,
    AskedOnPost,
    Resuming,
    AwaitingGetForSubscribe,
    AwaitingReopenedGet,
}

const TURNS: [Turn; 7] = [
    Turn::SendingLargeBody,
    Turn::ReadingLargeResult,
    Turn::AskedOnGet,
    Turn::AskedOnPost,
    Turn::Resuming,
    Turn::AwaitingGetForSubscribe,
    Turn::AwaitingReopenedGet,
];

pub fn run(mode: Mode, report: &mut Report) {
    // A callout cannot be cancelled, and a call may be resumed, so both last until their timeouts.
    let config = peers::config(mode, json!({"callout_timeout_ms": 5000, "input_timeout_ms": 5000}));
    let witness = Gateway::shared(config.clone(), peers::modern_server().handler());

    let mut exchanges = steps::all();
    exchanges.dedup_by_key(|step| (step.server, step.exchange));
    let replies = interruption::all();
    let leave_in_reply = |afterwards: fn(Unfinished)| {
        run_all(&replies, |&(step, point)| {
            let (gateway, client, call) = interruption::hold(&config, step);
            let reply = Unfinished::new(call, point);
            drop(client);
            sleep(SETTLE);
            afterwards(reply);
            gateway
        })
    };
    // The servers stay up until the gauges have been read.
    let servers = [
        run_all(&exchanges, |&step| leave_in_request(&config, step)),
        run_all(&TURNS, |&turn| leave_in_turn(&config, turn)),
        leave_in_reply(Unfinished::finish),
        leave_in_reply(drop),
    ];
    let reached: usize = servers.iter().map(Vec::len).sum();
    let stages = exchanges.len() + TURNS.len() + 2 * replies.len();
    witness.session(LATEST).call_tool("echo", json!({})).result();
    let measured = format!("Clients left at {reached} of {stages} stages; the next call works");
    report.check(measured, "all stages", reached == stages);
    check_all_freed(report, &witness.envoy, &gauges::OF_THE_BRIDGE);
}

/// Leaves in the head, one byte short of the end, and right after the end.
fn leave_in_request(config: &EnvoyConfig, step: Step) -> Gateway {
    let gateway = Gateway::shared(config.clone(), step.server.server());
    let request = step.exchange.prepare(&gateway).to_bytes();
    for (length, stay) in [(20, true), (request.len() - 1, true), (request.len(), false)] {
        let mut connection = Connection::open(gateway.port);
        connection.write(&request[..length]);
        if stay {
            sleep(SETTLE);
        }
    }
    gateway
}

fn leave_in_turn(config: &EnvoyConfig, turn: Turn) -> Gateway {
    let large = || payloads::text(4 * payloads::MIB);
    let mut server = peers::modern_server().on(LISTEN, |call| drop(call.acknowledge_listen()));
    if let Turn::ReadingLargeResult = turn {
        server = server.on("tools/call", move |call| call.complete(rpc::text_result(&large())));
    }
    let gateway = Gateway::shared(config.clone(), server.handler());
    let revision = if let Turn::AskedOnGet = turn { OLDER } else { LATEST };
    let session = gateway.session_with(revision, json!({"roots": {}}));
    let ask = session.post(peers::call("ask"));
    match turn {
        Turn::SendingLargeBody => {
            let request = session.post(rpc::tool_call(1, "echo", json!({"text": large()})));
            let request = request.to_bytes();
            let mut connection = Connection::open(gateway.port);
            connection.write(&request[..request.len() / 2]);
            sleep(SETTLE);
        }
        Turn::ReadingLargeResult => drop(session.post(peers::call("echo")).open()),
        Turn::AskedOnGet => {
            let mut get = session.get().open();
            let _post = ask.start();
            assert_eq!(get.next_message()["method"], "roots/list");
        }
        Turn::AskedOnPost => assert!(ask.send().is_sse()),
        Turn::Resuming => {
            let id = ask.send().events().into_iter().rev().find_map(|event| event.id);
            let _get = session.get().header("last-event-id", id.expect("an event id")).start();
            sleep(SETTLE);
        }
        Turn::AwaitingGetForSubscribe => {
            let _post = session.post(peers::subscribe()).start();
            sleep(SETTLE);
        }
        Turn::AwaitingReopenedGet => {
            let mut get = session.get().open();
            let _post = session.post(peers::subscribe()).start();
            get.wait_for_end();
        }
    }
    gateway
}
