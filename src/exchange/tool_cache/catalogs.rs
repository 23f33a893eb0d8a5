//! The stored tool lists: a public one under its URL's key, a private one under its caller's.

use crate::exchange::parts::Exchange;
use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json};
use crate::protocol::meta::CACHE_SCOPE;
use crate::state::Key;
use crate::state::tools::{CAPACITY, Catalog};
use crate::translate::tools::Listed;

/// One result of `tools/list`.
pub struct Page {
    pub tools: Listed,
    pub is_public: bool,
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
            next_cursor: cursor.map(|cursor| cursor.raw().to_owned()),
        }
    }
}

/// Learns from a page that has come on the route, and returns its `nextCursor`.
pub fn learn(
    exchange: &Exchange,
    is_first_page: bool,
    result: Json<'_>,
    tools: Listed,
) -> Option<String> {
    let (page, now) = (Page::of(exchange, result, tools), exchange.task.now());
    let is_whole = is_first_page && page.next_cursor.is_none();
    store(exchange, page.is_public, |stored| match stored {
        Some(catalog) if !is_whole => catalog.merge(&page.tools),
        _ => *stored = Some(Catalog::new(&page.tools, is_whole, now)),
    });
    page.next_cursor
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
        if catalog.is_some_and(|catalog| !catalog.freshness.is_stale) {
            exchange.task.update(CAPACITY, key, |stored: &mut Option<Catalog>| {
                if let Some(catalog) = stored {
                    catalog.freshness.is_stale = true;
                }
            });
        }
    }
}
