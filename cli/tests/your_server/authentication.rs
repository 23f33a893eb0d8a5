//! The gateway as an edge: JWTs, and TLS on the listener.

use std::fs;
use std::process::Command;

use serde_json::json;
use support::sdk::{self, ConnectOptions, Era, Release, Server, ServerKind, text_of};
use support::{LegacyServer, ModernServer, Upstream, free_port, rpc};

use crate::authorization_server::AuthorizationServer;
use crate::command::{BINARY, Gateway, assert_has, failure_of, isolated, mcp_bridge};
use crate::reload::under_load;
use crate::servers::url_of;
use crate::servers_file::ServersFile;
use crate::tls::Ca;

const PUBLIC_URL: &str = "https://mcp.example.com";

#[test]
fn only_a_token_for_that_server_opens_it_and_no_server_sees_the_token() {
    let (issuer, other_issuer) = (AuthorizationServer::start(), AuthorizationServer::start());
    let upstream = Upstream::start(LegacyServer::new().handler());
    let entry = json!({"url": url_of(&upstream, "/"), "forwardAuthorization": true, "settings": {"sse_path": "/sse"}});
    let file = ServersFile::new(&json!({"a b": entry, "c": entry}));
    let mut command = file.command("run");
    command.env("JWT_ISSUER", issuer.issuer()).env("JWT_AUDIENCE", "api://all");
    let gateway = Gateway::start(command.env("PUBLIC_URL", PUBLIC_URL));
    let (resource, document) =
        (format!("{PUBLIC_URL}/a%20b/mcp"), "/.well-known/oauth-protected-resource/a%20b/mcp");
    let client = gateway.client_of("a%20b");

    let metadata = client.at(document).request("GET").send();
    assert_eq!(metadata.header("content-type"), Some("application/json"));
    assert_eq!(metadata.json()["resource"], resource);
    assert_eq!(metadata.json()["authorization_servers"], json!([issuer.issuer()]));

    let location = format!("resource_metadata=\"{PUBLIC_URL}{document}\"");
    let initialize = rpc::initialize("2025-11-25", json!({}));
    for request in [client.post(&initialize), client.get(), client.request("DELETE")] {
        let response = request.send();
        assert_eq!(
            (response.status, response.headers.all("www-authenticate")),
            (401, vec![&*format!("Bearer {location}")])
        );
    }
    for refused in [
        "Bearer made.up.token".to_owned(),
        issuer.bearer(&format!("{PUBLIC_URL}/c/mcp"), json!({})),
        issuer.bearer(&resource, json!({"aud": null})),
        issuer.bearer(&resource, json!({"exp": 1})),
        issuer.bearer(&resource, json!({"exp": null})),
        issuer.bearer(&resource, json!({"iss": other_issuer.issuer()})),
        other_issuer.bearer(&resource, json!({"iss": issuer.issuer()})),
    ] {
        let response = client.post(&initialize).header("authorization", &refused).send();
        let challenge = format!("Bearer error=\"invalid_token\", {location}");
        assert_eq!(
            (response.status, response.header("www-authenticate")),
            (401, Some(&*challenge)),
            "{refused}"
        );
    }
    // The bridge takes these for the server's paths, and would answer or move the request.
    for path in ["/C/mcp", "/c/mcp//", "/C/sse", "/c/sse/"] {
        let ping = client.at(path).post(rpc::request(1, "ping", json!({})));
        for request in [client.at(path).get(), ping.header("mcp-session-id", "mcpb")] {
            let response = request.send();
            assert_eq!(
                (response.status, &*response.text()),
                (404, "The MCP endpoint is /<name>/mcp.\n"),
                "{path}"
            );
        }
    }
    assert_eq!(upstream.kinds(), [""; 0]);

    let session_of = |bearer: String| {
        let call = rpc::tool_call(1, "echo", json!({}));
        client.with_header("authorization", bearer).post_modern(call).send().result();
        upstream.last("tools/call").header("mcp-session-id").unwrap().to_owned()
    };
    let first = session_of(issuer.bearer(&resource, json!({})));
    assert_eq!(
        first,
        session_of(issuer.bearer("api://all", json!({})).replace("Bearer", "bearer"))
    );
    assert_ne!(first, session_of(issuer.bearer(&resource, json!({"sub": "another"}))));
    for request in upstream.requests() {
        assert_eq!(request.header("authorization"), None, "{}", request.kind());
    }
}

#[test]
fn a_mistake_in_the_options_of_an_edge_is_named() {
    let (ca, not_an_issuer) = (Ca::new("CA"), Upstream::start(ModernServer::new().handler()));
    let file = ServersFile::new(&json!({}));
    let [certificate, _] = ca.issue("localhost");
    let [_, other_key] = ca.issue("localhost");
    let [certificate, key] = [("cert.pem", certificate), ("key.pem", other_key)]
        .map(|(name, text)| file.write(name, &text).display().to_string());
    let (issuer, down) = (url_of(&not_an_issuer, ""), format!("http://127.0.0.1:{}", free_port()));
    let cases: [(&[(&str, &str)], &str); 8] = [
        (&[("TLS_CERT", &certificate)], "--tls-key"),
        (&[("TLS_CERT", &certificate), ("TLS_KEY", &key)], "is not that of the certificate"),
        (&[("TLS_CERT", &certificate), ("TLS_KEY", &certificate)], "holds no PEM private key"),
        (&[("PUBLIC_URL", "https://mcp.example.com/mcp")], "with no path"),
        (&[("JWT_ISSUER", &issuer), ("LISTEN", "0.0.0.0:443")], "Set PUBLIC_URL"),
        (&[("JWT_ISSUER", &issuer)], "Name its keys in JWT_KEYS"),
        (&[("JWT_ISSUER", &issuer), ("JWT_KEYS", &key)], "holds no JSON Web Key Set"),
        (&[("JWT_ISSUER", &down)], "nothing listens"),
    ];
    for (variables, expected) in cases {
        assert_has(&failure_of(file.command("config").envs(variables.iter().copied())), expected);
    }
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn a_renewed_certificate_is_served_without_a_restart() {
    let (old_ca, new_ca, folder) = (Ca::new("Old"), Ca::new("New"), ServersFile::new(&json!({})));
    let [certificate, key] = old_ca.issue("localhost");
    let (certificate_file, key_file) =
        (folder.write("cert.pem", &certificate), folder.write("key.pem", &key));
    let upstream = Upstream::start(ModernServer::new().handler());
    let mut command = mcp_bridge("run", &url_of(&upstream, "/"));
    let gateway =
        Gateway::start(command.env("TLS_CERT", &certificate_file).env("TLS_KEY", &key_file));
    assert!(old_ca.has_certified(gateway.port) && !new_ca.has_certified(gateway.port));

    let [certificate, key] = new_ca.issue("localhost");
    let outcome = gateway.reload_after(|| fs::write(&certificate_file, certificate).unwrap());
    assert_has(&outcome, "is not that of the certificate");
    assert!(old_ca.has_certified(gateway.port));
    gateway.reload_after(|| fs::write(&key_file, key).unwrap());
    assert!(new_ca.has_certified(gateway.port));

    // Only Envoy knows that it cannot serve with such a key.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let certificate = crate::tls::certificate_for("localhost").self_signed(&key).unwrap();
    let outcome = gateway.reload_after(|| {
        fs::write(&certificate_file, certificate.pem()).unwrap();
        fs::write(&key_file, key.serialize_pem()).unwrap();
    });
    assert_has(&outcome, "Envoy refused its new certificate");
    assert!(new_ca.has_certified(gateway.port));
}

#[test]
#[ignore = "slow; `make test-command` runs it"]
fn real_clients_sign_in_to_six_real_servers_and_a_seventh_is_added() {
    assert_serves_an_edge(isolated(BINARY));
}

/// `command` is `mcp-bridge`, however it was installed.
pub fn assert_serves_an_edge(mut command: Command) {
    let kinds = [
        ("modern-ts", ServerKind::RecordingTs(Era::ModernOnly)),
        ("dual-ts", ServerKind::RecordingTs(Era::Dual)),
        ("dual-py", ServerKind::RecordingPy(Era::Dual)),
        ("legacy-ts", ServerKind::RecordingTs(Era::Legacy)),
        ("legacy-py", ServerKind::RecordingPy(Era::LegacyStateless)),
    ];
    let running = kinds.map(|(name, kind)| (name, Server::start(kind)));
    let (http_sse, seventh) = (
        Server::start(ServerKind::HttpSseTs),
        Server::start(ServerKind::RecordingPy(Era::ModernOnly)),
    );
    let mut servers = json!({"wiki": {"type": "sse", "url": format!("http://127.0.0.1:{}/sse", http_sse.port())}});
    for (name, server) in &running {
        servers[name] = json!({"url": server.url(), "headers": {"Authorization": "Bearer ${KEY}"}});
    }
    let (file, ca, issuer) =
        (ServersFile::new(&servers), Ca::new("CA"), AuthorizationServer::start());
    let [certificate, key] = ca.issue("127.0.0.1");
    file.write("cert.pem", &certificate);
    file.write("key.pem", &key);
    command.current_dir(&file.folder).env("KEY", "s3cret");
    command.args([
        "run",
        "--servers",
        "mcp.json",
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
    ]);
    let gateway = Gateway::start(command.args([
        "--jwt-issuer",
        &issuer.issuer(),
        "--modern-only-clients",
        "driver-ts",
    ]));

    let options = |name: &str| {
        ConnectOptions::new(&format!("https://127.0.0.1:{}/{name}/mcp", gateway.port)).oauth()
    };
    let assert_calls = |client: &mut sdk::Client| {
        assert_eq!(text_of(&client.call_tool("read_records", json!({}))), "read_records");
    };
    let connect = |release: Release, options: ConnectOptions| {
        let mut client = sdk::Client::trusting(release, Some(ca.file()));
        client
            .connect_anew(&options)
            .unwrap_or_else(|error| panic!("{release}, {options:?}: {error:?}"));
        assert_calls(&mut client);
        client
    };
    let releases =
        [Release::Ts("1.32.3"), Release::Py("1.30.0"), Release::Ts("2.6.0"), Release::Py("2.4.1")];
    let mut clients = Vec::new();
    for release in releases {
        clients.extend(running.iter().map(|(name, _)| connect(release, options(name))));
        clients.push(connect(release, options("wiki").http_sse().dual_era()));
    }

    let call_each = || clients.iter_mut().for_each(assert_calls);
    under_load(call_each, || {
        servers["seventh"] = json!({"url": seventh.url()});
        assert_has(&gateway.reload_after(|| file.save_by_rename(&servers)), "Reloaded");
        for release in releases {
            connect(release, options("seventh"));
        }
    });
}
