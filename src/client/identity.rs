//! What tells one caller from another.

use std::borrow::Cow;

use crate::config::Server;
use crate::protocol::cookies::{self, COOKIE};
use crate::protocol::http::Headers;
use crate::runtime::platform::Platform;
use crate::state::Key;

const CLIENT_CERT: &str = "x-forwarded-client-cert";

/// These may name a proxy in front of the callers, and so do not show that a caller is known.
const PROXY_CREDENTIALS: [&str; 2] = ["proxy-authorization", CLIENT_CERT];

/// Where an authenticating proxy names the user. Any client can send one, so they only tell apart
/// callers who have the same credentials.
const USER_HEADERS: [&str; 16] = [
    "cf-access-authenticated-user-email",
    "remote-email",
    "remote-user",
    "tailscale-user-login",
    "x-amzn-oidc-identity",
    "x-auth-request-email",
    "x-auth-request-preferred-username",
    "x-auth-request-user",
    "x-authentik-uid",
    "x-forwarded-email",
    "x-forwarded-preferred-username",
    "x-forwarded-user",
    "x-goog-authenticated-user-email",
    "x-goog-authenticated-user-id",
    "x-ms-client-principal-id",
    "x-remote-user",
];

/// How the names of well-known balancers' cookies start, in lower case.
const BALANCER_COOKIES: [&str; 11] = [
    "__cf_bm",
    "__cflb",
    "_cfuvid",
    "applicationgatewayaffinity",
    "arraffinity",
    "awsalb",
    "awselb",
    "bigipserver",
    "gclb",
    "ingresscookie",
    "serverid",
];

/// A name with this is a login's, such as `AWSELBAuthSessionCookie`, however it starts.
const LOGIN_MARK: &str = "auth";

/// The caller's name, where the operator has set a `principal`.
pub fn principal(server: &Server, headers: &Headers, platform: &dyn Platform) -> Option<Vec<u8>> {
    let source = server.principal.as_ref()?;
    match &source.header {
        Some(header) => Some(headers.all(header).collect::<Vec<_>>().join(&b'\n')),
        None => {
            let payload = source.jwt_payload.as_deref().unwrap_or("payload");
            platform.jwt_claim(payload, source.jwt_claim.as_deref()?)
        }
    }
}

/// The issuer and the subject of each JWT that an earlier filter has verified.
pub fn verified_subjects(platform: &dyn Platform) -> Option<Key> {
    let mut payloads = platform.jwt_payloads();
    payloads.sort_unstable();
    let mut claims = Vec::new();
    for payload in &payloads {
        if let Some(subject) = platform.jwt_claim(payload, "sub").filter(|sub| !sub.is_empty()) {
            claims.extend([platform.jwt_claim(payload, "iss").unwrap_or_default(), subject]);
        }
    }
    (!claims.is_empty()).then(|| Key::of(&claims.iter().map(Vec::as_slice).collect::<Vec<_>>()))
}

/// The names and values of the credentials and of the user headers, less what differs between two
/// requests of one caller.
pub fn parts<'a>(server: &'a Server, headers: &'a Headers) -> Vec<(&'a str, Cow<'a, [u8]>)> {
    let credentials = server.credential_headers.iter().map(String::as_str);
    let known = || credentials.clone().chain(USER_HEADERS);
    let mut parts = Vec::new();
    for (name, value) in headers.iter() {
        let Some(rank) = known().position(|own| own == name) else { continue };
        let lasting = match (name, str::from_utf8(value)) {
            (COOKIE, Ok(text)) => without_balancers(text).into_bytes().into(),
            (CLIENT_CERT, Ok(text)) => certificate_identities(text).into_bytes().into(),
            _ => Cow::Borrowed(value),
        };
        // The order in which a client sends its headers must not matter.
        let place = parts.partition_point(|&(earlier, _)| earlier <= rank);
        if !lasting.is_empty() {
            parts.insert(place, (rank, (name, lasting)));
        }
    }
    parts.into_iter().map(|(_, part)| part).collect()
}

/// A query does not count: it is as likely to be a setting that many callers share.
pub fn has_credentials(
    server: &Server,
    headers: &Headers,
    is_servers_cookie: impl Fn(&str) -> bool,
) -> bool {
    parts(server, headers).iter().any(|(name, value)| match (*name, str::from_utf8(value)) {
        (COOKIE, Ok(text)) => {
            cookies::pairs(text).any(|pair| !is_servers_cookie(cookies::name(pair)))
        }
        _ => {
            !PROXY_CREDENTIALS.contains(name)
                && server.credential_headers.iter().any(|own| own == name)
        }
    })
}

fn without_balancers(list: &str) -> String {
    let is_balancers = |pair: &&str| {
        let name = cookies::name(pair).to_ascii_lowercase();
        BALANCER_COOKIES.iter().any(|start| name.starts_with(start)) && !name.contains(LOGIN_MARK)
    };
    cookies::pairs(list).filter(|pair| !is_balancers(pair)).collect::<Vec<_>>().join("; ")
}

/// The names in each certificate. Its hash differs for each pod of one workload and at each
/// rotation, so that counts only for a certificate that has no name.
fn certificate_identities(header: &str) -> String {
    let identity = |element: &str| {
        let is_name = |field: &&str| {
            let (key, value) = field.split_once('=').unwrap_or_default();
            ["uri", "subject", "dns"].iter().any(|name| key.trim().eq_ignore_ascii_case(name))
                && !value.trim().trim_matches('"').is_empty()
        };
        let names: Vec<&str> =
            split_unquoted(element, ';').filter(is_name).map(str::trim).collect();
        if names.is_empty() { element.trim().to_owned() } else { names.join(";") }
    };
    split_unquoted(header, ',').map(identity).collect::<Vec<_>>().join(",")
}

fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.split(move |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        character == separator && !is_quoted
    })
}
