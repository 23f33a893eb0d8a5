//! Measures the tables in `docs/clients.md`.

mod differential;
mod features;
mod pinned;
#[path = "../interaction/probes.rs"]
mod probes;
mod published;
mod releases;
