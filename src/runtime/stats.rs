//! The bridge's stats. Each label is one of a fixed set of words, or a name from the configuration.

use std::borrow::Cow;
use std::rc::Rc;

use super::cause::Cause;
use super::stop::Stop;
use crate::protocol::revision::Revision;
use crate::state::profiles::Era;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stat {
    Requests {
        server: Rc<str>,
        revision: Option<Revision>,
        method: &'static str,
        outcome: Outcome,
    },
    Duration {
        server: Rc<str>,
        method: &'static str,
    },
    /// When a request was last translated, in Unix time.
    LastNeeded {
        server: Rc<str>,
    },
    Failures {
        server: Rc<str>,
        cause: Cause,
    },
    SessionsOpened {
        server: Rc<str>,
        revision: Revision,
    },
    UpstreamSessionsOpened {
        server: Rc<str>,
    },
    Probes {
        server: Rc<str>,
        outcome: &'static str,
    },
    Refusals {
        server: Rc<str>,
        reason: &'static str,
    },
    /// A request that the server refused unrun has been sent again, or its client redirected.
    Resends {
        server: Rc<str>,
        reason: &'static str,
    },
    Losses {
        server: Rc<str>,
        loss: Loss,
    },
    Evictions {
        table: &'static str,
    },
    Gauge(&'static str),
    /// One for the era that the server has, and zero for the others.
    Era {
        server: Rc<str>,
        era: Era,
    },
    /// Always one.
    Build,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatKind {
    Counter,
    Gauge,
    Histogram,
}

/// A name in the filter state, which access logs read, and its value if that is known.
pub type LogField = (&'static str, Option<Cow<'static, str>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Bridged,
    /// Bridged, and answered with an error.
    Failed,
    Refused,
    /// The client cancelled or left.
    Abandoned,
    /// It needed no bridge.
    Passed,
}

/// What peers would have had without the bridge, and do not have through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    DroppedCapability,
    DiscardedSession,
    SharedSession,
}

impl Loss {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DroppedCapability => "dropped_capability",
            Self::DiscardedSession => "discarded_session",
            Self::SharedSession => "shared_session",
        }
    }
}

/// How an exchange has ended.
pub type Ending = Result<Outcome, Stop>;

impl Outcome {
    pub fn of(succeeded: bool) -> Self {
        if succeeded { Self::Bridged } else { Self::Failed }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Bridged => "bridged",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Abandoned => "abandoned",
            Self::Passed => "passed",
        }
    }
}

impl Stat {
    pub fn kind(&self) -> StatKind {
        match self {
            Self::Gauge(_) | Self::Era { .. } | Self::Build | Self::LastNeeded { .. } => {
                StatKind::Gauge
            }
            Self::Duration { .. } => StatKind::Histogram,
            _ => StatKind::Counter,
        }
    }

    /// Labels are `.label.value` pairs, which a `stats_tags` rule turns into tags.
    pub fn name(&self) -> String {
        let parts: &[&str] = match self {
            Self::Requests { server, revision, method, outcome } => {
                let revision = revision.map_or("unknown", Revision::as_str);
                &[
                    "requests.server",
                    server,
                    "revision",
                    revision,
                    "method",
                    method,
                    "outcome",
                    outcome.as_str(),
                ]
            }
            Self::Duration { server, method } => {
                &["request_duration_ms.server", server, "method", method]
            }
            Self::LastNeeded { server } => &["last_needed_seconds.server", server],
            Self::Failures { server, cause } => {
                &["failures.server", server, "fault", cause.fault(), "reason", cause.reason()]
            }
            Self::SessionsOpened { server, revision } => {
                &["sessions_opened.server", server, "revision", revision.as_str()]
            }
            Self::UpstreamSessionsOpened { server } => &["upstream_sessions_opened.server", server],
            Self::Probes { server, outcome } => &["probes.server", server, "outcome", outcome],
            Self::Refusals { server, reason } => &["refusals.server", server, "reason", reason],
            Self::Resends { server, reason } => &["resends.server", server, "reason", reason],
            Self::Losses { server, loss } => &["losses.server", server, "reason", loss.as_str()],
            Self::Evictions { table } => &["evictions.table", table],
            Self::Gauge(name) => &[name],
            Self::Era { server, era } => &["era.server", server, "era", era.as_str()],
            Self::Build => &["build.version", &env!("CARGO_PKG_VERSION").replace('.', "_")],
        };
        ["mcp_bridge.", &parts.join(".").replace('/', "_")].concat()
    }
}
