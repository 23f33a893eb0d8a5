//! The revisions of MCP and what each supports.

use serde::{Deserialize, Serialize};

/// Session ids store the position of a variant: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

#[derive(Clone, Copy, Debug)]
pub enum Feature {
    Batches,
    Audio,
    CompletionsCapability,
    ResourceLinks,
    StructuredContent,
    Titles,
    Elicitation,
    /// URL mode, titled and multiple choice, and defaults.
    RichElicitation,
    /// Tools, and several content blocks in one message.
    RichSampling,
    /// Icons, a description and a website in client and server info.
    RichIdentity,
    /// The client reopens a stream that the server ends, and honours `retry:`.
    Reconnection,
}

impl Revision {
    pub const LEGACY: [Self; 4] =
        [Self::V2024_11_05, Self::V2025_03_26, Self::V2025_06_18, Self::V2025_11_25];
    pub const NEWEST_LEGACY: Self = Self::V2025_11_25;
    pub const MODERN: Self = Self::V2026_07_28;
    /// What the specification assumes of a request that names no revision.
    pub const UNSTATED: Self = Self::V2025_03_26;

    pub const NEWEST_MODERN: Self = Self::V2026_07_28;

    pub fn is_modern(self) -> bool {
        self > Self::NEWEST_LEGACY
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::LEGACY.into_iter().chain([Self::MODERN]).find(|known| known.as_str() == text)
    }

    pub fn parse_legacy(text: &str) -> Option<Self> {
        Self::parse(text).filter(|&revision| revision != Self::MODERN)
    }

    pub fn supports(self, feature: Feature) -> bool {
        use Feature::*;
        match feature {
            Batches => self <= Self::V2025_03_26,
            Audio | CompletionsCapability => self >= Self::V2025_03_26,
            ResourceLinks | StructuredContent | Titles | Elicitation => self >= Self::V2025_06_18,
            RichElicitation | RichSampling | RichIdentity => self >= Self::V2025_11_25,
            Reconnection => self == Self::V2025_11_25,
        }
    }
}

/// Whether a version, known or not, is a date from before the handshake was removed.
pub fn is_legacy_version(text: &str) -> bool {
    let is_date =
        text.len() == 10 && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    is_date && text < Revision::MODERN.as_str()
}
