//! What the command makes of a file of servers, with no Envoy running.

use serde_json::{Value, json};
use support::sdk::{Server, ServerKind};
use support::{Call, LegacyServer, ModernServer, Upstream, free_port};

use crate::command::{assert_has, failure_of, mcp_bridge, output_of};
use crate::servers::url_of;
use crate::servers_file::ServersFile;

const URL: &str = "https://mcp.example.com/mcp";

#[test]
fn each_clients_spelling_sends_the_same_request() {
    let upstream = Upstream::start(ModernServer::new().handler());
    let claude_code = r#"{"mcpServers": {"a": {"type": "http", "url": "${BASE}/${UNSET:-v1}",
        "headers": {"X-Key": "k ${API_KEY:-other}"}}}}"#;
    let cursor = r#"{"mcpServers": {"a": {"url": "${env:BASE}${/}v1",
        "headers": {"x-key": " k ${env:API_KEY} "}}}}"#;
    let vs_code = "\u{feff}// Mine\r\n{\"inputs\": [{\"id\": \"api-key\"}], /* \"x\" */\r\n\
        \"servers\": {\"a\": {\"type\": \"HTTP\", \"url\": \"${env:BASE}/v1\", \"gallery\": true,\r\n\
        \"headers\": {\"X-KEY\": \"k ${input:api-key}\",},},},}\r\n";
    for text in [claude_code, cursor, vs_code] {
        let file = ServersFile::with_text(text);
        let variables = [("BASE", url_of(&upstream, "")), ("API_KEY", "${BASE}".into())];
        assert_has(&output_of(file.command("check").envs(variables)), "a modern-only server");
        for request in upstream.take_requests() {
            assert_eq!((&*request.path, request.header("x-key")), ("/v1", Some("k ${BASE}")));
        }
    }
}

#[test]
fn clients_get_the_gateways_urls_and_what_is_left_out_gets_a_line() {
    let file = ServersFile::with_text(
        r#"{"servers": {
        "my wiki/α": {"url": "http://wiki.example.com/sse?key=s3cret", "oauth": {}},
        "billing": {"url": "https://billing.example.com", "headers": {"x-key": "s3cret"}},
        "files": {"command": "npx", "env": {"KEY": "${UNSET}"}},
        "old": {"url": "${UNSET}", "disabled": true}}}"#,
    );
    let mut command = file.command("client-config");
    let output = command.env("PUBLIC_URL", "HTTPS://MCP.example.com:443/").output().unwrap();

    let expected = json!({"servers": {
        "my wiki/α": {"type": "sse", "url": "https://mcp.example.com/my%20wiki%2F%CE%B1/mcp"},
        "billing": {"type": "http", "url": "https://mcp.example.com/billing/mcp"},
    }});
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
    assert_eq!(
        String::from_utf8(output.stderr).unwrap(),
        "Ignored \"oauth\" in \"my wiki/α\": the gateway has no use for it.\n\
         Skipped \"files\": it starts a process, and the gateway serves only URLs.\n\
         Skipped \"old\": it is disabled.\n"
    );
}

#[test]
fn a_mistake_names_its_entry_and_repeats_no_value() {
    let with = |key: &str, value: Value| json!({"url": URL, key: value});
    let cases = [
        (json!("s3cret"), "must be an object"),
        (json!({"type": "http"}), "has no \"url\""),
        (json!({"url": "s3cret"}), "\"url\" must be a URL like"),
        (json!({"url": "https://me:s3cret@example.com"}), "cannot have a user name"),
        (with("type", json!("ws")), "must be \"http\" or \"sse\""),
        (with("headers", json!("s3cret")), "\"headers\" must be an object"),
        (with("headers", json!({"x-key": ["s3cret"]})), "must be a string"),
        (with("headers", json!({"x-key: s3cret": ""})), "not the name of a header"),
        (with("headers", json!({"x-key": "s3cret\r\nx-other: 1"})), "control character"),
        (with("headers", json!({"x-key": "s3cret".repeat(3000)})), "over 16384 bytes"),
        (with("headers", json!({"x-key": "s3cret", "X-Key": "1"})), "twice"),
        (with("headers", json!({"Mcp-Name": "s3cret"})), "cannot be set"),
        (with("headers", json!({"x-key": "${UNSET}"})), "variable UNSET is not set"),
        (with("headers", json!({"x-key": "${input:my-key}"})), "variable MY_KEY is not set"),
        (with("headers", json!({"x-key": "${command:s3cret}"})), "must be like ${NAME}"),
        (with("ca", json!("none.pem")), "Cannot read the CA file"),
        (with("clientKey", json!("key.pem")), "needs both"),
        (with("allowTools", json!(["read"])), "\"allowTools\" is not known"),
        (with("allowedTools", json!("read")), "must be a list"),
        (with("allowedTools", json!(["read_*"])), "takes whole names"),
        (with("settings", json!({"translate": "always"})), "settings.translate: unknown variant"),
        (with("settings", json!({"path": "/other"})), "cannot have path"),
        (
            json!({"url": URL, "allowedTools": [], "settings": {"policy_headers": false}}),
            "needs policy_headers",
        ),
    ];
    for (entry, expected) in cases {
        let file = ServersFile::new(&json!({"good": {"url": URL}, "bad": entry}));
        let message = failure_of(&mut file.command("config"));
        assert_has(&message, "the entry \"bad\": ");
        assert_has(&message, expected);
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[test]
fn a_mistake_in_the_whole_file_is_named() {
    let entry = json!({"url": URL});
    let cases = [
        (String::new(), "is empty"),
        ("{\n\"mcpServers\": {\"a\": s3cret}}".into(), "line 2"),
        ("[]".into(), "named \"mcpServers\" or \"servers\""),
        (format!(r#"{{"servers": {{"a": {entry}, "a": {entry}}}}}"#), "\"a\" is there twice"),
        (format!(r#"{{"servers": {{"a b": {entry}, "A_b": {entry}}}}}"#), "\"a b\" and \"A_b\""),
        (format!(r#"{{"servers": {{"..": {entry}}}}}"#), "cannot start with a dot"),
    ];
    for (text, expected) in cases {
        let message = failure_of(&mut ServersFile::with_text(&text).command("config"));
        assert_has(&message, expected);
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[test]
fn check_prints_one_table_and_fails_if_a_server_cannot_be_used() {
    let modern = Upstream::start(ModernServer::new().handler());
    let legacy = Upstream::start(LegacyServer::new().handler());
    let http_sse = Server::start(ServerKind::HttpSseTs);
    let unusual = Upstream::start(|call: Call| {
        call.sse().write("event: endpoint\ndata: rpc?id=1\n\n");
    });
    let file = ServersFile::new(&json!({
        "new": {"url": url_of(&modern, "/mcp")},
        "old": {"url": url_of(&legacy, "/mcp")},
        "oldest": {"url": format!("http://127.0.0.1:{}/sse", http_sse.port())},
        "unusual": {"url": url_of(&unusual, "/a/sse")},
        "down": {"url": format!("http://127.0.0.1:{}/mcp?key=s3cret", free_port())},
    }));

    let output = file.command("check").output().unwrap();

    let table = String::from_utf8(output.stdout).unwrap();
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "new /new/mcp a modern-only server bridged passed passed",
        "old /old/mcp a legacy server that keeps sessions passed passed bridged*",
        "oldest /oldest/mcp a legacy server on HTTP+SSE passed, on HTTP+SSE bridged bridged",
        "Set \"messagesPath\": \"/a/rpc\".",
        "down /down/mcp not usable",
        "nothing listens on port",
    ] {
        assert_has(&words, row);
    }
    assert!(!output.status.success() && !table.contains("s3cret"), "{table}");
}

#[test]
fn a_credential_is_not_lent_to_the_network_unasked() {
    let url = format!("http://127.0.0.1:{}/mcp", free_port());
    let outcome = |mut command: std::process::Command, permission: &str| {
        command.env("LISTEN", format!("0.0.0.0:{}", free_port()));
        command.env("ADMIN", format!("127.0.0.1:{}", free_port()));
        // With no Envoy to start, nothing ever serves that address.
        failure_of(command.env("ENVOY", "none").env("ALLOW_UNAUTHENTICATED", permission))
    };
    let entries =
        [json!({"url": url, "headers": {"x-key": "1"}}), json!({"url": format!("{url}?key=1")})];
    for entry in entries {
        let file = ServersFile::new(&json!({"a": entry}));
        assert_has(&outcome(file.command("run"), ""), "could use \"a\" with your credential");
        assert_has(&outcome(file.command("run"), "false"), "ALLOW_UNAUTHENTICATED=true");
        assert_has(&outcome(file.command("run"), "true"), "Cannot run none");
    }
    let mut with_token = mcp_bridge("run", &url);
    with_token.env("UPSTREAM_TOKEN", "1");
    assert_has(&outcome(with_token, ""), "with your credential");
    assert_has(&outcome(mcp_bridge("run", &url), ""), "Cannot run none");
}
