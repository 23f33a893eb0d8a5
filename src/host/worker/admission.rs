//! What a worker keeps for a new request: nothing, an [`UnreadCall`], or a running exchange.

use super::{Running, Worker};
use crate::config::Role;
use crate::flows::{self, Task, UnreadCall};
use crate::host::calls::{self, Direction, HeaderMap};
use crate::host::pair::{Instruction, RelayTarget};
use crate::host::stream::{FlagCheck, Stream};
use crate::protocol::http;

impl Worker {
    /// Starts the exchange for a new request, and says whether it needed one.
    pub(super) fn admit(&self, context: u32, has_body: bool) -> bool {
        let (host, config) = (self.host(), &self.runtime.config);
        let map = HeaderMap::Stream(Direction::Request);
        // Like traffic comes together, so the one host call that is likely to be enough goes first.
        if !self.was_last_request_mcp.replace(false) {
            let target = host.header(map, http::PATH).unwrap_or_default();
            if !config.may_be_endpoint(&String::from_utf8_lossy(&target)) {
                return false;
            }
        }
        // The outer instance of an earlier pair in the chain has taken the request.
        if self.is_paired() && Instruction::given(host).is_some() {
            return false;
        }
        let Some(request) = flows::recognize(&self.runtime, host.headers(map)) else {
            return false;
        };
        self.was_last_request_mcp.set(true);
        let address = self.address_of(context);
        if has_body && let Some(call) = UnreadCall::of(&self.runtime, address, &request) {
            self.pass_unread_call(context, call);
            return false;
        }
        let stream = Stream::new(&request.headers, has_body, self.relay_target(context));
        let needs_check = has_body && !self.is_paired() && !self.has_flag.get();
        let flag_check = needs_check.then(|| FlagCheck::new(&request.headers));
        let task = flows::start(&self.runtime, address, request, has_body);
        self.add_running(context, task, stream, flag_check);
        true
    }

    fn pass_unread_call(&self, context: u32, call: UnreadCall) {
        if !call.needs_status() {
            return call.count_as_passed(&self.runtime);
        }
        self.unread_calls.borrow_mut().insert(context, call);
        self.serve_budget();
        // Only one outer instance can read a response, so that of a second pair must be told.
        if self.is_paired() {
            calls::perform(self.host(), vec![Instruction::Pass.give()], &|| true);
        }
    }

    pub(super) fn check_status_of_unread_call(&self, context: u32) {
        let Some(call) = self.take_unread_call(context) else { return };
        let status = self.host().header(HeaderMap::Stream(Direction::Response), http::STATUS);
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
    #[cold]
    pub(super) fn start_task_of(&self, context: u32, call: UnreadCall) {
        let task = call.into_task(&self.runtime, self.address_of(context));
        self.add_running(context, task, Stream::passed(self.relay_target(context)), None);
    }

    fn add_running(&self, context: u32, task: Task, stream: Stream, flag_check: Option<FlagCheck>) {
        let running = Box::new(Running {
            task,
            stream: Some(stream),
            deadline: None,
            topics: Vec::new(),
            flag_check,
            has_write_queued: false,
        });
        self.running.borrow_mut().insert(context, running);
    }

    fn is_paired(&self) -> bool {
        self.runtime.config.role == Role::Outer
    }

    fn relay_target(&self, context: u32) -> Option<RelayTarget> {
        let (queue, exchange) = (self.slot().queue, self.address_of(context).exchange);
        self.is_paired().then_some(RelayTarget { queue, exchange })
    }
}
