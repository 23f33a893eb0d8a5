//! Envoy's shared data, in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use mcp_bridge::state::{self, FORMAT, Key, Millis, Store};

/// Each value with its version.
#[derive(Debug, Default)]
pub struct MemoryStore(pub RefCell<BTreeMap<String, (Vec<u8>, u32)>>);

/// An entry of a table.
pub struct Row {
    pub bucket: String,
    pub key: Key,
    pub is_pinned: bool,
}

impl MemoryStore {
    pub fn holds(&self, text: &str) -> bool {
        self.0.borrow().values().any(|(value, _)| String::from_utf8_lossy(value).contains(text))
    }

    pub fn rows(&self, table: &str) -> Vec<Row> {
        let (prefix, mut all) = (format!("{FORMAT}{table}/"), Vec::new());
        let values = self.0.borrow();
        let buckets =
            values.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        for (bucket, (bytes, _)) in buckets.filter(|(_, (bytes, _))| !bytes.is_empty()) {
            let rows: Vec<(Key, bool, Millis, &[u8])> = state::decode(bytes).expect("a bucket");
            for (key, is_pinned, ..) in rows {
                all.push(Row { bucket: bucket.clone(), key, is_pinned });
            }
        }
        all
    }
}

impl Store for MemoryStore {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        self.0.borrow().get(key).cloned()
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        let mut values = self.0.borrow_mut();
        let current = values.get(key).map(|&(_, version)| version);
        let is_current = current.is_none() || version.is_none() || current == version;
        if is_current {
            values.insert(key.to_owned(), (value.to_vec(), current.unwrap_or(0) + 1));
        }
        is_current
    }
}
