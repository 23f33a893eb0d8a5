//! A 2026-07-28 server that answers from prepared text and keeps no history. At one path it is legacy.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread;

use memchr::memmem;
use serde_json::Value;
use support::rpc::MODERN;

use crate::{Message, payloads};

/// The members that the server looks for stand this close to the start or the end of a body.
const EDGE_BYTES: usize = 512;

/// There it speaks 2025-11-25, and wants a session.
pub const LEGACY_PATH: &str = "/legacy/mcp";

/// What the endpoint at one path answers.
pub struct Results {
    call: String,
    list: String,
    changing_digits: Option<Range<usize>>,
    lists_sent: AtomicU64,
}

impl Results {
    /// The legacy forms of the results of `tools/call` and `tools/list`.
    pub fn new(call: Value, list: Value) -> Self {
        let list = payloads::modern(payloads::cacheable(list)).to_string();
        Self {
            call: payloads::modern(call).to_string(),
            changing_digits: payloads::changing_digits(list.as_bytes()),
            list,
            lists_sent: AtomicU64::new(0),
        }
    }

    fn next_list(&self) -> Cow<'_, str> {
        let mut list = Cow::from(&self.list);
        if let Some(digits) = self.changing_digits.clone() {
            let (number, width) = (self.lists_sent.fetch_add(1, Relaxed), digits.len());
            list.to_mut().replace_range(digits, &format!("{number:0width$}"));
        }
        list
    }
}

pub struct CannedServer {
    port: u16,
    state: Arc<State>,
}

struct State {
    results: HashMap<String, Results>,
    requests: AtomicU64,
    modern_requests: AtomicU64,
}

impl CannedServer {
    /// `results` are keyed by path.
    pub fn start(results: impl IntoIterator<Item = (String, Results)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(State {
            results: results.into_iter().collect(),
            requests: AtomicU64::new(0),
            modern_requests: AtomicU64::new(0),
        });
        let shared = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || state.serve(&socket));
            }
        });
        Self { port, state }
    }

    /// A server at `/mcp` with ten tools and a one-line result.
    pub fn with_small_results() -> Self {
        let results = Results::new(payloads::small_result(), payloads::tool_list(10));
        Self::start([("/mcp".to_owned(), results)])
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Since the last call: the number of requests, and of those with modern headers and envelope.
    pub fn take_counts(&self) -> (u64, u64) {
        (self.state.requests.swap(0, Relaxed), self.state.modern_requests.swap(0, Relaxed))
    }
}

const PROBE_ID: &[u8] = br#""mcp-bridge-probe""#;

impl State {
    fn serve(&self, socket: &TcpStream) -> io::Result<()> {
        static DISCOVERY: LazyLock<String> = LazyLock::new(|| payloads::discovery().to_string());
        socket.set_nodelay(true)?;
        let (mut reader, mut writer) = (BufReader::new(socket), BufWriter::new(socket));
        let mut request = Message::default();
        loop {
            request.read(&mut reader)?;
            let is_legacy_server = request.path_or_status() == LEGACY_PATH;
            // The bridge probes a legacy server again each minute.
            if !is_legacy_server || member(&request.body, br#""id":"#) != Some(PROBE_ID) {
                self.requests.fetch_add(1, Relaxed);
                self.modern_requests.fetch_add(is_modern(&request).into(), Relaxed);
            }
            if is_legacy_server {
                writer.write_all(legacy_response(&request).as_bytes())?;
                writer.flush()?;
                continue;
            }
            let results = &self.results[request.path_or_status()];
            let result = match member(&request.body, br#""method":"#) {
                Some(br#""server/discover""#) => Cow::from(&*DISCOVERY),
                Some(br#""tools/list""#) => results.next_list(),
                _ => Cow::from(&results.call),
            };
            let id = member(&request.body, br#""id":"#).unwrap_or(b"null");
            let parts =
                [br#"{"jsonrpc":"2.0","id":"#, id, br#","result":"#, result.as_bytes(), b"}"];
            let length: usize = parts.iter().map(|part| part.len()).sum();
            writer.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n")?;
            write!(writer, "content-length: {length}\r\n\r\n")?;
            parts.iter().try_for_each(|part| writer.write_all(part))?;
            writer.flush()?;
        }
    }
}

fn legacy_response(request: &Message) -> String {
    static CALL: LazyLock<String> = LazyLock::new(|| payloads::small_result().to_string());
    let id = member(&request.body, br#""id":"#).map(String::from_utf8_lossy);
    let result = |result: &str| {
        (
            "200 OK",
            format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.as_deref().unwrap()),
        )
    };
    let (status, body) = match member(&request.body, br#""method":"#) {
        None => ("405 Method Not Allowed", String::new()),
        Some(br#""initialize""#) => {
            result(r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}"#)
        }
        _ if request.header("mcp-session-id").is_none() => {
            ("400 Bad Request", "Bad Request: Server not initialized".to_owned())
        }
        _ if id.is_none() => ("202 Accepted", String::new()),
        Some(br#""tools/list""#) => result(&payloads::tool_list(10).to_string()),
        _ => result(&CALL),
    };
    let head = "content-type: application/json\r\nmcp-session-id: bench";
    format!("HTTP/1.1 {status}\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// The text of a scalar member near the start of `body`.
fn member<'a>(body: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    let start = &body[..body.len().min(EDGE_BYTES)];
    let value = &start[memmem::find(start, key)? + key.len()..];
    value.split(|byte| matches!(byte, b',' | b'}')).next()
}

fn is_modern(request: &Message) -> bool {
    let body = &request.body;
    let edges = [body.chunks(EDGE_BYTES).next(), body.rchunks(EDGE_BYTES).next()];
    let has_envelope = |edge| memmem::find(edge, b"modelcontextprotocol/protocolVersion").is_some();
    request.header("mcp-protocol-version") == Some(MODERN)
        && request.header("mcp-method").is_some()
        && request.header("mcp-session-id").is_none()
        && edges.into_iter().flatten().any(has_envelope)
}
