//! Real MCP SDKs as child processes: servers, clients and the conformance suite.
//!
//! The programs are in `tests/peers/`, whose README lists their tools and commands. Every wait has
//! a deadline and panics past it; a child is stopped when its handle is dropped.

mod application;
pub mod backend;
mod client;
pub mod conformance;
mod connect_options;
mod process;
mod release;
mod server;
mod tool_result;

pub use application::Application;
pub use client::{CallError, Client, Pending};
pub use connect_options::ConnectOptions;
pub use release::Release;
pub use server::{Era, LegacyMode, Server, ServerKind};
pub use tool_result::{report_of, text_of};
