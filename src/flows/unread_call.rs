//! A modern request that goes to a modern server just as it came. The bridge reads only its head
//! and the status of its response, so it needs no task unless the server refuses it.

use std::rc::Rc;

use super::passed;
use crate::client::{ClientRequest, Exchange, request_log};
use crate::config::UpstreamEra;
use crate::policy::{Checked, Gate, Passage, ServerEra};
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra;
use crate::protocol::{http, mirror};
use crate::runtime::budget::{Account, Permit};
use crate::runtime::event::Resource;
use crate::runtime::stats::{LogField, Outcome, Stat};
use crate::runtime::task::Task;
use crate::runtime::worker::Runtime;
use crate::server::classify::{self, Sent};
use crate::state::Address;

pub struct UnreadCall {
    request: Rc<ClientRequest>,
    method: Method,
    account: Rc<Account>,
    /// It is charged as an exchange, because it may become one.
    permits: [Permit; 2],
}

impl UnreadCall {
    /// `None` for any request that needs more, even an edit of a header. That one gets a task.
    pub fn of(runtime: &Runtime, address: Address, request: &Rc<ClientRequest>) -> Option<Self> {
        let headers = &request.headers;
        if !request.has_modern_version()
            || headers.get(http::METHOD)? != b"POST"
            || headers.has(http::UPGRADE)
            || !request.removals.is_empty()
        {
            return None;
        }
        let method = Method::parse(&headers.text(mirror::METHOD)?);
        let passage = Passage::as_it_came(ProtocolEra::Modern, ServerEra::Modern);
        let gate = Gate { headers, policy_headers: request.server.policy_headers, passage };
        // Near a limit an exchange may be told to give way, and only a task can do that.
        let can_pass = gate.approves_as_it_came()
            && runtime.budget.is_plentiful(Resource::Exchanges, 1)
            && runtime.budget.is_plentiful(Resource::Bytes, request.exchange_bytes())
            && passed::is_between_modern_peers(runtime, request);
        if !can_pass {
            return None;
        }
        log::debug!(
            "server {}: passed unread, since client and server are modern",
            request.server.name
        );
        let account = request.open_account(runtime, address);
        let permits = request.charge_exchange(&account).ok()?;
        Some(Self { request: Rc::clone(request), method, account, permits })
    }

    /// Whether the response could show that the server has been rolled back.
    pub fn needs_status(&self) -> bool {
        self.request.server.upstream_era == UpstreamEra::Auto
    }

    /// Whether a response with this status must go to [`Self::into_task`].
    pub fn may_be_refused_by(status: &[u8]) -> bool {
        let status = str::from_utf8(status).ok().and_then(|text| text.parse().ok());
        status.is_some_and(|status| classify::needs_message(Sent::Modern, status))
    }

    /// Each field costs such a call about 2%, and a log can take the others from its headers.
    pub fn log_fields(&self) -> [LogField; 2] {
        [
            request_log::revision_field(&self.request, self.request.revision),
            request_log::outcome_field(Outcome::Passed),
        ]
    }

    pub fn count_as_passed(self, runtime: &Runtime) {
        let (server, revision) = (Rc::clone(&self.request.server.name), self.request.revision);
        let (method, outcome) = (self.method.as_str(), Outcome::Passed);
        runtime.platform.count(Stat::Requests { server, revision, method, outcome }, 1);
    }

    /// The exchange of a request that has been forwarded, and now waits for its response.
    pub fn into_task(self, runtime: &Rc<Runtime>, address: Address) -> Task {
        let Self { request, method, account, permits } = self;
        let server_name = Rc::clone(&request.server.name);
        Task::new(runtime, account, address, server_name, false, |task| async move {
            let (exchange, _permits) = (Exchange::new(task, request), permits);
            exchange.responder.log.set_method(method.as_str());
            exchange.responder.log.note_passing();
            exchange.note_forwarded(Checked::default());
            exchange.responder.conclude(passed::finish_unread(&exchange).await);
        })
    }
}
