//! The chart and the plain manifests on a real kube-apiserver, with the CRDs in `CLUSTER_CRD_DIR`.
//! An API server is slow to start, so each test makes several checks on one.

mod api_server;
mod releases;
mod renderings;

use api_server::ApiServer;

#[test]
fn the_newest_releases_take_every_rendering_and_each_step_of_the_docs() {
    let server = ApiServer::with_crds(&["istio-1.31", "envoy-gateway-1.9", "gateway-api-1.6"]);
    renderings::all_are_accepted(&server);
    renderings::broken_ones_are_refused(&server);
    releases::add_route(&server);
    releases::each_example_installs_upgrades_and_uninstalls(&server);
    releases::the_chart_takes_over_from_the_plain_manifests(&server);
    releases::a_selector_that_matches_no_pod_gets_a_warning(&server);
    releases::a_missing_pull_secret_or_route_stops_the_install(&server);
    releases::a_waypoint_in_another_namespace_stops_the_install(&server);
    releases::a_patch_for_a_listener_that_envoy_lacks_stops_the_install(&server);
    releases::a_route_with_a_timeout_gets_a_warning(&server);
    releases::an_install_that_would_displace_a_policy_is_stopped(&server);
}

#[test]
fn the_oldest_releases_take_the_renderings_for_them() {
    let server = ApiServer::with_crds(&["istio-1.28", "envoy-gateway-1.8"]);
    renderings::those_for_the_oldest_releases_are_accepted(&server);
}
