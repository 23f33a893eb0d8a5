//! The configuration as the operator writes it, and the checks on it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use serde::de::{Deserializer, IntoDeserializer};

use super::{Config, Limits, Server};
use crate::protocol::http;

const DEFAULT_SERVER: &str = "default";
const CREDENTIAL_HEADERS: [&str; 6] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "x-api-key",
    "api-key",
    "x-forwarded-client-cert",
];

/// Stands for the path in an error that concerns no single key.
const WHOLE_FILE: &str = "the JSON text";

/// Tables are created at load, so their size is bounded more tightly than other limits.
pub(super) const MAX_TABLE_ENTRIES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct ConfigError {
    pub path: String,
    pub problem: String,
}

/// Which instance of the filter this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Single,
    Outer,
    Inner,
}

/// Whether a server speaks 2026-07-28.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum UpstreamEra {
    #[default]
    Auto,
    Modern,
    Legacy,
}

/// How modern callers with no credentials use a legacy server's sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum AnonymousSessions {
    PerRequest,
    Shared,
}

/// Whether peers that could speak to each other directly are translated all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Translate {
    WhenPossible,
    #[default]
    WhenNeeded,
}

/// Where the bridge sends requests of its own. Each part defaults to the request's.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Callout {
    pub cluster: Option<String>,
    pub authority: Option<String>,
    pub path: Option<String>,
    /// Headers for every callout, such as a key that the route adds.
    pub headers: Option<BTreeMap<String, String>>,
}

/// Where the authenticated caller's name is: give `header` or `jwt_claim`.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Principal {
    pub header: Option<String>,
    pub jwt_claim: Option<String>,
    /// The `payload_in_metadata` of `jwt_authn`. The default is `payload`.
    pub jwt_payload: Option<String>,
}

/// The top level, or one entry of `servers`. They are one struct because `serde(flatten)` would
/// lose the path of an error, and the refusal of unknown keys.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    #[serde(default, deserialize_with = "choice")]
    role: Option<Role>,
    /// The MCP endpoints: exact paths, or `*` and a suffix.
    paths: Option<Vec<String>>,
    /// Publish client, revision, method and tool for access logs.
    filter_state: Option<bool>,
    limits: Option<Limits>,
    servers: Option<Vec<Settings>>,

    /// The `server` label of the stats.
    name: Option<String>,
    host: Option<String>,
    path: Option<String>,
    route: Option<String>,

    #[serde(default, deserialize_with = "choice")]
    upstream_era: Option<UpstreamEra>,
    #[serde(default, deserialize_with = "choice")]
    translate: Option<Translate>,
    /// The `clientInfo` names of clients that probe but cannot fall back to `initialize`.
    modern_only_clients: Option<Vec<String>>,
    callout: Option<Callout>,
    /// Further origins that may use the replies which the bridge makes itself.
    allowed_origins: Option<Vec<String>>,
    principal: Option<Principal>,
    /// The headers that tell one caller from another.
    credential_headers: Option<Vec<String>>,
    /// Give requests to a legacy server true `Mcp-Method` and `Mcp-Name` headers.
    policy_headers: Option<bool>,
    /// Carry elicitation, sampling and roots to legacy clients.
    input_requests: Option<bool>,
    /// Serve 2026-07-28 clients from a legacy server.
    bridge_modern_clients: Option<bool>,
    #[serde(default, deserialize_with = "choice")]
    anonymous_sessions: Option<AnonymousSessions>,
    /// Serve the HTTP+SSE transport of 2024-11-05 at this path.
    sse_path: Option<String>,
}

impl Settings {
    /// The keys that only the top level may have, and whether each is set.
    pub(super) fn top_level_keys(&self) -> [(&'static str, bool); 5] {
        [
            ("role", self.role.is_some()),
            ("paths", self.paths.is_some()),
            ("filter_state", self.filter_state.is_some()),
            ("limits", self.limits.is_some()),
            ("servers", self.servers.is_some()),
        ]
    }

    /// The keys that only an entry may have, and whether each is set.
    pub(super) fn entry_keys(&self) -> [(&'static str, bool); 4] {
        [
            ("name", self.name.is_some()),
            ("host", self.host.is_some()),
            ("path", self.path.is_some()),
            ("route", self.route.is_some()),
        ]
    }

    /// A server with these settings, and with those of `shared` where it has none.
    fn over(self, shared: &Server) -> Server {
        let shared = shared.clone();
        let callout = self.callout.unwrap_or_default();
        let mut server = Server {
            name: self.name.map_or(shared.name, Rc::from),
            host: self.host,
            path: self.path,
            route: self.route,
            upstream_era: self.upstream_era.unwrap_or(shared.upstream_era),
            translate: self.translate.unwrap_or(shared.translate),
            modern_only_clients: self.modern_only_clients.unwrap_or(shared.modern_only_clients),
            callout: Callout {
                headers: callout.headers.map(lower_case_names).or(shared.callout.headers),
                cluster: callout.cluster.or(shared.callout.cluster),
                authority: callout.authority.or(shared.callout.authority),
                path: callout.path.or(shared.callout.path),
            },
            allowed_origins: self.allowed_origins.unwrap_or(shared.allowed_origins),
            principal: self.principal.or(shared.principal),
            credential_headers: self.credential_headers.unwrap_or(shared.credential_headers),
            policy_headers: self.policy_headers.unwrap_or(shared.policy_headers),
            input_requests: self.input_requests.unwrap_or(shared.input_requests),
            bridge_modern_clients: self
                .bridge_modern_clients
                .unwrap_or(shared.bridge_modern_clients),
            anonymous_sessions: self.anonymous_sessions.or(shared.anonymous_sessions),
            sse_path: self.sse_path,
        };
        let principal_header = server.principal.as_mut().and_then(|own| own.header.as_mut());
        for name in server.credential_headers.iter_mut().chain(principal_header) {
            name.make_ascii_lowercase();
        }
        server
    }
}

pub(super) fn parse(text: &[u8]) -> Result<Config, ConfigError> {
    let mut file = read(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?;
    for (key, is_set) in file.entry_keys() {
        require(!is_set, &[key], "belongs in an entry of servers")?;
    }
    let (role, filter_state) = (file.role.unwrap_or_default(), file.filter_state.unwrap_or(true));
    let (limits, entries) =
        (file.limits.take().unwrap_or_default(), file.servers.take().unwrap_or_default());
    let paths = file.paths.take().unwrap_or_else(|| vec!["*/mcp".to_owned()]);
    each(
        "paths",
        &paths,
        |path| is_path(path.strip_prefix('*').map_or(path, |_| "/")),
        "must start with / or *",
    )?;
    for (key, entries) in [
        ("max_sessions", limits.max_sessions),
        ("max_upstream_sessions", limits.max_upstream_sessions),
    ] {
        require(entries <= MAX_TABLE_ENTRIES, &["limits.", key], "must be at most 1048576")?;
    }
    let shared = file.over(&built_in());
    check_settings(&shared, "")?;
    let mut servers: Vec<Rc<Server>> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let at = format!("servers[{index}].");
        for (key, is_set) in entry.top_level_keys() {
            require(!is_set, &[&at, key], "belongs at the top level")?;
        }
        require(entry.name.is_some(), &[at.trim_end_matches('.')], "needs a name")?;
        let server = entry.over(&shared);
        let is_new = *server.name != *DEFAULT_SERVER
            && servers.iter().all(|other| other.name != server.name);
        require(is_new, &[&at, "name"], "is taken")?;
        check_match(&server, &at)?;
        check_settings(&server, &at)?;
        servers.push(Rc::new(server));
    }
    servers.push(Rc::new(shared));
    Ok(Config { role, filter_state, limits, paths, servers })
}

fn read(text: &[u8]) -> Result<Settings, ConfigError> {
    if text.trim_ascii().is_empty() {
        return Ok(Settings::default());
    }
    let mut json = serde_json::Deserializer::from_slice(text);
    let file: Option<Settings> = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let is_about_key = error.inner().is_data() && error.path().iter().next().is_some();
        let path = if is_about_key { error.path().to_string() } else { WHOLE_FILE.to_owned() };
        ConfigError { path, problem: error.inner().to_string() }
    })?;
    json.end()
        .map_err(|error| ConfigError { path: WHOLE_FILE.to_owned(), problem: error.to_string() })?;
    Ok(file.unwrap_or_default())
}

/// One of a fixed set of words, in any letter case and with any space around it.
fn choice<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let word = Option::<String>::deserialize(deserializer)?;
    word.map(|word| T::deserialize(word.trim().to_ascii_lowercase().into_deserializer()))
        .transpose()
}

fn lower_case_names(headers: BTreeMap<String, String>) -> BTreeMap<String, String> {
    headers
        .into_iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()))
        .collect()
}

fn built_in() -> Server {
    Server {
        name: DEFAULT_SERVER.into(),
        host: None,
        path: None,
        route: None,
        upstream_era: UpstreamEra::default(),
        translate: Translate::default(),
        modern_only_clients: Vec::new(),
        callout: Callout::default(),
        allowed_origins: Vec::new(),
        principal: None,
        credential_headers: CREDENTIAL_HEADERS.map(String::from).into(),
        policy_headers: false,
        input_requests: true,
        bridge_modern_clients: true,
        anonymous_sessions: None,
        sse_path: None,
    }
}

fn check_match(server: &Server, at: &str) -> Result<(), ConfigError> {
    let is_label = |name: &str| {
        !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    require(is_label(&server.name), &[at, "name"], "must be letters, digits, - and _")?;
    require(server.host.as_deref().is_none_or(is_authority), &[at, "host"], NOT_AN_AUTHORITY)?;
    require(server.path.as_deref().is_none_or(is_path), &[at, "path"], NOT_A_PATH)?;
    let matches_on_any = server.host.is_some() || server.path.is_some() || server.route.is_some();
    require(matches_on_any, &[at.trim_end_matches('.')], "needs a host, a path or a route")
}

fn check_settings(server: &Server, at: &str) -> Result<(), ConfigError> {
    let Callout { cluster, authority, path, headers } = &server.callout;
    for (name, value) in headers.iter().flatten() {
        let key = [at, "callout.headers.", name];
        require(http::is_token(name), &key, NOT_A_HEADER)?;
        let is_free = !name.starts_with("mcp-") && name != "host" && !http::is_framing(name);
        require(is_free, &key, "is a header that the bridge or Envoy sets")?;
        require(!value.contains(char::is_control), &key, "must have no control characters")?;
    }
    require(cluster.as_deref() != Some(""), &[at, "callout.cluster"], "is empty")?;
    require(
        authority.as_deref().is_none_or(is_authority),
        &[at, "callout.authority"],
        NOT_AN_AUTHORITY,
    )?;
    require(path.as_deref().is_none_or(is_path), &[at, "callout.path"], NOT_A_PATH)?;
    require(server.sse_path.as_deref().is_none_or(is_path), &[at, "sse_path"], NOT_A_PATH)?;
    let is_origin = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, rest)| is_authority(rest.trim_end_matches('/')))
    };
    each(
        &[at, "allowed_origins"].concat(),
        &server.allowed_origins,
        is_origin,
        "must be like https://app.example.com",
    )?;
    each(
        &[at, "credential_headers"].concat(),
        &server.credential_headers,
        http::is_token,
        NOT_A_HEADER,
    )?;
    let Some(principal) = &server.principal else { return Ok(()) };
    require(
        principal.header.as_deref().is_none_or(http::is_token),
        &[at, "principal.header"],
        NOT_A_HEADER,
    )?;
    let has_one_source = principal.header.is_some() != principal.jwt_claim.is_some();
    require(has_one_source, &[at, "principal"], "needs either header or jwt_claim")
}

const NOT_A_PATH: &str = "must start with / and have no spaces, query or *";
const NOT_AN_AUTHORITY: &str = "must be a host name with an optional port";
const NOT_A_HEADER: &str = "must be a header name";

fn is_path(text: &str) -> bool {
    text.starts_with('/')
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#*".contains(&byte))
}

fn is_authority(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte))
}

fn each(
    key: &str,
    values: &[String],
    is_valid: impl Fn(&str) -> bool,
    problem: &str,
) -> Result<(), ConfigError> {
    let first_invalid = values.iter().position(|value| !is_valid(value));
    first_invalid.map_or(Ok(()), |index| require(false, &[&format!("{key}[{index}]")], problem))
}

fn require(holds: bool, path: &[&str], problem: &str) -> Result<(), ConfigError> {
    if holds {
        Ok(())
    } else {
        Err(ConfigError { path: path.concat(), problem: problem.to_owned() })
    }
}
