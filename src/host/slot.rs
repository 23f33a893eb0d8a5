//! An instance's place among the others of its process, and the recovery of what a VM that has
//! trapped leaves behind.
//!
//! A trap runs no callback, and a new VM cannot tell which one it replaces. So each instance writes
//! its record at intervals, and a new one reclaims what those that stay silent hold. It must not ask
//! them by queue: Envoy would wake whichever context of the new VM has the dead root's number, and
//! the crate panics if that is a stream.

use std::cell::RefCell;
use std::rc::Rc;

use super::calls::Host;
use super::platform::HostPlatform;
use super::queue::VERSION;
use crate::flows;
use crate::runtime::platform::Platform;
use crate::state::process::Process;
use crate::state::workers::{WorkerId, WorkerRecord};
use crate::state::{FORMAT, Millis};

pub const HEARTBEAT_INTERVAL: Millis = 1000;

/// A worker that was only slow takes back what it holds when it next runs.
const LIVENESS_TIMEOUT: Millis = 3000;

/// Losing its queue could not be undone, so a silent instance keeps its slot for this long.
const SLOT_REUSE_DELAY: Millis = 60_000;

pub const NO_QUEUE: &str = "mcp-bridge cannot register a queue: allow proxy_register_shared_queue in the plugin's capability_restriction_config";

/// A queue wakes only the last to register it, so each instance on each worker has its own.
pub struct WorkerSlot {
    platform: Rc<HostPlatform>,
    pub id: WorkerId,
    pub queue: u32,
    /// The records of the other instances, as they were when this slot was claimed.
    checked: RefCell<Vec<WorkerRecord>>,
    claimed_at: Millis,
}

impl WorkerSlot {
    /// Called at an instance's first request, because the main thread configures one too. `None` if
    /// Envoy gives no queue.
    pub fn claim(platform: &Rc<HostPlatform>) -> Option<Self> {
        let host = &*platform.host;
        let mut checked = Vec::new();
        for record in WorkerRecord::all(host) {
            match record.presumed_dead_at {
                None => checked.push(record),
                Some(since) if host.now() >= since + SLOT_REUSE_DELAY => leave(host, record.id),
                Some(_) => {}
            }
        }
        let id = WorkerId { slot: Process::claim_slot(host), instance: platform.random_number() };
        let Some(queue) = host.register_queue(&format!("{FORMAT}queue/{VERSION}/{}", id.slot))
        else {
            Process::free_slot(host, id.slot);
            return None;
        };
        // Each message comes with one wake-up, and the slot's last holder has had those.
        while host.dequeue(queue).is_some() {}
        WorkerRecord::create(host, id, queue);
        let (checked, claimed_at) = (RefCell::new(checked), host.now());
        Some(Self { platform: Rc::clone(platform), id, queue, checked, claimed_at })
    }

    /// Call it at each heartbeat. It acts once, when the others have had time to write.
    pub fn reclaim_from_silent(&self) {
        if self.platform.now() < self.claimed_at + LIVENESS_TIMEOUT {
            return;
        }
        for record in self.checked.take() {
            flows::reclaim_if_unchanged(&*self.platform, &record);
        }
    }
}

impl Drop for WorkerSlot {
    fn drop(&mut self) {
        leave(&*self.platform.host, self.id);
    }
}

fn leave(host: &dyn Host, id: WorkerId) {
    if WorkerRecord::remove(host, id) {
        Process::free_slot(host, id.slot);
    }
}
