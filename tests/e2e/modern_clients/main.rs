//! A 2026-07-28 client in front of a legacy server.

mod callers;
mod cancellation;
mod conformance;
mod discover;
mod era_matrix;
mod first_calls;
mod fixtures;
mod forgotten_sessions;
mod handshake;
mod listen;
mod off_switch;
mod policy;
mod requests;
mod results;
mod sdk_peers;
mod server_requests;
mod session_limits;
mod strictness;
