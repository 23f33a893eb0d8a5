//! Version 0.2.1 of the proxy-wasm ABI, in the C calling convention.
//!
//! The `proxy-wasm` crate is not used: it panics when Envoy refuses a call or re-enters the VM, and
//! it cannot tell Envoy to discard a chunk.

#![allow(unsafe_code)]

mod exports;
mod imports;
mod pairs;
