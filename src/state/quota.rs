//! Counts of live things across all workers.

use serde::{Deserialize, Serialize};

use super::{Store, edit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Quota {
    Streams,
    HeldCalls,
    Subscriptions,
}

impl Quota {
    pub const ALL: [Self; 3] = [Self::Streams, Self::HeldCalls, Self::Subscriptions];

    /// The name of its key and of its gauge.
    pub fn name(self) -> &'static str {
        match self {
            Self::Streams => "streams",
            Self::HeldCalls => "held_calls",
            Self::Subscriptions => "subscriptions",
        }
    }

    /// Takes `count` more unless that passes `limit`.
    pub fn take(self, store: &dyn Store, count: usize, limit: usize) -> bool {
        edit(store, self.name(), |used: &mut usize| {
            let fits = used.saturating_add(count) <= limit;
            *used += if fits { count } else { 0 };
            fits
        })
    }

    pub fn give_back(self, store: &dyn Store, count: usize) {
        edit(store, self.name(), |used: &mut usize| *used = used.saturating_sub(count));
    }
}
