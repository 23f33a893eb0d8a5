//! What traffic has shown of a server, and of one caller of it. Both are caches.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::table::Value;

pub const SERVER_CAPACITY: usize = 4096;
pub const CALLER_CAPACITY: usize = 16_384;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerProfile {
    /// What it has last shown itself to be.
    pub era: Option<Era>,
    /// When a legacy server was last probed. It may become dual-era without failing any request.
    pub checked_at: Millis,
    /// When a server that has been modern last refused an era, as one does during a rollout. While
    /// this is set, each caller's own finding decides for that caller.
    pub disputed_at: Option<Millis>,
    /// While a probe is under way, the time by which it will have ended.
    pub probing_until: Millis,
    pub last_probe: Option<Dated<Finding>>,
    /// It has refused a modern request of a caller whose legacy request it then served.
    pub is_proven_legacy: bool,
    /// A callout has had an MCP answer from it.
    pub is_reached_by_callouts: bool,
    /// The last probe's response was not MCP, so it may have gone to the wrong path or host.
    pub may_be_missed_by_probes: bool,
    /// It speaks a revision that is newer than any that the bridge knows.
    pub has_later_revision: bool,
    /// Whether its last `initialize` gave a session.
    pub gave_session: Option<Dated<bool>>,
    /// It has left a stream open after its response, and a callout gives nothing until that ends.
    pub leaves_streams_open: bool,
    /// It has only the HTTP+SSE transport.
    pub is_http_sse: bool,
    /// A tool that is not read-only has run in a session that the bridge opened.
    pub has_kept_state: bool,
    /// An `initialize` has come through the Lua helper.
    pub has_lua_helper: bool,
    /// Digests of the names of the cookies that it, or a balancer in front of it, has set.
    pub cookie_names: Vec<[u8; 8]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerProfile {
    pub finding: Option<Dated<Finding>>,
    /// When the caller was last redirected after a refusal of its era.
    pub redirected_at: Millis,
    /// The route has let the caller through, so the bridge may open sessions for it by callout.
    pub authorized_until: Millis,
    /// The caller's own `initialize` has shown that the bridge serves it better than the server.
    pub translated_until: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dated<T> {
    pub value: T,
    pub at: Millis,
}

/// A server's era, as the stats show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Era {
    Legacy,
    /// Nothing has shown yet whether it serves legacy clients too.
    Modern,
    DualEra,
    ModernOnly,
}

/// What the server is taken to be for one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    Modern,
    Legacy,
    /// It has refused a modern request as a legacy server does, and has served no legacy one yet.
    ProbeRefused,
    /// The probe met silence, or something that is not MCP.
    ProbeInconclusive,
    /// The probe met a redirect, an authentication failure or a gateway's error.
    ProbeBlocked,
}

impl Era {
    pub const ALL: [Self; 4] = [Self::Legacy, Self::Modern, Self::DualEra, Self::ModernOnly];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
            Self::DualEra => "dual_era",
            Self::ModernOnly => "modern_only",
        }
    }
}

impl Value for ServerProfile {
    const TABLE: &'static str = "server_profiles";
    const LABEL: &'static str = "eras";
}

impl Value for CallerProfile {
    const TABLE: &'static str = "caller_profiles";
}
