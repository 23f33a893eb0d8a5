//! One held call, from a client that answers every question and resumes every stream.
//!
//! A retry's notification goes out as soon as the server pauses, on the GET or by resumption. If it
//! comes in one chunk with the result, it goes with the result, so that it cannot arrive after it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::super::Dice;
use super::clients::{Clients, request, request_id};
use super::envoy::{Deployment, Envoy};
use super::server::{Era, MARK, Server};
use super::{AMPLE_BUFFER_LIMIT, MODES};

/// The numbers of the notifications that the server has sent, and of those that the client has got.
pub fn notifications(choices: &[u8], cuts: &[u8]) -> (BTreeSet<String>, BTreeSet<String>) {
    let mut dice = Dice(choices);
    let deployment = Deployment {
        mode: dice.pick(&MODES),
        settings: json!({"limits": {"input_timeout_ms": 30_000}}),
        buffer_limits: vec![AMPLE_BUFFER_LIMIT],
        has_get_helper: true,
    };
    let mut server = Server::new(Era::Modern, false);
    server.is_terse = true;
    let (mut envoy, mut clients) =
        (Envoy::new(deployment, server, Dice(&[]), Dice(cuts)), Clients::default());
    let settle = |envoy: &mut Envoy<'_>, clients: &mut Clients| {
        envoy.settle(|_| true);
        clients.read(envoy);
    };
    clients.connect(&mut envoy);
    settle(&mut envoy, &mut clients);
    if dice.one_in(2) {
        clients.send_in_session(&mut envoy, &Value::Null);
        settle(&mut envoy, &mut clients);
    }
    let call = envoy.streams.len();
    let message = request(&request_id(call), "prompts/get", json!({"name": "look"}));
    clients.send_in_session(&mut envoy, &message);
    envoy.dice = dice;

    let end = envoy.now() + 60_000;
    while envoy.now() < end {
        settle(&mut envoy, &mut clients);
        if !clients.follow_up(&mut envoy) {
            envoy.advance(250);
        }
    }
    let heard = envoy.streams.iter().map(|stream| &stream.heard).chain(&envoy.callout_bodies);
    (
        heard.flat_map(|body| numbers(body)).collect(),
        envoy.streams.iter().flat_map(|stream| numbers(&stream.output().body)).collect(),
    )
}

fn numbers(body: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(body);
    text.split(MARK).skip(1).filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())).collect()
}
