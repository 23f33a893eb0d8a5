//! The body of a POST, and the one request in it that the headers speak for.

use mcp_bridge::protocol::batch::Batch;
use mcp_bridge::protocol::jsonrpc::Message;

use crate::support::{json, message};

const CALL: &str = r#""id":1,"method":"tools/call""#;
const CALL_WITHOUT_ID: &str = r#""method":"tools/call""#;
const NOTIFICATION: &str = r#""method":"notifications/initialized""#;
const NOTIFICATION_WITH_ID: &str = r#""id":2,"method":"notifications/initialized""#;
const RESPONSE: &str = r#""id":3,"result":{}"#;

fn array(messages: &[&str]) -> Result<Batch<'static>, i32> {
    let items: Vec<_> = messages.iter().map(|members| message(members)).collect();
    Batch::parse(json(&format!("[{}]", items.join(",")))).map_err(|error| error.code)
}

fn method(batch: &Batch<'_>) -> Option<String> {
    batch.request.as_ref().map(|request| request.method_name.to_string())
}

fn texts(batch: &Batch<'_>) -> Vec<String> {
    let text = |message| match message {
        Message::Request(request) => request.json.raw().to_owned(),
        Message::Response(response) => response.json.raw().to_owned(),
    };
    batch.messages().map(text).collect()
}

#[test]
fn the_headers_speak_for_a_single_message_unless_it_is_a_response() {
    for (members, expected) in [
        (CALL, Some("tools/call")),
        (NOTIFICATION, Some("notifications/initialized")),
        (RESPONSE, None),
    ] {
        let batch = Batch::parse(json(&message(members))).unwrap();
        assert_eq!((method(&batch).as_deref(), batch.len, batch.is_array()), (expected, 1, false));
        assert_eq!(texts(&batch), [message(members)]);
    }
}

#[test]
fn the_headers_speak_for_the_one_request_of_an_array() {
    for (messages, expected) in [
        (&[NOTIFICATION, CALL, RESPONSE][..], Some("tools/call")),
        (&[CALL_WITHOUT_ID, NOTIFICATION], Some("tools/call")),
        (&[NOTIFICATION, NOTIFICATION, RESPONSE], None),
    ] {
        let batch = array(messages).unwrap();
        assert_eq!(method(&batch).as_deref(), expected, "{messages:?}");
        assert_eq!((batch.len, batch.is_array()), (messages.len(), true));
        assert_eq!(texts(&batch), messages.iter().map(|each| message(each)).collect::<Vec<_>>());
    }
}

#[test]
fn a_second_request_or_an_invalid_message_is_refused() {
    for second in [CALL, CALL_WITHOUT_ID, NOTIFICATION_WITH_ID, r#""method":1"#] {
        assert_eq!(array(&[CALL, second]).err(), Some(-32600), "{second}");
    }
    assert_eq!(Batch::parse(json("1")).err().map(|error| error.code), Some(-32600));
}

#[test]
fn an_array_holds_at_most_100_messages() {
    assert_eq!(array(&[NOTIFICATION; 100]).map(|batch| batch.len), Ok(100));
    assert_eq!(array(&[NOTIFICATION; 101]).err(), Some(-32600));
}
