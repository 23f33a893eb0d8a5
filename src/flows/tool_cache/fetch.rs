//! Fetching a tool list by callout, page by page.

use std::collections::BTreeSet;

use super::catalogs::{self, Page};
use crate::flows::parts::{Exchange, Upstream, ignore_requests};
use crate::protocol::json::Pieces;
use crate::protocol::jsonrpc::Response;
use crate::runtime::event::{Callout, Resource};
use crate::runtime::stop::Stop;
use crate::state::Key;
use crate::state::fetches::Failure;
use crate::state::tools::Catalog;
use crate::translate::tools::{self, ToolFacts};

/// Makes the request for one page, from its id and its parameters.
pub type PageRequest<'a> = &'a dyn Fn(&Upstream, &str, Pieces) -> Callout;

/// The cursors of one list that have been followed. Some servers end a list by repeating one.
#[derive(Default)]
pub struct Cursors(BTreeSet<Key>);

impl Cursors {
    pub fn is_new(&mut self, cursor: &str) -> bool {
        self.0.insert(Key::of(&[cursor.as_bytes()]))
    }
}

pub struct Fetched {
    pub facts: ToolFacts,
    pub is_public: bool,
}

/// Stores the list, and returns what it says of `tool`.
pub async fn fetch(
    exchange: &Exchange,
    tool: &str,
    page_request: PageRequest<'_>,
) -> Result<Result<Fetched, Failure>, Stop> {
    let (task, upstream) = (&exchange.task, exchange.upstream());
    let deadline = task.now() + exchange.limits().callout_timeout_ms;
    let mut catalog = Catalog::new(&[], true, task.now());
    let mut permit = task.account.empty_permit(Resource::Bytes);
    let (mut found, mut is_public, mut params) = (None, true, Pieces::default());
    let mut followed = Cursors::default();
    for _ in 0..exchange.limits().max_tool_pages {
        let id = exchange.fresh_id();
        let timeout = deadline.saturating_sub(task.now());
        let callout =
            Callout { timeout, ..page_request(&upstream, &id, std::mem::take(&mut params)) };
        let page = match fetch_page(exchange, &upstream, &id, callout).await? {
            Ok(page) => page,
            Err(failure) => {
                return Ok(found.map(|facts| Fetched { facts, is_public }).ok_or(failure));
            }
        };
        catalog.merge(&page.tools);
        permit.resize(catalog.heap_bytes())?;
        is_public &= page.is_public;
        found = found.or_else(|| {
            page.tools.into_iter().find(|(name, _)| name == tool).map(|(_, facts)| facts)
        });
        let Some(cursor) = page.next_cursor.filter(|cursor| followed.is_new(cursor)) else {
            let facts = found.unwrap_or_default();
            // Last, so that it stays if the list is too large to keep whole.
            catalog.merge(&[(tool.to_owned(), facts.clone())]);
            catalogs::store(exchange, is_public, |stored| *stored = Some(catalog.clone()));
            return Ok(Ok(Fetched { facts, is_public }));
        };
        params.member("cursor", &cursor);
    }
    let facts = found.ok_or_else(|| {
        Stop::over_limit(200, "max_tool_pages", "The server's tool list has too many pages")
    })?;
    let only = Catalog::new(&[(tool.to_owned(), facts.clone())], false, task.now());
    catalogs::store(exchange, is_public, |stored| match stored {
        Some(old) if !old.freshness.is_stale => old.merge(&[(tool.to_owned(), facts.clone())]),
        _ => *stored = Some(only.clone()),
    });
    Ok(Ok(Fetched { facts, is_public }))
}

async fn fetch_page(
    exchange: &Exchange,
    upstream: &Upstream,
    id: &str,
    callout: Callout,
) -> Result<Result<Page, Failure>, Stop> {
    let Ok(mut response) = upstream.call(callout).await? else {
        upstream.warn_of("the tools/list", "got no response");
        return Ok(Err(Failure::Other));
    };
    if response.demands_handshake().await? {
        return Ok(Err(Failure::NoSession));
    }
    let read = |answer: &Response<'_>| {
        answer.outcome.ok().map(|result| Page::of(exchange, result, tools::facts(result)))
    };
    let answer = response.read_answer(&exchange.responder, id, &mut ignore_requests, read).await?;
    if let Some(page) = answer.flatten() {
        return Ok(Ok(page));
    }
    let failure = match response.status {
        400 => Failure::NoSession,
        404 | 410 => Failure::NotFound,
        _ if response.is_challenge() => Failure::Challenged,
        _ => Failure::Other,
    };
    if matches!(failure, Failure::NotFound | Failure::Other) {
        upstream.warn_of("the tools/list", &format!("failed with status {}", response.status));
    }
    Ok(Err(failure))
}
