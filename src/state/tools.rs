//! What `tools/list` has taught about one server's tools.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::table::Value;
use super::{Millis, decode, encode};
use crate::translate::tools::ToolFacts;

pub const CAPACITY: usize = 1024;
const MAX_BYTES: usize = 64 * 1024;
const MAX_LISTED_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    /// Every tool that needs anything of the bridge is here, so the others need no entry.
    complete: bool,
    /// Pairs of a name and encoded facts, newest first. A lookup decodes only the one it wants.
    #[serde(with = "serde_bytes")]
    entries: Vec<u8>,
    /// The server's list may have changed. The entries serve until it can be fetched again.
    pub is_stale: bool,
    pub fetched_at: Millis,
    /// A legacy server has listed some of it. Its modern successor may annotate the same tools.
    pub is_legacy: bool,
    /// Four bytes of a hash of each listed name, which tell a plain tool from a new one.
    #[serde(with = "serde_bytes")]
    listed: Vec<u8>,
}

/// FNV-1a. The server chooses the names, so nobody gains from a collision.
fn name_hash(name: &str) -> [u8; 4] {
    name.bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
        .to_le_bytes()
}

impl Catalog {
    pub fn new(tools: &[(String, ToolFacts)], complete: bool, fetched_at: Millis) -> Self {
        let mut catalog = Self { complete, fetched_at, ..Self::default() };
        catalog.merge(tools);
        catalog
    }

    /// `None` if the list must be fetched to know.
    pub fn facts(&self, tool: &str) -> Option<ToolFacts> {
        match self.iter().find(|(name, _)| *name == tool.as_bytes()) {
            Some((_, facts)) => decode(facts),
            None => self.complete.then(ToolFacts::default),
        }
    }

    pub fn has_listed(&self, tool: &str) -> bool {
        self.listed.as_chunks().0.contains(&name_hash(tool))
    }

    pub fn heap_bytes(&self) -> usize {
        self.entries.len() + self.listed.len()
    }

    /// Takes in part of the list. Past the size limit, the oldest entries give way.
    pub fn merge(&mut self, tools: &[(String, ToolFacts)]) {
        let plain = ToolFacts::default();
        let fresh = tools.iter().filter(|(_, facts)| !self.complete || *facts != plain);
        let fresh: Vec<_> = fresh.map(|(name, facts)| (name.as_bytes(), encode(facts))).collect();
        let mut replaced = HashSet::new();
        if !self.entries.is_empty() {
            replaced.extend(tools.iter().map(|(name, _)| name.as_bytes()));
        }
        let older = self.iter().filter(|(name, _)| !replaced.contains(name));
        let (mut entries, mut all_fit) = (Vec::new(), true);
        for (name, facts) in
            fresh.iter().map(|(name, facts)| (*name, facts.as_slice())).chain(older)
        {
            let entry = encode(&(serde_bytes::Bytes::new(name), serde_bytes::Bytes::new(facts)));
            all_fit = entries.len() + entry.len() <= MAX_BYTES;
            if !all_fit {
                break;
            }
            entries.extend(entry);
        }
        let listed = &mut self.listed;
        listed.extend(tools.iter().flat_map(|(name, _)| name_hash(name)));
        listed.drain(..listed.len().saturating_sub(MAX_LISTED_BYTES));
        self.complete &= all_fit;
        self.entries = entries;
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.entries.as_slice();
        std::iter::from_fn(move || {
            let entry;
            (entry, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(entry)
        })
    }
}

impl Value for Catalog {
    const TABLE: &'static str = "tool_catalogs";
    const LABEL: &'static str = "tools";
}
