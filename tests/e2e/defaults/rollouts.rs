//! A route leads to servers of both eras at once.

use std::thread;

use serde_json::json;
use support::rollout::{PODS, Rollout, Tally, WEIGHTED};
use support::{CookieJar, EnvoyConfig, Gateway, ModernServer, rpc};

use crate::fixtures::*;

#[track_caller]
fn assert_each_call_ran_once(tally: &Tally) {
    assert!(tally.failures.is_empty() && tally.run_twice == 0, "{tally:#?}");
    assert_eq!(tally.runs.iter().sum::<usize>(), tally.calls, "{tally:#?}");
    assert!(tally.runs.iter().all(|&runs| runs > 0), "one server had no call: {tally:#?}");
}

#[test]
fn no_call_fails_or_runs_twice_with_a_canary_with_pods_of_both_eras_or_while_weights_move() {
    let rollout = Rollout::start(EnvoyConfig::new());
    for path in [WEIGHTED, PODS] {
        thread::scope(|scope| {
            for index in 0..40 {
                let (rollout, client) = (&rollout, rollout.envoy.client().at(path));
                // Half of each era are anonymous, and so are one caller to the bridge.
                let client =
                    if index % 4 < 2 { with_token(&client, &index.to_string()) } else { client };
                scope.spawn(move || rollout.run_raw_client(&client, index % 2 == 0, 5));
            }
        });
        println!("{path}");
        assert_each_call_ran_once(&rollout.tally());
    }

    rollout.move_under_sdk_clients(&[0, 30, 70, 100, 50, 0], 20);
    assert_each_call_ran_once(&rollout.tally());
}

#[test]
fn whoever_has_state_in_the_legacy_servers_session_is_told_when_a_modern_one_takes_over() {
    let gateway = Gateway::new(counting_server().handler());
    let (ada, mut jar) = (with_token(&gateway, "ada"), CookieJar::new(&gateway));
    let legacy = gateway.session(LATEST);
    let legacy_count =
        |client: &support::Client| client.post(rpc::tool_call(1, "count", json!({})));
    for response in [ada.follow(count), jar.send(count), legacy.follow(legacy_count)] {
        assert_eq!(counted(response), "1");
    }

    gateway.upstream.set_handler(ModernServer::new().handler());
    assert_eq!(legacy.follow(legacy_count).status, 404);
    assert_reports_loss(&ada.follow(count).result());
    assert_reports_loss(&jar.send(count).result());
    assert_eq!([counted(ada.follow(count)), counted(jar.send(count))], ["{}", "{}"]);
}
