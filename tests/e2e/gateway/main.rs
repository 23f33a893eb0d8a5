//! The bridge as part of a gateway: many servers of any era, among other filters, and under observation.

mod access_log;
mod authorization;
mod callouts;
mod crossings;
mod era_stats;
mod eras;
mod failures;
mod fixtures;
mod many_servers;
mod oauth;
mod origins;
mod pass_through;
mod policy;
mod principals;
mod reload;
mod stats;
mod tracing;
mod upgrades;
