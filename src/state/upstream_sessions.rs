//! The sessions that the bridge keeps with legacy servers, one for each modern caller.

use serde::{Deserialize, Serialize};

use super::table::Value;
use super::{Millis, Store, decode_extended, edit, encode, load};
use crate::protocol::listen::Offers;

/// A handshake that says more than this is repeated for each request instead of being kept.
pub const MAX_BYTES: usize = 32 * 1024;

const NEXT_SWEEP: &str = "next_sweep";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UpstreamEntry {
    /// One exchange is running the handshake, and others wait for it.
    Opening {
        until: Millis,
    },
    Open(Box<UpstreamRecord>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamRecord {
    /// `None` for a server without sessions.
    pub id: Option<String>,
    pub version: String,
    /// A JSON object, or empty.
    pub server_info: String,
    /// The result of `server/discover`.
    pub discovered: String,
    #[serde(with = "super::format1::Offers")]
    pub offers: Offers,
    /// The server can log, and has not been told to yet.
    pub needs_log_level: bool,
    /// A listen request has the session's one GET stream.
    pub has_listener: bool,
    pub requests_in_flight: usize,
    pub last_used: Millis,
    /// It is stored as an extension, so a session that release 0.1.0 has written has none.
    #[serde(skip)]
    pub location: Option<Location>,
}

/// Where a session lives. It lets any VM send the session's DELETE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The name of the server's settings.
    pub server: String,
    pub target: CalloutTarget,
    /// What the server or a balancer has set, in the form of a `Cookie` header.
    pub cookies: String,
    /// A balancer has set a cookie, so the session is on one replica of several.
    pub is_replicated: bool,
    /// A digest of the address of the client that opened it.
    pub opened_from: [u8; 8],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CalloutTarget {
    pub cluster: String,
    pub authority: String,
    /// It has no query, which could hold a credential.
    pub path: String,
}

impl UpstreamRecord {
    pub fn description_bytes(&self) -> usize {
        self.discovered.len() + self.server_info.len()
    }
}

impl UpstreamEntry {
    /// After a worker has died. The count does not say whose the requests are, so it starts afresh.
    pub fn forget_requests(&mut self) {
        if let Self::Open(record) = self {
            record.requests_in_flight = 0;
            record.has_listener = false;
        }
    }
}

impl Value for UpstreamEntry {
    const TABLE: &'static str = "upstream_sessions";

    fn is_pinned(&self) -> bool {
        !matches!(self, Self::Open(record) if record.requests_in_flight == 0)
    }

    fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Open(record) if record.location.is_some() => encode(&(self, &record.location)),
            _ => encode(self),
        }
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (mut entry, location) = decode_extended(bytes)?;
        if let Self::Open(record) = &mut entry {
            record.location = location.flatten();
        }
        Some(entry)
    }
}

/// When the table must next be searched for idle sessions.
pub fn next_sweep(store: &dyn Store) -> Option<Millis> {
    load(store, NEXT_SWEEP)?
}

pub fn sweep_no_later_than(store: &dyn Store, at: Millis) {
    edit(store, NEXT_SWEEP, |next: &mut Option<Millis>| *next = Some(next.unwrap_or(at).min(at)));
}

/// True for one of the workers that ask once a sweep is due.
pub fn claim_sweep(store: &dyn Store, now: Millis) -> bool {
    edit(store, NEXT_SWEEP, |next: &mut Option<Millis>| next.take_if(|at| *at <= now).is_some())
}
