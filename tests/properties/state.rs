//! The tables, slots and tool catalogs of `src/state/`.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use mcp_bridge::protocol::annotations::{Annotation, ArgumentType};
use mcp_bridge::state::process::Process;
use mcp_bridge::state::table::{Change, Table, Value};
use mcp_bridge::state::tools::Catalog;
use mcp_bridge::state::{Key, Store};
use mcp_bridge::translate::tools::ToolFacts;
use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::checks::MemoryStore;
use crate::generate::for_all;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Thing {
    number: u32,
    is_pinned: bool,
}

impl Value for Thing {
    const TABLE: &'static str = "things";

    fn is_pinned(&self) -> bool {
        self.is_pinned
    }
}

fn key(number: usize) -> Key {
    Key::of(&[&number.to_le_bytes()])
}

fn thing(number: u32) -> Option<Thing> {
    Some(Thing { number, is_pinned: false })
}

fn table(store: &dyn Store, capacity: usize, now: u64) -> Table<'_> {
    Table { store, capacity, now }
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    Get,
    Set(Option<Thing>),
}

fn operation() -> impl Strategy<Value = Operation> {
    let thing = (any::<u32>(), proptest::bool::weighted(0.4))
        .prop_map(|(number, is_pinned)| Thing { number, is_pinned });
    prop_oneof![
        2 => Just(Operation::Get),
        3 => proptest::option::weighted(0.9, thing).prop_map(Operation::Set),
    ]
}

#[test]
fn a_table_evicts_only_when_full_and_then_the_least_recently_used_of_a_bucket() {
    let evictions = Cell::new(0);
    let operations = vec((0..40_usize, operation()), 0..120);
    for_all(100, (1..28_usize, operations), |(capacity, operations)| {
        let (store, mut model) = (MemoryStore::default(), BTreeMap::<Key, (u64, Thing)>::new());
        table(&store, capacity, 0).prepare::<Thing>();
        let keys = store.0.borrow().len();
        for (now, (number, operation)) in (0..).step_by(1000).zip(operations) {
            let (table, key) = (table(&store, capacity, now), key(number));
            let old = model.remove(&key).map(|(_, thing)| thing);
            let Operation::Set(new) = operation else {
                assert_eq!(table.get(key), old);
                model.extend(old.map(|thing| (key, (now, thing))));
                continue;
            };
            let before = store.rows(Thing::TABLE);
            let change =
                table.update(key, |stored| assert_eq!(std::mem::replace(stored, new), old));
            let after = store.rows(Thing::TABLE);
            match (old, new, change.clone()) {
                (None, Some(_), Change::Evicted(victim, value)) => {
                    assert_eq!(before.len(), capacity, "there was room");
                    let bucket = &before.iter().find(|row| row.key == victim).unwrap().bucket;
                    let rivals = before.iter().filter(|row| row.bucket == *bucket);
                    let rank = |key: &Key| (model[key].1.is_pinned, model[key].0);
                    assert_eq!(rivals.map(|row| row.key).min_by_key(rank), Some(victim));
                    let (_, evicted) = model.remove(&victim).unwrap();
                    assert_eq!(Thing::from_bytes(&value), Some(evicted));
                    assert!(!evicted.is_pinned || before.iter().all(|row| row.is_pinned));
                    evictions.set(evictions.get() + 1);
                }
                (None, Some(_), Change::Added) | (Some(_), None, Change::Removed) => {}
                _ => assert!(old.is_some() == new.is_some() && change == Change::None),
            }
            model.extend(new.map(|thing| (key, (now, thing))));
            let stored: BTreeSet<_> = after.iter().map(|row| &row.key).collect();
            assert!(after.len() <= capacity && stored.into_iter().eq(model.keys()));
        }
        assert_eq!(store.0.borrow().len(), keys, "Envoy never frees a key");
    });
    assert!(evictions.get() > 300, "{evictions:?}");
}

#[test]
fn a_table_fills_to_exactly_its_capacity() {
    for capacity in [1, 7, 8, 9, 17, 33] {
        let store = MemoryStore::default();
        table(&store, capacity, 0).prepare::<Thing>();
        for number in 0..capacity * 8 {
            let change = table(&store, capacity, 0).update(key(number), |own| *own = thing(0));
            assert_eq!(change == Change::Added, number < capacity);
        }
        assert_eq!(store.rows(Thing::TABLE).len(), capacity);
    }
}

#[test]
fn reading_writes_at_most_once_a_second() {
    let store = MemoryStore::default();
    table(&store, 8, 0).update(key(1), |stored| *stored = thing(1));
    let writes = || store.get("mcp_bridge/1/things/0").unwrap().1;
    for (now, expected) in [(1, 1), (999, 1), (1000, 2), (1999, 2), (2000, 3)] {
        assert_eq!(table(&store, 8, now).get(key(1)), thing(1));
        assert_eq!(table(&store, 8, now).get::<Thing>(key(2)), None);
        assert_eq!(writes(), expected, "at {now}");
    }
}

#[test]
fn loading_the_configuration_again_keeps_the_entries() {
    let store = MemoryStore::default();
    table(&store, 64, 0).prepare::<Thing>();
    table(&store, 64, 0).update(key(1), |stored| *stored = thing(1));
    table(&store, 64, 0).prepare::<Thing>();
    assert_eq!(table(&store, 64, 0).get(key(1)), thing(1));
    table(&store, 128, 0).prepare::<Thing>();
    let buckets = store.0.borrow().keys().filter(|key| key.contains("/things/")).count();
    assert_eq!((buckets, store.rows(Thing::TABLE).len()), (16, 1));
}

#[test]
fn a_bucket_that_does_not_decode_counts_as_empty() {
    let store = MemoryStore::default();
    store.set("mcp_bridge/1/things/0", &[0xff; 9], None);
    assert_eq!(table(&store, 8, 0).get::<Thing>(key(1)), None);
    assert_eq!(table(&store, 8, 0).update(key(1), |stored| *stored = thing(1)), Change::Added);
    assert_eq!(table(&store, 8, 0).get(key(1)), thing(1));
}

/// A store in which another worker gets in ahead of the first `races` writes.
struct Contended<F> {
    store: MemoryStore,
    races: Cell<u32>,
    rival: F,
}

impl<F: Fn(&dyn Store)> Store for Contended<F> {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        self.store.get(key)
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        if self.races.replace(self.races.get().saturating_sub(1)) > 0 {
            (self.rival)(&self.store);
        }
        self.store.set(key, value, version)
    }
}

/// Runs `work` once on each of two workers, three more times on the one that wins the races.
fn contend<T>(prepare: fn(&dyn Store), work: fn(&dyn Store) -> T) -> (T, MemoryStore) {
    let rival = |store: &dyn Store| _ = work(store);
    let contended = Contended { store: MemoryStore::default(), races: Cell::new(3), rival };
    prepare(&contended.store);
    (work(&contended), contended.store)
}

#[test]
fn no_update_is_lost_in_a_race() {
    let (change, store) = contend(
        |store| table(store, 8, 0).prepare::<Thing>(),
        |store| {
            let add_one = |old: Option<Thing>| thing(old.map_or(1, |old| old.number + 1));
            table(store, 8, 0).update(key(1), |stored| *stored = add_one(*stored))
        },
    );
    assert_eq!((change, table(&store, 8, 0).get(key(1))), (Change::None, thing(4)));
}

#[test]
fn a_race_gives_no_slot_twice() {
    assert_eq!(contend(|store| Process::prepare(store, 1), Process::claim_slot).0, 3);
}

#[test]
fn the_process_keeps_its_id_and_reuses_the_slots_of_workers_that_left() {
    let store = MemoryStore::default();
    Process::prepare(&store, 7);
    assert_eq!([(); 3].map(|()| Process::claim_slot(&store)), [0, 1, 2]);
    Process::announce(&store, 0, 10);
    Process::announce(&store, 1, 11);
    Process::free_slot(&store, 0);
    Process::prepare(&store, 8);
    let process = Process::load(&store);
    assert_eq!((process.id, process.queues().collect::<Vec<_>>()), (7, vec![11]));
    assert_eq!([0, 1, 2, 3].map(|slot| process.queue(slot)), [None, Some(11), None, None]);
    assert_eq!([(); 2].map(|()| Process::claim_slot(&store)), [0, 3]);
}

#[test]
fn keys_tell_where_one_part_ends() {
    let parts: [&[&[u8]]; 4] = [&[b"ab", b"c"], &[b"a", b"bc"], &[b"abc"], &[b"abc", b""]];
    assert_eq!(BTreeSet::from(parts.map(Key::of)).len(), 4);
}

fn facts(path_bytes: usize) -> ToolFacts {
    let annotation = Annotation {
        name: "h".to_owned(),
        path: vec!["p".repeat(path_bytes)],
        argument_type: ArgumentType::Integer,
    };
    let annotations = Ok((path_bytes > 0).then_some(annotation).into_iter().collect());
    ToolFacts { annotations, ..ToolFacts::default() }
}

#[test]
fn a_catalog_stays_small_and_never_tells_stale_facts() {
    let size = proptest::sample::select(&[0, 0, 1, 2, 20_000][..]);
    let pages = vec(proptest::collection::btree_map(0..12_u8, size, 0..6), 1..6);
    let overflows = Cell::new(0);
    for_all(200, (any::<bool>(), pages), |(is_complete, pages)| {
        let (mut catalog, mut model) = (Catalog::new(&[], is_complete, 0), BTreeMap::new());
        let mut has_been_full = false;
        for page in pages {
            let tools = page.iter().map(|(name, &size)| (name.to_string(), facts(size)));
            catalog.merge(&tools.collect::<Vec<_>>());
            model.extend(page);
            has_been_full |= model.values().sum::<usize>() > 64 * 1024;
            assert!(catalog.to_bytes().len() <= 65 * 1024);
            for name in 0..12 {
                let truth = model.get(&name).copied().or(is_complete.then_some(0)).map(facts);
                let told = catalog.facts(&name.to_string());
                assert!(told == truth || (told.is_none() && has_been_full), "tool {name}");
            }
        }
        overflows.set(overflows.get() + u32::from(has_been_full));
    });
    assert!(overflows.get() > 5, "{overflows:?}");
}
