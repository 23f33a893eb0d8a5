//! The one owner of what is known of a request's server. Flows ask it, and report evidence to it.

use super::era::{self, Evidence, RECHECK_AFTER};
use super::plan::Known;
use crate::client::{ClientRequest, Exchange};
use crate::config::UpstreamEra;
use crate::policy::ServerEra;
use crate::runtime::worker::Runtime;
use crate::state::profiles::{
    CALLER_CAPACITY, CallerProfile, Dated, Era, Finding, SERVER_CAPACITY, ServerProfile,
};
use crate::state::table::Table;
use crate::state::{Key, Millis};

/// A refusal by the route ends an authorization sooner.
const AUTHORIZATION_LASTS: Millis = 3_600_000;

pub fn server(exchange: &Exchange) -> ServerProfile {
    exchange.task.table(SERVER_CAPACITY).get(exchange.request.server_key()).unwrap_or_default()
}

/// The same for a request that has no exchange yet.
pub fn server_of(runtime: &Runtime, request: &ClientRequest) -> ServerProfile {
    let (store, now) = (runtime.store(), runtime.platform.now());
    Table { store, capacity: SERVER_CAPACITY, now }.get(request.server_key()).unwrap_or_default()
}

pub fn edit_server(exchange: &Exchange, mut edit: impl FnMut(&mut ServerProfile)) {
    exchange.task.update(SERVER_CAPACITY, exchange.request.server_key(), |stored| {
        edit(stored.get_or_insert_default())
    });
}

pub fn caller(exchange: &Exchange) -> CallerProfile {
    exchange.task.table(CALLER_CAPACITY).get(caller_key(exchange)).unwrap_or_default()
}

fn edit_caller(exchange: &Exchange, edit: impl Fn(&mut CallerProfile)) {
    exchange.task.update(CALLER_CAPACITY, caller_key(exchange), |stored| {
        let mut caller = stored.unwrap_or_default();
        edit(&mut caller);
        *stored = Some(caller).filter(|caller| *caller != CallerProfile::default());
    });
}

/// Policy may go by the client's address, and that is all that tells anonymous callers apart.
pub(super) fn caller_key(exchange: &Exchange) -> Key {
    Key::of(&[&exchange.request.caller_key().0, exchange.client_ip().as_bytes()])
}

pub fn is_detected(exchange: &Exchange) -> bool {
    exchange.request.server.upstream_era == UpstreamEra::Auto
}

/// The finding, or `None` if only a probe can tell.
pub fn finding(exchange: &Exchange, profile: &ServerProfile, may_open: bool) -> Option<Finding> {
    match exchange.request.server.upstream_era {
        UpstreamEra::Modern => Some(Finding::Modern),
        UpstreamEra::Legacy => Some(Finding::Legacy),
        UpstreamEra::Auto => {
            era::finding(profile, || caller(exchange), may_open, exchange.task.now())
        }
    }
}

pub fn is_known_modern(exchange: &Exchange) -> bool {
    finding(exchange, &server(exchange), false) == Some(Finding::Modern)
}

/// The same, but false while servers of both eras may be behind the route.
pub fn is_modern_for_all(exchange: &Exchange) -> bool {
    era_for_policy(exchange, &server(exchange)) == ServerEra::Modern
}

pub fn era_for_policy(exchange: &Exchange, profile: &ServerProfile) -> ServerEra {
    match exchange.request.server.upstream_era {
        UpstreamEra::Modern => ServerEra::Modern,
        UpstreamEra::Legacy => ServerEra::Legacy,
        UpstreamEra::Auto => era::for_policy(profile, exchange.task.now()),
    }
}

/// What a plan needs of the server. The caller's own facts are left false.
pub fn known(exchange: &Exchange, profile: &ServerProfile, finding: Finding) -> Known {
    let (now, is_detected) = (exchange.task.now(), is_detected(exchange));
    let handshake = profile.gave_session.filter(|handshake| now < handshake.at + RECHECK_AFTER);
    // A client that has posted to an HTTP+SSE server's stream has nothing to fall back to.
    Known {
        finding,
        is_disputed: is_detected && profile.disputed_at.is_some(),
        may_be_missed_by_probes: is_detected
            && profile.may_be_missed_by_probes
            && !profile.is_proven_legacy,
        keeps_sessions: handshake.map(|handshake| handshake.value && !profile.is_http_sse),
        is_caller_translated: false,
        has_session_state: false,
    }
}

/// The one way in which the stored era changes.
pub fn report(exchange: &Exchange, evidence: Evidence) {
    let (task, name) = (&exchange.task, &exchange.request.server.name);
    match (exchange.request.server.upstream_era, evidence) {
        (UpstreamEra::Auto, _) => {}
        (UpstreamEra::Modern, Evidence::RefusedModern) => {
            let why = "it refuses a modern request as a legacy server does, but its upstream_era is modern";
            return exchange.warn("stated era", why);
        }
        (UpstreamEra::Legacy, Evidence::RefusedLegacy) => {
            let why = "it refuses a legacy request as a modern server does, but its upstream_era is legacy";
            exchange.warn("stated era", why);
            return task.runtime.show_era(name, Era::ModernOnly);
        }
        (UpstreamEra::Modern, Evidence::RefusedLegacy) => {
            return task.runtime.show_era(name, Era::ModernOnly);
        }
        _ => return,
    }
    let before = caller(exchange);
    let (mut after, mut shown, mut is_disputed) = (before, None, false);
    edit_server(exchange, |profile| {
        after = before;
        era::apply(profile, &mut after, evidence, task.now());
        (shown, is_disputed) = (profile.era, profile.disputed_at.is_some());
    });
    if after != before {
        edit_caller(exchange, |caller| {
            (caller.finding, caller.redirected_at) = (after.finding, after.redirected_at);
        });
    }
    if is_disputed {
        task.runtime.has_seen_dispute.set(true);
    }
    if let Some(era) = shown {
        task.runtime.show_era(name, era);
    }
    exchange.debug(format_args!("evidence {evidence:?}: era {shown:?}, disputed {is_disputed}"));
}

/// Whether a dispute has last shown this caller a legacy server that needs no session. A worker that
/// has seen none does not ask, so that the usual call reads nothing more from shared data.
pub fn is_rolled_back_for_caller(exchange: &Exchange) -> bool {
    if !exchange.task.runtime.has_seen_dispute.get() {
        return false;
    }
    let profile = server(exchange);
    let own = || finding(exchange, &profile, false);
    profile.disputed_at.is_some()
        && profile.gave_session.is_none_or(|handshake| !handshake.value)
        && matches!(own(), Some(Finding::Legacy | Finding::ProbeRefused))
}

pub fn may_redirect(exchange: &Exchange) -> bool {
    is_detected(exchange)
        && era::may_redirect(&server(exchange), &caller(exchange), exchange.task.now())
}

pub fn note_handshake(exchange: &Exchange, gave_session: bool) {
    let handshake = Dated { value: gave_session, at: exchange.task.now() };
    edit_server(exchange, |profile| profile.gave_session = Some(handshake));
}

/// Whether a callout is known to get where the route does.
pub fn do_callouts_reach_server(exchange: &Exchange) -> bool {
    exchange.request.server.callout.cluster.is_some() || server(exchange).is_reached_by_callouts
}

/// Whether the route has let this caller through to the server.
pub fn has_passed_authorization(exchange: &Exchange) -> bool {
    exchange.task.now() < caller(exchange).authorized_until
}

pub fn note_authorization(exchange: &Exchange, has_passed: bool) {
    let until = if has_passed { exchange.task.now() + AUTHORIZATION_LASTS } else { 0 };
    edit_caller(exchange, |caller| caller.authorized_until = until);
}

pub fn is_caller_translated(exchange: &Exchange) -> bool {
    exchange.task.now() < caller(exchange).translated_until
}

/// It is for one caller, whose own request may have caused the server's answer.
pub fn set_caller_translated(exchange: &Exchange, is_translated: bool) {
    let until = if is_translated { exchange.task.now() + RECHECK_AFTER } else { 0 };
    edit_caller(exchange, |caller| caller.translated_until = until);
}
