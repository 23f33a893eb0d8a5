//! The token that the gateway sends to the server. It has no `Debug` or `Display`, so that it
//! cannot be printed by accident.

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use ureq::http::HeaderName;
use ureq::http::header::{AUTHORIZATION, HOST};

use crate::options::ServerOptions;

/// Where this command and Envoy find the token. Any user could read it in an argument.
pub const VARIABLE: &str = "UPSTREAM_TOKEN";

pub struct Token {
    pub header: HeaderName,
    secret: String,
}

impl Token {
    pub fn read(options: &ServerOptions) -> Result<Option<Self>> {
        let text = match (&options.token_file, env::var_os(VARIABLE)) {
            (Some(file), _) => fs::read_to_string(file)
                .with_context(|| format!("Cannot read the token file {}", file.display()))?,
            (None, Some(value)) if !value.is_empty() => value.to_string_lossy().into_owned(),
            (None, _) => return Ok(None),
        };
        let (header, secret) = (options.token_header.clone(), text.trim());
        ensure!(header != HOST, "The token cannot go in the Host header.");
        if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!("The token must be one word of printable ASCII, without \"Bearer\" before it.");
        }
        Ok(Some(Self { header, secret: secret.to_owned() }))
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// What stands before the token in its header.
    pub fn prefix(&self) -> &'static str {
        if self.header == AUTHORIZATION { "Bearer " } else { "" }
    }
}
