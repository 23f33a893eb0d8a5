//! The plugin's configuration, and which server a request is for.

mod file;
mod limits;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use file::{AnonymousSessions, Callout, ConfigError, Principal, Role, Translate, UpstreamEra};
pub use limits::Limits;

use crate::protocol::http::{self, Headers};

#[derive(Debug)]
pub struct Config {
    pub role: Role,
    pub filter_state: bool,
    pub limits: Limits,
    paths: Vec<String>,
    /// The last one is the default, and matches every endpoint.
    servers: Vec<Rc<Server>>,
}

/// One server's settings, with the shared defaults filled in.
#[derive(Clone, Debug)]
pub struct Server {
    pub name: Rc<str>,
    host: Option<String>,
    pub path: Option<String>,
    route: Option<String>,
    pub upstream_era: UpstreamEra,
    pub translate: Translate,
    pub modern_only_clients: Vec<String>,
    pub callout: Callout,
    pub allowed_origins: Vec<String>,
    pub principal: Option<Principal>,
    pub credential_headers: Vec<String>,
    pub policy_headers: bool,
    pub input_requests: bool,
    pub bridge_modern_clients: bool,
    pub anonymous_sessions: Option<AnonymousSessions>,
    sse_path: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub server: Rc<Server>,
    /// If the request opens an HTTP+SSE stream, the path that takes that stream's messages.
    pub sse_messages_path: Option<String>,
}

impl Callout {
    pub fn added_headers(&self) -> Headers {
        self.headers.clone().into_iter().flatten().collect()
    }
}

impl Config {
    pub fn servers(&self) -> &[Rc<Server>] {
        &self.servers
    }

    pub fn parse(text: &[u8]) -> Result<Self, ConfigError> {
        file::parse(text)
    }

    pub fn server_named(&self, name: &str) -> Option<&Rc<Server>> {
        self.servers.iter().find(|server| *server.name == *name)
    }

    /// Whether any server could claim the path. Most other traffic ends here.
    pub fn may_be_endpoint(&self, target: &str) -> bool {
        self.candidates(target, true).next().is_some()
    }

    /// `route_name` is asked only if an entry needs it.
    pub fn endpoint(
        &self,
        request: &Headers,
        route_name: impl Fn() -> Option<String>,
    ) -> Option<Endpoint> {
        let (authority, target) = (&*request.text(http::AUTHORITY)?, &*request.text(http::PATH)?);
        let may_open_sse =
            request.get(http::METHOD) == Some(b"GET") && !request.has(http::SESSION_ID);
        let route = std::cell::LazyCell::new(route_name);
        let is_host = |host: &String| {
            [authority, http::host_name(authority)].iter().any(|own| own.eq_ignore_ascii_case(host))
        };
        let find = |target: &str, may_open_sse| {
            self.candidates(target, may_open_sse)
                .find(|(server, _)| {
                    server.host.as_ref().is_none_or(is_host)
                        && (server.route.is_none() || server.route == *route)
                })
                .map(|(server, is_sse_path)| (Rc::clone(server), is_sse_path))
        };
        let (server, is_sse_path) = find(target, may_open_sse)?;
        if !is_sse_path {
            return Some(Endpoint { server, sse_messages_path: None });
        }
        let beside =
            || [endpoint_path(target).rsplit_once('/').unwrap_or_default().0, "/mcp"].concat();
        let path = server.path.clone().unwrap_or_else(beside);
        // The stream belongs to the server that its messages will find.
        Some(Endpoint { server: find(&path, false)?.0, sse_messages_path: Some(path) })
    }

    fn candidates(
        &self,
        target: &str,
        may_open_sse: bool,
    ) -> impl Iterator<Item = (&Rc<Server>, bool)> {
        let path = endpoint_path(target);
        let is_path = move |own: &String| endpoint_path(own).eq_ignore_ascii_case(path);
        let is_listed = self.paths.iter().any(|pattern| match pattern.strip_prefix('*') {
            Some(suffix) => ends_with(path, suffix.trim_end_matches('/')),
            None => is_path(pattern),
        });
        self.servers.iter().filter_map(move |server| {
            let is_sse_path = may_open_sse && server.sse_path.as_ref().is_some_and(is_path);
            let matches = is_sse_path || server.path.as_ref().map_or(is_listed, is_path);
            (matches && !path.contains("/.well-known/")).then_some((server, is_sse_path))
        })
    }
}

/// A target without its query and trailing slashes.
pub fn endpoint_path(target: &str) -> &str {
    http::split_target(target).0.trim_end_matches('/')
}

fn ends_with(path: &str, suffix: &str) -> bool {
    let start = path.len().checked_sub(suffix.len());
    start.and_then(|start| path.get(start..)).is_some_and(|end| end.eq_ignore_ascii_case(suffix))
}
