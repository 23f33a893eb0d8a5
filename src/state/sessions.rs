//! The record of a legacy client's session.

use serde::{Deserialize, Serialize};

use super::session_id::Negotiated;
use super::table::Value;
use super::{Address, Millis, format1};
use crate::protocol::meta::LogLevel;

/// The room in a record for what the client declared.
pub const DECLARATION_BYTES: usize = 4096;

/// The room in a record for subscribed URIs.
pub const SUBSCRIPTION_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionRecord {
    pub negotiated: Negotiated,
    pub deleted: bool,
    #[serde(with = "format1::log_level")]
    pub log_level: Option<LogLevel>,
    pub stream: GetStream,
    pub subscriptions: Vec<Subscription>,
    pub held_calls: usize,
}

/// The session's GET.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GetStream {
    Absent,
    /// The client may be about to open or reopen it.
    Expected {
        until: Millis,
        after_reset: bool,
    },
    Open(Address),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub uri: String,
    /// The POST that carries the updates, if the GET does not.
    pub update_stream: Option<Address>,
    /// The server has not acknowledged it yet.
    pub is_opening: bool,
}

impl SessionRecord {
    pub fn new(negotiated: Negotiated) -> Self {
        Self {
            negotiated,
            deleted: false,
            log_level: None,
            stream: GetStream::Absent,
            subscriptions: Vec::new(),
            held_calls: 0,
        }
    }

    /// The memory that its texts take.
    pub fn heap_bytes(&self) -> usize {
        let client = &self.negotiated.client;
        client.client_info.len() + client.capabilities.len() + self.subscription_bytes()
    }

    pub fn subscription_bytes(&self) -> usize {
        self.subscriptions.iter().map(|each| each.uri.len()).sum()
    }

    /// Forgets what the exchanges of a dead worker were doing. The count of held calls does not say
    /// whose they are, so it starts afresh.
    pub fn forget_worker(&mut self, slot: usize) {
        if matches!(self.stream, GetStream::Open(address) if address.slot == slot) {
            self.stream = GetStream::Absent;
        }
        self.subscriptions
            .retain(|each| each.update_stream.is_none_or(|address| address.slot != slot));
        self.held_calls = 0;
    }

    pub fn uris_on_get(&self) -> Vec<String> {
        let on_get = self.subscriptions.iter().filter(|each| each.update_stream.is_none());
        on_get.map(|each| each.uri.clone()).collect()
    }
}

impl GetStream {
    pub fn is_open_or_expected(self, now: Millis) -> bool {
        match self {
            Self::Absent => false,
            Self::Expected { until, .. } => now < until,
            Self::Open(_) => true,
        }
    }
}

impl Value for SessionRecord {
    const TABLE: &'static str = "sessions";

    fn is_pinned(&self) -> bool {
        matches!(self.stream, GetStream::Open(_))
            || self.held_calls > 0
            || self.subscriptions.iter().any(|each| each.update_stream.is_some())
    }
}
