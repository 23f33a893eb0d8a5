//! The cookie that does the work of `Mcp-Session-Id` for a modern client.
//!
//! Each has a name of its own, so that requests which are sent together cannot overwrite each
//! other's. The number in [`FORMAT_1`] is the version of its name and of its value.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::kept_state::Scope;
use super::{Key, Millis, decode, encode, format1, seal};
use crate::protocol::listen::Offers;

/// Every format's names start with this.
pub const PREFIX: &str = "mcpb";
const FORMAT_1: &str = "mcpb1-";

const UNUSED: &str = "unused";
const SHARED: &str = "shared";

/// A client need not keep a larger cookie.
const MAX_SEALED_BYTES: usize = 3800;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionCookie {
    pub name: String,
    pub scope: Scope,
    pub value: CookieValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CookieValue {
    /// The client has a session of its own, with no state yet. Any replica may open it.
    Unused,
    /// The client has left state in the session of its credentials, and so stays there.
    Shared,
    /// A [`HeldSession`], sealed with the caller's identity.
    Sealed(String),
}

/// All that a replica needs in order to use a session that it has not opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldSession {
    pub id: Option<String>,
    pub version: String,
    /// What the server or a balancer has set, in the form of a `Cookie` header.
    pub cookies: String,
    /// A JSON object, or empty.
    pub server_info: String,
    #[serde(with = "format1::Offers")]
    pub offers: Offers,
    pub needs_log_level: bool,
}

impl SessionCookie {
    /// Some clients send their cookies in the order of the names, so a later name sorts later.
    pub fn new(scope: Scope, now: Millis, random: [u8; 16]) -> Self {
        let rest = URL_SAFE_NO_PAD.encode(encode(&(scope, random)));
        Self { name: format!("{FORMAT_1}{now:011x}.{rest}"), scope, value: CookieValue::Unused }
    }

    pub fn parse(name: &str, value: &str) -> Option<Self> {
        let (_, rest) = name.strip_prefix(FORMAT_1)?.split_once('.')?;
        let (scope, _): (Scope, [u8; 16]) = decode(&URL_SAFE_NO_PAD.decode(rest).ok()?)?;
        let value = match value {
            UNUSED => CookieValue::Unused,
            SHARED => CookieValue::Shared,
            sealed => CookieValue::Sealed(sealed.to_owned()),
        };
        Some(Self { name: name.to_owned(), scope, value })
    }

    pub fn value_text(&self) -> &str {
        match &self.value {
            CookieValue::Unused => UNUSED,
            CookieValue::Shared => SHARED,
            CookieValue::Sealed(text) => text,
        }
    }

    pub fn is_sealed(&self) -> bool {
        matches!(self.value, CookieValue::Sealed(_))
    }

    pub fn with_value(&self, value: CookieValue) -> Self {
        Self { value, ..self.clone() }
    }

    /// `None` if the session is too large for a cookie.
    pub fn holding(&self, caller: Key, session: &HeldSession) -> Option<Self> {
        let sealed = seal::seal(self.key(caller), session);
        (sealed.len() <= MAX_SEALED_BYTES).then(|| self.with_value(CookieValue::Sealed(sealed)))
    }

    /// `None` also if it was sealed for another caller, or has been altered.
    pub fn session(&self, caller: Key) -> Option<HeldSession> {
        let CookieValue::Sealed(text) = &self.value else { return None };
        seal::open(self.key(caller), text).filter(HeldSession::is_well_formed)
    }

    /// It differs for each cookie, and for each caller who presents it.
    pub fn key(&self, caller: Key) -> Key {
        Key::of(&[&caller.0, self.name.as_bytes()])
    }
}

impl HeldSession {
    /// A caller can compute its own key, and these texts go into headers.
    pub fn is_well_formed(&self) -> bool {
        let in_headers = [self.id.as_deref().unwrap_or_default(), &self.version, &self.cookies];
        in_headers.iter().all(|text| !text.contains(char::is_control))
    }
}
