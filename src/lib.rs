//! An Envoy proxy-wasm filter that lets MCP clients and servers of any revision talk to each other.
//!
//! Each layer depends only on those below it: [`host`], [`flows`], [`runtime`], [`state`], [`translate`],
//! [`protocol`].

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

pub mod config;
pub mod flows;
pub mod host;
pub mod protocol;
pub mod runtime;
pub mod state;
pub mod translate;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
