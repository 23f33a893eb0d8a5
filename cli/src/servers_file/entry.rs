//! One entry of the file of servers. No error repeats a value, which may be a credential.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};
use ureq::http::HeaderName;

use super::variables;
use crate::certificates::Identity;
use crate::entry::{Entry, Transport};
use crate::files::Files;
use crate::secret::Secret;
use crate::upstream::{Terms, Upstream};

const TERMS: Terms = Terms { url: "\"url\"", ca: "\"ca\"", token: "\"headers\"" };
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const MAX_NAME_BYTES: usize = 128;

/// Keys that mean something to a client alone.
const CLIENTS_KEYS: [&str; 10] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "description",
    "dev",
    "env",
    "envFile",
    "gallery",
    "timeout",
    "version",
];

/// An unknown key with one of these words may be a misspelt safeguard, which must not be ignored.
const WORDS_OF_SAFEGUARDS: [&str; 6] = ["tool", "allow", "header", "cert", "key", "setting"];

/// The keys that have not been read yet.
struct Fields<'a> {
    rest: Map<String, Value>,
    folder: &'a Path,
}

/// `None` if the entry is skipped.
pub fn read(
    name: &str,
    fields: &Value,
    folder: &Path,
    files: &mut Files,
    notes: &mut Vec<String>,
) -> Result<Option<Entry>> {
    let mut rest = fields.as_object().context("It must be an object.")?.clone();
    rest.retain(|key, value| !value.is_null() && !CLIENTS_KEYS.contains(&&**key));
    let mut fields = Fields { rest, folder };
    let kind = fields.raw_text("type")?.map(|kind| kind.trim().to_ascii_lowercase());
    if let Some(reason) = fields.reason_to_skip(kind.as_deref())? {
        notes.push(format!("Skipped {name:?}: {reason}."));
        return Ok(None);
    }

    let label = label_of(name)?;
    let upstream = fields.upstream(name, &label, files)?;
    let entry = Entry {
        name: name.to_owned(),
        label,
        prefix: format!("/{}", utf8_percent_encode(name, ESCAPED_IN_PATH)),
        transport: fields.transport(kind.as_deref(), &upstream)?,
        allowed_tools: fields.allowed_tools()?,
        forwards_authorization: fields
            .flag("forwardAuthorization")?
            .unwrap_or(!upstream.has_credential()),
        settings: fields.object("settings")?,
        upstream,
    };
    for key in fields.rest.keys() {
        let lower_case = key.to_ascii_lowercase();
        ensure!(
            !WORDS_OF_SAFEGUARDS.iter().any(|word| lower_case.contains(word)),
            "{key:?} is not known. An entry may have type, url, headers, ca, clientCertificate, \
             clientKey, allowedTools, forwardAuthorization, messagesPath and settings."
        );
        notes.push(format!("Ignored {key:?} in {name:?}: the gateway has no use for it."));
    }
    Ok(Some(entry))
}

fn label_of(name: &str) -> Result<String> {
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('.'),
        "A name must have 1 to {MAX_NAME_BYTES} bytes, and cannot start with a dot."
    );
    // The bridge keeps this name for requests that match no entry.
    if name == "default" {
        return Ok("default_".into());
    }
    let spell = |character: char| match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '-' => character.to_string(),
        _ if character.is_alphanumeric() => format!("u{:x}", u32::from(character)),
        _ => "_".to_owned(),
    };
    Ok(name.chars().map(spell).collect())
}

/// The text as part of a variable's name.
pub fn variable_stem(text: &str) -> String {
    text.to_ascii_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

impl Fields<'_> {
    fn reason_to_skip(&mut self, kind: Option<&str>) -> Result<Option<&'static str>> {
        let is_process = kind.map_or(self.rest.contains_key("command"), |kind| kind == "stdio");
        Ok(if is_process {
            Some("it starts a process, and the gateway serves only URLs")
        } else if self.rest.contains_key("headersHelper") {
            Some("its headersHelper starts a process, which the gateway does not do")
        } else {
            self.flag("disabled")?.filter(|is_disabled| *is_disabled).map(|_| "it is disabled")
        })
    }

    fn upstream(&mut self, name: &str, label: &str, files: &mut Files) -> Result<Upstream> {
        let written = self.raw_text("url")?.context("It has no \"url\".")?;
        let url = variables::expand(&written, self.folder)?;
        let mut upstream = Upstream::new(&url, self.file("ca")?.as_deref(), &TERMS, files)?;
        let variable = |part: &str| format!("MCP_{}__{part}", variable_stem(label));

        // Some services put the key in the path, so a path that came from a variable is not shown.
        let written_target = written.rsplit('}').next().unwrap_or_default();
        let is_path_secret = upstream.path != "/" && !written_target.contains(&upstream.path);
        if is_path_secret || upstream.secret_target.is_some() {
            let description = format!("the path and query of {name:?}");
            upstream.secret_target =
                Some(Secret::new(&upstream.target(), variable("TARGET"), description));
        }
        if is_path_secret {
            upstream.path = "/".into();
        }

        for (header, written) in self.object("headers")? {
            let not_a_name = "A key of \"headers\" is not the name of a header.";
            let header: HeaderName = header.trim().parse().ok().context(not_a_name)?;
            let written = written
                .as_str()
                .with_context(|| format!("The header {header} must be a string."))?;
            let value = variables::expand(written, self.folder)?;
            let (scheme, variable) = variables::as_scheme_and_variable(written.trim())
                .unwrap_or_else(|| {
                    ("", variable(&format!("HEADER_{}", variable_stem(header.as_str()))))
                });
            let text = value.trim().strip_prefix(scheme).unwrap_or_default();
            let secret = Secret::new(text, variable, format!("the {header} of {name:?}"));
            upstream.add_header(header, secret.after(scheme))?;
        }

        upstream.identity = match (self.file("clientCertificate")?, self.file("clientKey")?) {
            (None, None) => None,
            _ if upstream.trust.is_none() => bail!("A client certificate needs an https URL."),
            (Some(chain), Some(key)) => Some(Identity::read(&chain, &key, files)?),
            _ => bail!("It needs both \"clientCertificate\" and \"clientKey\", or neither."),
        };
        Ok(upstream)
    }

    fn transport(&mut self, kind: Option<&str>, upstream: &Upstream) -> Result<Transport> {
        let is_http_sse = match kind {
            Some("http" | "streamable-http" | "streamablehttp" | "streamable_http") => false,
            Some("sse") => true,
            // Cursor writes no type.
            None => mcp_bridge::config::endpoint_path(&upstream.target()).ends_with("/sse"),
            Some(_) => bail!("\"type\" must be \"http\" or \"sse\"."),
        };
        let messages_path = self.raw_text("messagesPath")?;
        ensure!(
            messages_path.as_ref().is_none_or(|path| is_http_sse && path.starts_with('/')),
            "\"messagesPath\" must start with /, and needs \"type\": \"sse\"."
        );
        Ok(if is_http_sse {
            Transport::HttpSse { messages_path }
        } else {
            Transport::StreamableHttp
        })
    }

    fn allowed_tools(&mut self) -> Result<Option<Vec<String>>> {
        let Some(list) = self.rest.remove("allowedTools") else { return Ok(None) };
        let names: Option<Vec<String>> = serde_json::from_value(list).ok();
        let names = names.context("\"allowedTools\" must be a list of names.")?;
        ensure!(
            names.iter().all(|name| !name.is_empty() && !name.contains('*')),
            "\"allowedTools\" takes whole names. Leave it out to allow every tool."
        );
        Ok(Some(names))
    }

    fn raw_text(&mut self, key: &str) -> Result<Option<String>> {
        match self.rest.remove(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => bail!("{key:?} must be a string."),
        }
    }

    /// A relative path starts at the folder of the file of servers.
    fn file(&mut self, key: &str) -> Result<Option<PathBuf>> {
        let Some(text) = self.raw_text(key)? else { return Ok(None) };
        Ok(Some(self.folder.join(variables::expand(&text, self.folder)?)))
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        let not_a_flag = || format!("{key:?} must be true or false.");
        self.rest.remove(key).map(|value| value.as_bool().with_context(not_a_flag)).transpose()
    }

    fn object(&mut self, key: &str) -> Result<Map<String, Value>> {
        match self.rest.remove(key) {
            None => Ok(Map::new()),
            Some(Value::Object(members)) => Ok(members),
            Some(_) => bail!("{key:?} must be an object."),
        }
    }
}
