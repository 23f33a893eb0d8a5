//! Fetching a tool list by callout, page by page.

use std::collections::BTreeSet;

use super::catalogs::{self, Page};
use crate::client::{ClientRequest, Exchange};
use crate::protocol::http::{self, HeaderEdit};
use crate::protocol::json::Pieces;
use crate::protocol::jsonrpc::{self, Response};
use crate::protocol::method::Method;
use crate::runtime::event::{Callout, Resource};
use crate::runtime::stop::Stop;
use crate::server::classify::{self, Meaning, Reply, Sent};
use crate::server::response::ignore_requests;
use crate::server::{callout, profile, send};
use crate::state::fetches::Failure;
use crate::state::tools::Catalog;
use crate::state::{Key, Millis};
use crate::translate::envelope::Envelope;
use crate::translate::tools::{self, ToolFacts};

/// How often a page is asked for while pods of the other era refuse.
const ATTEMPTS: usize = 8;

/// The form in which the server is asked for its tools.
pub enum Lister<'a> {
    Modern(&'a Envelope),
    /// With the headers that name the session, if there is one.
    Legacy {
        session: Vec<HeaderEdit>,
        is_replicated: bool,
    },
}

impl Lister<'_> {
    /// For a legacy client that speaks to the server itself.
    pub fn in_clients_session(request: &ClientRequest) -> Self {
        let own =
            |name: &'static str| Some(http::set(name, request.headers.text(name)?.into_owned()));
        let version = own(http::PROTOCOL_VERSION);
        let id = own(http::SESSION_ID).filter(|_| !request.has_bridge_session());
        Self::Legacy { session: version.into_iter().chain(id).collect(), is_replicated: false }
    }

    pub(super) fn headers(&self) -> Vec<HeaderEdit> {
        match self {
            Self::Modern(envelope) => envelope.headers(Some(Method::ListTools)),
            Self::Legacy { session, .. } => session.clone(),
        }
    }

    pub(super) fn request(&self, id: &str, params: Pieces) -> String {
        match self {
            Self::Modern(envelope) => envelope.request(id, Method::ListTools, params),
            Self::Legacy { .. } => jsonrpc::request(Some(id), Method::ListTools, &params.object()),
        }
    }
}

/// The cursors of one list that have been followed. Some servers end a list by repeating one.
#[derive(Default)]
pub struct Cursors(BTreeSet<Key>);

impl Cursors {
    pub fn is_new(&mut self, cursor: &str) -> bool {
        self.0.insert(Key::of(&[cursor.as_bytes()]))
    }
}

pub struct Fetched {
    pub facts: ToolFacts,
    pub is_public: bool,
}

/// Stores the list, and returns what it says of `tool`.
pub async fn fetch(
    exchange: &Exchange,
    tool: &str,
    lister: &Lister<'_>,
) -> Result<Result<Fetched, Failure>, Stop> {
    let task = &exchange.task;
    let deadline = task.now() + exchange.limits().callout_timeout_ms;
    let mut catalog = Catalog::new(&[], true, task.now());
    let mut permit = task.account.empty_permit(Resource::Bytes);
    let (mut found, mut is_public, mut params) = (None, true, Pieces::default());
    let mut followed = Cursors::default();
    for _ in 0..exchange.limits().max_tool_pages {
        let params_of_page = std::mem::take(&mut params);
        let page = match fetch_page(exchange, lister, params_of_page, deadline).await? {
            Ok(page) => page,
            Err(failure) => {
                return Ok(found.map(|facts| Fetched { facts, is_public }).ok_or(failure));
            }
        };
        page.add_to(&mut catalog);
        permit.resize(catalog.heap_bytes())?;
        is_public &= page.is_public;
        found = found.or_else(|| {
            page.tools.into_iter().find(|(name, _)| name == tool).map(|(_, facts)| facts)
        });
        let Some(cursor) = page.next_cursor.filter(|cursor| followed.is_new(cursor)) else {
            let facts = found.unwrap_or_default();
            // Last, so that it stays if the list is too large to keep whole.
            catalog.merge(&[(tool.to_owned(), facts.clone())]);
            catalogs::store(exchange, is_public, |stored| *stored = Some(catalog.clone()));
            return Ok(Ok(Fetched { facts, is_public }));
        };
        params.member("cursor", &cursor);
    }
    let facts = match (found, lister) {
        (Some(facts), _) => facts,
        // A legacy server runs the call without any of the headers that the list would name.
        (None, Lister::Legacy { .. }) => {
            callout::warn(exchange, "the tools/list", "has more pages than limits.max_tool_pages");
            return Ok(Err(Failure::Other));
        }
        (None, Lister::Modern(_)) => {
            let what = "The server's tool list has too many pages";
            return Err(Stop::over_limit(200, "max_tool_pages", what));
        }
    };
    let only = Catalog::new(&[(tool.to_owned(), facts.clone())], false, task.now());
    catalogs::store(exchange, is_public, |stored| match stored {
        Some(old) if !old.is_stale => old.merge(&[(tool.to_owned(), facts.clone())]),
        _ => *stored = Some(only.clone()),
    });
    Ok(Ok(Fetched { facts, is_public }))
}

async fn fetch_page(
    exchange: &Exchange,
    lister: &Lister<'_>,
    params: Pieces,
    deadline: Millis,
) -> Result<Result<Page, Failure>, Stop> {
    let (sent, is_replicated) = match lister {
        Lister::Modern(_) => (Sent::ModernInDoubt, false),
        Lister::Legacy { is_replicated, .. } => (Sent::BeforeHandshake, *is_replicated),
    };
    for _ in 0..ATTEMPTS {
        let id = exchange.fresh_id();
        let post =
            callout::own_request(exchange, &lister.headers(), lister.request(&id, params.clone()));
        let post = Callout { timeout: deadline.saturating_sub(exchange.task.now()), ..post };
        let Ok(mut response) = send::call_in_session(exchange, post, is_replicated).await? else {
            callout::warn(exchange, "the tools/list", "got no response");
            return Ok(Err(Failure::Other));
        };
        let status = response.status;
        let read = |answer: &Response<'_>| match answer.outcome {
            Ok(result) => Ok(Page::of(exchange, result, tools::facts(result))),
            Err(_) => Err(Reply::of_response(status, answer)),
        };
        let answer =
            response.read_answer(&exchange.responder, &id, &mut ignore_requests, read).await?;
        let reply = match answer {
            Some(Ok(page)) => return Ok(Ok(page)),
            Some(Err(reply)) => reply,
            None => response.peek().await?,
        };
        let gives_sessions = || profile::server(exchange).gave_session.is_some_and(|own| own.value);
        return Ok(Err(match classify::classify(sent, &reply) {
            Meaning::RefusesEra => continue,
            _ if response.is_challenge() => Failure::Challenged,
            Meaning::DemandsSession | Meaning::NamesSession => Failure::NoSession,
            // With no words for it, the callout may as well have missed the server.
            Meaning::MayBeRefusal
                if gives_sessions() && profile::do_callouts_reach_server(exchange) =>
            {
                Failure::NoSession
            }
            _ => {
                callout::warn(exchange, "the tools/list", &format!("failed with status {status}"));
                Failure::Other
            }
        }));
    }
    Ok(Err(Failure::OtherEra))
}
