//! The revisions of MCP and what each supports.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtocolEra {
    /// A session starts with `initialize`.
    Legacy,
    /// Each request names its own revision.
    Modern,
}

macro_rules! revisions {
    (
        Legacy { $($legacy:ident = $legacy_name:literal,)* }
        Modern { $($modern:ident = $modern_name:literal,)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Revision {
            $($legacy,)*
            $($modern,)*
        }

        impl Revision {
            pub const LEGACY: [Self; [$($legacy_name),*].len()] = [$(Self::$legacy),*];
            const ALL_MODERN: [Self; [$($modern_name),*].len()] = [$(Self::$modern),*];

            pub fn era(self) -> ProtocolEra {
                match self {
                    $(Self::$legacy => ProtocolEra::Legacy,)*
                    $(Self::$modern => ProtocolEra::Modern,)*
                }
            }

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$legacy => $legacy_name,)*
                    $(Self::$modern => $modern_name,)*
                }
            }
        }
    };
}

// From the oldest to the newest.
revisions! {
    Legacy {
        V2024_11_05 = "2024-11-05",
        V2025_03_26 = "2025-03-26",
        V2025_06_18 = "2025-06-18",
        V2025_11_25 = "2025-11-25",
    }
    Modern {
        V2026_07_28 = "2026-07-28",
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Feature {
    Batches,
    Audio,
    CompletionsCapability,
    ResourceLinks,
    StructuredContent,
    Titles,
    /// Titled and multiple choice, and defaults.
    RichElicitation,
    /// Tools, and several content blocks in one message.
    RichSampling,
    /// Icons, a description and a website in client and server info.
    RichIdentity,
    /// An error that answers no request has no `id`, in place of a null one.
    ErrorsWithoutId,
    /// The client reopens a stream that the server ends, and honours `retry:`.
    Reconnection,
}

impl Revision {
    pub const NEWEST_LEGACY: Self = {
        let [.., newest] = Self::LEGACY;
        newest
    };
    pub const NEWEST_MODERN: Self = {
        let [.., newest] = Self::ALL_MODERN;
        newest
    };
    /// What the specification assumes of a request that names no revision.
    pub const UNSTATED: Self = Self::V2025_03_26;

    pub fn is_modern(self) -> bool {
        self.era() == ProtocolEra::Modern
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::LEGACY.into_iter().chain(Self::ALL_MODERN).find(|known| known.as_str() == text)
    }

    pub fn parse_legacy(text: &str) -> Option<Self> {
        Self::parse(text).filter(|revision| !revision.is_modern())
    }

    pub fn supports(self, feature: Feature) -> bool {
        use Feature::*;
        match feature {
            Batches => self <= Self::V2025_03_26,
            Audio | CompletionsCapability => self >= Self::V2025_03_26,
            ResourceLinks | StructuredContent | Titles => self >= Self::V2025_06_18,
            RichElicitation | RichSampling | RichIdentity | ErrorsWithoutId => {
                self >= Self::V2025_11_25
            }
            Reconnection => self == Self::V2025_11_25,
        }
    }
}

/// Whether a version, known or not, is a date from before the handshake was removed.
pub fn is_legacy_version(text: &str) -> bool {
    is_date(text) && Revision::ALL_MODERN.iter().all(|modern| text < modern.as_str())
}

/// Whether a version is a date after the newest revision that the bridge knows.
pub fn is_later_version(text: &str) -> bool {
    is_date(text) && text > Revision::NEWEST_MODERN.as_str()
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

/// The modern revisions that the bridge speaks, as a JSON array.
pub fn modern_versions() -> String {
    ["[\"", &Revision::ALL_MODERN.map(Revision::as_str).join("\",\""), "\"]"].concat()
}
