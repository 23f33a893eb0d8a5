//! One instance of the filter, on one worker: what a root context holds.

use std::rc::Rc;

use super::calls::{Direction, Frame, Host, Verdict};
use super::inner::InnerRelay;
use super::platform::HostPlatform;
use super::worker::Worker;
use crate::config::{Config, Role};

const NO_RANDOMNESS: &str =
    "Envoy gives no random bytes: allow random_get in the plugin's capability_restriction_config";

#[derive(Clone)]
pub enum Filter {
    /// The only instance of single mode, or the outer one of a pair.
    Worker(Rc<Worker>),
    Inner(Rc<InnerRelay>),
}

impl Filter {
    pub fn configure(host: Rc<dyn Host>, root: u32, configuration: &[u8]) -> Result<Self, String> {
        let config = Config::parse(configuration)
            .map_err(|error| format!("invalid configuration at {error}"))?;
        let platform = HostPlatform::new(host).ok_or(NO_RANDOMNESS)?;
        Ok(match config.role {
            Role::Single | Role::Outer => Self::Worker(Worker::new(platform, config, root).into()),
            Role::Inner => Self::Inner(InnerRelay::new(platform, config).into()),
        })
    }

    pub fn on_frame(&self, context: u32, direction: Direction, frame: Frame) -> Verdict {
        match self {
            Self::Worker(worker) => worker.on_frame(context, direction, frame),
            Self::Inner(relay) => relay.on_frame(context, direction, frame),
        }
    }

    pub fn on_stream_closed(&self, context: u32) {
        match self {
            Self::Worker(worker) => worker.on_stream_closed(context),
            Self::Inner(relay) => relay.on_stream_closed(context),
        }
    }

    pub fn on_tick(&self) {
        match self {
            Self::Worker(worker) => worker.on_tick(),
            Self::Inner(relay) => relay.on_tick(),
        }
    }

    pub fn on_queue_ready(&self, queue: u32) {
        match self {
            Self::Worker(worker) => worker.on_queue_ready(queue),
            Self::Inner(relay) => relay.on_queue_ready(queue),
        }
    }

    /// `body_size` is `None` if the callout failed.
    pub fn on_callout_response(&self, token: u32, body_size: Option<usize>) {
        if let Self::Worker(worker) = self {
            worker.on_callout_response(token, body_size);
        }
    }

    /// Says whether Envoy may delete the root context now. If not, a later tick will let it.
    pub fn on_shutdown(&self) -> bool {
        match self {
            Self::Worker(worker) => worker.on_shutdown(),
            Self::Inner(relay) => relay.on_shutdown(),
        }
    }
}
