//! Ctrl-C and SIGTERM, and the wait for open calls that follows them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use mcp_bridge::state::hop;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::envoy::Envoy;
use crate::envoy_config::MAX_STREAMS;
use crate::say;

/// The longest that each of the two waits lasts.
const GRACE: Duration = Duration::from_secs(30);

pub struct Signals {
    is_interrupted: Arc<AtomicBool>,
    is_terminated: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let this = Self { is_interrupted: Arc::default(), is_terminated: Arc::default() };
        signal_hook::flag::register(SIGINT, Arc::clone(&this.is_interrupted))?;
        signal_hook::flag::register(SIGTERM, Arc::clone(&this.is_terminated))?;
        // Ignored, as Envoy does. A reload needs no signal.
        signal_hook::flag::register(SIGHUP, Arc::default())?;
        Ok(this)
    }

    pub fn wants_stop(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed) || self.is_terminated.load(Ordering::Relaxed)
    }
}

pub fn finish_open_calls(envoy: &Envoy, signals: &Signals) -> Result<()> {
    signals.is_interrupted.store(false, Ordering::Relaxed);
    // The listener stays open at first, because an open call may need its client's answer.
    envoy.request("POST", "/healthcheck/fail")?;
    say("Stopping once the open calls have finished. Ctrl-C stops at once.");
    wait_for_calls(envoy, signals)?;
    envoy.request("POST", "/drain_listeners")?;
    match wait_for_calls(envoy, signals)? {
        0 => {}
        calls => say(&format!("Calls that were cut: {calls}.")),
    }
    Ok(())
}

/// Gives the number of calls that are still open.
fn wait_for_calls(envoy: &Envoy, signals: &Signals) -> Result<u64> {
    let start = Instant::now();
    loop {
        thread::sleep(Duration::from_millis(50));
        let calls = open_calls(envoy)?;
        if calls == 0 || start.elapsed() > GRACE || signals.is_interrupted.load(Ordering::Relaxed) {
            return Ok(calls);
        }
    }
}

/// The open requests, but for notification streams, which never end.
fn open_calls(envoy: &Envoy) -> Result<u64> {
    let (mut from_clients, mut to_servers, mut on_hop, mut streams, mut held) = (0, 0, 0, 0, 0);
    let gauges = r"^http\.mcp\.downstream_rq_active$|\.upstream_rq_active$|\.high\.remaining_rq$|mcp_bridge\.held_calls$";
    for (name, value) in envoy.stats(gauges)? {
        match name.split('.').collect::<Vec<_>>()[..] {
            [.., "downstream_rq_active"] => from_clients += value,
            [_, "admin", _] => {}
            [_, hop::CLUSTER, _] => on_hop += value,
            [.., "upstream_rq_active"] => to_servers += value,
            [.., "remaining_rq"] => streams += MAX_STREAMS.saturating_sub(value),
            // Such a call may have no request open while its client is being asked.
            _ => held += value,
        }
    }
    // The listener cannot tell the second hop's requests, or a listen that uses it, from calls.
    let requests: u64 = match on_hop {
        0 => from_clients,
        _ if from_clients <= on_hop => 0,
        _ => to_servers,
    };
    Ok(requests.saturating_sub(streams).max(held))
}
