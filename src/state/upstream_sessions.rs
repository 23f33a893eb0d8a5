//! The sessions that the bridge keeps with legacy servers, one for each modern caller.

use serde::{Deserialize, Serialize};

use super::table::{Tenant, Value};
use super::{Millis, Store, decode, edit, encode, load};
use crate::protocol::listen::Offers;

/// A longer description of the server is not kept, so that each `server/discover` asks for it again.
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamRecord {
    /// `None` for a server without sessions.
    pub id: Option<String>,
    pub version: String,
    /// A JSON object, or empty.
    pub server_info: String,
    /// The result of `server/discover`. It is empty in a record that a cookie has rebuilt.
    pub discovered: String,
    #[serde(with = "super::format1::Offers")]
    pub offers: Offers,
    /// The server can log, and has not been told to yet.
    pub needs_log_level: bool,
    /// A listen request has the session's one GET stream.
    pub has_listener: bool,
    pub requests_in_flight: usize,
    pub last_used: Millis,
    /// These two follow the entry, in this order. A record that ends before them has their defaults.
    #[serde(skip)]
    pub location: Location,
    #[serde(skip)]
    pub ownership: Ownership,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    /// A digest of the credentials that opened it.
    pub credentials: [u8; 8],
    /// A client's cookie holds the session, so that it outlives this record.
    pub is_held_by_client: bool,
    /// A digest of the id of the lost session whose place it has taken.
    pub replaces: Option<[u8; 8]>,
}

/// Where a session lives. It lets any VM send the session's DELETE.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

    fn tenant_of(bytes: &[u8]) -> Option<Tenant> {
        let Self::Open(record) = Self::from_bytes(bytes)? else { return None };
        let (address, credentials) = (record.location.opened_from, record.ownership.credentials);
        Some(Tenant { address, credentials })
    }

    fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Open(record) => encode(&(self, Some(&record.location), record.ownership)),
            Self::Opening { .. } => encode(self),
        }
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (mut entry, rest) = postcard::take_from_bytes(bytes).ok()?;
        if let Self::Open(record) = &mut entry
            && let Ok((Some(location), rest)) = postcard::take_from_bytes(rest)
        {
            record.location = location;
            record.ownership = decode(rest).unwrap_or_default();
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
