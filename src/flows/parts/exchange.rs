//! One client request, and the trip that it makes on its route.

use std::rc::Rc;

use super::responder::Responder;
use super::server_response::ServerResponse;
use super::upstream::Upstream;
use crate::config::{Limits, Translate};
use crate::flows::client_request::ClientRequest;
use crate::flows::policy::{Approved, Gate, Passage};
use crate::protocol::error::RpcError;
use crate::protocol::http;
use crate::runtime::body::Body;
use crate::runtime::event::StreamAction;
use crate::runtime::inbox::{Inbox, Source};
use crate::runtime::platform::Platform;
use crate::runtime::stats::{Loss, Stat};
use crate::runtime::stop::Stop;
use crate::runtime::task::TaskHandle;
use crate::state::Millis;

/// Clients that stop waiting for `100 Continue` do so within this time.
const CONTINUE_WAIT: Millis = 5000;

pub struct Exchange {
    pub task: Rc<TaskHandle>,
    pub request: Rc<ClientRequest>,
    pub responder: Responder,
}

/// Whether the exchange sees the response to the request that it forwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Response,
    Nothing,
}

impl Exchange {
    pub fn new(task: Rc<TaskHandle>, request: Rc<ClientRequest>) -> Self {
        Self { responder: Responder::new(&task, &request), task, request }
    }

    pub fn limits(&self) -> &Limits {
        self.task.limits()
    }

    pub fn platform(&self) -> &dyn Platform {
        &*self.task.runtime.platform
    }

    pub fn gate(&self, passage: Passage) -> Gate<'_> {
        Gate { request: &self.request, passage }
    }

    /// The cluster of the route that the request is on now. It is known only while the client's
    /// stream is open, so a flow that outlives the stream keeps the value.
    pub fn upstream(&self) -> Upstream {
        Upstream::new(
            &self.task,
            &self.request,
            self.platform().route_cluster().unwrap_or_default(),
        )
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
        task.account.expect(length as usize);
        let deadline = task.now() + limits.body_timeout_ms;
        if self.request.headers.expects_continue() {
            let begun = |inbox: &mut Inbox| inbox.has_request_begun().then_some(());
            if task.wait(Some(deadline.min(task.now() + CONTINUE_WAIT)), begun).await?.is_none() {
                let why = "The bridge needs the body before it asks the server: send the request without Expect, or turn off proxy_100_continue";
                return Err(Stop::refused(417, "expect_continue", RpcError::invalid_request(why)));
            }
        }
        task.wait(Some(deadline), Inbox::take_request).await?.ok_or_else(|| {
            Stop::over_limit(408, "body_timeout_ms", "The request body did not arrive in time")
        })
    }

    /// Sends the request on, through the later filters.
    pub fn forward(&self, request: Approved, watch: Watch) {
        let is_translated = request.is_translated;
        let (mut edits, body) = request.into_parts();
        if body.is_some() {
            edits.push(http::unset(http::EXPECT));
        }
        edits.retain(|edit| self.request.headers.differs(edit));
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

    /// Waits for the head of the response to the forwarded request. Envoy's route timeout bounds
    /// the wait unless `deadline` does.
    pub async fn response(&self, deadline: Option<Millis>) -> Result<ServerResponse, Stop> {
        let head = self
            .task
            .wait(deadline, |inbox| inbox.response(Source::OwnRoute).head.take())
            .await?
            .ok_or_else(|| {
                Stop::over_limit(504, "callout_timeout_ms", "The server did not answer in time")
            })?;
        let response = ServerResponse::on_route(&self.task, head)?;
        self.responder.hold(&response.head);
        Ok(response)
    }
}
