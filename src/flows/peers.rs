//! Reading and noting what traffic has shown of a request's server and of its caller.

use super::parts::Exchange;
use crate::state::peers::{
    CALLER_CAPACITY, CallerTraits, Handshake, SERVER_CAPACITY, ServerTraits, ShownEra,
};
use crate::state::{Key, Millis};

/// A server may be replaced by one that behaves differently without failing any request.
const RECHECK_AFTER: Millis = 60_000;

/// A refusal by the route ends an admission sooner.
const ADMISSION_LASTS: Millis = 3_600_000;

/// Whether a callout is known to get where the route does.
pub fn do_callouts_reach_server(exchange: &Exchange) -> bool {
    exchange.request.server.callout.cluster.is_some() || server(exchange).is_reached_by_callouts
}

pub fn note_callout_reach(exchange: &Exchange, does_reach: bool) {
    edit_server(exchange, |traits| traits.is_reached_by_callouts = does_reach);
}

/// If so, a server that has answered `initialize` may be dual-era, and only the route can tell.
pub fn may_probes_miss_server(exchange: &Exchange) -> bool {
    server(exchange).may_be_missed_by_probes
}

pub fn note_probe_miss(exchange: &Exchange, may_have_missed: bool) {
    if may_probes_miss_server(exchange) != may_have_missed {
        edit_server(exchange, |traits| traits.may_be_missed_by_probes = may_have_missed);
    }
}

/// Whether the server gives legacy clients sessions, if it has lately shown that.
pub fn keeps_sessions(exchange: &Exchange) -> Option<bool> {
    let handshake = server(exchange).last_handshake?;
    (exchange.task.now() < handshake.at + RECHECK_AFTER).then_some(handshake.gave_session)
}

/// Whether the server's last handshake gave a session, however long ago that was.
pub fn gave_session_last_time(exchange: &Exchange) -> Option<bool> {
    server(exchange).last_handshake.map(|handshake| handshake.gave_session)
}

pub fn note_handshake(exchange: &Exchange, gave_session: bool) {
    let handshake = Handshake { at: exchange.task.now(), gave_session };
    edit_server(exchange, |traits| traits.last_handshake = Some(handshake));
}

/// Whether a callout that opens a session would never end.
pub fn leaves_streams_open(exchange: &Exchange) -> bool {
    server(exchange).leaves_streams_open
}

pub fn note_stream_end(exchange: &Exchange, was_left_open: bool) {
    edit_server(exchange, |traits| traits.leaves_streams_open = was_left_open);
}

pub fn update_shown_era(
    exchange: &Exchange,
    next: impl Fn(Option<ShownEra>) -> ShownEra,
) -> ShownEra {
    let before = server(exchange).shown_era;
    let shown = next(before);
    if before != Some(shown) {
        edit_server(exchange, |traits| traits.shown_era = Some(shown));
    }
    shown
}

/// Whether the route has let this caller through to the server.
pub fn is_admitted(exchange: &Exchange) -> bool {
    exchange.task.now() < caller(exchange).admitted_until
}

pub fn admit(exchange: &Exchange) {
    edit_caller(exchange, |traits| traits.admitted_until = exchange.task.now() + ADMISSION_LASTS);
}

/// It adds no entry, so that callers whom the route refuses evict nobody.
pub fn revoke_admission(exchange: &Exchange) {
    exchange.task.update(
        CALLER_CAPACITY,
        caller_key(exchange),
        |stored: &mut Option<CallerTraits>| {
            if let Some(traits) = stored {
                traits.admitted_until = 0;
            }
        },
    );
}

/// Whether this caller has lately been redirected so that its next request can go as a modern one.
pub fn needs_modern(exchange: &Exchange) -> bool {
    exchange.task.now() < caller(exchange).modern_until
}

pub fn set_needs_modern(exchange: &Exchange, needs_modern: bool) {
    let until = if needs_modern { exchange.task.now() + RECHECK_AFTER } else { 0 };
    edit_caller(exchange, |traits| traits.modern_until = until);
}

fn server(exchange: &Exchange) -> ServerTraits {
    exchange.task.table(SERVER_CAPACITY).get(exchange.request.server_key()).unwrap_or_default()
}

fn edit_server(exchange: &Exchange, edit: impl Fn(&mut ServerTraits)) {
    exchange.task.update(SERVER_CAPACITY, exchange.request.server_key(), |stored| {
        edit(stored.get_or_insert_default())
    });
}

fn caller(exchange: &Exchange) -> CallerTraits {
    exchange.task.table(CALLER_CAPACITY).get(caller_key(exchange)).unwrap_or_default()
}

fn edit_caller(exchange: &Exchange, edit: impl Fn(&mut CallerTraits)) {
    exchange.task.update(CALLER_CAPACITY, caller_key(exchange), |stored| {
        edit(stored.get_or_insert_default())
    });
}

/// Policy may go by the client's address, and that is all that tells anonymous callers apart.
fn caller_key(exchange: &Exchange) -> Key {
    let address = exchange.platform().client_ip().unwrap_or_default();
    Key::of(&[&exchange.request.caller_key().0, address.as_bytes()])
}
