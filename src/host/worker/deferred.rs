//! Work that only a queue's callback may do: starting a callout, and anything that can lead to a
//! [`LateWrite`](crate::host::calls::LateWrite). Each piece gets a callback of its own.

use super::Worker;
use crate::host::queue::Message;
use crate::runtime::event::{Callout, CalloutId, Event};

pub(super) enum Deferred {
    Callout(Callout, Option<Waiter>),
    Event {
        context: u32,
        event: Event,
    },
    /// The stream has more to write than the last callback could.
    Write {
        context: u32,
    },
}

/// The exchange that waits for a callout's response.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub context: u32,
    pub id: CalloutId,
}

impl Worker {
    pub(super) fn defer(&self, work: Deferred) {
        let Some(slot) = self.slot() else { return };
        self.deferred.borrow_mut().push_back(work);
        Message::RunDeferred.send(self.host(), slot.queue);
    }

    /// Says whether there was any.
    pub(super) fn run_next_deferred(&self) -> bool {
        let Some(work) = self.deferred.borrow_mut().pop_front() else { return false };
        match work {
            Deferred::Callout(callout, waiter) => self.start_callout(&callout, waiter),
            Deferred::Event { context, event } => self.wake(context, |_| Some(event)),
            Deferred::Write { context } => self.wake(context, |running| {
                running.has_write_queued = false;
                None
            }),
        }
        true
    }

    pub(super) fn start_callout(&self, callout: &Callout, waiter: Option<Waiter>) {
        if let Some(token) = self.host().dispatch_http_call(callout) {
            self.callouts.borrow_mut().insert(token, waiter);
        } else if let Some(Waiter { context, id }) = waiter {
            self.wake(context, |_| Some(Event::CalloutResponse { id, response: None }));
        }
    }

    pub fn on_callout_response(&self, token: u32, body_size: Option<usize>) {
        let waiter = self.callouts.borrow_mut().remove(&token);
        let Some(Waiter { context, id }) = waiter.flatten() else { return };
        // An event stream may hold notifications besides its response.
        let most = self.runtime.config.limits.max_body_bytes.saturating_mul(2);
        let response =
            body_size.filter(|&size| size <= most).map(|size| self.host().callout_response(size));
        self.defer(Deferred::Event { context, event: Event::CalloutResponse { id, response } });
    }
}
