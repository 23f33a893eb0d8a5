//! Measures the tables in `docs/clients.md`.

mod differential;
mod features;
#[path = "../interaction/probes.rs"]
mod probes;
mod published;
mod releases;
