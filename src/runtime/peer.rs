//! Another exchange that this one depends on. A trap or a reload can end it without a word, so it
//! is asked from time to time whether it is still there.

use std::cell::Cell;
use std::rc::Rc;

use super::event::Signal;
use super::task::TaskHandle;
use crate::state::{Address, Millis};

/// The time between calls of [`Peer::is_gone_at_check`].
pub const CHECK_INTERVAL: Millis = 10_000;

pub struct Peer {
    pub address: Address,
    owes_answer: Cell<bool>,
}

/// A peer that is told when this is dropped.
pub struct Link {
    task: Rc<TaskHandle>,
    pub peer: Peer,
}

impl Peer {
    pub fn new(address: Address) -> Self {
        Self { address, owes_answer: Cell::new(false) }
    }

    /// Whether it has left the last check unanswered.
    pub fn is_gone_at_check(&self, task: &TaskHandle) -> bool {
        task.send(self.address, Signal::Check { from: task.address, to: self.address });
        self.owes_answer.replace(true)
    }

    /// Call it for each signal.
    pub fn is_gone_by(&self, signal: &Signal) -> bool {
        if *signal == Signal::Alive(self.address) {
            self.owes_answer.set(false);
        }
        *signal == Signal::Gone(self.address)
    }
}

impl Link {
    pub fn new(task: &Rc<TaskHandle>, address: Address) -> Self {
        Self { task: Rc::clone(task), peer: Peer::new(address) }
    }

    pub fn send(&self, signal: Signal) {
        self.task.send(self.peer.address, signal);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.send(Signal::Gone(self.task.address));
    }
}
