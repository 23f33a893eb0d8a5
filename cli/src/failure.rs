//! A plain sentence for each way in which a server cannot be used, with its remedy.

use std::io;

use mcp_bridge::protocol::http;
use rustls::CertificateError;
use ureq::{Error, Timeout};

use crate::http_client::{REQUEST_TIMEOUT, Reply};
use crate::upstream::Upstream;

/// For a request that got no reply.
pub fn of_transport(upstream: &Upstream, error: &Error) -> String {
    let Upstream { host, port, .. } = upstream;
    if let Some(error) = tls_error(error) {
        return of_tls(upstream, error);
    }
    match error {
        Error::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            format!("Cannot reach {upstream}: nothing listens on port {port} of {host}.")
        }
        Error::Timeout(Timeout::Connect | Timeout::Resolve) => {
            format!("Cannot reach {upstream}: the connection timed out.")
        }
        Error::Timeout(_) => {
            format!("{upstream} did not answer within {} seconds.", REQUEST_TIMEOUT.as_secs())
        }
        _ if upstream.trust.is_none() && is_not_http(error) => {
            format!("{upstream} did not answer in HTTP. If that port speaks TLS, use https://.")
        }
        Error::Io(error) => format!("Cannot reach {upstream}: {error}."),
        _ => format!("Cannot reach {upstream}: {}.", upstream.printable(&error.to_string())),
    }
}

fn tls_error(error: &Error) -> Option<&rustls::Error> {
    match error {
        Error::Rustls(error) => Some(error),
        Error::Io(error) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}

fn is_not_http(error: &Error) -> bool {
    use io::ErrorKind::{ConnectionReset, UnexpectedEof};
    match error {
        Error::Io(error) => matches!(error.kind(), ConnectionReset | UnexpectedEof),
        _ => matches!(error, Error::Protocol(_)),
    }
}

fn of_tls(upstream: &Upstream, error: &rustls::Error) -> String {
    use CertificateError::*;
    let problem = match error {
        rustls::Error::InvalidCertificate(problem) => problem,
        rustls::Error::InvalidMessage(_) => {
            return format!(
                "{upstream} did not answer in TLS. If that port is plain, use http://."
            );
        }
        rustls::Error::AlertReceived(rustls::AlertDescription::CertificateRequired) => {
            return format!("{upstream} wants a client certificate.");
        }
        _ => return format!("The TLS handshake with {upstream} failed: {error}."),
    };
    let problem = match problem {
        UnknownIssuer | BadSignature => {
            let ca = upstream.terms.ca;
            format!("is not signed by a trusted CA. For a private CA, set {ca} to its PEM file")
        }
        NotValidForName | NotValidForNameContext { .. } => {
            format!("is not for the name {}. Use a name that it lists", upstream.host)
        }
        Expired | ExpiredContext { .. } => "has expired".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet".into(),
        // rustls passes this error on from a crate of its own, without a variant for it.
        Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
            "is marked as a CA, so this command cannot verify it. Issue it with CA:FALSE".into()
        }
        _ => format!("was refused: {problem}"),
    };
    format!("The certificate of {upstream} {problem}.")
}

/// For the reply to `initialize` of a server that did not accept `server/discover` either.
pub fn of_reply(upstream: &Upstream, reply: &Reply) -> String {
    let error = reply.response["error"]["message"].as_str();
    let token = upstream.terms.token;
    let meaning = match (reply.status, error) {
        (300..=399, _) => of_redirect(upstream, reply.location.as_deref().unwrap_or_default()),
        (401, _) if !upstream.has_credential() => {
            format!("it wants a credential. Put a token in {token}")
        }
        (401 | 403, _) if upstream.has_credential() => "it refused the token".into(),
        (403, _) => format!("it refused the request. If it wants a token, put one in {token}"),
        (421, _) => format!("it does not serve the host {}", upstream.authority),
        (429, _) => "it is limiting requests. Try again later".into(),
        (_, Some(message)) => format!(
            "it refused both server/discover and initialize, saying \"{}\"",
            upstream.printable(message)
        ),
        (500.., _) => "the server, or a proxy in front of it, is failing".into(),
        _ if upstream.path.trim_end_matches('/').ends_with("/sse") => {
            "it takes no MCP request, and gives no HTTP+SSE stream. Check the path; many use /mcp"
                .into()
        }
        _ if upstream.path == "/mcp" => "there is no MCP endpoint at /mcp. Check the path".into(),
        _ => {
            format!("there is no MCP endpoint at {}. Check the path; many use /mcp", upstream.path)
        }
    };
    format!("{upstream} answered {}: {meaning}.", reply.status)
}

fn of_redirect(upstream: &Upstream, location: &str) -> String {
    let target = upstream.printable(http::split_target(location).0);
    let is_path = target.starts_with('/') && !target.starts_with("//");
    let origin = if is_path { upstream.origin() } else { String::new() };
    let url = upstream.terms.url;
    format!("it redirects to {origin}{target}. If that is the MCP endpoint, use it as {url}")
}
