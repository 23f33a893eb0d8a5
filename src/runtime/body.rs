//! Bodies in memory, each counted against `max_buffered_bytes` for as long as it is held.

use std::rc::Rc;

use super::budget::{self, Account, Permit};
use super::event::Resource;
use super::stop::Stop;
use crate::protocol::json::{Document, Json, SyntaxError};
use crate::protocol::jsonrpc::Message;

/// Smaller chunks are joined, so that their bookkeeping cannot outweigh them.
const JOINED_CHUNK_BYTES: usize = 4096;

pub struct Body {
    pub bytes: Vec<u8>,
    permit: Permit,
}

/// A body with its index, which can be several times its size and so is counted too.
pub struct Parsed<'a> {
    document: Result<Document<'a>, SyntaxError>,
    _index: Permit,
}

/// A body that is still arriving. It is kept in parts, because one growing buffer would take up
/// to twice what is counted.
pub struct Chunks {
    parts: Vec<Vec<u8>>,
    len: usize,
    permit: Permit,
}

impl Body {
    pub fn new(account: &Rc<Account>, bytes: Vec<u8>) -> Result<Self, Stop> {
        Ok(Self { permit: account.reserve(bytes.capacity())?, bytes })
    }

    pub fn parse(&self) -> Result<Parsed<'_>, Stop> {
        let mut index = self.permit.account().empty_permit(Resource::Bytes);
        match Document::parse_within(&self.bytes, &mut |bytes| index.resize(bytes).is_ok()) {
            Some(document) => Ok(Parsed { document, _index: index }),
            None => Err(budget::exhausted(Resource::Bytes)),
        }
    }
}

impl Parsed<'_> {
    pub fn root(&self) -> Result<Json<'_>, SyntaxError> {
        self.document.as_ref().map(Document::root).map_err(|&syntax| syntax)
    }

    /// `None` for anything but one JSON-RPC message.
    pub fn message(&self) -> Option<Message<'_>> {
        Message::parse(self.root().ok()?).ok()
    }
}

impl Chunks {
    pub fn new(account: &Rc<Account>) -> Self {
        Self { parts: Vec::new(), len: 0, permit: account.empty_permit(Resource::Bytes) }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, chunk: Vec<u8>) -> Result<(), Stop> {
        self.permit.resize(self.len + chunk.len())?;
        self.len += chunk.len();
        match self.parts.last_mut() {
            _ if chunk.is_empty() => {}
            Some(last) if last.len() + chunk.len() <= JOINED_CHUNK_BYTES => {
                last.reserve_exact(chunk.len());
                last.extend(chunk);
            }
            _ => self.parts.push(chunk),
        }
        Ok(())
    }

    pub fn take(&mut self) -> Body {
        let Self { mut parts, permit, .. } =
            std::mem::replace(self, Self::new(self.permit.account()));
        let bytes = if parts.len() == 1 { parts.pop().unwrap_or_default() } else { parts.concat() };
        Body { bytes, permit }
    }
}
