//! A client's connection, and a response that is still arriving on it.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::response::take_event;
use super::wire::{self, Body};
use super::{Ending, Event, Headers, Response};
use crate::DEADLINE;

/// A connection whose response has not been read. Dropping it disconnects.
pub struct Connection {
    socket: BufReader<TcpStream>,
    _ballast: Option<TcpStream>,
}

impl Connection {
    /// Connects. A test's successive connections tend to alternate between Envoy's workers.
    pub fn open(port: u16) -> Self {
        thread_local!(static BALLASTED: Cell<bool> = const { Cell::new(false) });
        let connect = || TcpStream::connect(("127.0.0.1", port)).expect("an open port");
        // Envoy picks the worker with the fewest connections, so an idle one sends ours to the other.
        let _ballast = BALLASTED.replace(!BALLASTED.get()).then(connect);
        Self { _ballast, ..Self::over(connect()) }
    }

    /// Connects from another loopback address, as a client on another machine would.
    pub fn open_from(source: Ipv4Addr, port: u16) -> Self {
        // The standard library cannot bind a socket before it connects.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let socket = runtime.block_on(async {
            let socket = tokio::net::TcpSocket::new_v4()?;
            socket.bind((source, 0).into())?;
            socket.connect((Ipv4Addr::LOCALHOST, port).into()).await?.into_std()
        });
        let socket = socket.expect("an open port");
        socket.set_nonblocking(false).unwrap();
        Self::over(socket)
    }

    pub(crate) fn over(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_write_timeout(Some(DEADLINE)).unwrap();
        Self { socket: BufReader::new(socket), _ballast: None }
    }

    /// Writes exact bytes. A peer that has already answered and closed is no failure.
    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let outcome = self.socket.get_mut().write_all(bytes.as_ref());
        assert!(!outcome.is_err_and(|error| is_timeout(&error)), "the peer stopped reading");
    }

    /// Writes one chunk of a chunked body.
    pub fn write_chunk(&mut self, data: impl AsRef<[u8]>) {
        self.write(wire::chunk(data.as_ref()));
    }

    /// Ends a chunked body.
    pub fn end_chunks(&mut self) {
        self.write(wire::last_chunk(&Headers::default()));
    }

    /// Whether nothing arrives, and the connection stays open, for `duration`.
    pub fn stays_silent(&mut self, duration: Duration) -> bool {
        self.socket.get_ref().set_read_timeout(Some(duration)).unwrap();
        let silent = self.socket.fill_buf().is_err_and(|error| is_timeout(&error));
        self.socket.get_ref().set_read_timeout(Some(DEADLINE)).unwrap();
        silent
    }

    /// Reads the next head, even an informational one, and returns its status.
    #[track_caller]
    pub fn next_status(&mut self) -> u16 {
        let (start, _) = wire::read_head(&mut self.socket).expect("a response's head");
        start[1].parse().unwrap()
    }

    /// Waits for the response's head.
    #[track_caller]
    pub fn response(self) -> ResponseStream {
        self.try_response().expect("the connection closed with no response")
    }

    /// Waits for the response's head, or `None` if the connection closes first.
    #[track_caller]
    pub fn try_response(mut self) -> Option<ResponseStream> {
        loop {
            let (start, headers) = match wire::read_head(&mut self.socket) {
                Ok(head) => head,
                Err(error) if is_timeout(&error) => panic!("timed out waiting for a response"),
                Err(_) => return None,
            };
            let status = start[1].parse().unwrap();
            let body = match status {
                100..200 => continue,
                204 | 304 => Body::Length(0),
                _ => Body::declared(&headers).unwrap_or(Body::UntilClose),
            };
            let response =
                Response { status, headers, body: Vec::new(), trailers: Headers::default() };
            return Some(ResponseStream {
                response,
                connection: self,
                body,
                parsed: 0,
                ending: None,
            });
        }
    }
}

/// A response being read. It derefs to the [`Response`] so far. Dropping it disconnects.
pub struct ResponseStream {
    response: Response,
    connection: Connection,
    body: Body,
    parsed: usize,
    ending: Option<Ending>,
}

impl ResponseStream {
    /// The next SSE event, even one with only a comment, or `None` once the body has ended.
    #[track_caller]
    pub fn next_event(&mut self) -> Option<Event> {
        let start = Instant::now();
        let mut searched = self.parsed;
        loop {
            // Only a line's end can complete an event, so a large one is not parsed again and again.
            if self.response.body[searched..].iter().any(|byte| matches!(byte, b'\n' | b'\r'))
                && let Some(event) = take_event(&self.response.body, &mut self.parsed)
            {
                return Some(event);
            }
            searched = self.response.body.len();
            if !self.read(start) {
                return None;
            }
        }
    }

    /// The JSON of the next event that has data. Fails the test if the body ends first.
    #[track_caller]
    pub fn next_message(&mut self) -> Value {
        let start = Instant::now();
        while let Some(event) = self.next_event() {
            if let Some(message) = event.message() {
                return message;
            }
            assert!(start.elapsed() < DEADLINE, "timed out waiting for a message: {self:?}");
        }
        panic!("the stream ended before the next message: {self:?}");
    }

    /// Waits until the body so far holds `text`.
    #[track_caller]
    pub fn read_until(&mut self, text: &str) {
        let start = Instant::now();
        while !String::from_utf8_lossy(&self.response.body).contains(text) {
            assert!(self.read(start), "the body ended without {text:?}: {self:?}");
        }
    }

    /// Whether no unread event is waiting, nothing arrives, and the body goes on, for `duration`.
    pub fn stays_silent(&mut self, duration: Duration) -> bool {
        self.parsed == self.response.body.len()
            && self.ending.is_none()
            && !matches!(self.body, Body::Length(0))
            && self.connection.stays_silent(duration)
    }

    /// Reads the rest of the body, and says how it ended.
    #[track_caller]
    pub fn wait_for_end(&mut self) -> Ending {
        let start = Instant::now();
        while self.read(start) {}
        self.ending.unwrap()
    }

    /// Reads the rest of the body. A reset fails the test.
    #[track_caller]
    pub fn finish(mut self) -> Response {
        assert_eq!(self.wait_for_end(), Ending::Clean, "{self:?}");
        self.response
    }

    /// Reads more of the body; false at its end.
    #[track_caller]
    fn read(&mut self, start: Instant) -> bool {
        if self.ending.is_some() {
            return false;
        }
        assert!(start.elapsed() < DEADLINE, "timed out reading {self:?}");
        match self.body.read(&mut self.connection.socket) {
            Ok(Some(data)) => self.response.body.extend(data),
            Ok(None) => {
                self.response.trailers = self.body.trailers();
                self.ending = Some(Ending::Clean);
            }
            Err(error) if is_timeout(&error) => panic!("timed out reading {self:?}"),
            Err(_) => self.ending = Some(Ending::Reset),
        }
        self.ending.is_none()
    }
}

impl std::ops::Deref for ResponseStream {
    type Target = Response;

    fn deref(&self) -> &Response {
        &self.response
    }
}

impl std::fmt::Debug for ResponseStream {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:?} (ending: {:?})", self.response, self.ending)
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}
