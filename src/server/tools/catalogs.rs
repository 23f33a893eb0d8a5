//! The stored tool lists: a public one under its URL's key, a private one under its caller's.

use crate::client::Exchange;
use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json};
use crate::protocol::meta::{CACHE_SCOPE, RESULT_TYPE};
use crate::server::profile;
use crate::state::tools::{CAPACITY, Catalog};
use crate::state::{Key, Millis};
use crate::translate::tools::Listed;

/// An unchanged list has its time of fetching brought up to date at most this often.
const RENEWAL_INTERVAL: Millis = 1000;

/// One result of `tools/list`.
pub struct Page {
    pub tools: Listed,
    pub is_public: bool,
    pub is_legacy: bool,
    pub next_cursor: Option<String>,
}

impl Page {
    pub fn of(exchange: &Exchange, result: Json<'_>, tools: Listed) -> Self {
        let invalid =
            tools.iter().find_map(|(name, facts)| Some((name, facts.annotations.as_ref().err()?)));
        if let Some((name, why)) = invalid {
            let name = json::quote(excerpt(name));
            exchange.warn(
                "tool",
                &format!("mend the schema of tool {name}, which cannot be used because {why}"),
            );
        }
        let cursor = result.get("nextCursor").filter(|cursor| cursor.is_string());
        Self {
            tools,
            is_public: result.get(CACHE_SCOPE).is_some_and(|scope| scope.is_str("public")),
            is_legacy: result.get(RESULT_TYPE).is_none() && !profile::is_modern_for_all(exchange),
            next_cursor: cursor.map(|cursor| cursor.raw().to_owned()),
        }
    }

    pub fn add_to(&self, catalog: &mut Catalog) {
        catalog.merge(&self.tools);
        catalog.is_legacy |= self.is_legacy;
    }
}

/// Learns from a page that has come on the route, and returns its `nextCursor`.
pub fn learn(
    exchange: &Exchange,
    is_first_page: bool,
    result: Json<'_>,
    tools: Listed,
) -> Option<String> {
    let page = Page::of(exchange, result, tools);
    if is_first_page && page.next_cursor.is_none() {
        let mut catalog = Catalog::new(&[], true, exchange.task.now());
        page.add_to(&mut catalog);
        learn_whole(exchange, page.is_public, &catalog);
    } else {
        learn_part(exchange, &page);
    }
    page.next_cursor
}

/// Stores a list that has just come, whenever `catalog` was made of it.
pub fn learn_whole(exchange: &Exchange, is_public: bool, catalog: &Catalog) {
    let (now, mut catalog) = (exchange.task.now(), catalog.clone());
    store(exchange, is_public, |stored| {
        // Under its earlier time an unchanged list needs no write, and at worst expires that soon.
        let earlier = stored.as_ref().map(|stored| stored.fetched_at);
        let recent = earlier.filter(|&at| at <= now && now < at + RENEWAL_INTERVAL);
        catalog.fetched_at = recent.unwrap_or(now);
        if stored.as_ref() != Some(&catalog) {
            catalog.fetched_at = now;
            *stored = Some(catalog.clone());
        }
    });
}

pub fn learn_part(exchange: &Exchange, page: &Page) {
    store(exchange, page.is_public, |stored| {
        page.add_to(stored.get_or_insert_with(|| Catalog::new(&[], false, exchange.task.now())));
    });
}

pub fn store(exchange: &Exchange, is_public: bool, edit: impl FnMut(&mut Option<Catalog>)) {
    let (task, request) = (&exchange.task, &exchange.request);
    if is_public {
        // The caller's private entry would hide the new one.
        task.update(CAPACITY, request.caller_key(), |stored: &mut Option<Catalog>| *stored = None);
    }
    task.update(
        CAPACITY,
        if is_public { request.public_key() } else { request.caller_key() },
        edit,
    );
}

/// The lists that serve this caller, in the order in which they are asked.
pub fn keys(exchange: &Exchange) -> [Key; 2] {
    [exchange.request.caller_key(), exchange.request.public_key()]
}

/// Makes a later call fetch this caller's list again, as soon as the rate of fetches allows.
pub fn mark_stale(exchange: &Exchange) {
    for key in keys(exchange) {
        let catalog: Option<Catalog> = exchange.task.table(CAPACITY).get(key);
        if catalog.is_some_and(|catalog| !catalog.is_stale) {
            exchange.task.update(CAPACITY, key, |stored: &mut Option<Catalog>| {
                if let Some(catalog) = stored {
                    catalog.is_stale = true;
                }
            });
        }
    }
}
