//! The fields that 2026-07-28 added to every message.

use super::json::{Json, Pieces};

pub const META: &str = "_meta";
pub const PROGRESS_TOKEN: &str = "progressToken";
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// The `_meta` keys that no legacy peer may see.
pub const MODERN_KEYS: [&str; 6] =
    [PROTOCOL_VERSION, CLIENT_INFO, CLIENT_CAPABILITIES, LOG_LEVEL, SERVER_INFO, SUBSCRIPTION_ID];

pub const RESULT_TYPE: &str = "resultType";
pub const TTL: &str = "ttlMs";
pub const CACHE_SCOPE: &str = "cacheScope";
pub const MODERN_RESULT_FIELDS: [&str; 3] = [RESULT_TYPE, TTL, CACHE_SCOPE];

pub const INPUT_RESPONSES: &str = "inputResponses";
pub const REQUEST_STATE: &str = "requestState";
pub const RETRY_FIELDS: [&str; 2] = [INPUT_RESPONSES, REQUEST_STATE];

/// It is not compatible with the `tasks` capability of 2025-11-25.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// Neither peer is told of the other's support for these. The bridge polls tasks itself, and the
/// calls of Events need headers and streams that it does not make.
pub const UNCARRIED_EXTENSIONS: [&str; 2] = [TASKS_EXTENSION, "io.modelcontextprotocol/events"];

/// A position in [`LogLevel::NAMES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(usize);

impl LogLevel {
    pub const NAMES: [&str; 8] =
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub const MOST_VERBOSE: Self = Self(0);

    pub fn parse(level: Json<'_>) -> Option<Self> {
        level.position_in(&Self::NAMES).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().position(|&own| own == name).map(Self)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES.get(self.0).copied().unwrap_or_default()
    }
}

/// The members of a `_meta` that hold W3C trace context.
pub fn trace_context(meta: Option<Json<'_>>) -> Pieces {
    let (keys, mut members) = (["traceparent", "tracestate", "baggage"], Pieces::default());
    for (key, value) in keys.into_iter().zip(meta.map_or([None; 3], |meta| meta.pick(keys))) {
        if let Some(value) = value {
            members.member(key, value.raw());
        }
    }
    members
}
