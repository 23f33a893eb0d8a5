//! Each server's era as the stats show it. No request depends on it.

use super::table::Evidence;
use crate::flows::parts::Exchange;
use crate::flows::peers;
use crate::state::peers::ShownEra;

pub fn note(exchange: &Exchange, evidence: Evidence) {
    match evidence {
        Evidence::Discovered => show(exchange, |shown| match shown {
            Some(known @ (ShownEra::DualEra | ShownEra::ModernOnly)) => known,
            _ => ShownEra::Modern,
        }),
        Evidence::LegacyRefused => show(exchange, |_| ShownEra::ModernOnly),
        Evidence::Initialized => show(exchange, |_| ShownEra::Legacy),
        _ => {}
    }
}

/// For a modern server that has answered `initialize`, or that lists a legacy revision.
pub fn note_dual_era(exchange: &Exchange) {
    show(exchange, |_| ShownEra::DualEra);
}

/// For a modern server that has refused `initialize`.
pub fn note_modern_only(exchange: &Exchange) {
    show(exchange, |_| ShownEra::ModernOnly);
}

fn show(exchange: &Exchange, next: impl Fn(Option<ShownEra>) -> ShownEra) {
    let shown = peers::update_shown_era(exchange, next);
    exchange.task.runtime.show_era(&exchange.request.server.name, shown);
}
