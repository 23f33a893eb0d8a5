//! Work on the shared state that belongs to no request.

use crate::config::UpstreamEra;
use crate::runtime::budget;
use crate::runtime::platform::Platform;
use crate::runtime::stats::Stat;
use crate::runtime::worker::Runtime;
use crate::state::fetches::{self, Fetches};
use crate::state::hop;
use crate::state::kept_state::{self, KeptState};
use crate::state::process::Process;
use crate::state::profiles::{self, CallerProfile, Era, ServerProfile};
use crate::state::request_ids;
use crate::state::sessions::SessionRecord;
use crate::state::table::{self, Table};
use crate::state::tools::{self, Catalog};
use crate::state::upstream_sessions::{self, UpstreamEntry};
use crate::state::workers::{Holdings, WorkerRecord};

/// Creates the shared state, where it is not there yet.
pub fn prepare(runtime: &Runtime) {
    let (store, limits, now) = (runtime.store(), &runtime.config.limits, runtime.platform.now());
    let table = |capacity| Table { store, capacity, now };
    table(limits.max_sessions).prepare::<SessionRecord>();
    table(limits.max_upstream_sessions).prepare::<UpstreamEntry>();
    table(kept_state::capacity(limits.max_upstream_sessions)).prepare::<KeptState>();
    table(tools::CAPACITY).prepare::<Catalog>();
    table(fetches::CAPACITY).prepare::<Fetches>();
    table(profiles::SERVER_CAPACITY).prepare::<ServerProfile>();
    table(profiles::CALLER_CAPACITY).prepare::<CallerProfile>();
    table(hop::CAPACITY).prepare::<hop::Outcome>();
    table(hop::CAPACITY).prepare::<hop::SessionStream>();
    hop::prepare_secret(store, runtime.platform.random());
    request_ids::take_block(store);
    Process::prepare(store, runtime.platform.random_number());
    upstream_sessions::sweep_no_later_than(store, now + limits.upstream_session_idle_ms);
    show_what_is_configured(runtime);
}

fn show_what_is_configured(runtime: &Runtime) {
    runtime.platform.record(Stat::Build, 1);
    for server in runtime.config.servers() {
        match server.upstream_era {
            UpstreamEra::Legacy => runtime.show_era(&server.name, Era::Legacy),
            UpstreamEra::Modern => runtime.show_era(&server.name, Era::Modern),
            UpstreamEra::Auto => {}
        }
    }
}

/// Gives back what a worker holds, unless it has written its record since that was `record`.
pub fn reclaim_if_unchanged(platform: &dyn Platform, record: &WorkerRecord) {
    if !record.presume_dead(platform, platform.now()) {
        return;
    }
    budget::update_gauges(platform, &record.holdings, &Holdings::default());
    // The inner instance of a pair takes no signals, and leaves nothing in the tables.
    if !Process::withdraw(platform, record.id.slot) {
        return;
    }
    log::warn!("a worker's VM has stopped answering, and what it held has been reclaimed");
    table::edit_all(platform, |session: &mut SessionRecord| session.forget_worker(record.id.slot));
    table::edit_all(platform, UpstreamEntry::forget_requests);
}
