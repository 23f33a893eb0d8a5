//! The keys of the sessions that a worker has lately served. Checking an id and deriving its key
//! takes three hashes, and gives the same answer for ever. The session's record is not kept here.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::protocol::json;
use crate::state::Key;

/// Together these bound the memory at 512 KiB, besides `max_buffered_bytes`.
const SLOTS: usize = 256;
const MAX_PARTS_BYTES: usize = 2048;

/// A new key takes the place of whichever has its slot.
pub struct SessionKeys(Vec<Option<Entry>>);

#[derive(Clone)]
struct Entry {
    hash: u64,
    framed_parts: Vec<u8>,
    key: Key,
}

impl Default for SessionKeys {
    fn default() -> Self {
        Self(vec![None; SLOTS])
    }
}

impl SessionKeys {
    /// `parts` must be all that `derive` depends on.
    pub fn get(&mut self, parts: &[&[u8]], derive: impl FnOnce() -> Option<Key>) -> Option<Key> {
        let framed_parts = Key::frame(parts);
        let hash = FxBuildHasher.hash_one(&framed_parts);
        let slot = self.0.get_mut(hash as usize % SLOTS)?;
        let is_same = |entry: &&Entry| {
            entry.hash == hash && json::is_same_text(&entry.framed_parts, &framed_parts)
        };
        if let Some(entry) = slot.as_ref().filter(is_same) {
            return Some(entry.key);
        }
        let key = derive()?;
        if framed_parts.len() <= MAX_PARTS_BYTES {
            *slot = Some(Entry { hash, framed_parts, key });
        }
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_derived_once_and_is_given_only_for_its_own_parts() {
        let (mut keys, key) = (SessionKeys::default(), Key([1; 16]));
        assert_eq!(keys.get(&[b"ab", b"c"], || Some(key)), Some(key));
        assert_eq!(keys.get(&[b"ab", b"c"], || None), Some(key));
        assert_eq!(keys.get(&[b"a", b"bc"], || None), None);
        for other in 0..10 * SLOTS {
            assert_eq!(keys.get(&[b"ab", other.to_string().as_bytes()], || None), None);
        }
    }

    #[test]
    fn long_parts_are_not_kept() {
        let (mut keys, key, long) = (SessionKeys::default(), Key([1; 16]), [0; MAX_PARTS_BYTES]);
        assert_eq!(keys.get(&[&long], || Some(key)), Some(key));
        assert_eq!(keys.get(&[&long], || None), None);
    }
}
