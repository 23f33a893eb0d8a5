//! The sessions in which a caller's tools have left state. An entry outlives its sessions, which is
//! how the caller can be told of their loss.

use serde::{Deserialize, Serialize};

use super::table::{Tenant, Value};

/// The clients of one caller that an entry can list.
pub const MAX_SESSIONS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptState {
    pub tenant: Tenant,
    /// From the oldest to the newest.
    pub sessions: Vec<StatefulSession>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatefulSession {
    pub scope: Scope,
    /// A digest of the session's id. `None` if the tool ran before any handshake.
    pub id: Option<[u8; 8]>,
}

/// Which of a caller's sessions is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// A digest of what the client says of itself.
    pub client: [u8; 4],
    /// A digest of the route's name or, if it has none, of its cluster.
    pub route: [u8; 4],
}

pub fn capacity(max_upstream_sessions: usize) -> usize {
    (4 * max_upstream_sessions).max(16_384)
}

impl Value for KeptState {
    const TABLE: &'static str = "kept_state";

    fn tenant_of(bytes: &[u8]) -> Option<Tenant> {
        Some(Self::from_bytes(bytes)?.tenant)
    }
}
