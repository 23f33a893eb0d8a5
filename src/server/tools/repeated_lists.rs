//! A legacy client's `tools/list`, whose response this worker may have translated before.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::catalogs::{self, Page};
use crate::client::Exchange;
use crate::protocol::jsonrpc::Response;
use crate::state::recent_lists::{RecentList, WithoutId};
use crate::state::tools::Catalog;
use crate::translate::tools::Listed;

/// The translation of `body`, if it is a recent list in answer to `id`. It is learnt from anew.
pub fn recall(exchange: &Exchange, body: &[u8], id: &str) -> Option<String> {
    let mut lists = exchange.task.runtime.recent_lists.borrow_mut();
    let list = lists.find(body, id)?;
    catalogs::learn_whole(exchange, list.is_public, &list.catalog);
    Some(list.translated.with_id(id))
}

/// Learns from a first page. If that is the whole list, it may be kept for [`recall`].
pub fn learn_and_keep(
    exchange: &Exchange,
    response: &Response<'_>,
    id: &str,
    translated: &str,
    tools: Listed,
) {
    let Ok(result) = response.outcome else { return };
    let page = Page::of(exchange, result, tools);
    if page.next_cursor.is_some() {
        return catalogs::learn_part(exchange, &page);
    }
    let catalog = Catalog::new(&page.tools, true, exchange.task.now());
    catalogs::learn_whole(exchange, page.is_public, &catalog);
    let mut fingerprint = FxHasher::with_seed(result.raw().len());
    page.tools.iter().for_each(|(name, _)| name.hash(&mut fingerprint));
    let mut lists = exchange.task.runtime.recent_lists.borrow_mut();
    // A list with an invalid tool is read each time, so that the operator's warning is repeated.
    if lists.is_worth_keeping(response.json.raw().len().max(translated.len()), fingerprint.finish())
        && page.tools.iter().all(|(_, facts)| facts.annotations.is_ok())
        && let Some((received, translated)) = without_id(response, id, translated)
    {
        lists.add(RecentList { received, translated, catalog, is_public: page.is_public });
    }
}

/// A list's translation edits only its result, so the text from the id outwards is the same in both.
fn without_id(
    response: &Response<'_>,
    id: &str,
    translated: &str,
) -> Option<(WithoutId, WithoutId)> {
    let own_id = response.id.filter(|own| own.raw() == id)?;
    let (before, after) = response.json.around(own_id)?;
    let around_translated = match own_id.is_before(response.outcome.ok()?) {
        true => (before, translated.strip_prefix(before)?.strip_prefix(id)?),
        false => (translated.strip_suffix(after)?.strip_suffix(id)?, after),
    };
    Some((WithoutId::new((before, after)), WithoutId::new(around_translated)))
}
