//! What the end-to-end tests share: real Envoy, a scripted upstream and a raw client.
//!
//! ```ignore
//! let gateway = Gateway::new(ModernServer::new().on("tools/call", Call::hold).handler());
//! let session = gateway.session("2025-06-18");
//! let pending = session.post(rpc::tool_call(1, "echo", json!({}))).start();
//!
//! let reply = gateway.upstream.next_held().sse();
//! assert_eq!(reply.header("mcp-name"), Some("echo"));
//! reply.result(rpc::text_result("done"));
//! assert_eq!(pending.response().next_message()["id"], 1);
//! ```
//!
//! Starting Envoy is the slow part of a test, so prefer [`Gateway::new`] and [`Gateway::shared`].
//! `BRIDGE_MODE` picks the [`Mode`], `ENVOY` names the binary, and `make build` writes the module.

pub mod chart;
pub mod compression;
mod envoy;
pub mod filters;
mod gateway;
mod http;
mod http2;
mod manifests;
mod ports;
pub mod rollout;
pub mod rpc;
pub mod sdk;
mod session;
pub mod tools;
mod upstream;
mod wait;

use std::path::Path;

pub use envoy::{Envoy, EnvoyConfig, LISTENER_PORT, Mode, UPSTREAM_PORT, read_yaml};
pub use gateway::Gateway;
pub use http::{
    Client, Connection, CookieJar, Ending, Event, Headers, Request, Response, ResponseStream,
};
pub use http2::UnreadReply;
pub use manifests::manifests;
pub use ports::free_port;
pub use session::Session;
pub use upstream::{Call, LegacyServer, ModernServer, Received, ReplyStream, Upstream};
pub use wait::{DEADLINE, wait_for, wait_until};

/// The top folder of the checkout.
pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}
