//! A bound on the rate of bytes that the bridge itself puts into streams.
//!
//! A client that does not read slows its server down, but not the bridge, which is never told what
//! a client has read. So such bytes count as unread at first, and as read after a time.

use crate::state::Millis;

/// The time after which a whole limit's worth of bytes counts as read.
const WINDOW: Millis = 5000;

pub struct Pace {
    limit: u64,
    /// In microseconds: when everything that has been pushed will count as read.
    drained_at: u64,
}

impl Pace {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit as u64, drained_at: 0 }
    }

    pub fn add(&mut self, bytes: usize, now: Millis) {
        self.drained_at = self.drained_at.max(now * 1000) + self.micros_for(bytes);
    }

    /// From when `bytes` more keep the unread bytes within `allowance`. With nothing unread, any
    /// number may go.
    pub fn ready_at(&self, bytes: usize, allowance: usize) -> Millis {
        self.drained_at.saturating_sub(self.micros_for(allowance.saturating_sub(bytes))) / 1000
    }

    fn micros_for(&self, bytes: usize) -> u64 {
        bytes as u64 * WINDOW * 1000 / self.limit
    }
}

#[cfg(test)]
mod tests;
