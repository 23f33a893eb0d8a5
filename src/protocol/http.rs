//! HTTP headers, and the few rules of HTTP that the transport depends on.

use std::borrow::Cow;

use mediatype::{MediaType, MediaTypeList, Name, Value, names};

pub const METHOD: &str = ":method";
pub const PATH: &str = ":path";
pub const AUTHORITY: &str = ":authority";
pub const STATUS: &str = ":status";
pub const ACCEPT: &str = "accept";
pub const ACCEPT_ENCODING: &str = "accept-encoding";
pub const CONTENT_ENCODING: &str = "content-encoding";
pub const CONTENT_LENGTH: &str = "content-length";
pub const CONTENT_TYPE: &str = "content-type";
pub const TRANSFER_ENCODING: &str = "transfer-encoding";
pub const EXPECT: &str = "expect";
pub const UPGRADE: &str = "upgrade";
pub const CACHE_CONTROL: &str = "cache-control";
pub const ORIGIN: &str = "origin";
pub const LAST_EVENT_ID: &str = "last-event-id";
pub const SESSION_ID: &str = "mcp-session-id";
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";
pub const JSON_OR_EVENT_STREAM: &str = "application/json, text/event-stream";

/// Names are in lower case, and values are any bytes. This is the list that Envoy gives: copying it
/// into the `http` crate's map costs more than that map's lookups save.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers(Vec<(String, Vec<u8>)>);

/// Sets a header or, with no value, removes it.
pub type HeaderEdit = (Cow<'static, str>, Option<Cow<'static, str>>);

pub fn set(name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) -> HeaderEdit {
    (name.into(), Some(value.into()))
}

pub fn unset(name: impl Into<Cow<'static, str>>) -> HeaderEdit {
    (name.into(), None)
}

impl<N: Into<String>, V: Into<Vec<u8>>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Headers {
    /// The size of the names and values.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }

    pub fn names_starting_with(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name).filter(move |name| name.starts_with(prefix))
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |(own, _)| *own == name).map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.all(name).next()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        let value = self.get(name)?;
        Some(str::from_utf8(value).map_or_else(|_| String::from_utf8_lossy(value), Cow::Borrowed))
    }

    pub fn add(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.0.push((name.to_owned(), value.as_ref().to_vec()));
    }

    pub fn with(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let mut headers = self.without(name);
        headers.add(name, value);
        headers
    }

    fn without(mut self, name: &str) -> Self {
        self.0.retain(|(own, _)| own != name);
        self
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(name, _)| keep(name)).collect()
    }

    /// Adds the headers of `other` whose names are not here yet.
    pub fn or(self, other: &Self) -> Self {
        self.iter().chain(other.iter().filter(|(name, _)| !self.has(name))).collect()
    }

    pub fn edited(self, edits: &[HeaderEdit]) -> Self {
        edits.iter().fold(self, |headers, (name, value)| match value {
            Some(value) => headers.with(name, value.as_bytes()),
            None => headers.without(name),
        })
    }

    /// The edits that turn these headers into `wanted`. A repeated header is joined into one.
    pub fn edits_towards(&self, wanted: &Self) -> Vec<HeaderEdit> {
        let mut edits: Vec<HeaderEdit> = Vec::new();
        for (name, _) in self.iter().chain(wanted.iter()) {
            if !self.all(name).eq(wanted.all(name))
                && edits.iter().all(|(edited, _)| edited != name)
            {
                let separator = if name == "cookie" { "; " } else { ", " };
                let values: Vec<_> = wanted.all(name).map(String::from_utf8_lossy).collect();
                edits.push((
                    name.to_owned().into(),
                    wanted.has(name).then(|| values.join(separator).into()),
                ));
            }
        }
        edits
    }

    /// Whether `edit` would change anything.
    pub fn differs(&self, (name, value): &HeaderEdit) -> bool {
        !self.all(name).eq(value.as_deref().map(str::as_bytes))
    }

    /// The headers that may be copied to another message: see [`is_framing`].
    pub fn without_framing(&self) -> Self {
        self.filtered(|name| !is_framing(name))
    }

    pub fn expects_continue(&self) -> bool {
        self.get(EXPECT).is_some_and(|value| value.eq_ignore_ascii_case(b"100-continue"))
    }

    pub fn status(&self) -> u16 {
        self.text(STATUS).and_then(|status| status.parse().ok()).unwrap_or_default()
    }

    pub fn content_length(&self) -> Option<u64> {
        self.text(CONTENT_LENGTH)?.parse().ok()
    }

    /// The parameters are not read, so a malformed one does not hide the type.
    pub fn has_media_type(&self, media_type: &str) -> bool {
        let Some(value) = self.get(CONTENT_TYPE) else { return false };
        let essence = value.split(|&byte| byte == b';').next().unwrap_or_default();
        essence.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes())
    }

    pub fn is_compressed(&self) -> bool {
        self.all(CONTENT_ENCODING)
            .any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
    }

    /// Whether the body is uncompressed UTF-8. Servers differ in how they read a Content-Type that
    /// is malformed or names two charsets, so neither counts.
    pub fn is_plain_utf8(&self) -> bool {
        let is_utf8 = |value: &[u8]| {
            let parsed = str::from_utf8(value).ok().and_then(|text| MediaType::parse(text).ok());
            parsed.is_some_and(|parsed| !parsed.params.iter().any(may_name_other_charset))
        };
        // Most clients send the bare type, which needs no parsing.
        !self.is_compressed()
            && self.all(CONTENT_TYPE).all(|value| value == JSON.as_bytes() || is_utf8(value))
    }

    /// Whether every charset that the Content-Type names spells ASCII as UTF-8 does.
    pub fn has_ascii_based_charset(&self) -> bool {
        const CHARSETS: [&str; 6] =
            ["utf-8", "utf8", "us-ascii", "iso-8859-1", "latin1", "windows-1252"];
        let is_ascii_based = |(name, value): &(Name<'_>, Value<'_>)| {
            *name != names::CHARSET
                || CHARSETS.iter().any(|known| known.eq_ignore_ascii_case(&value.unquoted_str()))
        };
        let text = self.text(CONTENT_TYPE).unwrap_or_default();
        MediaType::parse(&text).ok().is_none_or(|parsed| parsed.params.iter().all(is_ascii_based))
    }

    /// Only a client that names the type is sent a stream, since plain HTTP tools send `*/*`.
    pub fn accepts_event_stream(&self) -> bool {
        let is_zero_weight = |(name, value): &(Name<'_>, Value<'_>)| {
            *name == "q" && value.as_str().bytes().all(|byte| b"0.".contains(&byte))
        };
        let is_stream = |range: MediaType<'_>| {
            (range.ty, range.subty, range.suffix) == (names::TEXT, names::EVENT_STREAM, None)
                && !range.params.iter().any(is_zero_weight)
        };
        self.all(ACCEPT).any(|value| {
            value == JSON_OR_EVENT_STREAM.as_bytes()
                || MediaTypeList::new(&String::from_utf8_lossy(value)).flatten().any(is_stream)
        })
    }
}

/// Some parsers also take `charset*` (RFC 2231), or find a parameter inside another's quotes.
fn may_name_other_charset((name, value): &(Name<'_>, Value<'_>)) -> bool {
    let value = value.as_str().trim_matches('"');
    if *name == names::CHARSET {
        !value.eq_ignore_ascii_case("utf-8") && !value.eq_ignore_ascii_case("utf8")
    } else {
        name.as_str().contains('*') || value.contains('=')
    }
}

/// Whether a header describes one message or one hop, and so must not be copied to another.
pub fn is_framing(name: &str) -> bool {
    name.starts_with(':')
        || name.starts_with("x-envoy-")
        || [CONTENT_LENGTH, TRANSFER_ENCODING, "connection", "keep-alive", "te", UPGRADE, EXPECT]
            .contains(&name)
}

/// A request target's path and its query.
pub fn split_target(target: &str) -> (&str, &str) {
    target.split_once('?').unwrap_or((target, ""))
}

pub fn join_target(path: &str, query: &str) -> String {
    [path, if query.is_empty() { "" } else { "?" }, query].concat()
}

/// The request target for a URL that the resource at the path `base` has named. Its host is left
/// out, so it cannot lead to another server. `None` if no request line can hold it.
pub fn resolve(base: &str, url: &str) -> Option<String> {
    const MAX_BYTES: usize = 2048;
    let url = url.trim().split('#').next()?;
    let lower = url.to_ascii_lowercase();
    let host_at = ["http://", "https://", "//"].into_iter().find(|start| lower.starts_with(start));
    let target = match host_at.and_then(|start| url.get(start.len()..)) {
        Some(rest) => {
            let target = rest.find(['/', '?']).and_then(|at| rest.get(at..)).unwrap_or_default();
            [if target.starts_with('/') { "" } else { "/" }, target].concat()
        }
        None if url.starts_with('/') => url.to_owned(),
        None if url.is_empty() || url.starts_with('?') => [base, url].concat(),
        None => [base.rsplit_once('/')?.0, "/", url.trim_start_matches("./")].concat(),
    };
    (target.len() <= MAX_BYTES && target.bytes().all(|byte| byte.is_ascii_graphic()))
        .then_some(target)
}

/// An authority without its port.
pub fn host_name(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => host,
        _ => authority,
    }
}

pub fn is_token(text: &str) -> bool {
    let is_token_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(is_token_byte)
}
