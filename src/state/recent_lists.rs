//! The tool lists that a worker has lately translated. A server sends the same list to each new
//! session, and comparing it with one of these costs far less than reading it.
//!
//! A response is recognised by all of its bytes, so what is kept here can never be stale.

use std::collections::VecDeque;

use super::tools::Catalog;
use crate::protocol::json;

/// What a worker keeps at most, besides `max_buffered_bytes`.
const MAX_BYTES: usize = 4 * 1024 * 1024;
const MAX_LISTS: usize = 16;

#[derive(Default)]
pub struct RecentLists {
    /// From the most to the least recently used.
    lists: VecDeque<RecentList>,
    /// Of the lists that have lately come, newest first.
    fingerprints: VecDeque<u64>,
}

/// A valid response that holds a server's whole list, and what the bridge has made of it.
pub struct RecentList {
    pub received: WithoutId,
    pub translated: WithoutId,
    pub catalog: Catalog,
    pub is_public: bool,
}

/// A response's text on either side of its id, which differs from one request to the next.
pub struct WithoutId {
    before: String,
    after: String,
}

impl WithoutId {
    pub fn new((before, after): (&str, &str)) -> Self {
        Self { before: before.to_owned(), after: after.to_owned() }
    }

    pub fn with_id(&self, id: &str) -> String {
        [&self.before, id, &self.after].concat()
    }

    fn len(&self) -> usize {
        self.before.len() + self.after.len()
    }

    fn is_with_id(&self, id: &str, response: &[u8]) -> bool {
        let Some((before, rest)) = response.split_at_checked(self.before.len()) else {
            return false;
        };
        rest.strip_prefix(id.as_bytes()).is_some_and(|after| {
            json::is_same_text(after, self.after.as_bytes())
                && json::is_same_text(before, self.before.as_bytes())
        })
    }
}

impl RecentList {
    fn heap_bytes(&self) -> usize {
        self.received.len() + self.translated.len() + self.catalog.heap_bytes()
    }
}

impl RecentLists {
    /// Whether a list is worth copying for [`Self::add`]: it fits, and one like it has come before.
    /// `fingerprint` is any quick hash that is equal for equal lists.
    pub fn is_worth_keeping(&mut self, response_bytes: usize, fingerprint: u64) -> bool {
        let has_come_before = self.fingerprints.contains(&fingerprint);
        if !has_come_before {
            self.fingerprints.truncate(MAX_LISTS - 1);
            self.fingerprints.push_front(fingerprint);
        }
        has_come_before && response_bytes <= MAX_BYTES / 3
    }

    /// The list that `body` repeats in answer to the request with `id`.
    pub fn find(&mut self, body: &[u8], id: &str) -> Option<&RecentList> {
        let response = body.strip_suffix(b"\n").unwrap_or(body);
        let position = self.lists.iter().position(|list| list.received.is_with_id(id, response))?;
        let list = self.lists.remove(position)?;
        self.lists.push_front(list);
        self.lists.front()
    }

    pub fn add(&mut self, list: RecentList) {
        // Lists of one length are the only ones that take long to tell apart.
        self.lists.retain(|older| older.received.len() != list.received.len());
        self.lists.push_front(list);
        self.lists.truncate(MAX_LISTS);
        while self.lists.iter().map(RecentList::heap_bytes).sum::<usize>() > MAX_BYTES {
            self.lists.pop_back();
        }
    }
}

#[cfg(test)]
mod tests;
