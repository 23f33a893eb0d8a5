//! A table of fixed capacity. Envoy never frees a key, so entries share a fixed set of buckets.
//!
//! Nothing is evicted until the table is full, however unevenly the buckets fill. Then a new entry
//! evicts one from a sample of buckets: the least recently used entry of the tenant that has most
//! there, and a pinned entry only as a last resort.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FORMAT, Key, Millis, Store, decode, edit, encode, load, swap};

/// The entries of an average bucket in a full table.
const WAYS: usize = 8;

/// Only keys that were chosen to collide fill a bucket this far.
const MAX_WAYS: usize = 256;

/// The buckets of a sample, and how many are searched at most for an entry that is not pinned.
const SAMPLE: usize = 8;
const UNPINNED_SEARCH: usize = 128;

/// An entry that does not change is marked as used at most this often, so that most uses write nothing.
const TOUCH_INTERVAL: Millis = 1000;

pub trait Value: Serialize + DeserializeOwned {
    /// The table's name in keys. A cache gets a new one when its values change their form.
    const TABLE: &'static str;
    /// Its name in the stats.
    const LABEL: &'static str = Self::TABLE;

    /// Whether a running exchange depends on the entry.
    fn is_pinned(&self) -> bool {
        false
    }

    /// Whose an encoded entry is, in a table that one caller could otherwise fill.
    fn tenant_of(_bytes: &[u8]) -> Option<Tenant> {
        None
    }

    fn to_bytes(&self) -> Vec<u8> {
        encode(self)
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        decode(bytes)
    }
}

/// Digests of a caller's address and of its credentials. Inventing credentials gains a caller
/// nothing against other addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tenant {
    pub address: [u8; 8],
    pub credentials: [u8; 8],
}

/// An entry that could be evicted.
struct Candidate {
    key: Key,
    pinned: bool,
    used: Millis,
    tenant: Tenant,
}

/// A bucket is a list of these, from the least to the most recently used.
#[derive(Serialize, Deserialize)]
struct Row<'a> {
    key: Key,
    pinned: bool,
    used: Millis,
    #[serde(borrow, with = "serde_bytes")]
    value: &'a [u8],
}

struct Encoded {
    value: Vec<u8>,
    pinned: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Population {
    /// The capacity under which the entries were counted.
    capacity: usize,
    entries: usize,
}

/// What an update did to the table's population.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    Added,
    Removed,
    /// The new entry has taken the place of this key and its encoded value.
    Evicted(Key, Vec<u8>),
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub store: &'a dyn Store,
    pub capacity: usize,
    pub now: Millis,
}

fn bucket_key(table: &str, index: usize) -> String {
    [FORMAT, table, "/", &index.to_string()].concat()
}

fn population_name(table: &str) -> String {
    ["population/", table].concat()
}

fn rows(bucket: &[u8]) -> Vec<Row<'_>> {
    decode(bucket).unwrap_or_default()
}

fn count(store: &dyn Store, table: &str, change: isize) {
    edit(store, &population_name(table), |population: &mut Population| {
        population.entries = population.entries.saturating_add_signed(change);
    });
}

impl Table<'_> {
    fn buckets(self) -> usize {
        self.capacity.div_ceil(WAYS).max(1)
    }

    fn index(self, key: Key) -> usize {
        (u64::from_le_bytes(key.short()) % self.buckets() as u64) as usize
    }

    /// Creates the buckets and counts their entries. The first write to a missing key cannot be
    /// made atomic, so this runs when the configuration loads, ahead of the workers.
    pub fn prepare<T: Value>(self) {
        let name = population_name(T::TABLE);
        if load(self.store, &name).is_some_and(|old: Population| old.capacity == self.capacity) {
            return;
        }
        let mut entries = 0;
        for index in 0..self.buckets() {
            let key = bucket_key(T::TABLE, index);
            match self.store.get(&key) {
                Some((bucket, _)) => entries += rows(&bucket).len(),
                None => _ = self.store.set(&key, &[], None),
            }
        }
        edit(self.store, &name, |stored| *stored = Population { capacity: self.capacity, entries });
    }

    pub fn get<T: Value>(self, key: Key) -> Option<T> {
        let (bucket, _) = self.store.get(&bucket_key(T::TABLE, self.index(key)))?;
        T::from_bytes(self.use_row(T::TABLE, key, &bucket)?)
    }

    /// The value of a key in its bucket, which it marks as used.
    fn use_row<'b>(self, table: &str, key: Key, bucket: &'b [u8]) -> Option<&'b [u8]> {
        let row = rows(bucket).into_iter().find(|row| row.key == key)?;
        if self.is_due_for_touch(&row) {
            self.rewrite(table, key, &mut |old| {
                old.map(|row| Encoded { value: row.value.to_vec(), pinned: row.pinned })
            });
        }
        Some(row.value)
    }

    fn is_due_for_touch(self, row: &Row<'_>) -> bool {
        self.now >= row.used + TOUCH_INTERVAL
    }

    /// Edits, adds or removes one entry atomically. `change` may run more than once.
    pub fn update<T: Value>(self, key: Key, mut change: impl FnMut(&mut Option<T>)) -> Change {
        let outcome = self.rewrite(T::TABLE, key, &mut |old| {
            let mut value = old.and_then(|row| T::from_bytes(row.value));
            change(&mut value);
            value.map(|value| Encoded { value: value.to_bytes(), pinned: value.is_pinned() })
        });
        if outcome == Change::Added && self.is_overfull(T::TABLE) {
            // Another worker may take the same victim first.
            let mut evictions = (0..SAMPLE).filter_map(|_| self.evict(T::TABLE, key, T::tenant_of));
            return evictions.next().unwrap_or(outcome);
        }
        outcome
    }

    fn rewrite(
        self,
        table: &str,
        key: Key,
        change: &mut dyn FnMut(Option<&Row<'_>>) -> Option<Encoded>,
    ) -> Change {
        let mut outcome = Change::None;
        swap(self.store, &bucket_key(table, self.index(key)), &mut |bucket| {
            let mut rows = rows(bucket);
            let old = rows.iter().position(|row| row.key == key).map(|at| rows.remove(at));
            let new = change(old.as_ref());
            outcome = match (&old, &new) {
                (None, None) | (Some(_), Some(_)) => Change::None,
                (Some(_), None) => Change::Removed,
                (None, Some(_)) if rows.len() >= MAX_WAYS => {
                    let oldest = rows.remove(rows.iter().position(|row| !row.pinned).unwrap_or(0));
                    Change::Evicted(oldest.key, oldest.value.to_vec())
                }
                (None, Some(_)) => Change::Added,
            };
            let is_changed = match (&old, &new) {
                (Some(old), Some(new)) => {
                    self.is_due_for_touch(old) || old.pinned != new.pinned || old.value != new.value
                }
                (old, new) => old.is_some() || new.is_some(),
            };
            if let Some(Encoded { value, pinned }) = &new {
                rows.push(Row { key, pinned: *pinned, used: self.now, value });
            }
            is_changed.then(|| encode(&rows))
        });
        match outcome {
            Change::Added => count(self.store, table, 1),
            Change::Removed => count(self.store, table, -1),
            Change::None | Change::Evicted(..) => {}
        }
        outcome
    }

    fn is_overfull(self, table: &str) -> bool {
        let population: Population = load(self.store, &population_name(table)).unwrap_or_default();
        population.entries > self.capacity
    }

    fn evict(
        self,
        table: &str,
        newcomer: Key,
        tenant_of: fn(&[u8]) -> Option<Tenant>,
    ) -> Option<Change> {
        let mut sample: Vec<Candidate> = Vec::new();
        for step in 0..UNPINNED_SEARCH.min(self.buckets()) {
            if step >= SAMPLE && sample.iter().any(|candidate| !candidate.pinned) {
                break;
            }
            let index = (self.index(newcomer) + step) % self.buckets();
            let (bucket, _) = self.store.get(&bucket_key(table, index)).unwrap_or_default();
            for Row { key, pinned, used, value } in rows(&bucket) {
                let tenant = tenant_of(value).unwrap_or_default();
                sample.extend((key != newcomer).then_some(Candidate { key, pinned, used, tenant }));
            }
        }
        let (victim, mut value) = (first_to_go(&sample)?, None);
        self.rewrite(table, victim.key, &mut |old| {
            value = old.map(|row| row.value.to_vec());
            None
        });
        Some(Change::Evicted(victim.key, value?))
    }
}

fn first_to_go(sample: &[Candidate]) -> Option<&Candidate> {
    let (mut by_address, mut by_tenant) = (BTreeMap::new(), BTreeMap::new());
    for Candidate { tenant, .. } in sample {
        *by_address.entry(tenant.address).or_insert(0) += 1;
        *by_tenant.entry(*tenant).or_insert(0) += 1;
    }
    sample.iter().min_by_key(|Candidate { pinned, used, tenant, .. }| {
        let held = (by_address.get(&tenant.address).copied(), by_tenant.get(tenant).copied());
        (*pinned, Reverse(held), *used)
    })
}

/// Edits every entry of a table, whatever its capacity, and returns those that `keep` rejects.
/// It does not mark entries as used. `keep` may see an entry more than once.
pub fn sweep<T: Value>(
    store: &dyn Store,
    keep: &mut dyn FnMut(&mut T) -> bool,
    most: usize,
) -> Vec<T> {
    let mut removed = Vec::new();
    let mut keys = (0..).map(|index| bucket_key(T::TABLE, index));
    while removed.len() < most
        && let Some(key) = keys.next().filter(|key| store.get(key).is_some())
    {
        let before = removed.len();
        swap(store, &key, &mut |bucket| {
            removed.truncate(before);
            let mut kept = Vec::new();
            for row in rows(bucket) {
                let Some(mut value) = T::from_bytes(row.value) else { continue };
                if keep(&mut value) {
                    kept.push((
                        row,
                        Encoded { value: value.to_bytes(), pinned: value.is_pinned() },
                    ));
                } else {
                    removed.push(value);
                }
            }
            let is_changed =
                removed.len() > before || kept.iter().any(|(old, new)| old.value != new.value);
            let rows =
                kept.iter().map(|(old, new)| Row { pinned: new.pinned, value: &new.value, ..*old });
            is_changed.then(|| encode(&rows.collect::<Vec<_>>()))
        });
    }
    if !removed.is_empty() {
        count(store, T::TABLE, -(removed.len() as isize));
    }
    removed
}

pub fn edit_all<T: Value>(store: &dyn Store, edit: impl Fn(&mut T)) {
    let mut keep = |value: &mut T| {
        edit(value);
        true
    };
    sweep(store, &mut keep, usize::MAX);
}
