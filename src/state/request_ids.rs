//! The JSON-RPC ids of the bridge's own requests. Workers share sessions with a server, so no two
//! may use the same id.

use std::ops::Range;

use super::{Store, edit};

const NAME: &str = "request_ids";

/// Some servers read an id as a 32-bit integer. Small ones are left out, so that no id is mistaken
/// for one that a client or a server has made up.
pub const ALL: Range<u32> = 1 << 30..1 << 31;

const BLOCK: u32 = 4096;

pub fn take_block(store: &dyn Store) -> Range<u32> {
    edit(store, NAME, |next: &mut u32| {
        let start = if ALL.contains(next) { *next } else { ALL.start };
        *next = start + BLOCK;
        start..*next
    })
}
