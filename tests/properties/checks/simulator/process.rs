//! What the workers of a simulated Envoy share: the clock, stats, shared data and queues.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};

use mcp_bridge::flows::Callout;
use mcp_bridge::state::{Key, Millis};

use super::super::MemoryStore;
use super::sandbox::Context;

pub const WORKERS: usize = 2;

#[derive(Default)]
pub struct Process {
    pub now: Cell<Millis>,
    /// One for each `vm_id`.
    pub stores: [MemoryStore; 2],
    pub metrics: RefCell<Vec<Metric>>,
    /// What has been posted to each worker: a root context, and the queue that has a message.
    pub wake_ups: RefCell<[VecDeque<(Context, u32)>; WORKERS]>,
    /// Callouts that the server has not seen yet.
    pub dispatched: RefCell<Vec<Dispatch>>,
    /// A name for each rare path of Envoy's that the run has taken.
    pub reached: RefCell<BTreeSet<&'static str>>,
    queues: RefCell<Vec<Queue>>,
    draws: Cell<u64>,
}

pub struct Metric {
    pub name: String,
    pub is_gauge: bool,
    pub value: i64,
}

pub struct Dispatch {
    pub root: Context,
    pub token: u32,
    pub callout: Callout,
}

struct Queue {
    vm_id: usize,
    name: String,
    last_registrant: Context,
    messages: VecDeque<Vec<u8>>,
}

impl Metric {
    /// The other gauges have labels, and state a fact.
    pub fn counts_holdings(&self) -> bool {
        self.name.matches('.').count() == 1
    }
}

impl Process {
    pub fn random(&self) -> [u8; 16] {
        Key::of(&[&self.draws.replace(self.draws.get() + 1).to_le_bytes()]).0
    }

    pub fn reach(&self, name: &'static str) {
        self.reached.borrow_mut().insert(name);
    }

    pub fn define_metric(&self, name: &str, is_gauge: bool) -> u32 {
        let mut metrics = self.metrics.borrow_mut();
        let index = metrics.iter().position(|metric| metric.name == name).unwrap_or_else(|| {
            metrics.push(Metric { name: name.to_owned(), is_gauge, value: 0 });
            metrics.len() - 1
        });
        index as u32
    }

    pub fn increment_metric(&self, metric: u32, change: i64) {
        let metric = &mut self.metrics.borrow_mut()[metric as usize];
        metric.value += change;
        assert!(metric.value >= 0, "{} is negative", metric.name);
    }

    pub fn record_metric(&self, metric: u32, value: u64) {
        self.metrics.borrow_mut()[metric as usize].value = value as i64;
    }

    pub fn buffered_bytes(&self) -> i64 {
        let metrics = self.metrics.borrow();
        let gauge = metrics.iter().find(|metric| metric.name == "mcp_bridge.buffered_bytes");
        gauge.map_or(0, |gauge| gauge.value)
    }

    /// Tokens start at one, and are valid in every VM.
    pub fn register_queue(&self, vm_id: usize, name: &str, root: Context) -> u32 {
        let mut queues = self.queues.borrow_mut();
        if let Some(at) = queues.iter().position(|own| own.vm_id == vm_id && own.name == name) {
            queues[at].last_registrant = root;
            return at as u32 + 1;
        }
        let (name, messages) = (name.to_owned(), VecDeque::new());
        queues.push(Queue { vm_id, name, last_registrant: root, messages });
        queues.len() as u32
    }

    pub fn enqueue(&self, token: u32, message: &[u8]) {
        let queue = &mut self.queues.borrow_mut()[token as usize - 1];
        queue.messages.push_back(message.to_vec());
        let root = queue.last_registrant.clone();
        if let Some(sandbox) = root.sandbox.upgrade() {
            self.wake_ups.borrow_mut()[sandbox.worker].push_back((root, token));
        }
    }

    pub fn dequeue(&self, token: u32) -> Option<Vec<u8>> {
        self.queues.borrow_mut()[token as usize - 1].messages.pop_front()
    }
}
