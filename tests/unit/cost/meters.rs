//! The memory that one thread uses, whatever else runs beside it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// The most that `work` has allocated at one time.
pub fn peak_bytes(work: impl FnOnce()) -> usize {
    HELD_AND_PEAK.set((0, 0));
    work();
    HELD_AND_PEAK.get().1.unsigned_abs()
}

thread_local! {
    static HELD_AND_PEAK: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn count(change: isize) {
    let (held, peak) = HELD_AND_PEAK.get();
    HELD_AND_PEAK.set((held + change, peak.max(held + change)));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator with its arguments unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { System.realloc(block, layout, size) }
    }
}
