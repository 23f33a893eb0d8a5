//! A session's one GET, held for all the calls and listens that use the session. Each of its
//! messages goes to those members that it may concern.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use super::{charge, head_for_sender};
use crate::client::{Exchange, Watch};
use crate::policy::Approved;
use crate::protocol::cookies::COOKIE;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::json::{self, Pieces};
use crate::protocol::jsonrpc::{self, Message, Request, Response};
use crate::protocol::method::Method;
use crate::protocol::{batch, sse};
use crate::runtime::body::Body;
use crate::runtime::event::{Callout, Interest, Resource, Signal};
use crate::runtime::pace::Pace;
use crate::runtime::peer::{CHECK_INTERVAL, Peer};
use crate::runtime::stop::Stop;
use crate::runtime::task::Beside;
use crate::server::session::{self, offers_no_stream};
use crate::server::{Part, ServerResponse, callout, tools};
use crate::state::Millis;
use crate::state::hop::{CAPACITY, Cargo, SessionStream};

/// Some servers send no head until their first event, so members go on without it after this.
const HEAD_WAIT: Millis = 1000;

struct Holder<'a> {
    exchange: &'a Exchange,
    cargo: Cargo,
    /// What puts a POST into the session.
    session_headers: RefCell<Vec<HeaderEdit>>,
    /// The oldest first.
    members: RefCell<Vec<(Peer, Interest)>>,
    /// What a new member is told. Until there is one, they wait.
    welcome: RefCell<Option<Signal>>,
    used_at: Cell<Millis>,
    pace: RefCell<Pace>,
    is_offered: Cell<bool>,
}

pub async fn hold(
    exchange: &Exchange,
    get: Approved,
    headers: &Headers,
    cargo: Cargo,
) -> Result<(), Stop> {
    let task = &exchange.task;
    let own = |name: &'static str| Some(http::set(name, headers.text(name)?.into_owned()));
    let session_headers = [http::SESSION_ID, http::PROTOCOL_VERSION, COOKIE].map(own);
    let holder = Holder {
        exchange,
        cargo,
        session_headers: RefCell::new(session_headers.into_iter().flatten().collect()),
        members: RefCell::default(),
        welcome: RefCell::default(),
        used_at: Cell::new(task.now()),
        pace: RefCell::new(Pace::new(task.limits().max_stream_bytes)),
        is_offered: Cell::new(true),
    };
    // The member that has opened the stream must hear even of a refusal that comes at once.
    if let Some(join) = task.next_signal(task.now() + CHECK_INTERVAL).await? {
        holder.on_signal(join).await?;
    }
    let _permit = task.account.take(Resource::STREAMS, 1)?;
    exchange.forward(get, Watch::Response);
    holder.serve().await
}

impl Holder<'_> {
    async fn serve(&self) -> Result<(), Stop> {
        let task = &self.exchange.task;
        let (linger, mut head_due) = match self.cargo {
            Cargo::SessionStream { linger, .. } => (linger, Some(task.now() + HEAD_WAIT)),
            _ => (task.limits().upstream_session_idle_ms, None),
        };
        let (mut reading, mut check_at) = (pin!(self.read()), task.now() + CHECK_INTERVAL);
        loop {
            let idle_at = || self.members.borrow().is_empty().then(|| self.used_at.get() + linger);
            let due = || [head_due, idle_at()].into_iter().flatten().fold(check_at, Millis::min);
            match task.beside(reading.as_mut(), due).await? {
                Beside::Done(()) | Beside::Signal(Signal::Release) => return Ok(()),
                Beside::Signal(signal) => self.on_signal(signal).await?,
                Beside::Due if idle_at().is_some_and(|at| task.now() >= at) => return Ok(()),
                Beside::Due if head_due.take_if(|at| task.now() >= *at).is_some() => {
                    self.welcome_with(Headers::default(), None);
                }
                Beside::Due => {
                    check_at = task.now() + CHECK_INTERVAL;
                    self.remove(|peer| peer.is_gone_at_check(task)).await?;
                }
            }
        }
    }

    async fn read(&self) -> Result<(), Stop> {
        let (exchange, task) = (self.exchange, &self.exchange.task);
        let mut response = ServerResponse::on_route(exchange, None).await?;
        self.is_offered.set(!offers_no_stream(&response.head));
        if self.cargo != Cargo::HttpSse || !response.is_event_stream() {
            self.welcome_with(head_for_sender(exchange, &response), None);
        }
        while response.is_event_stream() {
            let next = task.wait(None, |inbox| {
                let part = response.next_part(inbox).transpose();
                if let Some(endpoint) = response.take_endpoint() {
                    self.welcome_with(Headers::default(), Some(endpoint));
                }
                part
            });
            match next.await?.transpose()? {
                Some(Part::Message(body)) => self.distribute(&body)?,
                Some(Part::Comment) => {}
                Some(Part::End) | None => break,
            }
        }
        Ok(())
    }

    /// Only the first call counts.
    fn welcome_with(&self, head: Headers, endpoint: Option<String>) {
        let task = &self.exchange.task;
        if self.welcome.borrow().is_some() {
            return;
        }
        let base = callout::target(self.exchange).path;
        let path = endpoint.as_deref().and_then(|own| http::resolve(&base, own));
        self.session_headers.borrow_mut().extend(path.map(|path| http::set(http::PATH, path)));
        let welcome = Signal::Joined { from: task.address, head, endpoint };
        for (peer, _) in self.members.borrow().iter() {
            task.send(peer.address, welcome.clone());
        }
        self.members.borrow_mut().retain(|(_, interest)| *interest != Interest::Nothing);
        self.welcome.replace(Some(welcome));
    }

    async fn on_signal(&self, signal: Signal) -> Result<(), Stop> {
        let task = &self.exchange.task;
        match signal {
            Signal::Join { from, interest, .. } => {
                let members = &mut *self.members.borrow_mut();
                if let Interest::Response(_) = interest {
                    // An exchange waits for one response at a time.
                    members.retain(|(peer, own)| {
                        peer.address != from || !matches!(own, Interest::Response(_))
                    });
                    let head = Headers::default()
                        .with(http::STATUS, "200")
                        .with(http::CONTENT_TYPE, http::EVENT_STREAM);
                    task.send(from, Signal::RideHead { from: task.address, head, end: false });
                }
                members.push((Peer::new(from), interest));
                self.welcome.borrow().iter().for_each(|welcome| task.send(from, welcome.clone()));
                Ok(())
            }
            // A question has come back from a call that has ended.
            Signal::Returned { from, text } => {
                self.remove(|peer| peer.address == from).await?;
                self.distribute(&Body::new(&task.account, text.into_bytes())?)
            }
            other => self.remove(|peer| peer.is_gone_by(&other)).await,
        }
    }

    /// The server is told of each resource that nobody listens for any more, before another joins.
    async fn remove(&self, is_gone: impl Fn(&Peer) -> bool) -> Result<(), Stop> {
        let gone: Vec<_> =
            self.members.borrow_mut().extract_if(.., |(own, _)| is_gone(own)).collect();
        for (peer, interest) in gone {
            self.used_at.set(self.exchange.task.now());
            let Interest::Changes(uris) = interest else { continue };
            self.exchange.task.send(peer.address, Signal::Gone(self.exchange.task.address));
            for uri in uris {
                let wants = |(_, own): &(_, Interest)| matches!(own, Interest::Changes(all) if all.contains(&uri));
                if self.members.borrow().iter().any(wants) {
                    continue;
                }
                let params = Pieces::default().member("uri", &json::quote(&uri)).object();
                let id = self.exchange.fresh_id();
                let request = jsonrpc::request(Some(&id), Method::Unsubscribe, &params);
                callout::call(self.exchange, self.post(request)).await?.ok();
            }
        }
        Ok(())
    }

    fn post(&self, body: String) -> Callout {
        let edits = self.session_headers.borrow();
        let post = callout::own_request(self.exchange, &edits, body);
        Callout { headers: post.headers.edited(&edits), ..post }
    }

    fn distribute(&self, body: &Body) -> Result<(), Stop> {
        let parsed = body.parse()?;
        let items = parsed.root().into_iter().flat_map(batch::items);
        for item in items.take(batch::MAX_SERVER_MESSAGES) {
            match Message::parse(item) {
                Ok(Message::Request(request)) => self.pass_request(&request)?,
                Ok(Message::Response(response)) => self.pass_response(&response),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn pass_response(&self, response: &Response<'_>) {
        let (task, members) = (&self.exchange.task, &mut *self.members.borrow_mut());
        // An error with no id could be anybody's.
        let has_id = response.id.is_some_and(|id| !id.is_null());
        let is_awaited = |(_, own): &mut (_, Interest)| matches!(own, Interest::Response(id) if has_id && response.answers(id));
        for (peer, _) in members.extract_if(.., is_awaited) {
            let bytes = sse::message(response.json.raw()).into_bytes();
            task.send(peer.address, Signal::RideChunk { from: task.address, bytes, end: true });
            self.used_at.set(task.now());
        }
    }

    fn pass_request(&self, request: &Request<'_>) -> Result<(), Stop> {
        let (task, members) = (&self.exchange.task, self.members.borrow());
        let send = |peer: &Peer| {
            let (text, to) = (request.json.raw().to_owned(), peer.address);
            charge(self.exchange, &mut self.pace.borrow_mut(), text.len())?;
            let question = request.id.map(|_| (task.address, to));
            task.send(to, Signal::Message { text, question });
            Ok(())
        };
        if let Some(id) = request.id {
            // Nothing says which call a question belongs to, but all are the same caller's.
            let asks = |(_, own): &&(_, Interest)| *own == Interest::Call { takes_questions: true };
            match members.iter().rfind(asks).filter(|_| request.method != Method::Ping) {
                Some((peer, _)) => return send(peer),
                None => session::answer_at_once(task, request, id, |body| Some(self.post(body))),
            }
            return Ok(());
        }
        if request.method == Method::ToolsChanged {
            tools::mark_stale(self.exchange);
        }
        let concerns = |(_, own): &&(_, Interest)| match own {
            Interest::Changes(_) => request.method.is_change(),
            Interest::Call { .. } => !request.method.is_change(),
            Interest::Response(_) | Interest::Nothing => false,
        };
        members.iter().filter(concerns).try_for_each(|(peer, _)| send(peer))
    }
}

impl Drop for Holder<'_> {
    fn drop(&mut self) {
        let task = &self.exchange.task;
        if let Cargo::SessionStream { key, .. } = self.cargo {
            task.update(CAPACITY, key, |entry: &mut Option<SessionStream>| {
                if *entry == Some(SessionStream::Open(task.address)) {
                    *entry = (!self.is_offered.get()).then_some(SessionStream::NotOffered);
                }
            });
        }
        for (peer, _) in self.members.get_mut() {
            task.send(peer.address, Signal::Gone(task.address));
        }
    }
}
