//! Variables in the file of servers, in each client's spelling.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Replaces each `${...}`. A value is not searched for further variables.
pub fn expand(text: &str, folder: &Path) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (reference, after) = after.split_once('}').context("A \"${\" has no \"}\".")?;
        expanded += before;
        expanded += &value_of(reference, folder)?;
        rest = after;
    }
    Ok(expanded + rest)
}

/// For a header that is one environment variable, perhaps after a scheme such as `Bearer `: the
/// scheme, and the variable's name.
pub fn as_scheme_and_variable(text: &str) -> Option<(&str, String)> {
    let (scheme, reference) = text.strip_suffix('}')?.split_once("${")?;
    let is_scheme = ["", "bearer ", "basic ", "token "].contains(&&*scheme.to_ascii_lowercase());
    let variable = environment_name(reference).filter(|name| env::var_os(name).is_some())?;
    is_scheme.then_some((scheme, variable))
}

fn value_of(reference: &str, folder: &Path) -> Result<String> {
    let is_clients_folder = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let workspace = folder.parent().filter(|_| is_clients_folder).unwrap_or(folder);
    let path = match reference {
        "userHome" => &env::home_dir().context("${userHome} is not known.")?,
        "workspaceFolder" => workspace,
        "workspaceFolderBasename" => Path::new(workspace.file_name().unwrap_or_default()),
        "pathSeparator" | "/" => Path::new("/"),
        _ => return from_environment(reference),
    };
    Ok(path.to_string_lossy().into_owned())
}

fn from_environment(reference: &str) -> Result<String> {
    let (reference, default) = match reference.split_once(":-") {
        Some((reference, default)) => (reference, Some(default)),
        None => (reference, None),
    };
    // The reference is not repeated, because it may be part of a password.
    let name =
        environment_name(reference).filter(|_| !default.unwrap_or("").contains("${")).context(
            "A variable must be like ${NAME}, ${NAME:-default}, ${env:NAME} or ${input:name}.",
        )?;
    match (env::var(&name).ok().filter(|value| !value.is_empty()), default) {
        (Some(value), _) => Ok(value),
        (None, Some(default)) => Ok(default.to_owned()),
        (None, None) => bail!("The environment variable {name} is not set."),
    }
}

fn environment_name(reference: &str) -> Option<String> {
    let name = match reference.strip_prefix("input:") {
        // VS Code asks its user for an input, but a gateway has nobody to ask.
        Some(id) => id.to_ascii_uppercase().replace(['-', '.', ' '], "_"),
        None => reference.strip_prefix("env:").unwrap_or(reference).to_owned(),
    };
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_name && !name.is_empty()).then_some(name)
}
