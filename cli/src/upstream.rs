//! How to reach a server: its URL, TLS, and the credentials that go to it.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use mcp_bridge::protocol::http;
use ureq::http::{HeaderName, Uri};

use crate::certificates::{Identity, Trust};
use crate::files::Files;
use crate::secret::Secret;

/// Envoy's limit on a header value in its config, where each `%` takes two bytes.
const MAX_HEADER_BYTES: usize = 16384;

/// What the operator calls a server's parts, for the messages that say which one to change.
pub struct Terms {
    pub url: &'static str,
    pub ca: &'static str,
    pub token: &'static str,
}

pub struct Upstream {
    pub terms: &'static Terms,
    /// A name in lower case, or an IP address without brackets.
    pub host: String,
    pub port: u16,
    /// The value of the Host header.
    pub authority: String,
    /// The path, or `/` if it is secret.
    pub path: String,
    /// The path and the query, if either may hold a credential.
    pub secret_target: Option<Secret>,
    /// Present for https.
    pub trust: Option<Arc<Trust>>,
    pub identity: Option<Identity>,
    pub headers: Vec<(HeaderName, Secret)>,
}

impl Upstream {
    /// No error repeats the URL, which may hold a credential.
    pub fn new(
        url: &str,
        ca: Option<&Path>,
        terms: &'static Terms,
        files: &mut Files,
    ) -> Result<Self> {
        let not_a_url = format!("{} must be a URL like https://mcp.example.com/mcp.", terms.url);
        let url: Uri = url.trim().parse().ok().context(not_a_url.clone())?;
        let authority = url.authority().context(not_a_url.clone())?;
        let (is_https, default_port) = match url.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => bail!(not_a_url),
        };
        ensure!(
            !authority.as_str().contains('@'),
            "{} cannot have a user name or a password. Put a credential in {}.",
            terms.url,
            terms.token
        );
        let host = authority.host().to_ascii_lowercase();
        let has_port = authority.as_str().len() > host.len();
        let port = if has_port { authority.port_u16().unwrap_or(0) } else { default_port };
        let is_plain = url.path().is_ascii() && !url.path().contains('\\');
        ensure!(!host.is_empty() && port != 0 && is_plain, not_a_url);
        ensure!(is_https || ca.is_none(), "{} needs an https URL.", terms.ca);
        let secret_target = url.query().filter(|query| !query.is_empty()).map(|query| {
            let description = "the path and query of the URL".to_owned();
            Secret::new(&format!("{}?{query}", url.path()), "UPSTREAM_TARGET".into(), description)
        });
        Ok(Self {
            terms,
            authority: if port == default_port { host.clone() } else { format!("{host}:{port}") },
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            path: url.path().to_owned(),
            secret_target,
            trust: is_https.then(|| Trust::read(ca, files)).transpose()?,
            identity: None,
            headers: Vec::new(),
        })
    }

    pub fn add_header(&mut self, name: HeaderName, value: Secret) -> Result<()> {
        let is_taken = name == "host" || name.as_str().starts_with("mcp-");
        ensure!(
            !is_taken && !http::is_framing(name.as_str()),
            "The header {name} cannot be set, because the bridge or Envoy sets it."
        );
        ensure!(
            self.headers.iter().all(|(own, _)| own != name),
            "The header {name} is there twice."
        );
        let text = value.reveal();
        ensure!(!text.contains(char::is_control), "The header {name} has a control character.");
        let length = text.len() + text.matches('%').count();
        ensure!(length <= MAX_HEADER_BYTES, "The header {name} is over {MAX_HEADER_BYTES} bytes.");
        self.headers.push((name, value));
        Ok(())
    }

    pub fn scheme(&self) -> &'static str {
        if self.trust.is_some() { "https" } else { "http" }
    }

    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme(), self.authority)
    }

    /// The true path and query, which must not be shown.
    pub fn target(&self) -> String {
        self.secret_target.as_ref().map_or_else(|| self.path.clone(), Secret::reveal)
    }

    pub fn is_ip_address(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.headers.iter().map(|(_, value)| value).chain(&self.secret_target)
    }

    /// Nothing tells a key from another header or query, so each counts as one.
    pub fn has_credential(&self) -> bool {
        self.secrets().next().is_some() || self.identity.is_some()
    }

    /// A server's own words, made safe to show: short, with no control characters and no secret.
    pub fn printable(&self, text: &str) -> String {
        const MAX_CHARACTERS: usize = 200;
        let text = text.replace(char::is_control, " ");
        let text = self.secrets().fold(text, |text, secret| secret.remove_from(&text));
        text.chars().take(MAX_CHARACTERS).collect()
    }
}

/// The URL, without what is secret.
impl fmt::Display for Upstream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = if self.secret_target.is_some() { "…" } else { "" };
        write!(formatter, "{}{}{rest}", self.origin(), self.path)
    }
}
