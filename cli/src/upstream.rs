//! How to reach the server: its URL, the certificates to trust, and the token.

use std::fmt;
use std::net::IpAddr;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::http::Uri;

use crate::options::ServerOptions;
use crate::token::Token;

const NOT_A_URL: &str = "UPSTREAM must be a URL like https://mcp.example.com/mcp.";

pub struct Upstream {
    /// A name in lower case, or an IP address without brackets.
    pub host: String,
    pub port: u16,
    /// The value of the Host header.
    pub authority: String,
    pub path: String,
    /// Present for https.
    pub trust: Option<Trust>,
    pub token: Option<Token>,
}

/// The certificates that may sign the server's. This command and Envoy read the same file.
pub struct Trust {
    pub file: PathBuf,
    pub certificates: Vec<CertificateDer<'static>>,
}

impl Upstream {
    /// No error repeats the URL, which may hold a credential.
    pub fn new(options: &ServerOptions) -> Result<Self> {
        let url: Uri = options.upstream.trim().parse().ok().context(NOT_A_URL)?;
        let authority = url.authority().context(NOT_A_URL)?;
        let (is_https, default_port) = match url.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => bail!(NOT_A_URL),
        };
        ensure!(
            !authority.as_str().contains('@') && url.query().is_none(),
            "UPSTREAM cannot have a user name, a password or a query. Give a credential in \
             UPSTREAM_TOKEN, or put the query in each client's URL."
        );
        let host = authority.host().to_ascii_lowercase();
        let has_port = authority.as_str().len() > host.len();
        let port = if has_port { authority.port_u16().context(NOT_A_URL)? } else { default_port };
        ensure!(!host.is_empty() && port != 0 && !url.path().contains('\\'), NOT_A_URL);
        ensure!(is_https || options.ca.is_none(), "UPSTREAM_CA needs an https URL.");
        Ok(Self {
            authority: if port == default_port { host.clone() } else { format!("{host}:{port}") },
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            path: url.path().to_owned(),
            trust: is_https.then(|| Trust::read(options.ca.clone())).transpose()?,
            token: Token::read(options)?,
        })
    }

    pub fn scheme(&self) -> &'static str {
        if self.trust.is_some() { "https" } else { "http" }
    }

    pub fn is_ip_address(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }

    /// A server's own words, made safe to show: short, with no control characters and no token.
    pub fn printable(&self, text: &str) -> String {
        const MAX_CHARACTERS: usize = 200;
        let mut text = text.replace(char::is_control, " ");
        if let Some(token) = &self.token {
            text = text.replace(token.secret(), "<token>");
        }
        text.chars().take(MAX_CHARACTERS).collect()
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}{}", self.scheme(), self.authority, self.path)
    }
}

impl Trust {
    fn read(private_ca: Option<PathBuf>) -> Result<Self> {
        let file = private_ca.or_else(|| openssl_probe::probe().cert_file).context(
            "This system has no file of CA certificates. Install one, or name one in UPSTREAM_CA.",
        )?;
        let certificates = CertificateDer::pem_file_iter(&file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .with_context(|| format!("Cannot read the CA file {}", file.display()))?;
        let (usable, _) = RootCertStore::empty().add_parsable_certificates(certificates.clone());
        ensure!(usable > 0, "The CA file {} holds no PEM certificate.", file.display());
        Ok(Self { file: path::absolute(file)?, certificates })
    }
}
