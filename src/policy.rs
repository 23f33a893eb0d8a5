//! The one gate that every request passes on its way to later filters and to the server.
//!
//! Those filters act on `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*`. So each of these reaches them in
//! its one canonical spelling and agrees with what the server will read, or the request is refused.
//! Only this module can make an [`Approved`], and nothing else can be forwarded.

use crate::protocol::annotations::Annotation;
use crate::protocol::batch::Batch;
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::jsonrpc::Request;
use crate::protocol::mirror::{self, Mirror};
use crate::protocol::revision::ProtocolEra;
use crate::protocol::spelling::{self, Spelling};
use crate::runtime::body::{Body, Parsed};
use crate::runtime::stop::Stop;

/// The way that a request takes from its client to its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passage {
    pub client: ProtocolEra,
    pub server: ServerEra,
    pub is_translated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerEra {
    /// It runs no modern request whose headers are missing or wrong.
    Modern,
    /// It may speak 2026-07-28, and it may run any request unchecked.
    Unproven,
    Legacy,
}

/// What becomes of a header whose true value the bridge knows. One that lies is always refused.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Set,
    SetIfSent,
    Remove,
}

/// What becomes of a header that the bridge cannot compare with the body.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unknown {
    LeaveToServer,
    Remove,
}

impl ServerEra {
    /// For a request in the legacy form, which no server checks.
    pub fn unless_modern(self) -> Self {
        if self == Self::Modern { Self::Unproven } else { self }
    }
}

impl Passage {
    pub const LEGACY_TO_MODERN: Self = Self::translated(ProtocolEra::Legacy, ServerEra::Modern);

    /// For a request with no message in it, which may have no mirror header.
    pub const NO_MESSAGE: Self = Self::as_it_came(ProtocolEra::Legacy, ServerEra::Legacy);

    pub const fn translated(client: ProtocolEra, server: ServerEra) -> Self {
        Self { client, server, is_translated: true }
    }

    pub const fn as_it_came(client: ProtocolEra, server: ServerEra) -> Self {
        Self { client, server, is_translated: false }
    }

    fn known_rule(self, policy_headers: bool) -> Known {
        match (self.client, self.server, self.is_translated) {
            _ if policy_headers => Known::Set,
            (ProtocolEra::Modern, ServerEra::Legacy, true) => Known::Remove,
            (_, ServerEra::Legacy, false) => Known::SetIfSent,
            (ProtocolEra::Modern, ServerEra::Modern, false) => Known::SetIfSent,
            _ => Known::Set,
        }
    }

    fn unknown_rule(self, policy_headers: bool) -> Unknown {
        match (self.client, self.server, self.is_translated) {
            _ if self.is_checked_by_server() => Unknown::LeaveToServer,
            (ProtocolEra::Modern, ServerEra::Unproven, false) if !policy_headers => {
                Unknown::LeaveToServer
            }
            _ => Unknown::Remove,
        }
    }

    /// Whether the server refuses a call that lacks one of its `Mcp-Param-*` headers.
    pub fn is_checked_by_server(self) -> bool {
        self.server == ServerEra::Modern
            && (self.client == ProtocolEra::Modern || self.is_translated)
    }

    /// The bridge is then the modern server that the client expects, and demands its headers.
    fn is_served_by_bridge(self) -> bool {
        self.client == ProtocolEra::Modern && self.is_translated
    }
}

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// The client's.
    pub headers: &'a Headers,
    pub policy_headers: bool,
    pub passage: Passage,
}

/// The header edits that make a request's mirror headers true.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checked(Vec<HeaderEdit>);

/// A request that may go to the server.
pub struct Approved {
    edits: Vec<HeaderEdit>,
    body: Option<Vec<u8>>,
    pub is_translated: bool,
}

impl Gate<'_> {
    /// `None` if only the body can show what the headers must say.
    pub fn check_unread(self) -> Result<Option<Checked>, Stop> {
        if self.policy_headers || self.passage.is_translated {
            return Ok(None);
        }
        let mut names = self.sent_names();
        match (self.passage.client, self.passage.server) {
            (_, ServerEra::Legacy) => Ok(names.next().is_none().then(Checked::default)),
            (ProtocolEra::Modern, ServerEra::Modern) => {
                let mut edits = Vec::new();
                for name in names {
                    match spelling::of(self.headers, name)? {
                        Spelling::Certain(edit) => edits.extend(edit),
                        Spelling::Doubtful(_) => return Ok(None),
                    }
                }
                Ok(Some(Checked(edits)))
            }
            _ => Ok(None),
        }
    }

    /// Whether the request may go on with its body unread and no header edited.
    pub fn approves_as_it_came(self) -> bool {
        matches!(self.check_unread(), Ok(Some(Checked(edits))) if edits.is_empty())
    }

    /// Reads a body as the server will, and returns the one request that its headers speak for.
    pub fn read<'a>(self, parsed: &'a Parsed<'a>) -> Result<Batch<'a>, Stop> {
        self.check_encoding()?;
        Ok(Batch::parse(parsed.root().map_err(RpcError::from)?)?)
    }

    /// The same for a body that is known to be this one request.
    pub fn read_single(self, request: Request<'_>) -> Result<Batch<'_>, Stop> {
        self.check_encoding()?;
        Ok(Batch::of_one(request))
    }

    fn check_encoding(self) -> Result<(), Stop> {
        let headers = self.headers;
        // A translated request gets a plain `application/json` in place of any parameters. Some
        // HTTP libraries label UTF-8 with their default charset.
        let is_relabelled = || {
            self.passage.is_translated
                && !headers.is_compressed()
                && headers.has_media_type(http::JSON)
                && headers.has_ascii_based_charset()
        };
        if headers.is_plain_utf8() || is_relabelled() {
            return Ok(());
        }
        let why =
            "The request must be uncompressed UTF-8, with no other content-encoding or charset";
        Err(Stop::from(RpcError::invalid_request(why)).with_status(415))
    }

    /// `message` is `None` for a GET, a DELETE, or a body with no request in it.
    pub fn check(self, message: Option<&Request<'_>>) -> Result<Checked, Stop> {
        self.check_call(message, None)
    }

    /// The part of [`Self::check_call`] that needs no tool definition. Returns the tool's name.
    pub fn check_name(self, call: &Request<'_>) -> Result<String, Stop> {
        let mirror = Mirror::of(call)?;
        self.compare(&mirror, Some(call))?;
        Ok(mirror.name().unwrap_or_default().to_owned())
    }

    /// `annotations` are those of the tool that is called, if its definition is known.
    pub fn check_call(
        self,
        message: Option<&Request<'_>>,
        annotations: Option<&[Annotation]>,
    ) -> Result<Checked, Stop> {
        let headers = self.headers;
        let mut mirror = message.map_or(Ok(Mirror::of_nothing()), Mirror::of)?;
        if let (Some(call), Some(annotations)) = (message, annotations) {
            mirror.add_params(call, annotations)?;
        }
        self.compare(&mirror, message)?;
        let known = self.passage.known_rule(self.policy_headers);
        let unknown = self.passage.unknown_rule(self.policy_headers);
        let mut edits = Vec::new();
        for (name, value) in mirror.edits() {
            match known {
                Known::SetIfSent if !headers.has(&name) => {}
                Known::Set | Known::SetIfSent => edits.push((name, value)),
                Known::Remove => edits.push(http::unset(name)),
            }
        }
        for name in self.sent_names().filter(|name| !mirror.covers(name)) {
            let Some(call) = message.filter(|_| unknown == Unknown::LeaveToServer) else {
                edits.push(http::unset(name.to_owned()));
                continue;
            };
            match spelling::of(headers, name)? {
                Spelling::Certain(edit) => edits.extend(edit),
                Spelling::Doubtful(text) if spelling::may_misstate(&text, call) => {
                    return Err(mirror::mismatch(name, "is not in its canonical spelling").into());
                }
                Spelling::Doubtful(text) => {
                    edits.push(http::set(name.to_owned(), mirror::encode(&text)))
                }
            }
        }
        Ok(Checked(edits))
    }

    /// Whether a header that `annotations` do not cover could be a number in another spelling.
    pub fn has_doubtful_param(self, annotations: &[Annotation]) -> bool {
        self.sent_names().any(|name| {
            name.strip_prefix(mirror::PARAM_PREFIX)
                .is_some_and(|param| annotations.iter().all(|annotation| annotation.name != param))
                && matches!(spelling::of(self.headers, name), Ok(Spelling::Doubtful(_)))
        })
    }

    /// For a message of the bridge's own that takes the client's request's place.
    pub fn own_message(self, method: &'static str, name: Option<&str>, body: String) -> Approved {
        let others = self.sent_names().filter(|&name| name != mirror::METHOD);
        let mut edits: Vec<_> = others.map(|name| http::unset(name.to_owned())).collect();
        edits.retain(|(header, _)| name.is_none() || header != mirror::NAME);
        edits.push(http::set(mirror::METHOD, method));
        edits.extend(name.map(|name| http::set(mirror::NAME, mirror::encode(name))));
        self.translated(Checked(edits), body)
    }

    /// The checked request in the other era's form. It asks for a response that the bridge can read.
    pub fn translated(self, Checked(mut edits): Checked, body: String) -> Approved {
        let headers = self.headers;
        edits.extend([
            http::set(http::CONTENT_LENGTH, body.len().to_string()),
            http::unset(http::TRANSFER_ENCODING),
            http::unset(http::LAST_EVENT_ID),
            http::set(http::ACCEPT_ENCODING, "identity"),
            http::set(http::ACCEPT, http::JSON_OR_EVENT_STREAM),
        ]);
        // Any other type stays, for the server to refuse: that is its guard against forged forms.
        let is_untyped = !headers.has(http::CONTENT_TYPE) && !headers.has(http::ORIGIN);
        if is_untyped
            || headers.has_media_type(http::JSON)
            || headers.get(http::METHOD) == Some(b"GET")
        {
            edits.push(http::set(http::CONTENT_TYPE, http::JSON));
        }
        Approved { edits, body: Some(body.into_bytes()), is_translated: true }
    }

    /// Whether later filters, which have seen `forwarded`, have seen all that they would of `next`.
    /// With `policy_headers` they must also have seen nothing more.
    pub fn has_policy_seen(self, forwarded: &Checked, next: &Approved) -> bool {
        let [seen, needed] = [&forwarded.0, &next.mirror_headers().0]
            .map(|edits| self.headers.filtered(mirror::is_mirror).edited(edits));
        let differences = seen.edits_towards(&needed);
        differences.iter().all(|(_, value)| value.is_none() && !self.policy_headers)
    }

    fn compare(self, mirror: &Mirror<'_>, message: Option<&Request<'_>>) -> Result<(), RpcError> {
        if self.passage.is_served_by_bridge() && message.is_some_and(|call| call.id.is_some()) {
            mirror.require(self.headers)
        } else {
            mirror.check(self.headers)
        }
    }

    fn sent_names(&self) -> impl Iterator<Item = &str> {
        self.headers.names_starting_with(mirror::PREFIX).filter(|name| mirror::is_mirror(name))
    }
}

impl Checked {
    /// The request as it came. `body` is `None` if the bridge has not read it.
    pub fn untranslated(self, body: Option<&Body>) -> Approved {
        Approved { edits: self.0, body: body.map(|body| body.bytes.clone()), is_translated: false }
    }

    /// The headers that it sets, one a line.
    pub fn to_text(&self) -> String {
        let line = |(name, value): &HeaderEdit| Some(format!("{name}: {}\n", value.as_ref()?));
        self.0.iter().filter_map(line).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.as_deref().map_or(0, str::len)).sum()
    }
}

impl Approved {
    /// Adds edits of headers that are no concern of policy's.
    pub fn with(mut self, edits: impl IntoIterator<Item = HeaderEdit>) -> Self {
        self.edits.extend(edits.into_iter().filter(|(name, _)| !mirror::is_mirror(name)));
        self
    }

    pub fn mirror_headers(&self) -> Checked {
        Checked(self.edits.iter().filter(|(name, _)| mirror::is_mirror(name)).cloned().collect())
    }

    /// A request that a held call has had approved, on a POST that came with `sent`. Nothing of
    /// those headers is left, so the call runs with its own caller's credentials.
    pub fn of_held_call(sent: &Headers, headers: &Headers, body: Vec<u8>) -> Self {
        let mut edits = sent.edits_towards(headers);
        edits.retain(|(name, _)| name != ":scheme");
        Self { edits, body: Some(body), is_translated: true }
    }

    pub fn into_parts(self) -> (Vec<HeaderEdit>, Option<Vec<u8>>) {
        (self.edits, self.body)
    }
}

#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod tests;
