//! A 2026-07-28 client in front of a legacy server, with the cluster that leads back to the listener.

mod bounds;
mod conformance;
mod fixtures;
mod http_sse;
mod listen;
mod policy;
mod questions;
mod sdk_peers;
