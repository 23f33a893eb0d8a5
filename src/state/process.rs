//! The identity of this Envoy process, and the queues of its workers.

use serde::{Deserialize, Serialize};

use super::{Store, edit, load};

const NAME: &str = "process";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// Random: it tells this replica's ids from another's.
    pub id: u64,
    /// Queues are never freed, so a worker takes over the slot, and the queue, of one that is gone.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Slot {
    Free,
    Claimed,
    Queue(u32),
}

impl Process {
    pub fn prepare(store: &dyn Store, random: u64) {
        edit(store, NAME, |process: &mut Self| {
            if process.id == 0 {
                process.id = random;
            }
        });
    }

    pub fn load(store: &dyn Store) -> Self {
        load(store, NAME).unwrap_or_default()
    }

    pub fn queue(&self, slot: usize) -> Option<u32> {
        match self.slots.get(slot)? {
            Slot::Queue(queue) => Some(*queue),
            _ => None,
        }
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn queues(&self) -> impl Iterator<Item = u32> {
        (0..self.slots.len()).filter_map(|slot| self.queue(slot))
    }

    pub fn claim_slot(store: &dyn Store) -> usize {
        edit(store, NAME, |process: &mut Self| {
            let free = process.slots.iter().position(|slot| *slot == Slot::Free);
            let slot = free.unwrap_or(process.slots.len());
            process.put(slot, Slot::Claimed);
            slot
        })
    }

    /// Makes the slot's queue one that signals reach.
    pub fn announce(store: &dyn Store, slot: usize, queue: u32) {
        edit(store, NAME, |process: &mut Self| process.put(slot, Slot::Queue(queue)));
    }

    /// Stops signals from reaching the slot, but keeps it taken. Says whether they did reach it.
    pub fn withdraw(store: &dyn Store, slot: usize) -> bool {
        edit(store, NAME, |process: &mut Self| {
            let was_announced = process.queue(slot).is_some();
            process.put(slot, Slot::Claimed);
            was_announced
        })
    }

    pub fn free_slot(store: &dyn Store, slot: usize) {
        edit(store, NAME, |process: &mut Self| process.put(slot, Slot::Free));
    }

    fn put(&mut self, index: usize, slot: Slot) {
        match self.slots.get_mut(index) {
            Some(own) => *own = slot,
            None => self.slots.push(slot),
        }
    }
}
