//! The vocabulary of MCP. Each wire rule is defined here once, for both directions.

pub mod annotations;
pub mod arguments;
pub mod batch;
pub mod cookies;
pub mod error;
pub mod http;
pub mod json;
pub mod jsonrpc;
pub mod listen;
pub mod meta;
pub mod method;
pub mod mirror;
pub mod revision;
pub mod schema;
pub mod spelling;
pub mod sse;
pub mod tasks;
