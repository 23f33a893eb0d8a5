//! A browser's CORS preflight. The server decides on the origin, but it cannot be expected to allow
//! headers and methods of the other era, which it never gets.

use crate::client::{Exchange, Watch};
use crate::policy::Passage;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::mirror;
use crate::runtime::stats::{Ending, Outcome};
use crate::server::{self, profile};

const REQUEST_METHOD: &str = "access-control-request-method";
const REQUEST_HEADERS: &str = "access-control-request-headers";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";
const ALLOW_METHODS: &str = "access-control-allow-methods";
const ALLOW_HEADERS: &str = "access-control-allow-headers";

pub fn is_preflight(request: &Headers) -> bool {
    request.get(http::METHOD) == Some(b"OPTIONS")
        && request.has(http::ORIGIN)
        && request.has(REQUEST_METHOD)
}

pub async fn serve(exchange: &Exchange) -> Ending {
    let headers = &exchange.request.headers;
    let is_modern = profile::is_known_modern(exchange);
    let asked = list(headers, REQUEST_HEADERS);
    let (own_headers, others): (Vec<&str>, Vec<&str>) = asked
        .iter()
        .map(String::as_str)
        .partition(|name| is_of_one_era(&name.to_ascii_lowercase()));
    // In front of any other server, a GET or a DELETE would reach it as it came.
    let own_method = ["GET", "DELETE"]
        .into_iter()
        .find(|method| is_modern && headers.get(REQUEST_METHOD) == Some(method.as_bytes()));
    let mut edits = Vec::new();
    if !own_headers.is_empty() {
        edits.push((REQUEST_HEADERS.into(), (!others.is_empty()).then(|| others.join(",").into())));
    }
    edits.extend(own_method.map(|_| http::set(REQUEST_METHOD, "POST")));
    let request = exchange.gate(Passage::NO_MESSAGE).check(None)?.untranslated(None);
    if edits.is_empty() {
        exchange.forward(request, Watch::Nothing);
        return Ok(Outcome::Passed);
    }
    let response = server::send_on_route(exchange, request.with(edits), None).await?;
    if response.is_success() && response.head.has(ALLOW_ORIGIN) {
        let edits = [
            also_allowing(&response.head, ALLOW_HEADERS, &own_headers),
            also_allowing(&response.head, ALLOW_METHODS, own_method.as_slice()),
        ];
        exchange.responder.edit_head(edits.into_iter().flatten().collect());
    }
    exchange.responder.release(Outcome::Passed)
}

/// Servers from before 2025-06-18 do not know the version header either.
fn is_of_one_era(header: &str) -> bool {
    http::is_token(header)
        && (mirror::is_mirror(header)
            || [http::SESSION_ID, http::LAST_EVENT_ID, http::PROTOCOL_VERSION].contains(&header))
}

fn list(headers: &Headers, name: &str) -> Vec<String> {
    let items = headers.all(name).flat_map(|value| value.split(|&byte| byte == b','));
    items
        .map(<[u8]>::trim_ascii)
        .filter(|item| !item.is_empty())
        .map(|item| String::from_utf8_lossy(item).into_owned())
        .collect()
}

/// The edit that adds `wanted` to one of the server's lists. `None` if that has them all.
fn also_allowing(head: &Headers, name: &'static str, wanted: &[&str]) -> Option<HeaderEdit> {
    let allowed = list(head, name);
    let is_missing = |item: &&str| !allowed.iter().any(|own| own.eq_ignore_ascii_case(item));
    let mut missing = wanted.iter().copied().filter(is_missing).peekable();
    missing.peek()?;
    let all: Vec<&str> = allowed.iter().map(String::as_str).chain(missing).collect();
    Some(http::set(name, all.join(", ")))
}
