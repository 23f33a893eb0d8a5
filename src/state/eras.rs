//! What is known of each server's era.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::table::Value;

pub const CAPACITY: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CachedEra {
    /// The server answered `server/discover`.
    Modern,
    /// The server answered `initialize`, and did not answer `server/discover` at `checked`.
    Legacy { checked: Millis },
    /// No era: a probe found nothing, and need not be repeated before `until`.
    Unproven { until: Millis },
    /// The server has been modern, and has since refused some caller's `server/discover`. Each
    /// caller's own probe now decides for that caller.
    Disputed,
}

/// What one caller's own requests have shown of a server. It has a table of its own, so that many
/// callers cannot push out what is known of the servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerEra(pub CachedEra);

impl Value for CachedEra {
    const TABLE: &'static str = "eras";
}

impl Value for CallerEra {
    const TABLE: &'static str = "caller_eras";
}
