//! HTTP headers, and the few rules of HTTP that the transport depends on.

use std::borrow::Cow;
use std::ops::Range;
use std::slice;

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

/// Names are in lower case. Values are bytes: they need not be UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Headers {
    text: Vec<u8>,
    fields: Vec<Field>,
    /// The [`name_bit`] of each name. Most searches are for a header that is not there.
    name_bits: u64,
}

/// Where one header's name and value stand in a text.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: Range<usize>,
    pub value: Range<usize>,
}

/// One of 64 bits. Names with different bits are different.
fn name_bit(name: &[u8]) -> u64 {
    1 << ((name.len() + 5 * usize::from(name.last().copied().unwrap_or_default())) % 64)
}

impl PartialEq for Headers {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Headers {}

/// Sets a header or, with no value, removes it.
pub type HeaderEdit = (Cow<'static, str>, Option<Cow<'static, str>>);

pub fn set(name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) -> HeaderEdit {
    (name.into(), Some(value.into()))
}

pub fn unset(name: impl Into<Cow<'static, str>>) -> HeaderEdit {
    (name.into(), None)
}

impl Headers {
    /// Headers that are read where they stand. A name that is not UTF-8 is mended.
    pub fn in_place(mut text: Vec<u8>, mut fields: Vec<Field>) -> Self {
        let mut name_bits = 0;
        for field in &mut fields {
            let name = text.get(field.name.clone()).unwrap_or_default();
            if !name.is_ascii() {
                let mended = String::from_utf8_lossy(name).into_owned();
                field.name = text.len()..text.len() + mended.len();
                text.extend_from_slice(mended.as_bytes());
            }
            name_bits |= name_bit(text.get(field.name.clone()).unwrap_or_default());
        }
        Self { text, fields, name_bits }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    fn part(&self, range: &Range<usize>) -> &[u8] {
        self.text.get(range.clone()).unwrap_or_default()
    }

    fn name_of(&self, field: &Field) -> &str {
        str::from_utf8(self.part(&field.name)).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields.iter().map(|field| (self.name_of(field), self.part(&field.value)))
    }

    pub fn names_starting_with(&self, prefix: &str) -> impl Iterator<Item = &str> {
        let has_prefix =
            move |field: &&Field| self.part(&field.name).starts_with(prefix.as_bytes());
        self.fields.iter().filter(has_prefix).map(|field| self.name_of(field))
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let may_be_there = self.name_bits & name_bit(name.as_bytes()) != 0;
        let mut rest = if may_be_there { self.fields.iter() } else { [].iter() };
        std::iter::from_fn(move || self.next_named(&mut rest, name))
    }

    /// A request is searched dozens of times, and one copy of this loop stays in the CPU's cache.
    #[inline(never)]
    fn next_named(&self, rest: &mut slice::Iter<'_, Field>, name: &str) -> Option<&[u8]> {
        let is_named = |field: &&Field| {
            field.name.len() == name.len()
                && memchr::arch::all::is_equal(self.part(&field.name), name.as_bytes())
        };
        rest.find(is_named).map(|field| self.part(&field.value))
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
        let mut append = |bytes: &[u8]| {
            self.text.extend_from_slice(bytes);
            self.text.len() - bytes.len()..self.text.len()
        };
        let field = Field { name: append(name.as_bytes()), value: append(value.as_ref()) };
        self.fields.push(field);
        self.name_bits |= name_bit(name.as_bytes());
    }

    pub fn with(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let mut headers = self.filtered(|own| own != name);
        headers.add(name, value);
        headers
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut kept = Self::default();
        kept.add_from(self, &keep);
        kept
    }

    fn add_from(&mut self, other: &Self, keep: &dyn Fn(&str) -> bool) {
        other.iter().filter(|(name, _)| keep(name)).for_each(|(name, value)| self.add(name, value));
    }

    /// Adds the headers of `other` whose names are not here yet.
    pub fn or(mut self, other: &Self) -> Self {
        self.add_from(&other.filtered(|name| !self.has(name)), &|_| true);
        self
    }

    pub fn edited(self, edits: &[HeaderEdit]) -> Self {
        edits.iter().fold(self, |headers, (name, value)| match value {
            Some(value) => headers.with(name, value.as_bytes()),
            None => headers.filtered(|own| own != name),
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
        let essence = memchr::memchr(b';', value).and_then(|end| value.get(..end)).unwrap_or(value);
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
        text == JSON
            || MediaType::parse(&text)
                .ok()
                .is_none_or(|parsed| parsed.params.iter().all(is_ascii_based))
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
