//! What to do with a POST: the form in which it goes to the server first, and what follows a refusal
//! of that form's era. It is all pure.

use crate::config::{Server, Translate, UpstreamEra};
use crate::protocol::revision::ProtocolEra;
use crate::state::profiles::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Initialize,
    /// A legacy message in an HTTP+SSE session of the bridge's.
    OverSse {
        is_initialize: bool,
    },
    /// A legacy message in a session of the bridge's.
    InBridgeSession,
    /// A legacy message in a session of the server's.
    InServerSession,
    /// A legacy message in no session.
    Sessionless,
    /// A body that no server would read as a message.
    NotMcp,
    /// A client's `server/discover`. One that can fall back should get a legacy server's refusal,
    /// if that server keeps sessions: it then speaks the server's own revision, and loses nothing.
    Discover {
        can_fall_back: bool,
    },
    /// A probe that must pass untouched, as the bridge's own does when it comes back through the
    /// listener.
    OwnProbe,
    /// A retry with a modern server's `requestState`. A legacy server would run the tool anew.
    Retry,
    /// Any other modern message.
    Modern,
}

/// What is known of the server, and of this caller there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    pub finding: Finding,
    /// Servers of both eras may be behind the route.
    pub is_disputed: bool,
    /// A legacy finding may be wrong, so that only the route can tell.
    pub may_be_missed_by_probes: bool,
    /// Whether legacy clients get sessions, if the server has lately shown that.
    pub keeps_sessions: Option<bool>,
    /// The caller's `initialize` has lately been refused, or has been given no session.
    pub is_caller_translated: bool,
    /// The caller's tools have left state in a session that the bridge opened.
    pub has_session_state: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    AsItCame,
    Translated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRefusal {
    OtherForm,
    /// The route may choose another server the next time.
    Redirect,
    /// The client gets the server's refusal.
    Relay,
    /// The client is told that its session has ended.
    EndSession,
}

impl RequestKind {
    pub fn is_initialize(self) -> bool {
        matches!(self, Self::Initialize | Self::OverSse { is_initialize: true })
    }

    pub fn client(self) -> ProtocolEra {
        match self {
            Self::Discover { .. } | Self::OwnProbe | Self::Retry | Self::Modern => {
                ProtocolEra::Modern
            }
            _ => ProtocolEra::Legacy,
        }
    }
}

pub fn first_form(kind: RequestKind, known: Known, settings: &Server) -> Form {
    use Form::{AsItCame, Translated};
    use RequestKind::*;
    let is_legacy = match known.finding {
        Finding::Legacy => !known.may_be_missed_by_probes,
        finding => finding == Finding::ProbeRefused,
    };
    match (kind, known.finding) {
        (OverSse { .. }, _) => Translated,
        (Initialize, Finding::Legacy) => AsItCame,
        (Initialize, _) if known.is_caller_translated => Translated,
        (Initialize, Finding::Modern) if settings.translate == Translate::WhenPossible => {
            Translated
        }
        (Sessionless | NotMcp, Finding::Modern) => Translated,
        // Such a message is planned only once the server has been found not to take its translation.
        (InBridgeSession, _) => AsItCame,
        (Initialize | InServerSession | Sessionless | NotMcp | OwnProbe, _) => AsItCame,

        _ if !settings.bridge_modern_clients => AsItCame,
        (Retry, _) if known.is_disputed => AsItCame,
        (_, Finding::Modern) if !known.is_disputed => AsItCame,
        (Discover { can_fall_back: true }, _) if known.keeps_sessions != Some(false) => AsItCame,
        _ if is_legacy || known.has_session_state => Translated,
        _ => AsItCame,
    }
}

pub fn on_refusal(kind: RequestKind, refused: Form, known: Known, settings: &Server) -> OnRefusal {
    use RequestKind::*;
    let was_modern = (kind.client() == ProtocolEra::Modern) == (refused == Form::AsItCame);
    match (kind, settings.upstream_era, was_modern) {
        (_, UpstreamEra::Modern, true) | (_, UpstreamEra::Legacy, false) => OnRefusal::Relay,
        (OwnProbe | NotMcp, ..) => OnRefusal::Relay,
        (InServerSession | OverSse { .. }, ..) => OnRefusal::EndSession,
        (Discover { .. } | Retry | Modern, ..) if !settings.bridge_modern_clients => {
            OnRefusal::Relay
        }
        (Retry, _, true) if known.is_disputed => OnRefusal::Redirect,
        (Discover { can_fall_back: true }, _, true) if known.keeps_sessions == Some(true) => {
            OnRefusal::Relay
        }
        _ => OnRefusal::OtherForm,
    }
}

/// The form of the next try, after `refusals` refusals. A cluster that takes pods of both eras in
/// turn would refuse each change of form, so in a dispute each form is tried twice.
pub fn next_form(refused: Form, refusals: usize, known: Known) -> Form {
    match refused {
        _ if known.is_disputed && refusals.is_multiple_of(2) => refused,
        Form::AsItCame => Form::Translated,
        Form::Translated => Form::AsItCame,
    }
}

#[cfg(test)]
mod tests;
