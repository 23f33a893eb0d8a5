//! The calls that an exchange makes for one message. Each flow returns the size of its output.

use std::hint::black_box;
use std::sync::LazyLock;

use mcp_bridge::protocol::annotations::{Annotation, ArgumentType};
use mcp_bridge::protocol::json::{Json, Pieces};
use mcp_bridge::protocol::jsonrpc::{Message, Request, Response};
use mcp_bridge::protocol::listen::Filter;
use mcp_bridge::protocol::meta;
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::mirror::Mirror;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::translate::declaration::{Declaration, Inputs};
use mcp_bridge::translate::envelope::{self, Envelope, Received};
use mcp_bridge::translate::{handshake, input, to_legacy, to_modern, tools};

/// Half are arguments, and half are inside the argument `deep`.
static ANNOTATIONS: LazyLock<Vec<Annotation>> = LazyLock::new(|| {
    let annotation = |number: usize| Annotation {
        name: format!("h{number}"),
        path: ["deep".to_owned(), format!("p{number}")][number % 2..].to_vec(),
        argument_type: ArgumentType::Any,
    };
    (0..64).map(annotation).collect()
});

fn request(root: Json<'_>) -> Request<'_> {
    black_box(Message::parse(root).is_ok());
    let Ok(Message::Request(request)) = Message::parse(root) else { panic!("not a request") };
    black_box(request.meta(meta::PROTOCOL_VERSION));
    request
}

fn response(root: Json<'_>) -> Response<'_> {
    let Ok(Message::Response(response)) = Message::parse(root) else { panic!("not a response") };
    black_box(response.answers("1"));
    response
}

fn mirror(request: &Request<'_>) {
    let mut mirror = Mirror::of(request).unwrap();
    mirror.add_params(request, &ANNOTATIONS).unwrap();
    black_box(mirror);
}

pub fn legacy_call(root: Json<'_>) -> usize {
    let request = request(root);
    mirror(&request);
    Envelope::new(&Declaration::default(), false, None).wrap(&request).unwrap().len()
}

pub fn modern_call(root: Json<'_>) -> usize {
    let request = request(root);
    let Received { client_info, capabilities, .. } = Received::of(&request).unwrap();
    mirror(&request);
    black_box(Declaration::new(client_info, Some(capabilities), 4096));
    black_box([request.meta(meta::PROGRESS_TOKEN), request.meta(meta::PROGRESS_TOKEN)]);
    envelope::unwrap(&request, "2").len()
}

pub fn initialize(root: Json<'_>) -> usize {
    let request = request(root);
    black_box(handshake::negotiate(&request).unwrap());
    black_box(handshake::negotiate(&request).unwrap());
    let (info, capabilities) = (request.param("clientInfo"), request.param("capabilities"));
    Declaration::new(info, capabilities, 4096).capabilities(true).len()
}

pub fn listen(root: Json<'_>) -> usize {
    let request = request(root);
    black_box(Filter::of(&request, 0));
    Filter::of(&request, 100).unwrap().uris.len()
}

pub fn subscribe(root: Json<'_>) -> usize {
    let envelope = Envelope::new(&Declaration::default(), false, None);
    envelope.wrap_as(&request(root), Method::Listen, Pieces::default()).len()
}

pub fn batch(root: Json<'_>) -> usize {
    root.items().for_each(|message| drop(black_box(Message::parse(message).unwrap())));
    0
}

fn for_legacy(root: Json<'_>, method: Method) -> usize {
    let response = response(root);
    if let Ok(result) = response.outcome {
        black_box((to_legacy::requires_input(result), result.get("nextCursor")));
    }
    let revision = Revision::parse_legacy("2024-11-05").unwrap();
    let call = to_legacy::Call { id: "2", method, revision, wraps_output: false };
    to_legacy::response_and_tools(&response, call).0.len()
}

pub fn result_for_legacy(root: Json<'_>) -> usize {
    for_legacy(root, Method::CallTool)
}

pub fn resource_for_legacy(root: Json<'_>) -> usize {
    for_legacy(root, Method::ReadResource)
}

pub fn list_for_legacy(root: Json<'_>) -> usize {
    for_legacy(root, Method::ListTools)
}

pub fn list_for_modern(root: Json<'_>) -> usize {
    let response = response(root);
    let result = response.outcome.unwrap();
    black_box((tools::facts(result), result.get("nextCursor"), result.get(meta::CACHE_SCOPE)));
    let call = to_modern::Call { id: "2", method: Method::ListTools, server_info: "{}" };
    to_modern::response(&response, call).len()
}

pub fn discovery(root: Json<'_>) -> usize {
    let response = response(root);
    black_box(handshake::Discovery::of(&response));
    let (result, client) = (response.outcome.unwrap(), Declaration::default());
    let offers = handshake::offers(result);
    handshake::initialize_result(result, Revision::NEWEST_LEGACY, &client, offers).len()
}

pub fn question(root: Json<'_>) -> usize {
    let inputs = Inputs {
        roots: true,
        sampling: Some(Default::default()),
        elicitation: Some(Default::default()),
    };
    let client = input::Client { revision: Revision::parse_legacy("2025-06-18").unwrap(), inputs };
    input::question(root, "2", client).unwrap().len()
}
