//! One client request, and the trip that it makes on its route.

use std::cell::OnceCell;
use std::fmt::Arguments;
use std::rc::Rc;

use super::request::ClientRequest;
use super::responder::Responder;
use crate::config::{Limits, Translate};
use crate::policy::{Approved, Checked, Gate, Passage};
use crate::protocol::error::RpcError;
use crate::protocol::http;
use crate::runtime::body::Body;
use crate::runtime::cause::Cause;
use crate::runtime::event::StreamAction;
use crate::runtime::inbox::Inbox;
use crate::runtime::platform::Platform;
use crate::runtime::stats::{Loss, Stat};
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::state::{Address, Millis};

/// Clients that stop waiting for `100 Continue` do so within this time.
const CONTINUE_WAIT: Millis = 5000;

pub struct Exchange {
    pub task: Rc<TaskHandle>,
    pub request: Rc<ClientRequest>,
    pub responder: Responder,
    route_cluster: OnceCell<String>,
    client_ip: OnceCell<String>,
    /// Once the request has been forwarded: the mirror headers that later filters saw.
    forwarded: OnceCell<Checked>,
}

/// Whether the exchange sees the response to the request that it forwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Response,
    Nothing,
}

impl Exchange {
    pub fn new(task: Rc<TaskHandle>, request: Rc<ClientRequest>) -> Self {
        let responder = Responder::new(&task, &request);
        Self {
            task,
            request,
            responder,
            route_cluster: OnceCell::new(),
            client_ip: OnceCell::new(),
            forwarded: OnceCell::new(),
        }
    }

    pub fn limits(&self) -> &Limits {
        self.task.limits()
    }

    pub fn platform(&self) -> &dyn Platform {
        &*self.task.runtime.platform
    }

    pub fn gate(&self, passage: Passage) -> Gate<'_> {
        let ClientRequest { headers, server, .. } = &*self.request;
        Gate { headers, policy_headers: server.policy_headers, passage }
    }

    /// The cluster of the request's route, as it was when this was first asked. An edit of a header
    /// may choose another route, and Envoy can be asked only while the client's stream is open.
    pub fn route_cluster(&self) -> &str {
        self.route_cluster.get_or_init(|| self.platform().route_cluster().unwrap_or_default())
    }

    pub fn client_ip(&self) -> &str {
        self.client_ip.get_or_init(|| self.platform().client_ip().unwrap_or_default())
    }

    /// Envoy forwards a request only once.
    pub fn forwarded(&self) -> Option<&Checked> {
        self.forwarded.get()
    }

    /// For a request that has gone on before it had an exchange.
    pub fn note_forwarded(&self, checked: Checked) {
        self.forwarded.get_or_init(|| checked);
    }

    /// A line for `--component-log-level wasm:debug`. It must hold nothing that a client has written.
    pub fn debug(&self, decision: Arguments<'_>) {
        let Address { slot, exchange } = self.task.address;
        log::debug!("server {}, request {slot}.{exchange}: {decision}", self.request.server.name);
    }

    /// A JSON-RPC id for a request of the bridge's own.
    pub fn fresh_id(&self) -> String {
        self.task.runtime.next_request_id().to_string()
    }

    pub fn warn(&self, kind: &'static str, advice: &str) {
        self.task.runtime.warn(kind, format_args!("server {}: {advice}", self.request.server.name));
    }

    /// For a loss that a client which can fall back would not have. `advice` names any other remedy.
    pub fn report_avoidable_loss(&self, loss: Loss, advice: &'static str) {
        let remedy = match self.request.server.translate {
            Translate::WhenPossible => {
                "If the client can fall back to initialize, set translate to when_needed"
            }
            Translate::WhenNeeded => "A client that falls back to initialize would not lose this",
        };
        self.task.count(|server| Stat::Losses { server, loss });
        self.warn(advice, &format!("{advice}. {remedy}"));
    }

    pub fn report_loss(&self, loss: Loss, advice: &'static str) {
        self.task.count(|server| Stat::Losses { server, loss });
        self.warn(advice, advice);
    }

    pub async fn read_body(&self) -> Result<Body, Stop> {
        let (task, limits) = (&self.task, self.limits());
        let length = self.request.headers.content_length().unwrap_or(0);
        if length > limits.max_body_bytes as u64 {
            return Err(Stop::request_too_large());
        }
        task.account.announce_body_size(length as usize);
        let deadline = task.now() + limits.body_timeout_ms;
        if self.request.headers.expects_continue() {
            let begun = |inbox: &mut Inbox| inbox.has_request_begun().then_some(());
            if task.wait(Some(deadline.min(task.now() + CONTINUE_WAIT)), begun).await?.is_none() {
                let why = "The bridge needs the body before it asks the server: send the request without Expect, or turn off proxy_100_continue";
                return Err(Stop::refused(
                    417,
                    Cause::ExpectContinue,
                    RpcError::invalid_request(why),
                ));
            }
        }
        task.wait(Some(deadline), Inbox::take_request).await?.ok_or_else(|| {
            Stop::over_limit(408, "body_timeout_ms", "The request body did not arrive in time")
        })
    }

    /// Sends the request on, through the later filters.
    pub fn forward(&self, request: Approved, watch: Watch) {
        let is_translated = request.is_translated;
        self.note_forwarded(request.mirror_headers());
        let (mut edits, body) = request.into_parts();
        if is_translated && (self.request.sse_session.is_some() || self.request.opens_sse) {
            edits.push(http::set(http::PATH, self.request.target()));
        }
        if body.is_some() {
            edits.push(http::unset(http::EXPECT));
        }
        edits.retain(|edit| self.request.headers.differs(edit));
        edits.splice(..0, self.request.removals.iter().cloned());
        if watch == Watch::Nothing {
            self.responder.leave_to_server();
        }
        self.task.act(StreamAction::Forward {
            edits,
            body,
            watch: watch == Watch::Response,
            is_translated,
        });
    }
}
