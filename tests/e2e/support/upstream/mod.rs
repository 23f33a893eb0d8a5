//! A scripted HTTP/1.1 server that records what reaches it.

mod behaviours;
mod call;

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

pub use behaviours::{LegacyServer, ModernServer};
pub use call::{Call, Received, ReplyStream};

use crate::http::wire::{self, Body};
use crate::wait_for;

type Handler = Arc<dyn Fn(Call) + Send + Sync>;

/// Stands for every host that has no script of its own.
const ANY_HOST: &str = "*";

/// One server's behaviour and history.
struct Script {
    handler: Mutex<Handler>,
    received: Mutex<Vec<Received>>,
    held: Mutex<VecDeque<Call>>,
    panics: AtomicUsize,
}

/// A port that dispatches each request to the script of its host.
pub(crate) struct Listener {
    port: u16,
    scripts: Mutex<HashMap<String, Arc<Script>>>,
}

impl Listener {
    pub(crate) fn start() -> Arc<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = socket.local_addr().unwrap().port();
        let listener = Arc::new(Self { port, scripts: Mutex::default() });
        let accepting = listener.clone();
        thread::spawn(move || {
            for connection in socket.incoming().flatten() {
                let listener = accepting.clone();
                thread::spawn(move || listener.serve(connection));
            }
        });
        listener
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Handlers run on threads of their own, so that this one is free to notice a disconnect.
    fn serve(&self, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        let socket = Arc::new(socket);
        let mut reader = BufReader::new(&*socket);
        let mut last: Option<Received> = None;
        while let Ok(request) = read_request(&mut reader) {
            last = Some(request.clone());
            let Some(script) = self.script_for(&request) else {
                break;
            };
            script.received.lock().unwrap().push(request.clone());
            let handler = script.handler.lock().unwrap().clone();
            let call = Call::new(request, socket.clone(), Arc::downgrade(&script));
            thread::spawn(move || {
                if catch_unwind(AssertUnwindSafe(|| handler(call))).is_err() {
                    script.panics.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        let _ = socket.shutdown(std::net::Shutdown::Both);
        if let Some(request) = last {
            request.mark_disconnected();
        }
    }

    fn script_for(&self, request: &Received) -> Option<Arc<Script>> {
        let authority = request.header("host")?.to_ascii_lowercase();
        let scripts = self.scripts.lock().unwrap();
        scripts.get(authority.split(':').next()?).or(scripts.get(ANY_HOST)).cloned()
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Received> {
    let (start, headers) = wire::read_head(reader)?;
    if headers.has("expect") {
        reader.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let mut framing = Body::declared(&headers).unwrap_or(Body::Length(0));
    let mut body = Vec::new();
    while let Some(data) = framing.read(reader)? {
        body.extend(data);
    }
    Ok(Received::new(&start[0], &start[1], headers, body, framing.trailers()))
}

/// A server that hands each complete request to a closure, on a thread of its own.
///
/// Dropping it fails the test if the closure panicked.
pub struct Upstream {
    listener: Arc<Listener>,
    host: String,
    script: Arc<Script>,
}

impl Upstream {
    /// A server on a port of its own, for any host.
    pub fn start(handler: impl Fn(Call) + Send + Sync + 'static) -> Self {
        Self::for_host(&Listener::start(), ANY_HOST, handler)
    }

    pub(crate) fn for_host(
        listener: &Arc<Listener>,
        host: &str,
        handler: impl Fn(Call) + Send + Sync + 'static,
    ) -> Self {
        let script = Arc::new(Script {
            handler: Mutex::new(Arc::new(handler)),
            received: Mutex::default(),
            held: Mutex::default(),
            panics: AtomicUsize::new(0),
        });
        listener.scripts.lock().unwrap().insert(host.to_owned(), script.clone());
        Self { listener: listener.clone(), host: host.to_owned(), script }
    }

    pub fn port(&self) -> u16 {
        self.listener.port
    }

    /// Changes the behaviour from the next request on, as an upgrade or a rollback would.
    pub fn set_handler(&self, handler: impl Fn(Call) + Send + Sync + 'static) {
        *self.script.handler.lock().unwrap() = Arc::new(handler);
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Received> {
        self.script.received.lock().unwrap().clone()
    }

    /// Every request so far, which the server then forgets.
    pub fn take_requests(&self) -> Vec<Received> {
        std::mem::take(&mut self.script.received.lock().unwrap())
    }

    /// The [`Received::kind`] of every request so far.
    pub fn kinds(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.kind().to_owned()).collect()
    }

    /// The requests so far of one [`Received::kind`].
    pub fn received(&self, kind: &str) -> Vec<Received> {
        self.requests().into_iter().filter(|request| request.kind() == kind).collect()
    }

    /// The latest request of one [`Received::kind`], waiting for one if there is none.
    #[track_caller]
    pub fn last(&self, kind: &str) -> Received {
        wait_for(&format!("{kind} to reach the upstream"), || self.received(kind).pop())
    }

    /// Waits for the next call that the handler passed to [`Call::hold`].
    #[track_caller]
    pub fn next_held(&self) -> Call {
        wait_for("a held call", || self.script.held.lock().unwrap().pop_front())
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.listener.scripts.lock().unwrap().remove(&self.host);
        if !thread::panicking() {
            assert_eq!(
                self.script.panics.load(Ordering::Relaxed),
                0,
                "the upstream's handler panicked"
            );
        }
    }
}
