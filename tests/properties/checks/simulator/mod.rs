//! Runs the module in a simulated Envoy, in virtual time, between scripted clients and a scripted
//! server. Dice choose the deployment, what each peer says, and the order of all events.
//!
//! Envoy panics at any call that would harm the real one. In the end every stream must have ended
//! with no help from an idle timeout, nothing may be left, and no request may have had two responses.

mod clients;
#[allow(dead_code, reason = "no fuzz target calls it")]
mod counting_server;
mod envoy;
mod faults;
mod filter_manager;
#[allow(dead_code, reason = "no fuzz target calls it")]
pub mod held_call;
#[allow(dead_code, reason = "no fuzz target reads the log")]
pub mod log;
#[allow(dead_code, reason = "no fuzz target calls it")]
pub mod once;
#[allow(dead_code, reason = "no fuzz target calls it")]
pub mod parked;
mod process;
mod sandbox;
mod server;
mod stream;

use std::collections::BTreeSet;

use mcp_bridge::protocol::http::Headers;
use mcp_bridge::state::Millis;
use mcp_bridge::state::quota::Quota;
use mcp_bridge::state::sessions::SessionRecord;
use mcp_bridge::state::table::Value as _;
use mcp_bridge::state::upstream_sessions::UpstreamEntry;
use mcp_bridge::state::workers::WorkerRecord;
use serde_json::{Value, json};

use self::clients::Clients;
use self::envoy::{Deployment, Envoy, Mode};
use self::process::WORKERS;
use self::server::{Era, Server};
use self::stream::Stream;
use super::Dice;

const MODERN: &str = "2026-07-28";
const URIS: [&str; 2] = ["test://a", "test://b"];
const SECRET: &str = "Bearer hunter2";
const ERAS: [Era; 4] = [Era::Modern, Era::Legacy, Era::Modern, Era::LegacyWithoutSessions];

const MODES: [Mode; 3] = [Mode::Single, Mode::Paired, Mode::PairedInOneVm];
const AMPLE_BUFFER_LIMIT: usize = 1 << 20;
const UPSTREAM_SESSION_IDLE: Millis = 60_000;

/// Longer than any chain of waits under the limits of [`settings`].
const HORIZON: Millis = 3_600_000;

/// Text of a size on either side of what the bridge counts, or may write late.
fn padding(dice: &mut Dice<'_>) -> String {
    "x".repeat(if dice.one_in(5) { dice.pick(&[5000, 11_800, 17_000]) } else { 1 })
}

fn settings(dice: &mut Dice<'_>, may_lack_memory: bool) -> Value {
    let mut limits = json!({
        "max_sessions": 64, "max_upstream_sessions": 64,
        "input_timeout_ms": 30_000, "upstream_session_idle_ms": UPSTREAM_SESSION_IDLE,
    });
    for (limit, tight) in [
        ("max_body_bytes", 15_000),
        ("max_buffered_bytes", 40_000),
        ("max_exchanges", 3),
        ("max_sessions", 1),
        ("max_upstream_sessions", 1),
        ("max_streams", 1),
        ("max_stream_bytes", 8000),
        ("max_held_calls", 1),
        ("max_held_calls_per_session", 1),
        ("max_subscriptions", 1),
        ("max_subscriptions_per_session", 1),
        ("max_input_rounds", 1),
        ("max_tool_pages", 1),
    ] {
        if dice.one_in(8) && (may_lack_memory || limit != "max_buffered_bytes") {
            limits[limit] = tight.into();
        }
    }
    json!({
        "limits": limits,
        "sse_path": "/sse",
        "upstream_era": if dice.one_in(6) { dice.pick(&["modern", "legacy"]) } else { "auto" },
        "translate": dice.pick(&["when_possible", "when_needed"]),
        "anonymous_sessions": dice.pick(&["per_request", "shared"]),
        "policy_headers": dice.one_in(4),
        "input_requests": !dice.one_in(16),
        "bridge_modern_clients": !dice.one_in(16),
    })
}

fn deployment(dice: &mut Dice<'_>, may_lack_memory: bool) -> Deployment {
    let mut buffer_limits = vec![AMPLE_BUFFER_LIMIT];
    if may_lack_memory && !dice.one_in(3) {
        buffer_limits.extend([
            1024,
            1024 + dice.roll(256) * 16,
            dice.pick(&[8192, 10_240, 32_768]),
        ]);
    }
    Deployment {
        mode: dice.pick(&MODES),
        settings: settings(dice, may_lack_memory),
        buffer_limits,
        has_get_helper: !dice.one_in(16),
    }
}

struct Simulation<'a> {
    envoy: Envoy<'a>,
    clients: Clients,
}

/// Returns the names of the stats that moved and of what the clients saw, to show what was reached.
pub fn ends_cleanly_in_any_order(choices: &[u8]) -> BTreeSet<String> {
    let mut simulation = Simulation::new(choices, choices, true);
    let ending = simulation.envoy.dice.roll(3);
    while !simulation.envoy.dice.is_spent() {
        simulation.happen();
    }
    let envoy = &mut simulation.envoy;
    envoy.server.is_stalled = ending == 1;
    if ending == 2 {
        (0..envoy.streams.len()).for_each(|index| envoy.disconnect(index));
    }
    simulation.run_out();
    simulation.assert_nothing_is_left();
    let process = &simulation.envoy.process;
    let (metrics, reached) = (process.metrics.borrow(), process.reached.borrow());
    let seen = simulation.clients.seen.iter().chain(&*reached).map(|&kind| kind.to_owned());
    metrics.iter().map(|metric| metric.name.clone()).chain(seen).collect()
}

/// Runs one request after another, with every body cut into chunks as `cuts` say. Returns all
/// that the peers have received.
pub fn transcript(choices: &[u8], cuts: &[u8]) -> Vec<String> {
    // Three things do depend on the cuts: the memory that a message takes on its way in, whether a
    // large notification comes in the server's last chunk, after which little can be written, and
    // which stream takes a retry's notifications. `held_call` checks that those all arrive.
    let mut simulation = Simulation::new(choices, cuts, false);
    simulation.envoy.server.is_terse = true;
    simulation.envoy.server.is_quiet_on_retries = true;
    while !simulation.envoy.dice.is_spent() {
        if !simulation.clients.follow_up(&mut simulation.envoy) {
            simulation.send();
        }
        simulation.envoy.settle(|_| true);
        simulation.clients.read(&simulation.envoy);
    }
    // What comes in the server's last chunk is written only when the stream ends.
    simulation.run_out();
    let Envoy { streams, server, .. } = &simulation.envoy;
    let show = |head: &Headers, body: &[u8]| {
        // A cookie's name has the time in it.
        let head = head.without_framing().filtered(|name| name != "set-cookie");
        let fields = head.iter().map(|(name, value)| format!("{name}: {}", value.escape_ascii()));
        format!("{:?} {}", fields.collect::<BTreeSet<_>>(), String::from_utf8_lossy(body))
    };
    let outputs = streams.iter().map(Stream::output);
    let outputs =
        outputs.map(|output| show(&output.head.clone().unwrap_or_default(), &output.body));
    outputs.chain(server.log.iter().map(|request| show(&request.head, &request.body))).collect()
}

impl<'a> Simulation<'a> {
    fn new(choices: &'a [u8], cuts: &'a [u8], may_lack_memory: bool) -> Self {
        let mut dice = Dice(choices);
        let server = Server::new(dice.pick(&ERAS), dice.one_in(2));
        let mut clients = Clients::default();
        clients.are_faulty = dice.one_in(2);
        let deployment = deployment(&mut dice, may_lack_memory);
        Self { envoy: Envoy::new(deployment, server, dice, Dice(cuts)), clients }
    }

    /// Mostly from a client of the other era than the server's, since that is what gets bridged.
    fn send(&mut self) {
        if (self.envoy.server.era == Era::Modern) != self.envoy.dice.one_in(8) {
            self.clients.send_legacy(&mut self.envoy);
        } else {
            self.clients.send_modern(&mut self.envoy);
        }
    }

    fn pick_stream(&mut self, is_fit: fn(&Stream) -> bool) -> Option<usize> {
        let Envoy { streams, dice, .. } = &mut self.envoy;
        let fit: Vec<_> = (0..streams.len()).filter(|&at| is_fit(&streams[at])).collect();
        (!fit.is_empty()).then(|| dice.pick(&fit))
    }

    fn happen(&mut self) {
        let envoy = &mut self.envoy;
        match envoy.dice.roll(32) {
            0..=5 => envoy.settle(|_| true),
            6..=11 => self.send(),
            12..=16 => _ = self.clients.follow_up(envoy),
            17..=26 => {
                for _ in 0..=envoy.dice.roll(4) {
                    if let steps @ [_, ..] = envoy.steps().as_slice() {
                        let step = envoy.dice.pick(steps);
                        envoy.take(step);
                    }
                }
            }
            27 | 28 => {
                let span = envoy.dice.pick(&[25, 25, 25, 1500, 4000, 11_000, 31_000, 61_000]);
                envoy.advance(span);
            }
            29 => {
                let leaving = self.pick_stream(Stream::is_open);
                leaving.into_iter().for_each(|index| self.envoy.disconnect(index));
            }
            30 if envoy.dice.one_in(4) => {
                let era = envoy.server.era;
                envoy.server.era = if envoy.dice.one_in(2) { envoy.dice.pick(&ERAS) } else { era };
                envoy.server.sessions.clear();
            }
            30 if envoy.dice.one_in(4) => self.trap(),
            30 if envoy.dice.one_in(3) => {
                let is_new_module = envoy.dice.one_in(2);
                envoy.reload(is_new_module);
            }
            _ => {
                let listening = self.pick_stream(Stream::can_hear_more);
                listening.into_iter().for_each(|index| self.envoy.continue_stream(index));
            }
        }
        self.clients.read(&self.envoy);
    }

    fn trap(&mut self) {
        let worker = self.envoy.dice.roll(WORKERS);
        self.envoy.trap(worker);
        self.envoy.process.reach("trap");
        // A session that only an exchange knew of is lost with the VM.
        let Envoy { process, server, .. } = &mut self.envoy;
        for (session, is_owed) in &mut server.sessions {
            *is_owed &= process.stores[0].holds(session);
        }
    }

    /// Lets time pass while the clients say nothing more.
    fn run_out(&mut self) {
        if self.envoy.process.reached.borrow().contains("trap") {
            // A new VM reclaims what a dead one held only once it has had a request.
            (0..WORKERS).for_each(|worker| self.clients.ping(&mut self.envoy, worker));
        }
        let envoy = &mut self.envoy;
        let horizon = envoy.now() + HORIZON;
        let mut quiet_since = envoy.now();
        while envoy.now() < quiet_since + 2 * UPSTREAM_SESSION_IDLE || envoy.has_traffic() {
            assert!(envoy.now() < horizon, "a stream or an exchange never ends");
            envoy.settle(|_| true);
            envoy.advance(5000);
            if envoy.streams.iter().any(Stream::is_open) || envoy.process.buffered_bytes() > 0 {
                quiet_since = envoy.now();
            }
        }
        self.clients.read(envoy);
    }

    fn assert_nothing_is_left(&mut self) {
        let process = &self.envoy.process;
        let store = &process.stores[0];
        let records = store.rows(SessionRecord::TABLE);
        for gauge in process
            .metrics
            .borrow()
            .iter()
            .filter(|metric| metric.is_gauge && metric.counts_holdings())
        {
            let expected = if gauge.name == "mcp_bridge.sessions" { records.len() } else { 0 };
            assert_eq!(gauge.value, expected as i64, "{}", gauge.name);
        }
        for quota in Quota::ALL {
            let is_taken = WorkerRecord::all(store).iter().any(|each| each.holdings.of(quota) > 0);
            assert!(!is_taken, "some of {quota:?} is still taken");
        }
        let mut entries = records.into_iter().chain(store.rows(UpstreamEntry::TABLE));
        assert!(!entries.any(|row| row.is_pinned), "an entry is pinned by a dead exchange");
        let sessions = &self.envoy.server.sessions;
        assert!(!sessions.values().any(|&is_owed| is_owed), "not deleted: {sessions:?}");
        assert!(!process.stores.iter().any(|store| store.holds(SECRET)), "a credential is stored");
        self.envoy.unload();
        assert!(!self.envoy.has_root_contexts(), "a worker still has an exchange");
    }
}
