//! The memory that waiting exchanges really hold, against what they are charged.
//!
//! Pointers here are at least as wide as in Wasm, so the module holds no more than this measures.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::checks::simulator::parked::{Kind, Parked};

const EXCHANGES: i64 = 40;

thread_local! {
    static ALLOCATED: Cell<i64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as i64);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as i64);
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The bytes that the VMs hold, and those that they are charged.
fn measure(kind: Kind, count: i64) -> (i64, i64) {
    let mut parked = Parked::new(kind, count as usize);
    let (charged, before) = (parked.charged_bytes(), ALLOCATED.get());
    parked.drop_vms();
    (before - ALLOCATED.get(), charged)
}

#[test]
fn a_parked_exchange_holds_no_more_than_it_is_charged() {
    use Kind::*;
    let each = [GetStream, Subscription, SlowLegacyCall, HeldCall, SlowModernCall].map(|kind| {
        // The difference leaves out what a VM holds for itself.
        let (one, many) = (measure(kind, 1), measure(kind, 1 + EXCHANGES));
        (kind, (many.0 - one.0) / EXCHANGES, (many.1 - one.1) / EXCHANGES)
    });
    println!("kind, bytes held, bytes charged: {each:?}");
    assert!(each.iter().all(|&(_, held, charged)| 0 < held && held <= charged), "{each:?}");
}
