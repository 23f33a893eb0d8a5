//! One Wasm VM: it gives each of Envoy's callbacks to the instance of the filter that it is for.
//!
//! Envoy can call in again while a callback is running, so no borrow here outlasts a lookup.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::calls::{Buffer, Direction, Frame, Host, Severity, Verdict};
use super::inner::InnerRelay;
use super::worker::Worker;
use crate::config::{Config, Role};

pub struct Vm {
    host: Rc<dyn Host>,
    /// By root context. Plugins with one `vm_id` share a VM, and so do old and new configurations.
    instances: RefCell<BTreeMap<u32, Instance>>,
    streams: RefCell<FxHashMap<u32, Instance>>,
}

#[derive(Clone)]
enum Instance {
    /// The only instance of single mode, or the outer one of a pair.
    Worker(Rc<Worker>),
    Inner(Rc<InnerRelay>),
}

impl Vm {
    pub fn new(host: Rc<dyn Host>) -> Self {
        Self { host, instances: RefCell::default(), streams: RefCell::default() }
    }

    /// Says whether the configuration is valid.
    pub fn on_configure(&self, root: u32, size: usize) -> bool {
        let config = match Config::parse(&self.host.read(Buffer::PluginConfiguration, size)) {
            Ok(config) => config,
            Err(error) => {
                self.host.log(Severity::Critical, &format!("invalid configuration at {error}"));
                return false;
            }
        };
        let host = Rc::clone(&self.host);
        let instance = match config.role {
            Role::Inner => Instance::Inner(Rc::new(InnerRelay::new(host, config))),
            Role::Single | Role::Outer => {
                Instance::Worker(Rc::new(Worker::new(host, config, root)))
            }
        };
        self.instances.borrow_mut().insert(root, instance);
        true
    }

    pub fn on_stream_created(&self, context: u32, root: u32) {
        if let Some(instance) = self.instance(root) {
            self.streams.borrow_mut().insert(context, instance);
        }
    }

    pub fn on_frame(&self, context: u32, direction: Direction, frame: Frame) -> Verdict {
        let instance = self.streams.borrow().get(&context).cloned();
        match instance {
            Some(Instance::Worker(worker)) => worker.on_frame(context, direction, frame),
            Some(Instance::Inner(relay)) => relay.on_frame(context, direction, frame),
            None => Verdict::Continue,
        }
    }

    /// For a stream or a root context. Says whether Envoy may delete it now.
    pub fn on_done(&self, context: u32) -> bool {
        let stream = self.streams.borrow_mut().remove(&context);
        match stream {
            Some(Instance::Worker(worker)) => worker.on_stream_closed(context),
            Some(Instance::Inner(relay)) => relay.on_stream_closed(context),
            None => {
                if let Some(Instance::Worker(worker)) = self.instance(context) {
                    worker.begin_shutdown();
                    if !worker.is_shut_down() {
                        return false;
                    }
                }
                self.remove_instance(context);
            }
        }
        true
    }

    pub fn on_tick(&self, root: u32) {
        match self.instance(root) {
            Some(Instance::Worker(worker)) => worker.on_tick(),
            Some(Instance::Inner(relay)) => relay.on_tick(),
            None => {}
        }
        self.finish_shutdown_if_idle(root);
    }

    pub fn on_queue_ready(&self, root: u32, queue: u32) {
        let Some(instance) = self.instance(root) else { return };
        let Some(message) = self.host.dequeue(queue) else { return };
        match instance {
            Instance::Worker(worker) => worker.on_message(message),
            Instance::Inner(relay) => relay.on_message(&message),
        }
    }

    /// `body_size` is `None` if the callout failed.
    pub fn on_callout_response(&self, root: u32, token: u32, body_size: Option<usize>) {
        if let Some(Instance::Worker(worker)) = self.instance(root) {
            worker.on_callout_response(token, body_size);
        }
    }

    fn instance(&self, root: u32) -> Option<Instance> {
        self.instances.borrow().get(&root).cloned()
    }

    fn finish_shutdown_if_idle(&self, root: u32) {
        if matches!(self.instance(root), Some(Instance::Worker(worker)) if worker.is_shut_down()) {
            self.host.select_context(root);
            self.remove_instance(root);
            self.host.finish_shutdown();
        }
    }

    fn remove_instance(&self, root: u32) {
        let removed = self.instances.borrow_mut().remove(&root);
        if removed.is_some() {
            self.host.set_tick_period(0);
        }
    }
}
