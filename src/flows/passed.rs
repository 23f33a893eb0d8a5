//! A POST that goes to the server as it came, byte for byte but never with a header that lies, and
//! what its response shows of the server.

use super::attempt::{Attempt, Pending};
use crate::client::{ClientRequest, Exchange, Watch};
use crate::config::UpstreamEra;
use crate::policy::{Approved, Checked, Passage, ServerEra};
use crate::protocol::error::RpcError;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::{Message, Request, Response};
use crate::protocol::meta::{CLIENT_INFO, RESULT_TYPE};
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra;
use crate::protocol::{http, mirror};
use crate::runtime::body::Parsed;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::runtime::worker::Runtime;
use crate::server::classify::{self, Meaning, Sent, Status};
use crate::server::era::{self, Evidence};
use crate::server::plan::{Known, RequestKind};
use crate::server::probe::Discovered;
use crate::server::tools::{self, Lister};
use crate::server::{
    self, NotRun, Purpose, Reviewed, ServerResponse, ignore_requests, profile, session,
};
use crate::state::profiles::{Finding, ServerProfile};
use crate::translate;
use crate::translate::envelope::Envelope;

/// What is kept of a request while its response is awaited.
struct Passed {
    /// As the client wrote it. Only a request has one.
    id: Option<String>,
    method: Method,
    has_cursor: bool,
}

/// Whether a modern request needs nothing of the bridge, as far as its head shows.
pub fn is_between_modern_peers(runtime: &Runtime, request: &ClientRequest) -> bool {
    let profile = match request.server.upstream_era {
        UpstreamEra::Legacy => return false,
        UpstreamEra::Modern => ServerProfile::default(),
        UpstreamEra::Auto => profile::server_of(runtime, request),
    };
    let is_modern = request.server.upstream_era == UpstreamEra::Modern
        || era::settled(&profile) == Some(Finding::Modern);
    // A discovery is always read, so that it can be bridged if the server has been rolled back.
    let is_call =
        request.headers.text(mirror::METHOD).is_some_and(|name| match Method::parse(&name) {
            Method::Initialize => false,
            Method::Discover => request.headers.expects_continue(),
            _ => true,
        });
    is_modern
        && ((is_call && request.has_modern_version())
            || (profile.has_later_revision && request.has_later_version()))
        && !session::has_kept_state(runtime, request, &profile)
}

/// `None` if the body must be read: to find an `initialize`, to translate it, or for policy.
pub fn check_unread(exchange: &Exchange) -> Result<Option<Checked>, Stop> {
    let request = &exchange.request;
    let passage = if request.has_modern_head() {
        let claimed = request.headers.text(mirror::METHOD).map(|name| Method::parse(&name));
        exchange.responder.log.set_method(claimed.map_or("unknown", Method::as_str));
        is_between_modern_peers(&exchange.task.runtime, request)
            .then_some(Passage::as_it_came(ProtocolEra::Modern, ServerEra::Modern))
    } else {
        // Only the body shows an `initialize`, but a client that waits for `100 Continue` sends none.
        let is_legacy =
            || profile::era_for_policy(exchange, &profile::server(exchange)) == ServerEra::Legacy;
        ((request.session_id().is_some() || request.headers.expects_continue()) && is_legacy())
            .then_some(Passage::as_it_came(ProtocolEra::Legacy, ServerEra::Legacy))
    };
    passage.map_or(Ok(None), |passage| exchange.gate(passage).check_unread())
}

pub async fn unread(exchange: &Exchange, checked: Checked) -> Ending {
    exchange.debug(format_args!("passed unread, since client and server are of one era"));
    exchange.responder.log.note_passing();
    if !profile::is_detected(exchange) {
        exchange.forward(checked.untranslated(None), Watch::Nothing);
        return Ok(Outcome::Passed);
    }
    exchange.forward(checked.untranslated(None), Watch::Response);
    finish_unread(exchange).await
}

/// The bridge has no body to send again, so after a refusal of its era the client must.
pub async fn finish_unread(exchange: &Exchange) -> Ending {
    let (request, is_modern) = (&exchange.request, exchange.request.has_modern_head());
    let response = ServerResponse::on_route(exchange, None).await?;
    match server::review(exchange, response, if is_modern { Sent::Modern } else { Sent::Legacy })
        .await?
    {
        Reviewed::Response(response) => {
            response.pass_on(&exchange.responder, Outcome::Passed).await
        }
        Reviewed::NotRun(_) if !is_modern && request.session_id().is_some() => {
            Err(Stop::unknown_session())
        }
        Reviewed::NotRun(proof) if is_modern && !request.server.bridge_modern_clients => {
            proof.relay(exchange, Outcome::Passed).await
        }
        Reviewed::NotRun(proof) => Err(server::redirect(exchange, proof)),
    }
}

pub async fn serve(
    exchange: &Exchange,
    pending: &mut Pending,
    kind: RequestKind,
    known: Known,
) -> Result<Attempt, Stop> {
    let parsed = pending.body.parse()?;
    let passed = Passed::of(exchange, &parsed, kind);
    let approved = approve(exchange, &parsed, kind, known).await?.untranslated(Some(&pending.body));
    drop(parsed);
    exchange.responder.log.note_passing();
    // The server would refuse an id of the bridge's.
    let strips_id = exchange.request.has_bridge_session() && kind.client() == ProtocolEra::Legacy;
    let approved: Approved = approved.with(strips_id.then(|| http::unset(http::SESSION_ID)));
    if matches!(kind, RequestKind::OwnProbe | RequestKind::NotMcp) {
        exchange.forward(approved, Watch::Nothing);
        return Ok(Attempt::Served(Outcome::Passed));
    }
    let (purpose, sent) = match (kind.client(), passed.method) {
        (ProtocolEra::Legacy, Method::Initialize) => (Purpose::Handshake, Sent::Legacy),
        (ProtocolEra::Legacy, _) => (Purpose::Call, Sent::Legacy),
        (ProtocolEra::Modern, method) => {
            let is_sure = known.finding == Finding::Modern && !known.is_disputed;
            let purpose = match method {
                Method::Discover => Purpose::Handshake,
                Method::Listen => Purpose::Stream,
                _ => Purpose::Call,
            };
            (purpose, if is_sure { Sent::Modern } else { Sent::ModernInDoubt })
        }
    };
    let response = server::send(exchange, approved, purpose, pending.earlier.take()).await?;
    let response = match server::review(exchange, response, sent).await? {
        Reviewed::Response(response) => response,
        Reviewed::NotRun(proof) => return Ok(pending.refused(proof)),
    };
    let reviewed = match kind {
        RequestKind::Initialize => after_initialize(exchange, response, &passed, known).await?,
        RequestKind::Discover { .. } => after_discover(exchange, response, &passed, sent).await?,
        _ => after_call(exchange, response, &passed, kind, known).await?,
    };
    match reviewed {
        Some(Reviewed::NotRun(proof)) => Ok(pending.refused(proof)),
        Some(Reviewed::Response(response)) => {
            response.pass_on(&exchange.responder, Outcome::Passed).await.map(Attempt::Served)
        }
        None => Ok(Attempt::Served(Outcome::Passed)),
    }
}

impl Passed {
    fn of(exchange: &Exchange, parsed: &Parsed<'_>, kind: RequestKind) -> Self {
        let Some(Message::Request(request)) = parsed.message() else {
            return Self { id: None, method: Method::Other, has_cursor: false };
        };
        if kind == RequestKind::Initialize
            && let Ok(revision) = translate::handshake::negotiate(&request)
        {
            exchange.responder.log.set_revision(revision);
        }
        let in_params = request.param("clientInfo").filter(|_| kind.is_initialize());
        exchange
            .responder
            .log
            .set_filter_state(in_params.or_else(|| request.meta(CLIENT_INFO)), &request);
        let id = request.id.map(|id| id.raw().to_owned());
        Self { id, method: request.method, has_cursor: request.param("cursor").is_some() }
    }

    /// Lets a response on the route pass, and reads its answer on the way.
    async fn observe<T>(
        &self,
        exchange: &Exchange,
        mut response: ServerResponse,
        read: impl FnOnce(&Response<'_>) -> T,
    ) -> Result<Option<T>, Stop> {
        let (responder, id) = (&exchange.responder, self.id.as_deref().unwrap_or("null"));
        responder.observe();
        response.read_answer(responder, id, &mut ignore_requests, read).await
    }
}

async fn approve(
    exchange: &Exchange,
    parsed: &Parsed<'_>,
    kind: RequestKind,
    known: Known,
) -> Result<Checked, Stop> {
    let (request, settings) = (&exchange.request, &exchange.request.server);
    let profile = profile::server(exchange);
    let passage = match (kind.client(), profile::era_for_policy(exchange, &profile)) {
        _ if kind == RequestKind::NotMcp => Passage::NO_MESSAGE,
        (ProtocolEra::Modern, _) if request.has_later_version() && settings.policy_headers => {
            return Err(cannot_check(request));
        }
        (ProtocolEra::Modern, ServerEra::Modern) if request.has_later_version() => {
            let server =
                if profile.has_later_revision { ServerEra::Modern } else { ServerEra::Unproven };
            Passage::as_it_came(ProtocolEra::Modern, server)
        }
        // Under any other version header, a dual-era server may take it as legacy and check nothing.
        (ProtocolEra::Modern, ServerEra::Modern) if !request.has_modern_version() => {
            Passage::as_it_came(ProtocolEra::Legacy, ServerEra::Modern)
        }
        (client, server) => Passage::as_it_came(client, server),
    };
    let gate = exchange.gate(passage);
    if let Some(checked) = gate.check_unread()? {
        return Ok(checked);
    }
    let message: Option<Request<'_>> = gate.read(parsed)?.request;
    let has_modern_tools = passage.server == ServerEra::Modern
        || (known.is_disputed && passage.client == ProtocolEra::Legacy);
    let Some(message) = message.as_ref().filter(|_| has_modern_tools || settings.policy_headers)
    else {
        return gate.check(message.as_ref());
    };
    if message.method == Method::ListTools {
        // The client may now learn of a change that the bridge does not see.
        tools::mark_stale(exchange);
    }
    let envelope = Envelope::anonymous();
    let lister = match (kind.client(), known.finding) {
        (ProtocolEra::Modern, _) | (_, Finding::Modern) => Lister::Modern(&envelope),
        (ProtocolEra::Legacy, _) => Lister::in_clients_session(request),
    };
    Ok(tools::check_or_refuse(exchange, passage, message, &lister).await?.checked)
}

fn cannot_check(request: &ClientRequest) -> Stop {
    let version = request.headers.text(http::PROTOCOL_VERSION).unwrap_or_default();
    let message = format!(
        "policy_headers is set, and mcp-bridge cannot check the headers of a request of revision {version}"
    );
    RpcError { message, ..RpcError::unsupported_version(&version) }.into()
}

/// Here and below, `None` means that the client has had the response.
async fn after_initialize(
    exchange: &Exchange,
    response: ServerResponse,
    passed: &Passed,
    known: Known,
) -> Result<Option<Reviewed>, Stop> {
    let is_modern = known.finding == Finding::Modern && !known.is_disputed;
    if !response.is_from_server(exchange) || response.is_blocked() {
        return Ok(Some(Reviewed::Response(response)));
    }
    let note_success = |gave_session| {
        profile::note_handshake(exchange, gave_session);
        profile::report(exchange, Evidence::ServedLegacy);
    };
    if response.is_success() && response.head.has(http::SESSION_ID) {
        note_success(true);
    } else if is_modern {
        // A modern server that gives the client no session serves it less well than the bridge can.
        if response.is_success() {
            note_success(false);
        }
        return Ok(Some(Reviewed::NotRun(NotRun::of_handshake(response))));
    } else if response.is_success() && response.can_be_observed() {
        if passed.observe(exchange, response, |answer| answer.outcome.is_ok()).await? == Some(true)
        {
            note_success(false);
        }
        return Ok(None);
    }
    Ok(Some(Reviewed::Response(response)))
}

async fn after_discover(
    exchange: &Exchange,
    mut response: ServerResponse,
    passed: &Passed,
    sent: Sent,
) -> Result<Option<Reviewed>, Stop> {
    let is_in_doubt = sent == Sent::ModernInDoubt;
    let may_be_refusal = response.may_be_json_rpc() || (is_in_doubt && response.forbids_method());
    // The bridge does not know what a later revision's discovery returns.
    let is_later_result =
        !is_in_doubt && exchange.request.has_later_version() && response.is_success();
    if is_later_result {
        return Ok(Some(Reviewed::Response(response)));
    }
    if !may_be_refusal || response.head.is_compressed() || !response.is_from_server(exchange) {
        return Ok(Some(Reviewed::Response(response)));
    }
    // A stream cannot be held and then relayed byte for byte.
    if !is_in_doubt && response.is_event_stream() && response.can_be_observed() {
        let discovered = passed.observe(exchange, response, Discovered::of).await?;
        if discovered.is_some_and(|discovered| !discovered.report(exchange)) {
            profile::report(exchange, Evidence::RefusedModern);
        }
        return Ok(None);
    }
    let reply = response.peek().await?;
    let discovered = match response
        .peeked()
        .map(|body| body.parse())
        .transpose()?
        .as_ref()
        .and_then(Parsed::message)
    {
        Some(Message::Response(answer)) => Discovered::of(&answer),
        _ => Discovered::default(),
    };
    if discovered.report(exchange) || reply.is_modern_error() {
        return Ok(Some(Reviewed::Response(response)));
    }
    match classify::is_unknown_discover(&reply) {
        true => profile::report(exchange, Evidence::RefusedModern),
        false if is_in_doubt => profile::report(exchange, Evidence::ProbeInconclusive),
        false => return Ok(Some(Reviewed::Response(response))),
    }
    Ok(Some(Reviewed::NotRun(NotRun::of_handshake(response))))
}

async fn after_call(
    exchange: &Exchange,
    mut response: ServerResponse,
    passed: &Passed,
    kind: RequestKind,
    known: Known,
) -> Result<Option<Reviewed>, Stop> {
    if kind == RequestKind::InBridgeSession
        && response.kind() == Status::Unsupported
        && classify::classify(Sent::BeforeHandshake, &response.peek().await?) != Meaning::Outcome
    {
        return Err(Stop::unknown_session());
    }
    let is_answer = response.is_success() && passed.id.is_some();
    let is_modern = kind.client() == ProtocolEra::Modern;
    let is_in_doubt = known.finding != Finding::Modern && profile::is_detected(exchange);
    if is_answer && is_in_doubt && !is_modern && response.is_from_server(exchange) {
        profile::report(exchange, Evidence::ServedLegacy);
    }
    let learns_tools = passed.method == Method::ListTools && exchange.request.server.policy_headers;
    let learns_era = is_modern && is_in_doubt;
    if !is_answer
        || !(learns_tools || learns_era)
        || !response.can_be_observed()
        || !response.is_from_server(exchange)
    {
        return Ok(Some(Reviewed::Response(response)));
    }
    let learn = |result: Json<'_>| {
        if learns_tools {
            tools::learn(exchange, !passed.has_cursor, result, translate::tools::facts(result));
        }
        match result.get(RESULT_TYPE) {
            _ if !learns_era => {}
            Some(_) => profile::report(exchange, Evidence::ServedModern),
            None => profile::report(exchange, Evidence::RefusedModern),
        }
    };
    passed.observe(exchange, response, |answer| answer.outcome.map(learn).is_ok()).await?;
    Ok(None)
}
