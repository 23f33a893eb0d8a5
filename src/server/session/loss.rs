//! Telling a refusal of a session from a request's own failure.
//!
//! Where the response does not say which it is, a `ping` does. It runs nothing, so a server that
//! fails it in the same way, and does not in a new session, has refused the session itself.

use super::handshake::{self, Declined};
use super::lease::{Storage, UpstreamSession};
use crate::policy::ServerEra;
use crate::protocol::cookies::SET_COOKIE;
use crate::protocol::method::Method;
use crate::runtime::stop::Stop;
use crate::server::classify::{self, Meaning, Reply, Sent};
use crate::server::era::Evidence;
use crate::server::profile;
use crate::server::response::ServerResponse;
use crate::server::send::{self, NotRun, Reason, Reviewed};
use crate::state::Key;

impl UpstreamSession<'_> {
    /// Finds out whether the server has run the request. If it has refused the session, there is
    /// another one afterwards, unless `may_renew` is false.
    pub async fn review(
        &mut self,
        mut response: ServerResponse,
        may_renew: bool,
    ) -> Result<Reviewed, Declined> {
        let exchange = self.owner.exchange;
        if !response.is_from_server(exchange) {
            Box::pin(send::redirect_if_other_cluster_refuses(
                exchange,
                &mut response,
                Sent::Legacy,
            ))
            .await?;
            self.note_other_route(&response);
            return Ok(Reviewed::Response(response));
        }
        let profile = profile::server(exchange);
        let may_want_session =
            self.storage == Storage::Unopened && profile.gave_session.is_none_or(|own| own.value);
        let sent = match self.record.id {
            Some(_) => Sent::InSession,
            None if may_want_session || !response.is_success() => Sent::BeforeHandshake,
            None => Sent::Legacy,
        };
        let mut response = match send::review(exchange, response, sent).await? {
            Reviewed::Response(response) => response,
            refused => return Ok(refused),
        };
        if self.record.id.is_none()
            && may_renew
            && Box::pin(send::has_only_http_sse(exchange, &mut response)).await?
        {
            profile::note_authorization(exchange, true);
            Box::pin(self.renew()).await?;
            return Ok(Reviewed::NotRun(NotRun::new(Reason::Session, Some(response))));
        }
        let is_asking_for_token = response.is_challenge() && response.head.has("www-authenticate");
        let reply = match classify::needs_message(sent, response.status) {
            true => Some(Box::pin(response.peek()).await?),
            false => None,
        };
        let meaning = reply.as_ref().map_or(Meaning::Outcome, |own| classify::classify(sent, own));
        let is_doubtful = match meaning {
            Meaning::Outcome | Meaning::RefusesEra => false,
            Meaning::MayHaveLostSession => {
                self.storage != Storage::PerRequest && !is_asking_for_token
            }
            _ => true,
        };
        if let Some(reply) = reply.filter(|_| is_doubtful && may_renew) {
            let was_balanced = response.head.has(SET_COOKIE);
            if was_balanced {
                handshake::note_cookie_names(exchange, &response.head);
            }
            let had_id = self.record.id.clone();
            if Box::pin(self.was_refused(&reply, meaning, was_balanced)).await? {
                profile::note_authorization(exchange, true);
                return Ok(Reviewed::NotRun(NotRun::new(Reason::Session, Some(response))));
            }
            if self.record.id != had_id {
                return Ok(Reviewed::Response(response));
            }
        }
        self.note_served(&response)?;
        if response.is_success() && profile::era_for_policy(exchange, &profile) != ServerEra::Legacy
        {
            profile::report(exchange, Evidence::ServedLegacy);
        }
        Ok(Reviewed::Response(response))
    }

    fn note_other_route(&self, response: &ServerResponse) {
        let exchange = self.owner.exchange;
        if response.is_challenge() && self.is_new {
            profile::note_authorization(exchange, false);
        } else if !response.is_success() && exchange.platform().is_response_from_upstream() {
            exchange.warn("rerouted", "removing the Mcp-* headers sent a request to another cluster than its session's. To keep them for the route, set policy_headers");
        }
    }

    fn note_served(&mut self, response: &ServerResponse) -> Result<(), Declined> {
        let exchange = self.owner.exchange;
        match self.storage {
            _ if response.is_challenge() && self.is_new => {
                profile::note_authorization(exchange, false)
            }
            _ if response.is_challenge() => {}
            Storage::Unopened => profile::note_authorization(exchange, true),
            Storage::HeldByClient if response.is_success() => self.store()?,
            _ => {}
        }
        if handshake::keep_cookies(exchange, &mut self.record, &response.head) {
            let location = self.record.location.clone();
            self.update(|record| record.location = location.clone());
        }
        Ok(())
    }

    async fn was_refused(
        &mut self,
        reply: &Reply,
        meaning: Meaning,
        was_balanced: bool,
    ) -> Result<bool, Declined> {
        // A balancer sets its cookie when it has had to choose a replica.
        if was_balanced {
            self.update(|record| record.location.is_replicated = true);
        }
        let is_replicated = self.record.location.is_replicated;
        // A server that has given no session has no reason to demand one.
        let gave_session = profile::server(self.owner.exchange).gave_session;
        let is_certain = (meaning == Meaning::DemandsSession
            && gave_session.is_none_or(|own| own.value))
            || (is_replicated && classify::is_from_other_replica(reply));
        if is_certain {
            let is_elsewhere = was_balanced
                && self.record.id.is_some()
                && self.ping().await?.is_some_and(|reply| reply.is_success());
            if !is_elsewhere {
                self.drop_lost();
                self.open_or_redirect().await?;
            }
            return Ok(true);
        }
        let refusal = self.renew_if_lost().await?;
        Ok(meaning != Meaning::MayHaveLostSession && refusal == Some(reply.fingerprint()))
    }

    /// If the server does not know the session, opens another and returns the refusal's fingerprint.
    pub async fn renew_if_lost(&mut self) -> Result<Option<Key>, Declined> {
        let Some(refusal) = self.ping().await?.filter(|reply| !reply.is_success()) else {
            return Ok(None);
        };
        let fingerprint = Some(refusal.fingerprint());
        let sent = if self.record.id.is_some() { Sent::InSession } else { Sent::BeforeHandshake };
        match classify::classify(sent, &refusal) {
            Meaning::Outcome | Meaning::RefusesEra => return Ok(None),
            Meaning::DemandsSession | Meaning::NamesSession if !refusal.is_challenge() => {
                return self.renew().await.map(|()| fingerprint);
            }
            _ => {}
        }
        // The server may fail every `ping`, or everything for a while.
        let Some(mut fresh) = Self::open_aside(self.owner).await? else { return Ok(None) };
        let in_fresh = fresh.ping().await?.map(|reply| reply.fingerprint());
        if in_fresh == fingerprint || self.ping().await?.map(|own| own.fingerprint()) != fingerprint
        {
            return Ok(None);
        }
        let record = fresh.record.clone();
        fresh.forget();
        self.drop_lost();
        self.adopt(record).map(|()| fingerprint)
    }

    async fn renew(&mut self) -> Result<(), Declined> {
        self.drop_lost();
        self.open_by_callout().await
    }

    fn drop_lost(&mut self) {
        if self.record.id.is_some() {
            self.owner.exchange.debug(format_args!("the server has lost the session"));
        }
        self.forget();
    }

    async fn ping(&self) -> Result<Option<Reply>, Stop> {
        self.request(Method::Ping, "{}").await
    }
}
