//! A POST. It goes to the server in the form that the plan gives, and in the other form if the
//! server refuses the first one's era.

use super::attempt::{Attempt, Pending};
use super::{legacy_client, modern_client, passed};
use crate::client::{Exchange, quirks};
use crate::config::Translate;
use crate::protocol::http::Headers;
use crate::protocol::json::Json;
use crate::protocol::jsonrpc::Request;
use crate::protocol::method::Method;
use crate::protocol::revision::ProtocolEra;
use crate::protocol::{meta, mirror};
use crate::runtime::body::{Body, Parsed};
use crate::runtime::cause::Cause;
use crate::runtime::stats::{Ending, Outcome};
use crate::runtime::stop::Stop;
use crate::server::plan::{self, Form, Known, OnRefusal, RequestKind};
use crate::server::{self, MAX_RESENDS, probe, profile, session, tools};
use crate::state::profiles::{Finding, ServerProfile};

pub async fn serve(exchange: &Exchange) -> Ending {
    let request = &exchange.request;
    let is_bridged = request.has_bridge_session() && !request.has_modern_head();
    if !is_bridged && let Some(checked) = passed::check_unread(exchange)? {
        return Box::pin(passed::unread(exchange, checked)).await;
    }
    let mut pending = Pending { body: exchange.read_body().await?, earlier: None };
    // A session of the bridge's shows that the server was modern, so its messages need no plan.
    if is_bridged {
        let attempt = legacy_client::serve(exchange, &mut pending).await;
        if let Attempt::Served(outcome) = unless_wrong_era(exchange, &pending, attempt)? {
            return Ok(outcome);
        }
    }
    Box::pin(serve_by_plan(exchange, pending)).await
}

async fn serve_by_plan(exchange: &Exchange, mut pending: Pending) -> Ending {
    let settings = &exchange.request.server;
    let kind = kind_of(exchange, &pending.body)?;
    let mut known = find_out(exchange, kind, &pending.body).await?;
    let mut form = plan::first_form(kind, known, settings);
    let mut refused = pending.earlier.is_some().then_some(Form::Translated);
    let mut refusals = 0;
    loop {
        if let Some(refused) = refused {
            refusals += 1;
            let profile = profile::server(exchange);
            let finding = profile::finding(exchange, &profile, false).unwrap_or(known.finding);
            let has_session_state = has_session_state(exchange, kind, &pending.body, &profile)?;
            known = Known { has_session_state, ..profile::known(exchange, &profile, finding) };
            match plan::on_refusal(kind, refused, known, settings) {
                OnRefusal::OtherForm if refusals <= MAX_RESENDS => {}
                ending => return give_up(exchange, pending, refused, ending).await,
            }
            form = plan::next_form(refused, refusals, known);
            if kind == RequestKind::Initialize {
                profile::set_caller_translated(exchange, form == Form::Translated);
            }
        }
        exchange.debug(format_args!("{kind:?} goes {form:?}, since {known:?}"));
        let attempt = attempt(exchange, &mut pending, kind, known, form).await;
        match unless_wrong_era(exchange, &pending, attempt)? {
            Attempt::Served(outcome) => return Ok(outcome),
            Attempt::NeedsOtherForm => refused = Some(form),
        }
    }
}

async fn attempt(
    exchange: &Exchange,
    pending: &mut Pending,
    kind: RequestKind,
    known: Known,
    form: Form,
) -> Result<Attempt, Stop> {
    match (form, kind.client()) {
        (Form::AsItCame, _) => {
            if known.has_session_state && modern_client::report_state_loss(exchange, &pending.body)?
            {
                return Ok(Attempt::Served(Outcome::Failed));
            }
            Box::pin(passed::serve(exchange, pending, kind, known)).await
        }
        (Form::Translated, ProtocolEra::Modern) => {
            Box::pin(modern_client::serve(exchange, pending, kind)).await
        }
        (Form::Translated, ProtocolEra::Legacy) if kind.is_initialize() => {
            Box::pin(legacy_client::initialize(exchange, pending)).await
        }
        (Form::Translated, ProtocolEra::Legacy) => {
            Box::pin(legacy_client::serve(exchange, pending)).await
        }
    }
}

/// A call whose tool list was refused for its era may pass in the other form.
fn unless_wrong_era(
    exchange: &Exchange,
    pending: &Pending,
    attempt: Result<Attempt, Stop>,
) -> Result<Attempt, Stop> {
    let has_not_run = exchange.forwarded().is_none() || pending.earlier.is_some();
    match attempt {
        Err(Stop::Refused(refusal))
            if refusal.cause == Cause::ToolUnknown
                && has_not_run
                && tools::is_refused_for_era(exchange) =>
        {
            Ok(Attempt::NeedsOtherForm)
        }
        other => other,
    }
}

async fn give_up(
    exchange: &Exchange,
    pending: Pending,
    refused: Form,
    ending: OnRefusal,
) -> Ending {
    let why = match (ending, pending.earlier, refused) {
        (OnRefusal::EndSession, ..) => return Err(Stop::unknown_session()),
        (OnRefusal::Redirect, Some(proof), _) => return Err(server::redirect(exchange, proof)),
        (OnRefusal::Relay, Some(proof), Form::AsItCame) => {
            return proof.relay(exchange, Outcome::Passed).await;
        }
        (OnRefusal::OtherForm, ..) => "The request has not run: the servers refuse it in both eras",
        _ => "The server refuses the request's era: check upstream_era in mcp-bridge",
    };
    // A legacy client hands an error to its caller only if the status is 200.
    Err(Stop::failed(why)
        .because(Cause::WrongEra)
        .with_status(if exchange.request.has_modern_head() { 502 } else { 200 }))
}

/// What the plan needs, after a probe if only that can tell.
async fn find_out(exchange: &Exchange, kind: RequestKind, body: &Body) -> Result<Known, Stop> {
    let is_caller_translated =
        kind == RequestKind::Initialize && profile::is_caller_translated(exchange);
    let is_modern = kind.client() == ProtocolEra::Modern;
    let may_open = kind == RequestKind::Initialize
        || (is_modern && exchange.request.server.bridge_modern_clients);
    // A form or any other POST that is not JSON-RPC is no reason to send a probe with its cookies.
    let may_probe = !is_caller_translated
        && !matches!(
            kind,
            RequestKind::OwnProbe | RequestKind::NotMcp | RequestKind::OverSse { .. }
        );
    let (finding, profile) = if may_probe {
        probe::determine(exchange, may_open).await?
    } else {
        let profile = profile::server(exchange);
        (profile::finding(exchange, &profile, false).unwrap_or(Finding::ProbeBlocked), profile)
    };
    let known = profile::known(exchange, &profile, finding);
    let may_go_as_it_came =
        finding != Finding::Legacy || known.is_disputed || known.may_be_missed_by_probes;
    let has_session_state = may_go_as_it_came && has_session_state(exchange, kind, body, &profile)?;
    Ok(Known { is_caller_translated, has_session_state, ..known })
}

fn has_session_state(
    exchange: &Exchange,
    kind: RequestKind,
    body: &Body,
    profile: &ServerProfile,
) -> Result<bool, Stop> {
    Ok(kind.client() == ProtocolEra::Modern
        && session::has_kept_state(&exchange.task.runtime, &exchange.request, profile)
        && modern_client::has_session_state(exchange, body, profile)?)
}

fn kind_of(exchange: &Exchange, body: &Body) -> Result<RequestKind, Stop> {
    let (request, parsed) = (&exchange.request, body.parse()?);
    let message = exchange.responder.note_message(&parsed);
    let has_envelope =
        message.as_ref().is_some_and(|own| own.meta(meta::PROTOCOL_VERSION).is_some());
    // Some legacy clients send the newest version header that their SDK knows with `initialize`.
    let claims_initialize = request
        .headers
        .text(mirror::METHOD)
        .is_none_or(|name| Method::parse(&name) == Method::Initialize);
    let is_initialize = message.as_ref().is_some_and(legacy_client::is_initialize)
        && (!request.has_modern_head() || (claims_initialize && !has_envelope));
    let is_modern = request.has_modern_head() || (has_envelope && !request.has_bridge_session());
    Ok(match message {
        _ if request.sse_session.is_some() && !is_modern => RequestKind::OverSse { is_initialize },
        _ if is_initialize => RequestKind::Initialize,
        Some(message) if is_modern => modern_kind(exchange, &message),
        None if is_modern => RequestKind::Modern,
        _ if request.has_bridge_session() => RequestKind::InBridgeSession,
        _ if !may_be_mcp(&request.headers, body, &parsed) => RequestKind::NotMcp,
        _ if request.session_id().is_some() => RequestKind::InServerSession,
        _ => RequestKind::Sessionless,
    })
}

fn modern_kind(exchange: &Exchange, message: &Request<'_>) -> RequestKind {
    let settings = &exchange.request.server;
    match (message.method, message.id.map(Json::raw)) {
        (Method::Discover, Some(probe::PROBE_ID)) => RequestKind::OwnProbe,
        // A client that speaks HTTP+SSE itself probes at its session's endpoint, with no version
        // header, and waits for the answer on its stream.
        (Method::Discover, Some(_))
            if !exchange.request.has_modern_head() && !exchange.request.query.is_empty() =>
        {
            RequestKind::OwnProbe
        }
        (Method::Discover, Some(_)) => {
            let name = message.meta(meta::CLIENT_INFO).and_then(|info| info.get("name")?.as_str());
            let is_named = |name: &str| {
                settings.modern_only_clients.iter().any(|own| own.eq_ignore_ascii_case(name))
            };
            let may_fall_back = settings.translate == Translate::WhenNeeded
                || quirks::of(&exchange.request).falls_back;
            RequestKind::Discover {
                can_fall_back: may_fall_back && !name.is_some_and(|own| is_named(&own)),
            }
        }
        _ if modern_client::has_servers_request_state(message) => RequestKind::Retry,
        _ => RequestKind::Modern,
    }
}

/// Whether any server could read the body as a message. A malformed body counts too: a lenient server
/// may run it, and which policy applies to it depends on the era.
fn may_be_mcp(headers: &Headers, body: &Body, parsed: &Parsed<'_>) -> bool {
    if !headers.is_plain_utf8() {
        return true;
    }
    let is_message = |value: Json<'_>| {
        value.members().any(|member| {
            let key = member.key.to_cow();
            key.eq_ignore_ascii_case("method") || key == "jsonrpc"
        })
    };
    match parsed.root() {
        Ok(root) => is_message(root) || root.items().any(is_message),
        // The last four begin a byte order mark, UTF-16 or UTF-32.
        Err(_) => matches!(
            body.bytes.trim_ascii_start().first(),
            Some(b'{' | b'[' | 0x00 | 0xEF | 0xFE | 0xFF)
        ),
    }
}
