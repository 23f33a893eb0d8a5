//! All that the options and their files say about the gateway, read and checked.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use ureq::http::Uri;

use crate::certificates::Identity;
use crate::entry::Entry;
use crate::files::Files;
use crate::issuer::{Issuer, Keys};
use crate::options::{GatewayOptions, ServerOptions};
use crate::servers_file::ServersFile;
use crate::settings;

/// What is settled at the start, and stays so through every reload.
pub struct Gateway {
    pub options: GatewayOptions,
    /// With no path, and no slash at its end.
    pub public_url: String,
    pub issuer: Option<Issuer>,
    shared_settings: Value,
}

/// What the files say at one moment.
pub struct Snapshot {
    pub entries: Vec<Entry>,
    pub notes: Vec<String>,
    /// The bridge's.
    pub settings: Value,
    pub identity: Option<Identity>,
    pub keys: Option<Keys>,
}

impl Gateway {
    pub fn new(options: GatewayOptions) -> Result<Self> {
        let mut shared_settings = settings::shared(&options.server, &options.allowed_origins)?;
        if options.jwt.jwt_issuer.is_some() {
            ensure!(
                options.public_url.is_some() || !options.listen.ip().is_unspecified(),
                "Set PUBLIC_URL to the gateway as clients name it. Their tokens must be for that URL."
            );
            if shared_settings["principal"].is_null() {
                shared_settings["principal"] = json!({"jwt_claim": "sub"});
            }
        }
        let (public_url, issuer) = (public_url(&options)?, Issuer::find(&options.jwt)?);
        Ok(Self { options, public_url, issuer, shared_settings })
    }

    pub fn has_servers_file(&self) -> bool {
        self.options.server.servers.is_some()
    }

    pub fn read(&self, files: &mut Files) -> Result<Snapshot> {
        let (options, shared) = (&self.options, &self.shared_settings);
        let (entries, notes, settings) = match servers_file(&options.server, files)? {
            Some(file) => {
                let settings = settings::for_gateway_of_many(shared, &file.entries)?;
                (file.entries, file.notes, settings)
            }
            None => {
                let entry = Entry::from_options(&options.server, files)?;
                let settings = settings::for_gateway_of_one(shared, &entry.upstream)?;
                (vec![entry], Vec::new(), settings)
            }
        };
        let certificate = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
        Ok(Snapshot {
            entries,
            notes,
            settings,
            identity: certificate
                .map(|(chain, key)| Identity::read(chain, key, files))
                .transpose()?,
            keys: self
                .issuer
                .as_ref()
                .map(|issuer| issuer.keys(&options.jwt, files))
                .transpose()?,
        })
    }

    /// Refuses to lend a server's credential to everyone on the network.
    pub fn check_exposure(&self, snapshot: &Snapshot) -> Result<()> {
        let listen = self.options.listen;
        let is_safe = listen.ip().to_canonical().is_loopback()
            || self.issuer.is_some()
            || self.options.allow_unauthenticated;
        let lent = snapshot.entries.iter().find(|entry| entry.upstream.has_credential());
        match lent {
            Some(entry) if !is_safe => bail!(
                "Anyone who can reach {listen} could use {:?} with your credential. Authenticate \
                 clients with JWT_ISSUER, listen on 127.0.0.1, or set ALLOW_UNAUTHENTICATED=true \
                 (--allow-unauthenticated).",
                entry.name
            ),
            _ => Ok(()),
        }
    }
}

impl Snapshot {
    /// The value of one of the bridge's settings for the entry at `index`.
    pub fn setting(&self, index: usize, key: &str) -> &Value {
        settings::of_entry(&self.settings, index, key)
    }
}

pub fn servers_file(options: &ServerOptions, files: &mut Files) -> Result<Option<ServersFile>> {
    let Some(file) = &options.servers else { return Ok(None) };
    ensure!(options.upstream.is_none(), "Set either UPSTREAM or SERVERS, not both.");
    ensure!(
        options.ca.is_none() && options.token_file.is_none(),
        "UPSTREAM_CA and UPSTREAM_TOKEN_FILE are for UPSTREAM. Give an entry \"ca\" or \"headers\"."
    );
    ServersFile::read(file, files).map(Some)
}

pub fn public_url(options: &GatewayOptions) -> Result<String> {
    let Some(text) = &options.public_url else {
        let scheme = if options.tls_cert.is_some() { "https" } else { "http" };
        return Ok(format!("{scheme}://{}", reachable(options.listen)));
    };
    let origin = |url: Uri| {
        let (scheme, authority) = (url.scheme_str()?, url.authority()?.as_str());
        let default_port =
            [("http", ":80"), ("https", ":443")].iter().find(|own| own.0 == scheme)?.1;
        let authority = authority.strip_suffix(default_port).unwrap_or(authority);
        let is_bare = url.path() == "/" && url.query().is_none() && !authority.contains(['@', '%']);
        is_bare.then(|| format!("{scheme}://{authority}"))
    };
    let url = text.trim().to_ascii_lowercase().parse().ok();
    url.and_then(origin).context("PUBLIC_URL must be like https://mcp.example.com, with no path.")
}

/// Where this machine reaches a listener.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        let is_ipv4 = address.is_ipv4();
        address.set_ip(if is_ipv4 {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}
