//! Server-sent events: a framer with a size bound, and the writers.

#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// The data of a `message` event. Its id and retry time belong to one hop, and are not passed on.
    Message(Vec<u8>),
    Comment,
}

#[derive(Debug, PartialEq, Eq)]
pub struct EventTooLarge;

#[derive(Debug)]
pub struct Framer {
    max_event_bytes: usize,
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
    data: Vec<u8>,
    is_message: bool,
    is_endpoint: bool,
    endpoint: Option<String>,
    after_carriage_return: bool,
    at_start: bool,
    /// The id of the event that is being read, and of the last whole one that had any.
    pending_id: Option<String>,
    last_id: Option<String>,
}

/// Room for a line's field name, beyond the limit on its data.
const FIELD_BYTES: usize = 16;

const MAX_ID_BYTES: usize = 512;
const MAX_ENDPOINT_BYTES: usize = 4096;

impl Framer {
    pub fn new(max_event_bytes: usize) -> Self {
        Self {
            max_event_bytes,
            line: Vec::new(),
            data: Vec::new(),
            is_message: true,
            is_endpoint: false,
            endpoint: None,
            after_carriage_return: false,
            at_start: true,
            pending_id: None,
            last_id: None,
        }
    }

    pub fn buffered(&self) -> usize {
        self.line.capacity() + self.data.capacity()
    }

    /// The point from which the stream can be resumed.
    pub fn last_event_id(&self) -> Option<&str> {
        self.last_id.as_deref()
    }

    /// The data of an HTTP+SSE server's `endpoint` event, once that has been read.
    pub fn take_endpoint(&mut self) -> Option<String> {
        self.endpoint.take()
    }

    /// Consumes `chunk` up to the end of the next item, or wholly if it completes none.
    pub fn next(&mut self, chunk: &mut &[u8]) -> Result<Option<Item>, EventTooLarge> {
        while !chunk.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) {
                *chunk = chunk.strip_prefix(b"\n").unwrap_or(chunk);
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk).unwrap_or(chunk.len());
            if self.data.len() + self.line.len() + end
                > self.max_event_bytes.saturating_add(FIELD_BYTES)
            {
                return Err(EventTooLarge);
            }
            let (piece, rest) = chunk.split_at_checked(end).unwrap_or_default();
            let Some((&line_end, rest)) = rest.split_first() else {
                self.line.extend_from_slice(std::mem::take(chunk));
                break;
            };
            (*chunk, self.after_carriage_return) = (rest, line_end == b'\r');
            let item = if self.line.is_empty() {
                self.read_line(piece)
            } else {
                let mut line = std::mem::take(&mut self.line);
                line.extend_from_slice(piece);
                self.read_line(&line)
            };
            if item.is_some() {
                return Ok(item);
            }
        }
        Ok(None)
    }

    fn read_line(&mut self, mut line: &[u8]) -> Option<Item> {
        if std::mem::take(&mut self.at_start) {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        if line.is_empty() {
            self.last_id = self.pending_id.take().or(self.last_id.take());
            let mut data = std::mem::take(&mut self.data);
            data.pop();
            if std::mem::take(&mut self.is_endpoint) && data.len() <= MAX_ENDPOINT_BYTES {
                self.endpoint = String::from_utf8(std::mem::take(&mut data)).ok();
            }
            let is_message = std::mem::replace(&mut self.is_message, true);
            return (is_message && !data.trim_ascii().is_empty()).then_some(Item::Message(data));
        }
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"" => return Some(Item::Comment),
            b"event" => {
                self.is_message = matches!(value, b"" | b"message");
                self.is_endpoint = value == b"endpoint";
            }
            b"id"
                if (1..=MAX_ID_BYTES).contains(&value.len())
                    && !value.iter().any(u8::is_ascii_control) =>
            {
                self.pending_id = String::from_utf8(value.to_vec()).ok();
            }
            b"data" => {
                self.data.reserve(value.len() + 1);
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            _ => {}
        }
        None
    }
}

pub const KEEPALIVE: &str = ": keep-alive\n\n";

/// Appends an event. Each line of `data` gets its own field, so that no text can end the event.
pub fn write_event(stream: &mut String, name: &str, data: &str) {
    stream.reserve(data.len() + 32);
    stream.extend(["event: ", name, "\n"]);
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', data.as_bytes()).chain([data.len()]) {
        stream.extend(["data: ", data.get(start..end).unwrap_or_default(), "\n"]);
        start = end + 1;
    }
    stream.push('\n');
}

pub fn write_message(stream: &mut String, message: &str) {
    const MAX_LINES: usize = 65_536;
    // A field for each line could make the event seven times as large as the message. In JSON a
    // line break is only white space, so it can be replaced.
    if memchr::memchr2_iter(b'\n', b'\r', message.as_bytes()).nth(MAX_LINES).is_some() {
        let unbroken = |byte| if byte == b'\n' || byte == b'\r' { b' ' } else { byte };
        let line = String::from_utf8(message.bytes().map(unbroken).collect()).unwrap_or_default();
        return write_event(stream, "message", &line);
    }
    write_event(stream, "message", message);
}

pub fn message(message: &str) -> String {
    let mut stream = String::new();
    write_message(&mut stream, message);
    stream
}

/// Tells the client how long to wait before it reopens the stream.
pub fn retry(milliseconds: u32) -> String {
    format!("retry: {milliseconds}\n\n")
}

/// An event with no message, which gives a 2025-11-25 client a point to resume from.
pub fn resumption_point(id: &str, retry_milliseconds: u32) -> String {
    format!("id: {id}\nretry: {retry_milliseconds}\ndata: \n\n")
}
