//! The token that the gateway sends to the one server of `UPSTREAM`.

use std::env;

use anyhow::{Result, bail};
use ureq::http::header::AUTHORIZATION;

use crate::files::Files;
use crate::options::ServerOptions;
use crate::secret::Secret;

/// Any user could read the token in an argument.
const VARIABLE: &str = "UPSTREAM_TOKEN";

pub fn read(options: &ServerOptions, files: &mut Files) -> Result<Option<Secret>> {
    let text = match (&options.token_file, env::var_os(VARIABLE)) {
        (Some(file), _) => files.read(file, "token file")?,
        (None, Some(value)) if !value.is_empty() => value.to_string_lossy().into_owned(),
        (None, _) => return Ok(None),
    };
    let text = text.trim();
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("The token must be one word of printable ASCII, without \"Bearer\" before it.");
    }
    let scheme = if options.token_header == AUTHORIZATION { "Bearer " } else { "" };
    Ok(Some(Secret::new(text, VARIABLE.into(), "the token".into()).after(scheme)))
}
