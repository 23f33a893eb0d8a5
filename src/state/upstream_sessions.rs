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
    pub offers: Offers,
    /// The server can log, and has not been told to yet.
    pub needs_log_level: bool,
    /// A listen request has the session's one GET stream.
    pub has_listener: bool,
    pub requests_in_flight: usize,
    pub last_used: Millis,
    /// Where any VM can send the session's DELETE.
    #[serde(skip)]
    pub target: Option<CalloutTarget>,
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
            Self::Open(record) if record.target.is_some() => encode(&(self, &record.target)),
            _ => encode(self),
        }
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (mut entry, target) = decode_extended(bytes)?;
        if let Self::Open(record) = &mut entry {
            record.target = target.flatten();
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
