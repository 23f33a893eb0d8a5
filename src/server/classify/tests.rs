use super::Meaning::*;
use super::Sent::*;
use super::*;
use crate::protocol::json::Document;

fn reply(status: u16, body: &str) -> Reply {
    let document = Document::parse(body.as_bytes());
    let message = document.as_ref().ok().and_then(|own| Message::parse(own.root()).ok());
    Reply::new(status, body.as_bytes(), message)
}

fn error(id: &str, code: i32, message: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":"{message}"}}}}"#)
}

/// One response for each row of the table, in its order.
fn cases() -> Vec<(Sent, u16, String, Meaning)> {
    let text = String::from;
    let go_sdk = r#"method \"tools/call\" is invalid during session initialization"#;
    let rust_sdk = "Unexpected message, expect initialize request";
    let no_envelope = "params._meta lacks io.modelcontextprotocol/protocolVersion";
    vec![
        (Legacy, 400, error("1", -32022, "Unsupported protocol version"), RefusesEra),
        (InSession, 400, error("1", -32602, no_envelope), RefusesEra),
        (Modern, 400, error("null", -32022, "Unsupported protocol version"), Outcome),
        (
            Modern,
            400,
            error("null", -32000, "Bad Request: Unsupported protocol version"),
            RefusesEra,
        ),
        (Modern, 400, error("1", -32000, "Bad Request: Server not initialized"), RefusesEra),
        (Modern, 400, error("1", -32600, "Bad Request: Missing session ID"), MayBeRefusal),
        (ModernInDoubt, 400, text("Bad Request"), MayBeRefusal),
        (ModernInDoubt, 422, text(rust_sdk), RefusesEra),
        (ModernInDoubt, 401, error("null", -32000, "Unauthorized"), MayBeRefusal),
        (Legacy, 400, text("Bad Request: No valid session ID provided"), DemandsSession),
        (BeforeHandshake, 200, error("1", 0, go_sdk), DemandsSession),
        (BeforeHandshake, 422, text(rust_sdk), DemandsSession),
        (BeforeHandshake, 400, error("1", -32000, "Declined"), MayBeRefusal),
        (InSession, 404, error(r#""server-error""#, -32600, "Session not found"), NamesSession),
        (InSession, 404, text(r#"{"detail":"No such checkout session"}"#), NamesSession),
        (InSession, 503, error("1", -32001, "Session expired"), NamesSession),
        (InSession, 503, error("1", -32001, "Try again"), MayBeRefusal),
        (BeforeHandshake, 401, error("null", -32000, "Unauthorized"), MayBeRefusal),
        (InSession, 404, text(r#"{"detail":"No such order"}"#), MayBeRefusal),
        (InSession, 410, text(""), MayBeRefusal),
        (
            InSession,
            400,
            error("1", -32602, "No such session in the programme"),
            MayHaveLostSession,
        ),
        (InSession, 404, error("1", -32601, "Method not found"), Outcome),
        (InSession, 429, text("Slow down"), Outcome),
        (InSession, 500, text("Session not found"), MayHaveLostSession),
        (InSession, 200, error("1", -32603, "Unknown session"), MayHaveLostSession),
    ]
}

#[test]
fn each_row_decides_its_own_case() {
    let cases = cases();
    assert_eq!(cases.len(), TABLE.len());
    for (index, (sent, status, body, expected)) in cases.into_iter().enumerate() {
        let reply = reply(status, &body);
        assert_eq!(classify(sent, &reply), expected, "{sent:?} {status} {body}");
        let fits = |Row(forms, statuses, shape, words, _): &Row| {
            forms.contains(&sent)
                && statuses.contains(&status)
                && reply.content.is(*shape)
                && reply.has_any(words)
        };
        assert_eq!(TABLE.iter().position(fits), Some(index), "{sent:?} {status} {body}");
    }
}

#[test]
fn no_status_alone_shows_that_a_request_has_not_run() {
    let bodies = [String::new(), error("1", -32000, "Declined"), error("null", -32603, "Oops")];
    for sent in [Modern, ModernInDoubt, Legacy, BeforeHandshake, InSession] {
        for (status, body) in
            (100..600).flat_map(|status| bodies.iter().map(move |own| (status, own)))
        {
            let reply = reply(status, body);
            let meaning = classify(sent, &reply);
            assert!(!matches!(meaning, RefusesEra | DemandsSession), "{sent:?} {status} {body}");
            assert!(!is_from_other_replica(&reply), "{status} {body}");
        }
    }
}

#[test]
fn a_result_is_always_the_requests_outcome_at_a_success() {
    let result = r#"{"jsonrpc":"2.0","id":1,"result":{"text":"Server not initialized"}}"#;
    for sent in [Modern, ModernInDoubt, Legacy, BeforeHandshake, InSession] {
        assert_eq!(classify(sent, &reply(200, result)), Outcome);
    }
}

#[test]
fn only_a_first_call_waits_for_the_message_of_a_success() {
    let waiting = [Modern, ModernInDoubt, Legacy, BeforeHandshake, InSession]
        .map(|sent| needs_message(sent, 200));
    assert_eq!(waiting, [false, false, false, true, false]);
}

#[test]
fn refusals_are_alike_if_only_their_numbers_differ() {
    let print = |status, body| reply(status, body).fingerprint();
    assert_eq!(print(404, "Gone at 12:00:01"), print(404, "Gone at 12:00:02"));
    assert_ne!(print(404, "Gone"), print(410, "Gone"));
    assert_ne!(print(404, "No such order"), print(404, "No such session"));
}

#[test]
fn across_replicas_only_a_transports_own_phrase_counts() {
    assert!(is_from_other_replica(&reply(404, &error("1", -32001, "Session not found"))));
    assert!(is_from_other_replica(&reply(404, "session not found\n")));
    assert!(!is_from_other_replica(&reply(404, r#"{"detail":"Session not found"}"#)));
}

#[test]
fn a_clients_own_fault_does_not_show_that_discover_is_unknown() {
    for (status, code, expected) in [
        (200, -32601, true),
        (200, -32602, true),
        (404, -32601, true),
        (400, -32602, false),
        (200, -32603, false),
    ] {
        assert_eq!(is_unknown_discover(&reply(status, &error("1", code, "No"))), expected);
    }
}
