//! Many deadlines, on Envoy's one tick.

use std::collections::BTreeSet;

use super::calls::Host;
use crate::state::Millis;

/// Deadlines this close together share one tick.
const TICK_GRAIN: Millis = 20;

/// Each deadline belongs to a context: a stream's, or the root's for the worker's own upkeep.
#[derive(Default)]
pub struct Timers {
    deadlines: BTreeSet<(Millis, u32)>,
    tick_at: Option<Millis>,
}

impl Timers {
    pub fn add(&mut self, deadline: Millis, context: u32, host: &dyn Host) {
        self.deadlines.insert((deadline, context));
        self.arm(deadline, host);
    }

    pub fn remove(&mut self, deadline: Millis, context: u32) {
        self.deadlines.remove(&(deadline, context));
    }

    /// Removes the deadlines that have passed, and sets the tick for the next one.
    pub fn take_due(&mut self, host: &dyn Host) -> BTreeSet<u32> {
        let later = self.deadlines.split_off(&(host.now() + 1, 0));
        let due = std::mem::replace(&mut self.deadlines, later);
        self.tick_at = None;
        match self.deadlines.first() {
            Some(&(deadline, _)) => self.arm(deadline, host),
            None => host.set_tick_period(0),
        }
        due.into_iter().map(|(_, context)| context).collect()
    }

    fn arm(&mut self, deadline: Millis, host: &dyn Host) {
        let at = deadline.next_multiple_of(TICK_GRAIN);
        if self.tick_at.is_none_or(|armed| at < armed) {
            self.tick_at = Some(at);
            host.set_tick_period(at.saturating_sub(host.now()).max(1));
        }
    }
}
