//! What is too slow for `make test`: tasks with every SDK release, a real browser, applications, and
//! the Rust SDK's server.

mod applications;
mod browser;
mod rust_server;
mod tasks;
