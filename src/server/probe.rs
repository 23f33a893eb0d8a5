//! The `server/discover` callout, which is sent once for all who wait for it.

use super::classify::{Content, Reply, Status};
use super::era::{self, Evidence};
use super::response::{ServerResponse, ignore_requests};
use super::{callout, profile};
use crate::client::Exchange;
use crate::protocol::json::{self, Json, Pieces};
use crate::protocol::jsonrpc::Response;
use crate::protocol::method::Method;
use crate::protocol::revision;
use crate::runtime::event::{Callout, Signal};
use crate::runtime::inbox::CalloutFailure;
use crate::runtime::stats::Stat;
use crate::runtime::stop::Stop;
use crate::state::profiles::{Dated, Era, Finding, ServerProfile};
use crate::state::{Key, Millis};
use crate::translate::envelope::Envelope;
use crate::translate::handshake::{Discovery, lists_legacy_revision};

/// A callout may come back through the bridge. A request with this id starts no further probe.
pub const PROBE_ID: &str = "\"mcp-bridge-probe\"";
pub const PROBE_TIMEOUT: Millis = 3000;

/// What an answer to `server/discover` has shown.
#[derive(Clone, Copy, Default)]
pub struct Discovered {
    is_modern: bool,
    lists_legacy_revision: bool,
    lists_later_revision: bool,
}

impl Discovered {
    pub fn of(answer: &Response<'_>) -> Self {
        let is_later =
            |each: Json<'_>| each.as_str().is_some_and(|text| revision::is_later_version(&text));
        let (versions, lists_legacy_revision) = match Discovery::of(answer) {
            Discovery::Modern(result) => {
                (result.get("supportedVersions"), lists_legacy_revision(result))
            }
            Discovery::Incompatible(versions) => (Some(versions), false),
            Discovery::NotModern => return Self::default(),
        };
        let lists_later_revision = versions.into_iter().flat_map(Json::items).any(is_later);
        Self { is_modern: true, lists_legacy_revision, lists_later_revision }
    }

    /// Reports it if it shows a modern server, and says whether it does.
    pub fn report(self, exchange: &Exchange) -> bool {
        if !self.is_modern {
            return false;
        }
        profile::edit_server(exchange, |profile| {
            profile.has_later_revision = self.lists_later_revision;
        });
        profile::report(exchange, Evidence::ServedModern);
        if self.lists_legacy_revision {
            profile::edit_server(exchange, |profile| profile.era = Some(Era::DualEra));
            exchange.task.runtime.show_era(&exchange.request.server.name, Era::DualEra);
        }
        true
    }
}

/// The finding for this request and the server's profile, after a probe if only that can tell.
pub async fn determine(
    exchange: &Exchange,
    may_open: bool,
) -> Result<(Finding, ServerProfile), Stop> {
    let profile = profile::server(exchange);
    if let Some(finding) = profile::finding(exchange, &profile, may_open) {
        return Ok((finding, profile));
    }
    let shown = Box::pin(probe_or_wait(exchange)).await?;
    let profile = profile::server(exchange);
    let own = || profile::caller(exchange).finding.map(|own| own.value);
    let finding = era::settled(&profile).or(shown).or_else(own).unwrap_or(Finding::ProbeBlocked);
    Ok((finding, profile))
}

/// Returns the finding of another caller's probe, if that has served. It proves nothing for this one.
async fn probe_or_wait(exchange: &Exchange) -> Result<Option<Finding>, Stop> {
    let (task, started) = (&exchange.task, exchange.task.now());
    let topic = Key::of(&[b"probe", &exchange.request.server_key().0]);
    let mut running_until = 0;
    profile::edit_server(exchange, |profile| {
        running_until = profile.probing_until;
        if started >= running_until {
            profile.probing_until = started + PROBE_TIMEOUT;
        }
    });
    if started >= running_until {
        let probed = task.uninterrupted(send(exchange)).await;
        profile::edit_server(exchange, |profile| profile.probing_until = 0);
        task.publish(topic, Signal::Finished);
        task.check_interruption()?;
        return probed.map(|_| None);
    }
    task.wait_for_other(topic, running_until).await?;
    if profile::caller(exchange).finding.is_some_and(|own| own.at >= started) {
        return Ok(None);
    }
    // A probe is blocked by what its caller lacks, so then each of the others sends its own.
    match profile::server(exchange).last_probe {
        Some(Dated { value, at }) if at >= started && value != Finding::ProbeBlocked => {
            Ok(Some(value))
        }
        _ => send(exchange).await.map(|_| None),
    }
}

/// Sends a probe and reports what it shows. Returns its reply, if there was one.
pub async fn send(exchange: &Exchange) -> Result<Option<Reply>, Stop> {
    let envelope = Envelope::anonymous();
    let body = envelope.request(PROBE_ID, Method::Discover, Pieces::default());
    let request = callout::own_request(exchange, &envelope.headers(Some(Method::Discover)), body);
    let sent = callout::call(exchange, Callout { timeout: PROBE_TIMEOUT, ..request }).await?;
    let (finding, outcome, reply) = match sent {
        Err(CalloutFailure::Silent) => (Finding::ProbeInconclusive, "silent", None),
        Ok(response) if !response.is_from_gateway() => {
            let (finding, reply) = read(exchange, response).await?;
            let outcome = if finding == Finding::Modern { "discovered" } else { "not_modern" };
            (finding, outcome, Some(reply))
        }
        Ok(_) | Err(CalloutFailure::Transport) => (Finding::ProbeBlocked, "transport_failed", None),
    };
    let status = reply.as_ref().map(|reply| Status::of(reply.status));
    profile::edit_server(exchange, |profile| {
        profile.last_probe = Some(Dated { value: finding, at: exchange.task.now() });
        profile.is_reached_by_callouts |=
            matches!(finding, Finding::Modern | Finding::ProbeRefused);
        if finding != Finding::ProbeBlocked && status.is_some_and(|own| own != Status::ServerError)
        {
            profile.may_be_missed_by_probes = finding == Finding::ProbeInconclusive;
        }
    });
    match finding {
        Finding::Modern | Finding::Legacy => {}
        Finding::ProbeRefused => profile::report(exchange, Evidence::RefusedModern),
        Finding::ProbeInconclusive => profile::report(exchange, Evidence::ProbeInconclusive),
        Finding::ProbeBlocked => profile::report(exchange, Evidence::ProbeBlocked),
    }
    exchange.task.count(|server| Stat::Probes { server, outcome });
    if reply.is_none() {
        let advice = format!(
            "the era probe to the cluster {} ended as {outcome}, so the clients' own requests must show the era. Check that the server is up and its certificate trusted. If it ignores server/discover, set upstream_era",
            json::quote(&callout::target(exchange).cluster)
        );
        exchange.warn("probe", &advice);
    }
    Ok(reply)
}

async fn read(exchange: &Exchange, mut response: ServerResponse) -> Result<(Finding, Reply), Stop> {
    let (first, responder) = (response.peek().await?, &exchange.responder);
    if response.is_blocked() {
        return Ok((Finding::ProbeBlocked, first));
    }
    let status = response.status;
    let read = |answer: &Response<'_>| (Discovered::of(answer), Reply::of_response(status, answer));
    let answer = response.read_answer(responder, PROBE_ID, &mut ignore_requests, read).await?;
    let (discovered, reply) = answer.unwrap_or((Discovered::default(), first));
    let finding = match discovered.report(exchange) {
        true => Finding::Modern,
        false if is_legacy_refusal(&reply) => Finding::ProbeRefused,
        false => Finding::ProbeInconclusive,
    };
    Ok((finding, reply))
}

/// Whether an answer to `server/discover` that names no modern revision is a legacy server's. One
/// that is failing says nothing of its era. The legacy transport prescribes 400 for an unknown
/// version, and no form for its body.
pub fn is_legacy_refusal(reply: &Reply) -> bool {
    reply.status == 400 || (reply.status < 500 && reply.content != Content::NotJsonRpc)
}
