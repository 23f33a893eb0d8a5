//! The OAuth authorization server whose JWTs authenticate clients.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::failure;
use crate::files::Files;
use crate::http_client::HttpClient;
use crate::options::JwtOptions;
use crate::upstream::{Terms, Upstream};

const ISSUER_TERMS: Terms = Terms { url: "JWT_ISSUER", ca: "JWT_CA", token: "no option" };
const KEYS_TERMS: Terms = Terms { url: "JWT_KEYS", ..ISSUER_TERMS };

pub struct Issuer {
    /// The `iss` of its tokens.
    pub name: String,
    /// The URL or the file of its keys.
    keys: String,
}

pub enum Keys {
    Remote(Box<Upstream>),
    /// A JWKS, and the file that it came from.
    Local {
        file: PathBuf,
        text: String,
    },
}

impl Issuer {
    /// Reads the issuer's metadata, unless the options name its keys.
    pub fn find(options: &JwtOptions) -> Result<Option<Self>> {
        let Some(name) = options.jwt_issuer.as_deref().map(str::trim) else { return Ok(None) };
        if let Some(keys) = &options.jwt_keys {
            return Ok(Some(Self { name: name.to_owned(), keys: keys.trim().to_owned() }));
        }
        let server = reach(name, options, &ISSUER_TERMS, &mut Files::default())?;
        let path = server.path.trim_end_matches('/');
        // The places, and their order, are those of the MCP specification.
        let documents = [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        for document in documents {
            let metadata = HttpClient::new(&server)
                .get_json(&document)
                .map_err(|error| anyhow!(failure::of_transport(&server, &error)))
                .context("The metadata of JWT_ISSUER")?;
            let (Some(issuer), Some(keys)) =
                (metadata["issuer"].as_str(), metadata["jwks_uri"].as_str())
            else {
                continue;
            };
            ensure!(
                issuer.trim_end_matches('/') == name.trim_end_matches('/'),
                "The metadata of JWT_ISSUER is for another issuer, {}.",
                server.printable(issuer)
            );
            ensure!(
                keys.starts_with("https://")
                    || keys.starts_with(&format!("{}://", server.scheme())),
                "The metadata of JWT_ISSUER does not give an https URL for its keys."
            );
            return Ok(Some(Self { name: issuer.to_owned(), keys: keys.to_owned() }));
        }
        bail!(
            "{server} has no OAuth or OpenID metadata with a jwks_uri. Name its keys in JWT_KEYS."
        )
    }

    pub fn keys(&self, options: &JwtOptions, files: &mut Files) -> Result<Keys> {
        if self.keys.contains("://") {
            return Ok(Keys::Remote(reach(&self.keys, options, &KEYS_TERMS, files)?.into()));
        }
        let text = files.read(Path::new(&self.keys), "file of keys")?;
        let set: Value = serde_json::from_str(&text).unwrap_or_default();
        ensure!(set["keys"][0].is_object(), "{} holds no JSON Web Key Set.", self.keys);
        Ok(Keys::Local { file: path::absolute(&self.keys)?, text })
    }
}

fn reach(
    url: &str,
    options: &JwtOptions,
    terms: &'static Terms,
    files: &mut Files,
) -> Result<Upstream> {
    Upstream::new(url, options.jwt_ca.as_deref(), terms, files)
}
