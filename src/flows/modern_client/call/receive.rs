//! What the head of the server's response leads to: a repeat of the request, or the relay of its answer.

use super::Call;
use crate::flows::modern_client::handshake::{self, Declined, OrDeclined};
use crate::flows::modern_client::upstream_session::Kind;
use crate::flows::modern_client::{resumption, unchanged};
use crate::flows::parts::ServerResponse;
use crate::flows::policy::Checked;
use crate::flows::{era, peers, quirks};
use crate::protocol::cookies;
use crate::protocol::jsonrpc::{self, Message, Request};
use crate::protocol::method::Method;
use crate::runtime::body::Body;
use crate::runtime::event::Callout;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;

/// How a request that the server has refused unrun is sent again.
#[derive(Clone, Copy)]
enum Repeat {
    /// The server has been upgraded.
    AsModern,
    /// It was sent with no session, and the server wants one.
    InNewSession,
    InRenewedSession,
    /// A balancer chose a replica, which may not have been the session's.
    OnOtherReplica,
}

impl Call<'_> {
    /// Waits for the server's response, and gives it to the client. `body` is the client's request.
    pub async fn finish(&mut self, body: Option<Body>) -> Ending {
        let ending = self.receive(body).await;
        let must_check_session = self.doubts_session
            && self.session.kind == Kind::Shared
            && self.session.record.id.is_some();
        if !self.is_running && !must_check_session {
            return ending;
        }
        self.exchange.responder.conclude(ending);
        self.exchange.task.outlive_stream();
        if must_check_session {
            let _ = Box::pin(self.session.forget_if_broken()).await;
        }
        if !self.is_running {
            return Ok(Outcome::Failed);
        }
        // It must arrive ahead of the DELETE of a session that ends with this request.
        let cancellation = self.session.callout(jsonrpc::cancellation(&self.alias));
        let _ = self.session.caller.upstream.call(cancellation).await;
        Ok(Outcome::Abandoned)
    }

    async fn receive(&mut self, body: Option<Body>) -> Ending {
        let (exchange, responder) = (self.exchange, &self.exchange.responder);
        if self.is_trip_spent {
            return Box::pin(self.repeat(body, Repeat::InNewSession)).await;
        }
        let mut response = exchange.response(None).await?;
        if let Some(point) = &self.resumes {
            if !response.is_event_stream() {
                return if response.is_challenge() {
                    response.relay_failure(responder).await
                } else {
                    Err(resumption::refused(&response))
                };
            }
            // Only now, because the DELETE is a callout, and the route has had to let the GET through.
            if point.ends_session {
                self.session.kind = Kind::Own;
            }
        }
        let is_admitted_now = self.session.kind == Kind::Unopened
            && !response.is_challenge()
            && self.session.caller.upstream.has_sent_response();
        if is_admitted_now {
            peers::admit(exchange);
        }
        let may_lack_session =
            is_admitted_now && peers::gave_session_last_time(exchange) != Some(false);
        if may_lack_session {
            // The client may leave during the wait for a first message.
            self.is_running = response.is_success();
            if Box::pin(response.demands_handshake()).await? {
                self.is_running = false;
                return Box::pin(self.repeat(body, Repeat::InNewSession)).await;
            }
        }
        self.doubts_session = quirks::may_mean_lost_session(response.status)
            && self.session.caller.upstream.has_sent_response();
        if !response.may_be_json_rpc() && !response.may_refuse_session() {
            // After a gateway's timeout the server goes on working, for a client that has given up.
            self.is_running &= response.status >= 500;
            if response.is_challenge() && self.session.is_new {
                peers::revoke_admission(exchange);
            }
            return response.relay_failure(responder).await;
        }
        let is_refusal = response.may_refuse_session();
        self.is_running = !is_refusal;
        // A repeat skips policy, so it must never follow a refusal that policy made.
        if is_refusal && self.session.caller.upstream.has_sent_response() {
            let refusal = response.whole_body().await?;
            if let Some(repeat) = self.repeat_after(&response, &refusal)? {
                self.doubts_session = false;
                return Box::pin(self.repeat(body, repeat)).await;
            }
            response.put_back(refusal);
        } else if is_refusal && exchange.platform().is_response_from_upstream() {
            exchange.warn("rerouted", "removing the Mcp-* headers sent a request to another cluster than its session's. To keep them for the route, set policy_headers");
        }
        drop(body);
        self.session.note_cookies(&response.head);
        // Other calls hold the head until the result, so that an unknown method can still get a 404.
        let may_take_long = self.method == Method::CallTool
            || self.progress_token.is_some()
            || (self.method.takes_input() && self.log_level.is_some());
        // The client's stream can begin only before any of the body has been read, and the check
        // for a missing session has read some.
        if response.is_event_stream()
            && may_take_long
            && !may_lack_session
            && !self.travels_as_ping()
            && responder.can_stream()
        {
            responder.begin_stream();
        }
        self.relay(response).await
    }

    /// `None` if the server may have run the request, or would refuse it again.
    fn repeat_after(
        &self,
        response: &ServerResponse,
        refusal: &Body,
    ) -> Result<Option<Repeat>, Stop> {
        let has_session = self.session.record.id.is_some();
        let is_gone = quirks::is_session_gone(has_session, response.status, refusal)?;
        // A balancer sets its cookie when it has had to choose a replica.
        let was_balanced = response.head.has(cookies::SET_COOKIE);
        self.session.caller.has_seen_balancer.set(was_balanced);
        Ok(match self.session.kind {
            _ if era::holds_modern_error(refusal)? => Some(Repeat::AsModern),
            Kind::Unopened if is_gone || !quirks::was_read(refusal)? => Some(Repeat::InNewSession),
            _ if is_gone && has_session && was_balanced => Some(Repeat::OnOtherReplica),
            _ => is_gone.then_some(Repeat::InRenewedSession),
        })
    }

    /// Sends again, by callout, a request that the server refused without running it.
    async fn repeat(&mut self, body: Option<Body>, how: Repeat) -> Ending {
        let (exchange, upstream) = (self.exchange, &self.session.caller.upstream);
        let parsed = body.as_ref().map(Body::parse).transpose()?;
        let request = match parsed.as_ref().and_then(|parsed| parsed.message()) {
            Some(Message::Request(request)) => Some(request),
            _ => None,
        };
        let seen_by_policy = self
            .checked
            .take()
            .ok_or_else(|| Stop::failed("The call has been repeated already"))?;
        let prepared = match (how, &request) {
            (Repeat::AsModern, _) => Err(Declined::Modern),
            (Repeat::InNewSession, Some(request)) => self.open_and_check(request).await?,
            (Repeat::OnOtherReplica, _) if self.session.is_on_another_replica().await? => {
                Ok(seen_by_policy.clone())
            }
            _ => self.session.renew().await?.map(|()| seen_by_policy.clone()),
        };
        let checked = match (prepared, body.as_ref().zip(parsed.as_ref())) {
            (Ok(checked), _) => checked,
            (Err(Declined::Modern), Some((body, parsed))) => {
                self.session.forget();
                return unchanged::repeat(exchange, body, parsed).await;
            }
            (Err(declined), _) => return declined.ending(exchange).await,
        };
        if self.are_headers_promised() && !checked.agrees_with(&seen_by_policy, &exchange.request) {
            return exchange.responder.redirect_to_same_url();
        }
        self.enable_logs().await?;
        let repeat =
            upstream.repeat(self.approve(checked, self.legacy_body(request.as_ref())), None);
        drop(parsed);
        drop(body);
        self.is_running = true;
        let attempts = handshake::callout_attempts(&self.session.record);
        let mut response = upstream
            .call(Callout { attempts, ..repeat })
            .await?
            .map_err(|failure| upstream.explain(failure))?;
        if response.may_be_json_rpc() {
            self.relay(response).await
        } else {
            response.end_unanswered(&exchange.responder).await
        }
    }

    async fn open_and_check(&mut self, request: &Request<'_>) -> Result<OrDeclined<Checked>, Stop> {
        if self.session.kind == Kind::Unopened {
            if let Err(declined) = self.session.renew().await? {
                return Ok(Err(declined));
            }
            self.session.report_losses(self.method);
        }
        self.check_in_session(request).await
    }
}
