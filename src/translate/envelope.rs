//! The `_meta` envelope of a modern request: put on for a legacy client, taken off for a legacy server.

use super::declaration::Declaration;
use crate::protocol::error::RpcError;
use crate::protocol::http::{self, HeaderEdit};
use crate::protocol::json::{Document, Json, Pieces, Splice};
use crate::protocol::jsonrpc::{self, Request};
use crate::protocol::meta::{self, LogLevel, META};
use crate::protocol::method::Method;
use crate::protocol::mirror;
use crate::protocol::revision::Revision;

#[derive(Clone, Debug)]
pub struct Envelope {
    /// The server's revision.
    revision: Revision,
    /// What goes into `_meta`, serialised.
    members: Pieces,
    has_client_info: bool,
    has_log_level: bool,
}

impl Envelope {
    /// For a server whose revision is not known, and so is assumed to be the newest.
    pub fn new(client: &Declaration, with_inputs: bool, log_level: Option<LogLevel>) -> Self {
        Self::for_revision(Revision::NEWEST_MODERN, client, with_inputs, log_level)
    }

    pub fn for_revision(
        revision: Revision,
        client: &Declaration,
        with_inputs: bool,
        log_level: Option<LogLevel>,
    ) -> Self {
        let capabilities = client.capabilities(with_inputs);
        let mut members = Pieces::default();
        members.member(meta::PROTOCOL_VERSION, &["\"", revision.as_str(), "\""].concat());
        if !client.client_info.is_empty() {
            members.member(meta::CLIENT_INFO, &client.client_info);
        }
        members.member(meta::CLIENT_CAPABILITIES, &capabilities);
        if let Some(level) = log_level {
            members.member(meta::LOG_LEVEL, &["\"", level.as_str(), "\""].concat());
        }
        Self {
            revision,
            members,
            has_client_info: !client.client_info.is_empty(),
            has_log_level: log_level.is_some(),
        }
    }

    /// For a request of the bridge's own, with no client info and no capabilities.
    pub fn anonymous() -> Self {
        Self::new(&Declaration::default(), false, None)
    }

    /// Adds the tasks extension to the client's capabilities, which never have it themselves.
    pub fn declare_tasks(&mut self) {
        let members = self.members.object();
        let Ok(document) = Document::parse(members.as_bytes()) else { return };
        let Some(capabilities) = document.root().get(meta::CLIENT_CAPABILITIES) else { return };
        let (mut splice, mut tasks) = (Splice::new(capabilities), Pieces::default());
        tasks.member(meta::TASKS_EXTENSION, "{}");
        match capabilities.get("extensions").filter(|extensions| extensions.is_object()) {
            Some(extensions) => {
                splice.replace_members(extensions, &[meta::TASKS_EXTENSION], tasks.as_str())
            }
            None => splice.replace_members(
                capabilities,
                &["extensions"],
                Pieces::default().member("extensions", &tasks.object()).as_str(),
            ),
        };
        self.members = Pieces::default();
        self.members
            .push_members_except(document.root(), &[meta::CLIENT_CAPABILITIES])
            .member(meta::CLIENT_CAPABILITIES, &splice.finish());
    }

    pub fn with_meta(&self, members: &Pieces) -> Self {
        let mut envelope = self.clone();
        envelope.members.push(members.as_str());
        envelope
    }

    /// The headers that go with the envelope. `method` is given for a request of the bridge's own.
    pub fn headers(&self, method: Option<Method>) -> Vec<HeaderEdit> {
        let mut edits = vec![
            http::set(http::PROTOCOL_VERSION, self.revision.as_str()),
            http::unset(http::SESSION_ID),
        ];
        edits.extend(method.map(|method| http::set(mirror::METHOD, method.as_str())));
        edits
    }

    pub fn heap_bytes(&self) -> usize {
        self.members.as_str().len()
    }

    fn meta_member(&self) -> String {
        ["\"", META, "\":{", self.members.as_str(), "}"].concat()
    }

    /// A request of the bridge's own.
    pub fn request(&self, id: &str, method: Method, params: Pieces) -> String {
        jsonrpc::request(Some(id), method, &self.params(params))
    }

    pub fn params(&self, mut members: Pieces) -> String {
        members.push(&self.meta_member()).object()
    }

    /// The client's request with the envelope merged into its `_meta`.
    pub fn wrap(&self, request: &Request<'_>) -> Result<String, RpcError> {
        Ok(self.splice(request, &[], "")?.finish())
    }

    /// As [`Self::wrap`], for a retry: it has a new id, and `members` holds its `inputResponses` and
    /// `requestState`.
    pub fn wrap_retry(
        &self,
        request: &Request<'_>,
        id: &str,
        members: &Pieces,
    ) -> Result<String, RpcError> {
        let mut splice = self.splice(request, &meta::RETRY_FIELDS, members.as_str())?;
        if let Some(old) = request.id {
            splice.replace(old, id);
        }
        Ok(splice.finish())
    }

    /// The client's request with the envelope, under another method and with other parameters.
    pub fn wrap_as(&self, request: &Request<'_>, method: Method, mut params: Pieces) -> String {
        let mut meta = Pieces::default();
        if let Some(own) = request.param(META) {
            meta.push_members_except(own, &meta::MODERN_KEYS);
        }
        params.member(META, &meta.push(self.members.as_str()).object());
        // The client's `_meta` may be large, so each copy goes before the next is made.
        drop(meta);
        let object = params.object();
        drop(params);
        jsonrpc::request(request.id.map(Json::raw), method, &object)
    }

    fn splice<'a>(
        &self,
        request: &Request<'a>,
        dropped: &[&str],
        added: &str,
    ) -> Result<Splice<'a>, RpcError> {
        let mut splice = Splice::new(request.json);
        let mut members = Pieces::default();
        members.push(added);
        let Some(params) = request.params else {
            let params = ["\"params\":", &members.push(&self.meta_member()).object()].concat();
            splice.replace_members(request.json, &["params"], &params);
            return Ok(splice);
        };
        if let Some(own) = meta_of(params)? {
            let mut ours = vec![meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES];
            ours.extend(self.has_client_info.then_some(meta::CLIENT_INFO));
            // The session's log level, if it has one, replaces the one in the request.
            ours.extend(self.has_log_level.then_some(meta::LOG_LEVEL));
            splice.replace_members(own, &ours, self.members.as_str());
            splice.replace_members(params, dropped, members.as_str());
        } else {
            // This also replaces a `_meta` that is null.
            members.push(&self.meta_member());
            splice.replace_members(params, &[dropped, &[META]].concat(), members.as_str());
        }
        Ok(splice)
    }
}

fn meta_of(params: Json<'_>) -> Result<Option<Json<'_>>, RpcError> {
    match params.deciding([META])? {
        [Some(meta)] if meta.is_object() => Ok(Some(meta)),
        [Some(meta)] if !meta.is_null() => {
            Err(RpcError::invalid_params("params._meta must be an object"))
        }
        _ => Ok(None),
    }
}

/// The envelope that a modern client sent.
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    pub version: Json<'a>,
    pub client_info: Option<Json<'a>>,
    pub capabilities: Json<'a>,
    pub log_level: Option<LogLevel>,
}

impl<'a> Received<'a> {
    pub fn of(request: &Request<'a>) -> Result<Self, RpcError> {
        let keys = [
            meta::PROTOCOL_VERSION,
            meta::CLIENT_INFO,
            meta::CLIENT_CAPABILITIES,
            meta::LOG_LEVEL,
            meta::PROGRESS_TOKEN,
        ];
        let meta = request.params.map(meta_of).transpose()?.flatten();
        // Repeats are refused: only one progress token would be replaced by its alias.
        let [version, client_info, capabilities, level, token] =
            meta.map_or(Ok([None; 5]), |meta| meta.deciding(keys))?;
        let wrong = |key: &str, what: &str| {
            RpcError::invalid_params(format!("params._meta[\"{key}\"] must be {what}"))
        };
        if token.is_some_and(|token| !token.is_null() && !jsonrpc::is_id(token)) {
            return Err(wrong(meta::PROGRESS_TOKEN, "a string or a number, of at most 1 KiB"));
        }
        if client_info.is_some_and(|info| !info.is_object()) {
            return Err(wrong(meta::CLIENT_INFO, "an object"));
        }
        Ok(Self {
            version: version
                .filter(|version| version.is_string())
                .ok_or_else(|| wrong(meta::PROTOCOL_VERSION, "a string"))?,
            client_info,
            capabilities: capabilities
                .filter(|all| all.is_object())
                .ok_or_else(|| wrong(meta::CLIENT_CAPABILITIES, "an object"))?,
            log_level: level
                .map(|level| {
                    LogLevel::parse(level).ok_or_else(|| wrong(meta::LOG_LEVEL, "a log level"))
                })
                .transpose()?,
        })
    }
}

/// Removes `fields` and the modern `_meta` keys from a result or from parameters, and adds `members`.
/// A `_meta` that had only those keys goes too.
pub fn strip<'a>(splice: &mut Splice<'a>, holder: Json<'a>, fields: &[&str], members: &str) {
    if holder.get(META).is_some_and(|own| splice.replace_members(own, &meta::MODERN_KEYS, "")) {
        splice.replace_members(holder, &[fields, &[META]].concat(), members);
    } else {
        splice.replace_members(holder, fields, members);
    }
}

/// A modern request as a legacy server takes it. `alias` replaces its id and its progress token,
/// which need not be unique among the callers of one session.
pub fn unwrap(request: &Request<'_>, alias: &str) -> String {
    let mut splice = Splice::new(request.json);
    for own in [request.id, request.meta(meta::PROGRESS_TOKEN)].into_iter().flatten() {
        splice.replace(own, alias);
    }
    if let Some(params) = request.params {
        strip(&mut splice, params, &meta::RETRY_FIELDS, "");
    }
    splice.finish()
}
