//! What workers share: bounded tables over a key-value store.
//!
//! Values are `postcard` encodings, so the fields of a stored type and their order are its format.
//! A change to one needs a new [`FORMAT`] and a migration from the old keys. Types from the lower
//! layers are stored only through [`format1`].

pub mod fetches;
pub mod format1;
pub mod hop;
pub mod kept_state;
pub mod process;
pub mod profiles;
pub mod quota;
pub mod recent_lists;
pub mod request_ids;
pub mod seal;
pub mod session_cookie;
pub mod session_id;
pub mod sessions;
pub mod table;
pub mod tools;
pub mod upstream_sessions;
pub mod workers;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The start of every key. Other plugins may share the namespace.
pub const FORMAT: &str = "mcp_bridge/1/";

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

pub trait Store {
    /// The value and its version.
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)>;

    /// Sets the value unless its version has changed. A missing key is set whatever the version.
    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool;
}

/// Where an exchange runs: a worker's slot in [`process::Process`], and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub slot: usize,
    pub exchange: u64,
}

/// A collision-resistant digest, so that no credential or session id is itself a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(pub [u8; 16]);

impl Key {
    pub fn of(parts: &[&[u8]]) -> Self {
        // With its length ahead of each part, no other parts give the same text.
        let mut framed = Vec::with_capacity(parts.iter().map(|part| part.len() + 4).sum());
        for part in parts {
            framed.extend_from_slice(&(part.len() as u32).to_le_bytes());
            framed.extend_from_slice(part);
        }
        Self(blake3::hash(&framed).as_bytes().first_chunk().copied().unwrap_or_default())
    }

    pub fn short<const BYTES: usize>(self) -> [u8; BYTES] {
        self.0.first_chunk().copied().unwrap_or([0; BYTES])
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).unwrap_or_default()
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

/// Reads a value that is not in a table.
fn load<T: DeserializeOwned>(store: &dyn Store, name: &str) -> Option<T> {
    decode(&store.get(&[FORMAT, name].concat())?.0)
}

/// A lost race means that another worker made progress, so this many in a row do not happen.
const MAX_ATTEMPTS: usize = 1000;

/// Replaces a value by compare-and-swap. `change` may run again, and returns `None` to leave it.
fn swap(store: &dyn Store, key: &str, change: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>) {
    for _ in 0..MAX_ATTEMPTS {
        let (old, version) =
            store.get(key).map_or((Vec::new(), None), |(old, version)| (old, Some(version)));
        if change(&old).is_none_or(|new| store.set(key, &new, version)) {
            return;
        }
    }
}

/// Edits a value that is not in a table.
fn edit<T: Default + Serialize + DeserializeOwned, R: Default>(
    store: &dyn Store,
    name: &str,
    mut change: impl FnMut(&mut T) -> R,
) -> R {
    let mut outcome = R::default();
    swap(store, &[FORMAT, name].concat(), &mut |old| {
        let mut value = decode(old).unwrap_or_default();
        outcome = change(&mut value);
        Some(encode(&value))
    });
    outcome
}
