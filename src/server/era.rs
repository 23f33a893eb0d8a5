//! What the bridge takes a server's era to be, and how evidence changes that. It is all pure.
//!
//! A server that has been modern is never again legacy for everyone: a refusal of either era only
//! makes each caller find out for itself.

use crate::policy::ServerEra;
use crate::state::Millis;
use crate::state::profiles::{CallerProfile, Dated, Era, Finding, ServerProfile};

/// A server may be replaced by one that behaves differently without failing any request.
pub const RECHECK_AFTER: Millis = 60_000;

/// A cold replica in front of a legacy server must not probe for each request.
const REST_AFTER_PROBE: Millis = 5000;

/// A client follows a redirect within this time.
const REDIRECT_FOLLOWED: Millis = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The server has answered a modern request as a modern server does.
    ServedModern,
    /// It has answered a legacy request with a success.
    ServedLegacy,
    /// It has refused or answered a modern request as a legacy server does.
    RefusedModern,
    /// It has refused a legacy request with an error that only a modern server raises.
    RefusedLegacy,
    ProbeInconclusive,
    ProbeBlocked,
    /// After a refusal of its era, the caller has been asked to send its request again.
    Redirected,
}

/// The finding that holds for every caller, if there is one.
pub fn settled(server: &ServerProfile) -> Option<Finding> {
    match server.era.filter(|_| server.disputed_at.is_none())? {
        Era::Legacy => Some(Finding::Legacy),
        Era::Modern | Era::DualEra | Era::ModernOnly => Some(Finding::Modern),
    }
}

/// The finding, or `None` if only a probe can tell. A request that may open a session is worth a
/// new probe after one that found nothing.
pub fn finding(
    server: &ServerProfile,
    caller: impl FnOnce() -> CallerProfile,
    may_open: bool,
    now: Millis,
) -> Option<Finding> {
    match settled(server) {
        Some(Finding::Legacy) => {
            // While a proof is renewed all wait, since policy depends on it.
            let is_fresh = now < server.checked_at + RECHECK_AFTER
                || (now < server.probing_until && !server.is_proven_legacy)
                || caller().finding.is_some_and(|own| now < own.at + REST_AFTER_PROBE);
            is_fresh.then_some(Finding::Legacy)
        }
        Some(finding) => Some(finding),
        None => {
            let Dated { value, at } = caller().finding?;
            let lasts = match value {
                Finding::Modern | Finding::Legacy => RECHECK_AFTER,
                _ if may_open => 0,
                _ => REST_AFTER_PROBE,
            };
            (now < at + lasts).then_some(value)
        }
    }
}

pub fn for_policy(server: &ServerProfile, now: Millis) -> ServerEra {
    match settled(server) {
        Some(Finding::Modern) => ServerEra::Modern,
        Some(_) if server.is_proven_legacy && now < server.checked_at + RECHECK_AFTER => {
            ServerEra::Legacy
        }
        _ => ServerEra::Unproven,
    }
}

/// Whether another cluster's refusal may be answered with a redirect. Outside a dispute, a second
/// refusal in a row is not, because a route that always refuses would cause a redirect loop.
pub fn may_redirect(server: &ServerProfile, caller: &CallerProfile, now: Millis) -> bool {
    server.disputed_at.is_some() || now >= caller.redirected_at + REDIRECT_FOLLOWED
}

pub fn apply(
    server: &mut ServerProfile,
    caller: &mut CallerProfile,
    evidence: Evidence,
    now: Millis,
) {
    let (for_all, is_disputed) = (settled(server), server.disputed_at.is_some());
    let own = caller.finding.filter(|own| now < own.at + RECHECK_AFTER).map(|own| own.value);
    let has_found_legacy = matches!(own, Some(Finding::Legacy | Finding::ProbeRefused));
    let found = match (evidence, for_all) {
        (Evidence::ServedLegacy, Some(Finding::Modern)) => return server.era = Some(Era::DualEra),
        (Evidence::RefusedLegacy, Some(Finding::Modern)) => {
            return server.era = Some(Era::ModernOnly);
        }
        (Evidence::ServedModern, _) => {
            if for_all == Some(Finding::Legacy) {
                server.disputed_at = Some(now);
            }
            server.disputed_at.take_if(|at| now >= *at + RECHECK_AFTER);
            server.era = server.era.filter(|&era| era != Era::Legacy).or(Some(Era::Modern));
            Finding::Modern
        }
        (Evidence::RefusedLegacy, _) => {
            if server.era.is_some() || has_found_legacy {
                server.disputed_at = Some(now);
            }
            server.era = Some(Era::ModernOnly);
            Finding::Modern
        }
        (Evidence::RefusedModern, _) => {
            if is_disputed || for_all == Some(Finding::Modern) {
                server.disputed_at = Some(now);
            }
            server.checked_at = now;
            Finding::ProbeRefused
        }
        (Evidence::ServedLegacy, _)
            if has_found_legacy || own == Some(Finding::ProbeInconclusive) =>
        {
            server.era = Some(Era::Legacy);
            server.is_proven_legacy |= own == Some(Finding::ProbeRefused);
            if own == Some(Finding::Legacy) {
                return;
            }
            server.checked_at = now;
            Finding::Legacy
        }
        (Evidence::ServedLegacy, _) => return,
        (Evidence::ProbeInconclusive, Some(Finding::Legacy)) => {
            server.is_proven_legacy = false;
            server.checked_at = now;
            Finding::ProbeInconclusive
        }
        (Evidence::ProbeInconclusive | Evidence::ProbeBlocked, None)
            if has_found_legacy || own == Some(Finding::Modern) =>
        {
            return;
        }
        (Evidence::ProbeInconclusive, _) => Finding::ProbeInconclusive,
        (Evidence::ProbeBlocked, _) => Finding::ProbeBlocked,
        // Pods that are taken in turn could refuse each change of form, so every second is undone.
        (Evidence::Redirected, _) if now < caller.redirected_at + REDIRECT_FOLLOWED => {
            caller.redirected_at = 0;
            if has_found_legacy { Finding::Modern } else { Finding::Legacy }
        }
        (Evidence::Redirected, _) => return caller.redirected_at = now,
    };
    caller.finding = Some(Dated { value: found, at: now });
}

#[cfg(test)]
mod tests;
