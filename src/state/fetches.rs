//! Who is fetching a tool list, and how often it has been fetched of late.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::table::Value;

pub const CAPACITY: usize = 1024;

/// A list may be fetched this many times at once, and then once in each interval.
const BURST: u64 = 4;
const INTERVAL: Millis = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetches {
    /// While a fetch is running, the time by which it will have ended.
    pub running_until: Millis,
    /// When the whole burst will be available again.
    rested_at: Millis,
    /// How the last fetch failed, if it did.
    pub failure: Option<Failure>,
    /// On a server's entry: its list differs by caller, so nobody gains by waiting for another's.
    pub is_private: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// The server wants a session first.
    NoSession,
    /// 401 or 403.
    Challenged,
    Other,
    /// A server of the other era has refused it. The route may take the next request elsewhere.
    OtherEra,
}

impl Fetches {
    /// When the next fetch may start.
    pub fn allowed_at(self) -> Millis {
        self.rested_at.saturating_sub((BURST - 1) * INTERVAL)
    }

    /// Fetches beyond the rate, which a rollout needs, hold the next one back by one interval at most.
    pub fn count(&mut self, now: Millis) {
        self.rested_at = (self.rested_at.max(now) + INTERVAL).min(now + BURST * INTERVAL);
    }
}

impl Value for Fetches {
    const TABLE: &'static str = "tool_fetches";
}

#[cfg(test)]
mod tests;
