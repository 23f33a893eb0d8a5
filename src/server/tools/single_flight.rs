//! When a call may use the cached list, when it waits for another's fetch, and when it fetches.
//!
//! While a route leads to servers of one era, one fetch serves all who wait, on any worker, and each
//! list has a rate of fetches that no caller can exceed. A fetch that fails counts against its own
//! caller alone.

use super::catalogs;
use super::fetch::{self, Fetched, Lister};
use crate::client::Exchange;
use crate::runtime::event::Signal;
use crate::runtime::stop::Stop;
use crate::server::profile;
use crate::state::fetches::{self, Failure, Fetches};
use crate::state::tools::{self, Catalog};
use crate::state::{Key, Millis};
use crate::translate::tools::ToolFacts;

/// How old a definition may be where no server checks the headers that come from it.
const RECENT: Millis = 60_000;

/// A call waits for at most this many fetches of others, or turns of its own.
const MAX_WAITS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The server refuses a call whose headers are outdated, which renews the cache.
    Any,
    /// The tool must have been in a recent list.
    Recent,
}

pub struct Found {
    /// `None` if the list could not be had.
    pub facts: Option<ToolFacts>,
    pub is_cached: bool,
}

struct Cached {
    key: Key,
    facts: ToolFacts,
    is_stale: bool,
    is_legacy: bool,
}

impl Cached {
    fn serves(&self, lister: &Lister<'_>) -> bool {
        !self.is_legacy || matches!(lister, Lister::Legacy { .. })
    }
}

enum Claim {
    Granted,
    RunningUntil(Millis),
    AllowedAt(Millis),
}

pub async fn facts(
    exchange: &Exchange,
    tool: &str,
    need: Need,
    lister: &Lister<'_>,
) -> Result<Found, Stop> {
    match cached(exchange, tool, need).filter(|cached| cached.serves(lister)) {
        Some(Cached { facts, is_stale: false, .. }) => {
            Ok(Found { facts: Some(facts), is_cached: true })
        }
        _ => Box::pin(renew(exchange, tool, need, lister)).await,
    }
}

pub fn cached_facts(exchange: &Exchange, tool: &str) -> Option<ToolFacts> {
    cached(exchange, tool, Need::Recent).map(|cached| cached.facts)
}

/// How this caller's last fetch failed, if it did.
pub fn last_failure(exchange: &Exchange) -> Option<Failure> {
    exchange.task.table(fetches::CAPACITY).get::<Fetches>(exchange.request.caller_key())?.failure
}

async fn renew(
    exchange: &Exchange,
    tool: &str,
    need: Need,
    lister: &Lister<'_>,
) -> Result<Found, Stop> {
    let (task, [own_key, server_key]) = (&exchange.task, catalogs::keys(exchange));
    let fetches = |key| task.table(fetches::CAPACITY).get::<Fetches>(key).unwrap_or_default();
    let mut waits = 0;
    loop {
        let cached = cached(exchange, tool, need).filter(|cached| cached.serves(lister));
        let own = fetches(own_key);
        let key = match &cached {
            Some(cached) => cached.key,
            None if own.failure.is_some() || waits > 1 || fetches(server_key).is_private => own_key,
            None => server_key,
        };
        let is_fresh = cached.as_ref().is_some_and(|cached| !cached.is_stale);
        let facts = cached.map(|cached| cached.facts).or_else(|| listed_on_route(exchange, tool));
        let fallback = Found { facts, is_cached: false };
        let has_just_failed = own.failure.is_some() && (waits > 0 || task.now() < own.allowed_at());
        // Weighted clusters give each request a server of its own, so none can fetch for another.
        let has_both_eras = || match own.failure {
            Some(failure) => failure == Failure::OtherEra,
            None => profile::server(exchange).disputed_at.is_some(),
        };
        let is_alone = fallback.facts.is_none() && has_both_eras();
        if is_fresh || (!is_alone && (has_just_failed || waits == MAX_WAITS)) {
            return Ok(fallback);
        }
        match if is_alone { Claim::Granted } else { claim(exchange, key) } {
            Claim::Granted => {
                let fetched = task.uninterrupted(fetch::fetch(exchange, tool, lister)).await;
                release(exchange, key, fetched.as_ref().unwrap_or(&Err(Failure::Other)));
                task.check_interruption()?;
                return Ok(Found {
                    facts: fetched?.ok().map(|fetched| fetched.facts).or(fallback.facts),
                    is_cached: false,
                });
            }
            Claim::AllowedAt(_) if fallback.facts.is_some() => return Ok(fallback),
            Claim::AllowedAt(at) | Claim::RunningUntil(at) => {
                task.wait_for_other(topic(key), at).await?
            }
        }
        waits += 1;
    }
}

fn cached(exchange: &Exchange, tool: &str, need: Need) -> Option<Cached> {
    catalogs::keys(exchange).into_iter().find_map(|key| {
        let catalog: Catalog = exchange.task.table(tools::CAPACITY).get(key)?;
        let is_recent =
            || catalog.has_listed(tool) && exchange.task.now() < catalog.fetched_at + RECENT;
        let facts = catalog.facts(tool).filter(|_| need == Need::Any || is_recent())?;
        Some(Cached { key, facts, is_stale: catalog.is_stale, is_legacy: catalog.is_legacy })
    })
}

/// Where no callout gets through, the last list that came on the route is all there is, however old.
fn listed_on_route(exchange: &Exchange, tool: &str) -> Option<ToolFacts> {
    let listed = catalogs::keys(exchange).into_iter().find_map(|key| {
        let catalog: Catalog = exchange.task.table(tools::CAPACITY).get(key)?;
        catalog.facts(tool).filter(|_| catalog.has_listed(tool))
    });
    listed.filter(|_| !profile::do_callouts_reach_server(exchange))
}

fn topic(key: Key) -> Key {
    Key::of(&[b"tools/list", &key.0])
}

fn edit(exchange: &Exchange, key: Key, mut change: impl FnMut(&mut Fetches)) {
    exchange.task.update(fetches::CAPACITY, key, |stored| change(stored.get_or_insert_default()));
}

fn claim(exchange: &Exchange, key: Key) -> Claim {
    let (now, mut claim) = (exchange.task.now(), Claim::Granted);
    edit(exchange, key, |fetches| {
        claim = if now < fetches.running_until {
            Claim::RunningUntil(fetches.running_until)
        } else if now < fetches.allowed_at() {
            Claim::AllowedAt(fetches.allowed_at())
        } else {
            fetches.running_until = now + exchange.limits().callout_timeout_ms;
            Claim::Granted
        };
    });
    claim
}

fn release(exchange: &Exchange, claimed: Key, outcome: &Result<Fetched, Failure>) {
    let fetched = outcome.as_ref().ok();
    let [own_key, server_key] = catalogs::keys(exchange);
    let is_public = fetched.is_some_and(|fetched| fetched.is_public);
    let now = exchange.task.now();
    edit(exchange, own_key, |own| {
        own.failure = outcome.as_ref().err().copied();
        if (claimed == own_key || !is_public) && own.failure != Some(Failure::OtherEra) {
            own.count(now);
        }
        if claimed == own_key {
            own.running_until = 0;
        }
    });
    edit(exchange, server_key, |server| {
        server.is_private = fetched.map_or(server.is_private, |fetched| !fetched.is_public);
        if is_public {
            server.count(now);
        }
        if claimed == server_key {
            server.running_until = 0;
        }
    });
    exchange.task.publish(topic(claimed), Signal::Finished);
}
