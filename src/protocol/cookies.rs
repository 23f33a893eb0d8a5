//! The cookies that a server, or a balancer in front of it, sets and expects back.

use std::collections::BTreeSet;

use super::http::Headers;

pub const COOKIE: &str = "cookie";
pub const SET_COOKIE: &str = "set-cookie";

/// The most that is kept for one session.
const MAX_BYTES: usize = 4096;

/// `cookies`, which has the form of a `Cookie` header, with those that `response` sets. Their
/// attributes are ignored, because they go back to the same URL within one session.
pub fn updated(cookies: &str, response: &Headers) -> String {
    let set =
        response.all(SET_COOKIE).filter_map(|line| str::from_utf8(line).ok()?.split(';').next());
    let updated = set
        .filter(|pair| pair.contains('='))
        .fold(cookies.to_owned(), |all, pair| merged(&all, pair));
    if updated.len() <= MAX_BYTES { updated } else { cookies.to_owned() }
}

/// Both lists as one. Where a name is in both, `newer` stands.
pub fn merged(older: &str, newer: &str) -> String {
    pairs(&without(older, newer)).chain(pairs(newer)).collect::<Vec<_>>().join("; ")
}

/// Those of `cookies` whose names are not in `others`.
pub fn without(cookies: &str, others: &str) -> String {
    let names: BTreeSet<&str> = pairs(others).map(name).collect();
    pairs(cookies).filter(|pair| !names.contains(name(pair))).collect::<Vec<_>>().join("; ")
}

fn pairs(cookies: &str) -> impl Iterator<Item = &str> {
    cookies.split(';').map(str::trim).filter(|pair| !pair.is_empty())
}

fn name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name.trim_end())
}
