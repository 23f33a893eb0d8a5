//! What traffic has shown of a server, and of one caller of it, besides the server's era.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::table::Value;

pub const SERVER_CAPACITY: usize = 4096;
pub const CALLER_CAPACITY: usize = 16_384;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerTraits {
    /// A probe has been answered, so callouts reach the server.
    pub is_reached_by_callouts: bool,
    /// The last probe got a response that was not MCP, so it may have gone to the wrong path or host.
    pub may_be_missed_by_probes: bool,
    /// What the last `initialize` that the bridge saw came to.
    pub last_handshake: Option<Handshake>,
    /// It has left a stream open after its response, and a callout gives nothing until that ends.
    pub leaves_streams_open: bool,
    pub shown_era: Option<ShownEra>,
}

/// A server's era in the stats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ShownEra {
    Legacy,
    /// Nothing has shown yet whether it serves legacy clients too.
    Modern,
    DualEra,
    ModernOnly,
}

impl ShownEra {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handshake {
    pub at: Millis,
    pub gave_session: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerTraits {
    /// The route has let the caller through, so the bridge may open sessions for it by callout.
    pub admitted_until: Millis,
    /// On the caller's own route, the server has shown that it is best spoken to as a modern one.
    pub modern_until: Millis,
}

impl Value for ServerTraits {
    const TABLE: &'static str = "server_traits";
}

impl Value for CallerTraits {
    const TABLE: &'static str = "caller_traits";
}
