//! A session id that can rebuild its session's record, on any replica and after any restart.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::{Key, decode, encode, format1};
use crate::protocol::json::Document;
use crate::protocol::listen::Offers;
use crate::protocol::revision::Revision;
use crate::translate::declaration::Declaration;

/// Every format's ids start with this. An id without it is the server's own.
pub const PREFIX: &str = "mcpb";
const FORMAT_1: &str = "mcpb1.";

pub const MAX_BYTES: usize = 1024;

/// The room for the declaration that is left in an id of [`MAX_BYTES`].
pub const DECLARATION_BYTES: usize = 700;

/// What the handshake settled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Negotiated {
    #[serde(with = "format1::Revision")]
    pub revision: Revision,
    /// The notifications that the client was promised.
    #[serde(with = "format1::Offers")]
    pub offers: Offers,
    pub origin: Option<AcceptedOrigin>,
    #[serde(with = "format1::Declaration")]
    pub client: Declaration,
}

/// The Origin that the server accepted at `initialize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedOrigin {
    pub digest: [u8; 8],
    pub with_credentials: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionId {
    pub random: [u8; 16],
    pub negotiated: Negotiated,
}

impl Negotiated {
    pub fn undeclared(revision: Revision) -> Self {
        Self { revision, offers: Offers::default(), origin: None, client: Declaration::default() }
    }

    /// Anyone can compute an id's checksum, and the declaration is spliced into requests: it must
    /// not be able to close its own object and add members to the request.
    pub fn is_well_formed(&self) -> bool {
        let is_object =
            |text: &str| text.starts_with('{') && Document::parse(text.as_bytes()).is_ok();
        !self.revision.is_modern()
            && (self.client.client_info.is_empty() || is_object(&self.client.client_info))
            && is_object(&self.client.capabilities(true))
    }
}

impl SessionId {
    /// The checksum covers `endpoint`, so the id is damaged anywhere else.
    pub fn encode(&self, endpoint: &str) -> String {
        let mut bytes = encode(self);
        bytes.extend(checksum(&bytes, endpoint));
        [FORMAT_1, &URL_SAFE_NO_PAD.encode(bytes)].concat()
    }

    pub fn decode(text: &[u8], endpoint: &str) -> Option<Self> {
        let encoded = text.strip_prefix(FORMAT_1.as_bytes()).filter(|_| text.len() <= MAX_BYTES)?;
        let bytes = URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let (content, sum) = bytes.split_last_chunk()?;
        decode(content).filter(|_| *sum == checksum(content, endpoint))
    }
}

fn checksum(content: &[u8], endpoint: &str) -> [u8; 8] {
    Key::of(&[content, endpoint.as_bytes()]).short()
}
