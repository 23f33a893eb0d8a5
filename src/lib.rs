//! An Envoy proxy-wasm filter that lets MCP clients and servers of any revision talk to each other.
//!
//! Each layer depends only on those after it: [`host`], [`flows`], [`server`], [`client`], [`policy`],
//! [`runtime`], [`state`], [`translate`], [`protocol`].

#![deny(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing,
        clippy::string_slice
    )
)]

pub mod client;
pub mod config;
pub mod flows;
pub mod host;
pub mod policy;
pub mod protocol;
pub mod runtime;
pub mod server;
pub mod state;
pub mod translate;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
