//! The sentence and the exit status of `check` for a server that cannot be used.

use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, IsCa, date_time_ymd};
use serde_json::json;
use support::sdk::Era;
use support::{Call, ModernServer, Upstream, free_port};

use crate::command::{assert_has, failure_of, file_with, mcp_bridge, output_of};
use crate::servers::{Scheme, SdkServer, url_of};
use crate::tls::{Ca, TlsPort, certificate_for};

fn check(url: &str) -> Command {
    mcp_bridge("check", url)
}

/// What follows the URL in the sentence on a server that handles every request so.
fn sentence_for(path: &str, handler: impl Fn(Call) + Send + Sync + 'static) -> String {
    let upstream = Upstream::start(handler);
    let url = url_of(&upstream, path);
    let sentence = failure_of(&mut check(&url));
    sentence.strip_prefix(&url).expect(&sentence).trim_start().to_owned()
}

#[test]
fn an_unreachable_server() {
    let port = free_port();
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://127.0.0.1:{port}/mcp");
        let expected = format!("Cannot reach {url}: nothing listens on port {port} of 127.0.0.1.");
        assert_eq!(failure_of(&mut check(&url)), expected);
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn a_server_that_never_answers() {
    let probe_refused = |call: Call| match call.kind() {
        "server/discover" => call.reply(400, ""),
        _ => call.hold(),
    };
    assert_eq!(sentence_for("/mcp", probe_refused), "did not answer within 10 seconds.");
}

#[test]
fn a_bad_certificate() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let (ca, other_ca) = (Ca::new("Private CA"), Ca::new("Other CA"));
    let changed = |change: fn(&mut CertificateParams)| {
        let mut certificate = certificate_for("localhost");
        change(&mut certificate);
        certificate
    };
    let untrusted =
        "is not signed by a trusted CA. For a private CA, set UPSTREAM_CA to its PEM file";
    let cases = [
        (certificate_for("localhost"), None, untrusted),
        (certificate_for("localhost"), Some(&other_ca), untrusted),
        (
            certificate_for("other.test"),
            Some(&ca),
            "is not for the name localhost. Use a name that it lists",
        ),
        (changed(|own| own.not_after = date_time_ymd(2020, 1, 1)), Some(&ca), "has expired"),
        (changed(|own| own.not_before = date_time_ymd(3000, 1, 1)), Some(&ca), "is not valid yet"),
        (
            changed(|own| own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained)),
            Some(&ca),
            "is marked as a CA, so this command cannot verify it. Issue it with CA:FALSE",
        ),
    ];
    for (certificate, trusted, problem) in cases {
        let tls = TlsPort::start(&ca, certificate, upstream.port());
        let url = format!("https://localhost:{}/mcp", tls.port);
        let sentence = failure_of(check(&url).envs(trusted.map(|ca| ("UPSTREAM_CA", ca.file()))));
        assert_eq!(sentence, format!("The certificate of {url} {problem}."));
    }
    assert_eq!(upstream.kinds(), [""; 0]);
}

#[test]
fn without_a_private_ca_the_systems_file_is_trusted() {
    let (upstream, ca) = (Upstream::start(ModernServer::new().handler()), Ca::new("System CA"));
    let tls = TlsPort::start(&ca, certificate_for("localhost"), upstream.port());
    let url = format!("https://localhost:{}/mcp", tls.port);
    assert_has(&output_of(check(&url).env("SSL_CERT_FILE", ca.file())), "is a modern-only server");
}

#[test]
fn a_wrong_path_or_scheme() {
    let server = SdkServer::start(Era::ModernOnly, "/api/v1");
    let (plain, secure) = (server.authority(Scheme::Http), server.authority(Scheme::Https));
    let no_endpoint = "answered 404: there is no MCP endpoint at";
    let cases = [
        (format!("http://{plain}/mcp"), format!("{no_endpoint} /mcp. Check the path.")),
        (format!("http://{plain}/"), format!("{no_endpoint} /. Check the path; many use /mcp.")),
        (
            format!("https://{plain}/api/v1"),
            "did not answer in TLS. If that port is plain, use http://.".to_owned(),
        ),
        (
            format!("http://{secure}/api/v1"),
            "did not answer in HTTP. If that port speaks TLS, use https://.".to_owned(),
        ),
    ];
    for (url, expected) in cases {
        assert_eq!(failure_of(&mut check(&url)), format!("{url} {expected}"));
    }
}

#[test]
fn a_refusal_in_http() {
    let cases = [
        ("/mcp", 401, "it wants a credential. Put a token in UPSTREAM_TOKEN."),
        ("/mcp", 403, "it refused the request. If it wants a token, put one in UPSTREAM_TOKEN."),
        ("/mcp", 421, "it does not serve the host 127.0.0.1:"),
        ("/mcp", 429, "it is limiting requests."),
        ("/mcp", 502, "the server, or a proxy in front of it, is failing."),
        ("/docs", 200, "there is no MCP endpoint at /docs."),
        ("/sse", 405, "it takes no MCP request, and gives no HTTP+SSE stream"),
    ];
    for (path, status, meaning) in cases {
        let sentence = sentence_for(path, move |call| call.reply(status, "<html></html>"));
        assert_has(&sentence, &format!("answered {status}: {meaning}"));
    }
}

#[test]
fn a_refused_token() {
    let upstream = Upstream::start(|call: Call| call.reply(401, ""));
    let url = url_of(&upstream, "/mcp");
    let sentence = failure_of(check(&url).env("UPSTREAM_TOKEN", "stale"));
    assert_eq!(sentence, format!("{url} answered 401: it refused the token."));
}

#[test]
fn a_redirect_is_named_and_not_followed() {
    let upstream =
        Upstream::start(|call: Call| call.with_header("location", "/mcp/").reply(307, ""));
    let url = url_of(&upstream, "/mcp");
    assert_has(&failure_of(&mut check(&url)), &format!("answered 307: it redirects to {url}/. "));
    assert!(upstream.requests().iter().all(|request| request.path == "/mcp"));
}

#[test]
fn a_server_of_a_later_revision() {
    let error = json!({"code": -32022, "message": "No", "data": {"supported": ["2099-01-01"]}});
    let sentence = sentence_for("/mcp", move |call| call.reply_error(400, error.clone()));
    assert_eq!(sentence, "has no revision in common with the bridge: it speaks 2099-01-01.");
}

#[test]
fn a_servers_own_words_lose_the_token_and_control_characters() {
    let upstream = Upstream::start(|call: Call| call.error(400, -32600, "Bad\u{1b}key s3cret"));
    let sentence = failure_of(check(&url_of(&upstream, "/mcp")).env("UPSTREAM_TOKEN", "s3cret"));
    assert_has(
        &sentence,
        "refused both server/discover and initialize, saying \"Bad key <token>\".",
    );
}

#[test]
fn a_bad_url_is_not_repeated() {
    let address = format!("127.0.0.1:{}", free_port());
    let cases = [
        (format!("{address}/s3cret"), "must be a URL like"),
        (format!("ftp://{address}/s3cret"), "must be a URL like"),
        ("http://127.0.0.1:99999/s3cret".to_owned(), "must be a URL like"),
        (format!("http://user:s3cret@{address}/mcp"), "cannot have a user name"),
    ];
    for (url, expected) in cases {
        // `config` reads the URL in the same way, and connects to nothing.
        let sentence = failure_of(&mut mcp_bridge("config", &url));
        assert_has(&sentence, expected);
        assert!(!sentence.contains("s3cret"), "{sentence}");
    }
}

#[test]
fn a_bad_ca_or_token() {
    let url = format!("https://127.0.0.1:{}/mcp", free_port());
    let two_words = file_with("Bearer s3cret\n");
    let missing = two_words.path().with_extension("missing");
    let cases = [
        ("UPSTREAM_CA", two_words.path(), "holds no PEM certificate."),
        ("UPSTREAM_CA", &missing, "Cannot read the CA file"),
        ("UPSTREAM_TOKEN_FILE", two_words.path(), "The token must be one word"),
        ("UPSTREAM_TOKEN_FILE", &missing, "Cannot read the token file"),
    ];
    for (variable, file, expected) in cases {
        assert_has(&failure_of(check(&url).env(variable, file)), expected);
    }
}
