//! The cookies that a server, or a balancer in front of it, sets and expects back. A list of them
//! has the form of a `Cookie` header.

use std::collections::BTreeSet;

use cookie::Cookie;

use super::http::Headers;

pub const COOKIE: &str = "cookie";
pub const SET_COOKIE: &str = "set-cookie";

/// The most that is kept for one session.
const MAX_BYTES: usize = 4096;

pub fn set_by(response: &Headers) -> impl Iterator<Item = Cookie<'_>> {
    response.all(SET_COOKIE).filter_map(|line| Cookie::parse(str::from_utf8(line).ok()?).ok())
}

/// `cookies` as `response` leaves them for requests to any of `paths`, at `now` seconds after the
/// Unix epoch.
pub fn updated(cookies: &str, response: &Headers, paths: &[&str], now: i64) -> String {
    let mut updated = cookies.to_owned();
    for cookie in set_by(response) {
        if !paths.iter().any(|path| applies_to(&cookie, path)) {
            continue;
        }
        let has_expired = match (cookie.max_age(), cookie.expires_datetime()) {
            (Some(age), _) => !age.is_positive(),
            (None, expiry) => expiry.is_some_and(|expiry| expiry.unix_timestamp() <= now),
        };
        let pair = [cookie.name(), cookie.value()].join("=");
        updated = if has_expired { without(&updated, &pair) } else { merged(&updated, &pair) };
    }
    if updated.len() <= MAX_BYTES { updated } else { cookies.to_owned() }
}

/// The path-match of RFC 6265, section 5.1.4.
fn applies_to(cookie: &Cookie<'_>, path: &str) -> bool {
    let Some(own) = cookie.path().filter(|own| own.starts_with('/')) else { return true };
    path.strip_prefix(own)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || own.ends_with('/'))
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

/// Each cookie of a list, as it was written. A parser would drop or alter a malformed one, which
/// may still be a credential.
pub fn pairs(cookies: &str) -> impl Iterator<Item = &str> {
    cookies.split(';').map(str::trim).filter(|pair| !pair.is_empty())
}

pub fn name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name.trim_end())
}
