//! Sharing a session's one GET, which an exchange of the second hop holds.

use super::lease::{Storage, UpstreamSession};
use crate::policy::Checked;
use crate::protocol::http::{EVENT_STREAM, Headers};
use crate::runtime::event::{Interest, Signal};
use crate::runtime::peer::Link;
use crate::runtime::stop::Stop;
use crate::server::classify::{self, Status};
use crate::server::{hop, http_sse};
use crate::state::hop::{CAPACITY, Cargo, SessionStream};
use crate::state::{Address, Key, Millis};

/// How long the GET stays open for a session's next call.
const LINGER: Millis = 30_000;

/// A try fails if another request is opening the GET, or if that has just ended.
const ATTEMPTS: usize = 4;

pub enum Membership {
    /// Its messages come as signals until this is dropped.
    Member(Link),
    NotOffered,
    /// With the head of the refusal, if there is one.
    Failed(Option<Headers>),
}

impl UpstreamSession<'_> {
    pub fn is_http_sse(&self) -> bool {
        self.record.id.as_deref().is_some_and(http_sse::is_session)
    }

    /// If the GET is not open yet, it is sent under the `checked` headers.
    pub async fn join_stream(
        &self,
        checked: &Checked,
        interest: Interest,
    ) -> Result<Membership, Stop> {
        let (exchange, id) = (self.owner.exchange, self.record.id.as_deref().unwrap_or_default());
        if self.is_http_sse() {
            let Some(holder) = http_sse::holder(exchange, id) else {
                return Ok(Membership::Failed(None));
            };
            return Ok(self.join(holder, interest).await?.unwrap_or(Membership::Failed(None)));
        }
        // Anyone can name a session in a cookie, so only the server can admit another caller to it.
        let (task, key) = (&exchange.task, Key::of(&[&self.owner.identity.0, id.as_bytes()]));
        for _ in 0..ATTEMPTS {
            let (now, mut found) = (task.now(), None);
            let until = now + task.limits().callout_timeout_ms;
            task.update(CAPACITY, key, |entry: &mut Option<SessionStream>| {
                entry.take_if(
                    |own| matches!(own, SessionStream::Opening { until } if now >= *until),
                );
                found = *entry;
                entry.get_or_insert(SessionStream::Opening { until });
            });
            let holder = match found {
                Some(SessionStream::NotOffered) => return Ok(Membership::NotOffered),
                Some(SessionStream::Opening { until }) => {
                    task.wait_for_other(key, until).await?;
                    continue;
                }
                Some(SessionStream::Open(holder)) => holder,
                None => self.open_stream(checked, key).await?,
            };
            if let Some(membership) = self.join(holder, interest.clone()).await? {
                return Ok(membership);
            }
            task.update(CAPACITY, key, |entry: &mut Option<SessionStream>| {
                entry.take_if(|own| *own == SessionStream::Open(holder));
            });
            if found.is_none() {
                break;
            }
        }
        Ok(Membership::Failed(None))
    }

    async fn open_stream(&self, checked: &Checked, key: Key) -> Result<Address, Stop> {
        let (exchange, task) = (self.owner.exchange, &self.owner.exchange.task);
        let linger = match self.storage {
            Storage::PerRequest => 0,
            _ => LINGER.min(task.limits().upstream_session_idle_ms),
        };
        let get = hop::as_get(exchange, checked.clone()).with(self.headers());
        let holder = hop::send(exchange, get, Cargo::SessionStream { key, linger }).await;
        let opened = holder.as_ref().ok().copied().map(SessionStream::Open);
        task.update(CAPACITY, key, |entry| *entry = opened);
        task.publish(key, Signal::Finished);
        holder
    }

    async fn join(&self, holder: Address, interest: Interest) -> Result<Option<Membership>, Stop> {
        let link = Link::new(&self.owner.exchange.task, holder);
        let joined = hop::join(self.owner.exchange, holder, interest).await?;
        Ok(joined.map(|hop::Joined { head, .. }| match head.status() {
            _ if offers_no_stream(&head) => Membership::NotOffered,
            0 | 200 => Membership::Member(link),
            _ => Membership::Failed(Some(head)),
        }))
    }
}

/// Whether the head of the response to a GET says that the server sends nothing on one.
pub fn offers_no_stream(head: &Headers) -> bool {
    let is_stream = head.status() == 200 && head.has_media_type(EVENT_STREAM);
    classify::offers_no_stream(head.status())
        || (Status::of(head.status()) == Status::Success && !is_stream)
}
