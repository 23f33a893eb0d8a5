//! `initialize` and `server/discover`, each answered from the other.

use super::declaration::Declaration;
use super::envelope;
use crate::protocol::error::{INVALID_PARAMS, RpcError, UNSUPPORTED_VERSION, excerpt};
use crate::protocol::json::{self, Json, Member, Pieces, Splice};
use crate::protocol::jsonrpc::{self, Request, Response};
use crate::protocol::listen::Offers;
use crate::protocol::meta::{self, META};
use crate::protocol::method::Method;
use crate::protocol::revision::{self, Feature, Revision};

const CAPABILITIES: &str = "capabilities";
const SUPPORTED_VERSIONS: &str = "supportedVersions";
const UNKNOWN_PEER: &str = r#"{"name":"unknown","version":"unknown"}"#;

/// The client's revision if it is a legacy one that the bridge knows, or else the newest of those.
pub fn negotiate(initialize: &Request<'_>) -> Result<Revision, RpcError> {
    for key in [CAPABILITIES, "clientInfo"] {
        if initialize.param(key).is_some_and(|value| !value.is_object()) {
            return Err(RpcError::invalid_params(format!("params.{key} must be an object")));
        }
    }
    let asked =
        initialize.param("protocolVersion").map(|_| initialize.text_param("protocolVersion"));
    Ok(asked
        .transpose()?
        .and_then(|asked| Revision::parse_legacy(&asked))
        .unwrap_or(Revision::NEWEST_LEGACY))
}

/// What an answer to `server/discover` says of the server.
#[derive(Clone, Copy, Debug)]
pub enum Discovery<'a> {
    /// The result, which lists a modern revision that the bridge speaks.
    Modern(Json<'a>),
    /// A modern server with no version in common with the bridge, and the versions that it has.
    Incompatible(Json<'a>),
    NotModern,
}

impl<'a> Discovery<'a> {
    pub fn of(response: &Response<'a>) -> Self {
        let versions = match response.outcome {
            Ok(result) => result.get(SUPPORTED_VERSIONS),
            Err(error) if response.error_code() == Some(UNSUPPORTED_VERSION) => {
                error.at(&["data", "supported"])
            }
            Err(_) => None,
        };
        let Some(versions) = versions.filter(|versions| versions.is_array()) else {
            return Self::NotModern;
        };
        match response.outcome {
            Ok(result) if known_revisions(versions).any(Revision::is_modern) => {
                Self::Modern(result)
            }
            _ if known_revisions(versions).any(|known| !known.is_modern()) => Self::NotModern,
            _ => Self::Incompatible(versions),
        }
    }
}

fn known_revisions(versions: Json<'_>) -> impl Iterator<Item = Revision> {
    versions.items().filter_map(|version| Revision::parse(&version.as_str()?))
}

pub fn no_common_version(server_versions: Json<'_>, client: Revision) -> RpcError {
    let (server, ours) = (server_versions.raw(), revision::modern_versions());
    let message = format!(
        "No protocol version in common: the server supports {}, and the bridge speaks {ours} to servers",
        excerpt(server)
    );
    let data =
        format!(r#"{{"supported":{server},"bridge":{ours},"requested":"{}"}}"#, client.as_str());
    RpcError { data: Some(data), ..RpcError::new(INVALID_PARAMS, message) }
}

pub fn offers(result: Json<'_>) -> Offers {
    result.get(CAPABILITIES).map(Offers::of).unwrap_or_default()
}

/// Whether a result of `server/discover` says that the server serves legacy clients too.
pub fn lists_legacy_revision(discovered: Json<'_>) -> bool {
    let versions = discovered.get(SUPPORTED_VERSIONS);
    versions.is_some_and(|versions| known_revisions(versions).any(|known| !known.is_modern()))
}

pub fn has_capability(result: Json<'_>, name: &str) -> bool {
    result.at(&[CAPABILITIES, name]).is_some_and(Json::is_object)
}

/// The result of `initialize`. It promises only the notifications in `offers`.
pub fn initialize_result(
    discovered: Json<'_>,
    revision: Revision,
    client: &Declaration,
    offers: Offers,
) -> String {
    let mut left_out = vec!["tasks"];
    if !revision.supports(Feature::CompletionsCapability) {
        left_out.push("completions");
    }
    // No legacy revision defines `extensions`, so it is sent only to a client that declared some.
    if !client.capabilities.contains("\"extensions\":") {
        left_out.push("extensions");
    }
    let server_info = discovered.at(&[META, meta::SERVER_INFO]).filter(|info| info.is_object());
    let mut members = Pieces::default();
    members
        .member("protocolVersion", &json::quote(revision.as_str()))
        .member(CAPABILITIES, &carried_capabilities(discovered, &left_out, offers))
        .member(
            "serverInfo",
            &server_info.map_or(UNKNOWN_PEER.into(), |info| identity(info, revision)),
        );
    let [a, b, c] = meta::MODERN_RESULT_FIELDS;
    let replaced = [a, b, c, SUPPORTED_VERSIONS, CAPABILITIES, "protocolVersion", "serverInfo"];
    let mut splice = Splice::new(discovered);
    envelope::strip(&mut splice, discovered, &replaced, members.as_str());
    // The capabilities may be large, and the splice has its own copy.
    drop(members);
    splice.finish()
}

fn identity(info: Json<'_>, revision: Revision) -> String {
    let mut splice = Splice::new(info);
    let mut unknown = Vec::new();
    if !revision.supports(Feature::Titles) {
        unknown.push("title");
    }
    if !revision.supports(Feature::RichIdentity) {
        unknown.extend(["icons", "description", "websiteUrl"]);
    }
    splice.remove(info, &unknown);
    splice.finish()
}

fn carried_capabilities(result: Json<'_>, left_out: &[&str], offers: Offers) -> String {
    let Some(capabilities) = result.get(CAPABILITIES).filter(|all| all.is_object()) else {
        return "{}".to_owned();
    };
    let mut splice = Splice::new(capabilities);
    for Member { key, value, .. } in capabilities.members() {
        if key == "extensions" {
            splice.remove(value, &meta::UNCARRIED_EXTENSIONS);
        } else if let Some(flags) = offers.unbacked_flags(&key.to_cow()) {
            let is_unbacked =
                |flag: &Member<'_>| flag.value.as_bool() == Some(true) && flag.key.is_in(flags);
            splice.retain_members(value, |_, flag| !is_unbacked(flag), "");
        }
    }
    splice.remove(capabilities, left_out);
    splice.finish()
}

/// The `initialize` that the bridge sends for a modern client.
pub fn initialize_request(
    id: &str,
    client: &Declaration,
    with_inputs: bool,
    revision: Revision,
) -> String {
    let info = if client.client_info.is_empty() { UNKNOWN_PEER } else { &client.client_info };
    let mut params = Pieces::default();
    params
        .member("protocolVersion", &json::quote(revision.as_str()))
        .member(CAPABILITIES, &client.capabilities(with_inputs))
        .member("clientInfo", info);
    jsonrpc::request(Some(id), Method::Initialize, &params.object())
}

/// The newest revision before `asked` that a refusal of `initialize` says the server has.
pub fn revision_to_retry(refusal: &Response<'_>, asked: Revision) -> Option<Revision> {
    let supported = refusal.outcome.err()?.at(&["data", "supported"])?;
    known_revisions(supported).filter(|known| *known < asked).max()
}

/// The result of `server/discover`. `to_modern` adds the fields that every modern result has.
pub fn discover_result(initialized: Json<'_>, offers: Offers) -> String {
    let mut members = Pieces::default();
    members
        .member(SUPPORTED_VERSIONS, &revision::modern_versions())
        .member(CAPABILITIES, &carried_capabilities(initialized, &["tasks"], offers));
    let mut splice = Splice::new(initialized);
    let replaced = ["protocolVersion", "serverInfo", CAPABILITIES, SUPPORTED_VERSIONS];
    splice.replace_members(initialized, &replaced, members.as_str());
    splice.finish()
}
