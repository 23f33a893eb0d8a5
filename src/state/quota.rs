//! The live things that are counted across all workers, in their records.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Quota {
    Streams,
    HeldCalls,
    Subscriptions,
}

impl Quota {
    pub const ALL: [Self; 3] = [Self::Streams, Self::HeldCalls, Self::Subscriptions];

    /// The name of its gauge.
    pub fn name(self) -> &'static str {
        match self {
            Self::Streams => "streams",
            Self::HeldCalls => "held_calls",
            Self::Subscriptions => "subscriptions",
        }
    }
}
