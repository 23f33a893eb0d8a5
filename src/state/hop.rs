//! What the second hop needs: the marks of its requests, and two caches.
//!
//! The second hop is a request that this process sends to its own listener.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::table::Value;
use super::workers::GroupId;
use super::{Address, Key, Millis, Store, edit, load, seal};

/// The cluster that leads back to the listener.
pub const CLUSTER: &str = "mcp_bridge_hop";
/// It carries a sealed [`Mark`].
pub const HEADER: &str = "x-mcp-bridge-hop";
/// The route to [`CLUSTER`] matches on this, and copies it into [`HEADER`]. So no client can choose
/// that route, and a request that takes another has no mark.
pub const FILTER_STATE: &str = "mcp_bridge.hop";

pub const CAPACITY: usize = 16_384;

const SECRET: &str = "hop_secret";
const MARK_PREFIX: &str = "mcpb.";
const MARK_LASTS: Millis = 60_000;

/// What a request of the second hop is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    /// Shows that the cluster and the route are there, and that the chain lets the hop through.
    Probe,
    /// Gives a client's request a response that stays open until it is released.
    Open,
    /// Gives either of those its one chunk.
    Chunk,
    /// Takes a request to the server for the exchange `sender`, at the cost of its caller's shares.
    Carry { sender: Address, groups: [GroupId; 3], cargo: Cargo },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cargo {
    /// Its response goes back to the sender.
    Call,
    /// A session's GET, with its key among the [`SessionStream`]s. It stays for `linger` once unused.
    SessionStream { key: Key, linger: Millis },
    /// The GET that is an HTTP+SSE session.
    HttpSse,
}

/// What a request has shown of the hop or of a route, for one caller.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub has_passed: bool,
    pub until: Millis,
}

/// Who holds the one GET of a session with a legacy server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionStream {
    Opening { until: Millis },
    Open(Address),
    NotOffered,
}

impl Value for Outcome {
    const TABLE: &'static str = "hop_outcomes";
}

impl Value for SessionStream {
    const TABLE: &'static str = "session_streams";
}

pub fn prepare_secret(store: &dyn Store, random: [u8; 16]) {
    edit(store, SECRET, |secret: &mut Option<Key>| _ = secret.get_or_insert(Key(random)));
}

/// A text that only this process can make or open, and only for the same `purpose`.
pub fn seal(store: &dyn Store, purpose: &[u8], value: &impl Serialize) -> String {
    key(store, purpose).map(|key| seal::seal(key, value)).unwrap_or_default()
}

pub fn open<T: DeserializeOwned>(store: &dyn Store, purpose: &[u8], text: &str) -> Option<T> {
    seal::open(key(store, purpose)?, text)
}

fn key(store: &dyn Store, purpose: &[u8]) -> Option<Key> {
    Some(Key::of(&[&load::<Option<Key>>(store, SECRET)??.0, purpose]))
}

impl Mark {
    pub fn to_text(self, store: &dyn Store, now: Millis) -> String {
        [MARK_PREFIX, &seal(store, b"mark", &(self, now + MARK_LASTS))].concat()
    }

    pub fn parse(store: &dyn Store, now: Millis, text: &str) -> Option<Self> {
        let (mark, until): (Self, Millis) = open(store, b"mark", text.strip_prefix(MARK_PREFIX)?)?;
        (now < until).then_some(mark)
    }
}
