//! What a worker keeps for a new request: nothing, an [`UnreadCall`], or a running exchange.

use super::{Running, Worker};
use crate::config::Role;
use crate::flows::{self, UnreadCall};
use crate::host::calls::{Direction, Verdict};
use crate::host::pair::{Instruction, RelayTarget};
use crate::host::slot::{NO_QUEUE, WorkerSlot};
use crate::host::stream::{FlagCheck, Stream};
use crate::protocol::http;
use crate::runtime::event::LocalReply;
use crate::runtime::task::Task;
use crate::state::hop;

impl Worker {
    /// Starts the exchange for a new request, or returns the verdict on one that gets none.
    pub(super) fn admit(&self, context: u32, has_body: bool) -> Option<Verdict> {
        let host = self.host();
        let headers = host.headers(Direction::Request);
        let (request, mark) = match headers.has(hop::HEADER) {
            false => (flows::recognize(&self.runtime, headers), None),
            true => match self.admit_second_hop(headers) {
                Ok((request, mark)) => (Some(request), Some(mark)),
                Err(refusal) => {
                    host.send_http_response(&refusal);
                    return Some(Verdict::Pause);
                }
            },
        };
        let Some(request) = request else {
            log::debug!("stream {context}: passed, because it is not a request to an MCP endpoint");
            return Some(Verdict::Continue);
        };
        if self.is_paired() && Instruction::given(host).is_some() {
            log::debug!("stream {context}: passed, because an earlier pair has taken it");
            return Some(Verdict::Continue);
        }
        let Some(slot) = self.slot() else {
            self.runtime.warn("misconfigured", format_args!("{NO_QUEUE}"));
            host.send_http_response(&LocalReply::internal_error(NO_QUEUE));
            return Some(Verdict::Pause);
        };
        let address = self.address_of(slot, context);
        if has_body
            && mark.is_none()
            && let Some(call) = UnreadCall::of(&self.runtime, address, &request)
        {
            self.pass_unread_call(context, call);
            return Some(Verdict::Continue);
        }
        let stream = Stream::new(&request.headers, has_body, self.relay_target(slot, context));
        let needs_check = has_body && !self.is_paired() && !self.has_flag.get();
        let flag_check = needs_check.then(|| FlagCheck::new(&request.headers));
        let task = match mark {
            Some(mark) => flows::start_second_hop(&self.runtime, address, request, mark),
            None => flows::start(&self.runtime, address, request, has_body),
        };
        self.add_running(context, task, stream, flag_check);
        None
    }

    fn pass_unread_call(&self, context: u32, call: UnreadCall) {
        for (name, value) in self.runtime.to_log(call.log_fields()) {
            self.host().set_property(name, value.as_bytes());
        }
        if !call.needs_status() {
            return call.count_as_passed(&self.runtime);
        }
        self.unread_calls.borrow_mut().insert(context, call);
        self.serve_budget();
        // Only one outer instance can read a response, so that of a second pair must be told.
        if self.is_paired() {
            Instruction::Pass.give(self.host());
        }
    }

    pub(super) fn check_status_of_unread_call(&self, context: u32) {
        let Some(call) = self.take_unread_call(context) else { return };
        let status = self.host().header(Direction::Response, http::STATUS);
        if status.is_some_and(|status| UnreadCall::may_be_refused_by(&status)) {
            return self.start_task_of(context, call);
        }
        call.count_as_passed(&self.runtime);
        self.serve_budget();
    }

    pub(super) fn take_unread_call(&self, context: u32) -> Option<UnreadCall> {
        self.unread_calls.borrow_mut().remove(&context)
    }

    /// For an unread call that has been refused, or whose stream has closed with no response.
    pub(super) fn start_task_of(&self, context: u32, call: UnreadCall) {
        let Some(slot) = self.slot() else { return };
        let task = call.into_task(&self.runtime, self.address_of(slot, context));
        self.add_running(context, task, Stream::passed(self.relay_target(slot, context)), None);
    }

    fn add_running(&self, context: u32, task: Task, stream: Stream, flag_check: Option<FlagCheck>) {
        let running = Box::new(Running {
            task,
            stream: Some(stream),
            deadline: None,
            topics: Vec::new(),
            flag_check,
            has_write_queued: false,
            keeper: None,
        });
        self.running.borrow_mut().insert(context, running);
    }

    fn is_paired(&self) -> bool {
        self.runtime.config.role == Role::Outer
    }

    fn relay_target(&self, slot: &WorkerSlot, context: u32) -> Option<RelayTarget> {
        let (queue, exchange) = (slot.queue, self.address_of(slot, context).exchange);
        self.is_paired().then_some(RelayTarget { queue, exchange })
    }
}
