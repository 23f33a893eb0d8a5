//! What the bridge believes of a server's era, and how evidence changes that. It is all pure.
//!
//! A server that has been modern is never again legacy for everyone: a caller whose
//! `server/discover` it refuses only makes each caller ask for itself.

use crate::state::Millis;
use crate::state::eras::CachedEra::{self, Disputed, Legacy, Modern, Unproven};

/// A legacy server may become dual-era without failing any request, so it is probed again.
const RECHECK_LEGACY_AFTER: Millis = 60_000;

/// A cold replica in front of a legacy server must not probe for each request.
const REST_AFTER_PROBE: Millis = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Modern,
    Legacy,
    /// The server refused this caller's probe as a legacy one does.
    Unproven,
    /// The probe met silence, or something that is not MCP.
    Unanswered,
    /// The probe did not get through to it.
    Unknown,
}

/// What is stored for the server, and for one caller of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Belief {
    pub server: Option<CachedEra>,
    pub caller: Option<CachedEra>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// `server/discover` has succeeded.
    Discovered,
    /// The server has refused `server/discover` as a legacy one does.
    ProbeRefused,
    /// A probe has met silence, or something that is not MCP.
    ProbeUnanswered,
    /// A probe has met a redirect, an authentication failure or a gateway's error.
    ProbeBlocked,
    /// A request whose own probe found nothing has gone on to a successful `initialize`.
    Initialized,
    /// A request whose own probe found nothing uses a session that its caller opened earlier.
    SessionReused,
    /// A legacy server is about to be probed again, which only one request should wait for.
    RecheckStarted,
    /// The server has refused a legacy request with an error that only a modern one raises.
    LegacyRefused,
}

/// What a request needs the era for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It may open a session, so it is worth a probe.
    Open,
    Continue,
}

impl Belief {
    /// Whether the server's own entry decides, so that the caller's need not be read.
    pub fn is_settled(server: Option<CachedEra>) -> bool {
        matches!(server, Some(Modern | Legacy { .. }))
    }

    fn deciding(self) -> Option<CachedEra> {
        if Self::is_settled(self.server) { self.server } else { self.caller }
    }

    pub fn is_legacy(self) -> bool {
        matches!(self.deciding(), Some(Legacy { .. }))
    }

    /// The era, or `None` if only a probe can tell.
    pub fn era(self, purpose: Purpose, now: Millis) -> Option<Era> {
        match (self.deciding()?, purpose) {
            (Modern, _) => Some(Era::Modern),
            (Legacy { .. }, Purpose::Continue) => Some(Era::Legacy),
            (Legacy { checked }, Purpose::Open) => {
                (now < checked + RECHECK_LEGACY_AFTER).then_some(Era::Legacy)
            }
            (Unproven { until }, Purpose::Continue) => (now < until).then_some(Era::Unproven),
            (Unproven { .. }, Purpose::Open) | (Disputed, _) => None,
        }
    }

    /// The era for the request whose probe has just given `evidence`.
    pub fn era_after_probe(self, evidence: Evidence) -> Era {
        match (evidence, self.server) {
            (Evidence::Discovered, _) | (_, Some(Modern)) => Era::Modern,
            _ if self.is_legacy() => Era::Legacy,
            (Evidence::ProbeRefused, _) => Era::Unproven,
            (_, Some(Disputed)) if !matches!(self.caller, Some(Unproven { .. })) => Era::Modern,
            (Evidence::ProbeUnanswered, _) | (_, Some(Disputed)) => Era::Unanswered,
            _ => Era::Unknown,
        }
    }

    pub fn next(self, evidence: Evidence, now: Millis) -> Self {
        let Self { server, caller } = self;
        let legacy = Some(Legacy { checked: now });
        let unproven = Some(Unproven { until: now + REST_AFTER_PROBE });
        let (server, caller) = match (evidence, server, caller) {
            (Evidence::Discovered, _, _) => (Some(Modern), None),
            (Evidence::ProbeRefused, Some(Modern), _) => (Some(Disputed), unproven),
            (_, Some(Modern), _) | (Evidence::ProbeBlocked, _, _) => (server, caller),

            (Evidence::LegacyRefused, Some(Disputed), _) => (server, None),
            (Evidence::LegacyRefused, _, _) => (None, None),

            (Evidence::Initialized, Some(Disputed), _) => (server, legacy),
            (Evidence::Initialized, _, _) | (Evidence::RecheckStarted, Some(Legacy { .. }), _) => {
                (legacy, None)
            }
            (_, Some(Legacy { .. }), _) => (server, caller),
            (Evidence::SessionReused | Evidence::RecheckStarted, _, _) => (server, legacy),

            (_, _, Some(Legacy { .. })) | (Evidence::ProbeUnanswered, Some(Disputed), _) => {
                (server, caller)
            }
            (Evidence::ProbeRefused | Evidence::ProbeUnanswered, _, _) => (server, unproven),
        };
        Self { server, caller }
    }
}

#[cfg(test)]
mod tests;
