//! What each worker holds of the process's quotas and gauges. Others read it to find the caller who
//! holds most, and to give it all back if the worker's VM traps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::process::Process;
use super::quota::Quota;
use super::{FORMAT, Millis, Store, edit, encode, load};

/// One instance of the filter on one worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerId {
    pub slot: usize,
    /// Random: it tells the slot's holders apart.
    pub instance: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerRecord {
    pub id: WorkerId,
    pub queue: u32,
    /// Each write by the worker raises it, which shows that the worker is alive.
    writes: u64,
    pub presumed_dead_at: Option<Millis>,
    pub holdings: Holdings,
    pub largest_shares: BTreeMap<Quota, Vec<Share>>,
}

/// What a worker holds, and has added to the gauges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings {
    pub buffered_bytes: usize,
    pub quotas: BTreeMap<Quota, usize>,
}

/// A digest that names a group of requests, such as those of one address or one session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupId(pub u64);

/// What one group holds of one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub group: GroupId,
    pub parent: GroupId,
    pub held: usize,
}

impl Holdings {
    pub fn of(&self, quota: Quota) -> usize {
        self.quotas.get(&quota).copied().unwrap_or(0)
    }
}

fn name(slot: usize) -> String {
    format!("workers/{slot}")
}

impl WorkerRecord {
    pub fn all(store: &dyn Store) -> Vec<Self> {
        let slots = 0..Process::load(store).slot_count();
        slots.filter_map(|slot| load::<Option<Self>>(store, &name(slot))?).collect()
    }

    pub fn create(store: &dyn Store, id: WorkerId, queue: u32) {
        let record = Some(Self { id, queue, ..Self::default() });
        store.set(&[FORMAT, &name(id.slot)].concat(), &encode(&record), None);
    }

    /// For the worker itself. Returns the holdings as they were, or `None` if it has lost its slot.
    pub fn update(store: &dyn Store, id: WorkerId, change: impl Fn(&mut Self)) -> Option<Holdings> {
        edit(store, &name(id.slot), |stored: &mut Option<Self>| {
            let record = stored.as_mut().filter(|record| record.id == id)?;
            let before = record.holdings.clone();
            record.writes += 1;
            record.presumed_dead_at = None;
            change(record);
            Some(before)
        })
    }

    /// Empties the stored record if the worker has not written since it was `self`.
    pub fn presume_dead(&self, store: &dyn Store, now: Millis) -> bool {
        edit(store, &name(self.id.slot), |stored: &mut Option<Self>| {
            let is_unchanged = stored.as_ref() == Some(self);
            if is_unchanged {
                let (id, queue) = (self.id, self.queue);
                *stored = Some(Self { id, queue, presumed_dead_at: Some(now), ..Self::default() });
            }
            is_unchanged
        })
    }

    /// Says whether the record was there.
    pub fn remove(store: &dyn Store, id: WorkerId) -> bool {
        edit(store, &name(id.slot), |stored: &mut Option<Self>| {
            stored.take_if(|record| record.id == id).is_some()
        })
    }
}
