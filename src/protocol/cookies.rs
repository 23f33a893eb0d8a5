//! The cookies that a server, or a balancer in front of it, sets and expects back.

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
    let is_kept = |old: &&str| pairs(newer).all(|new| name(new) != name(old));
    pairs(older).filter(is_kept).chain(pairs(newer)).collect::<Vec<_>>().join("; ")
}

fn pairs(cookies: &str) -> impl Iterator<Item = &str> {
    cookies.split(';').map(str::trim).filter(|pair| !pair.is_empty())
}

fn name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name.trim_end())
}
