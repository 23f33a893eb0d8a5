//! The decoders of queue messages and of shared data, which other plugins can write to as well.

use std::fmt::Debug;

use mcp_bridge::host::queue::Message;
use mcp_bridge::state::table::Value;
use mcp_bridge::state::tools::Catalog;
use mcp_bridge::state::workers::WorkerRecord;
use mcp_bridge::state::{self, fetches, kept_state, profiles, sessions, upstream_sessions};
use mcp_bridge::translate::tools::ToolFacts;
use serde::{Deserialize, Serialize};

/// Any bytes decode to nothing, or to a value that is no larger and that encodes without loss.
/// Returns how many of the types they decoded as.
pub fn decode_or_are_refused(bytes: &[u8]) -> usize {
    if let Some(mut catalog) = Catalog::from_bytes(bytes) {
        let facts = ToolFacts { wraps_output: true, ..ToolFacts::default() };
        catalog.facts("tool");
        catalog.merge(&[("tool".to_owned(), facts.clone())]);
        assert_eq!(catalog.facts("tool"), Some(facts));
    }
    let decoded = [
        round_trip::<Message<'_>>(bytes, &mut Vec::new()),
        round_trip::<Option<WorkerRecord>>(bytes, &mut Vec::new()),
        table_round_trip::<sessions::SessionRecord>(bytes),
        table_round_trip::<upstream_sessions::UpstreamEntry>(bytes),
        table_round_trip::<profiles::ServerProfile>(bytes),
        table_round_trip::<kept_state::KeptState>(bytes),
        table_round_trip::<fetches::Fetches>(bytes),
    ];
    decoded.into_iter().filter(|&decoded| decoded).count()
}

fn table_round_trip<T: Value + PartialEq + Debug>(bytes: &[u8]) -> bool {
    let Some(value) = T::from_bytes(bytes) else { return false };
    let again = value.to_bytes();
    // A record of an earlier release gains its missing parts.
    assert!(again.len() <= bytes.len() + 32);
    assert_eq!(T::from_bytes(&again), Some(value));
    true
}

fn round_trip<'a, T>(bytes: &'a [u8], again: &'a mut Vec<u8>) -> bool
where
    T: Serialize + Deserialize<'a> + PartialEq + Debug,
{
    let Some(value) = state::decode::<T>(bytes) else { return false };
    *again = state::encode(&value);
    assert!(again.len() <= bytes.len());
    assert_eq!(state::decode(again), Some(value));
    true
}
