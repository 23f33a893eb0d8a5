//! What a server can notify of, and what a `subscriptions/listen` request asks for.

use super::json::{self, Json, Pieces};
use super::jsonrpc::Request;
use super::method::Method;

const TOOLS: &str = "toolsListChanged";
const PROMPTS: &str = "promptsListChanged";
const RESOURCES: &str = "resourcesListChanged";
const URIS: &str = "resourceSubscriptions";

/// The lists whose changes are notified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lists {
    pub tools: bool,
    pub prompts: bool,
    pub resources: bool,
}

/// The notifications that a server's capabilities promise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offers {
    pub lists: Lists,
    /// Updates of subscribed resources.
    pub updates: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub lists: Lists,
    pub uris: Vec<String>,
}

impl Lists {
    pub const ALL: Self = Self { tools: true, prompts: true, resources: true };
}

impl Offers {
    pub fn of(capabilities: Json<'_>) -> Self {
        let changes = |list| is_true(capabilities.at(&[list, "listChanged"]));
        let [tools, prompts, resources] = ["tools", "prompts", "resources"].map(changes);
        let updates = is_true(capabilities.at(&["resources", "subscribe"]));
        Self { lists: Lists { tools, prompts, resources }, updates }
    }

    pub fn any(self) -> bool {
        self != Self::default()
    }

    pub fn and(self, other: Self) -> Self {
        let lists = Lists {
            tools: self.lists.tools && other.lists.tools,
            prompts: self.lists.prompts && other.lists.prompts,
            resources: self.lists.resources && other.lists.resources,
        };
        Self { lists, updates: self.updates && other.updates }
    }

    /// The flags of a list's capability that promise more than these offers do.
    pub fn unbacked_flags(self, capability: &str) -> Option<&'static [&'static str]> {
        let changes = match capability {
            "tools" => self.lists.tools,
            "prompts" => self.lists.prompts,
            "resources" => self.lists.resources,
            _ => return None,
        };
        Some(match (changes, self.updates) {
            (true, true) => &[],
            (true, false) => &["subscribe"],
            (false, true) => &["listChanged"],
            (false, false) => &["listChanged", "subscribe"],
        })
    }
}

fn is_true(flag: Option<Json<'_>>) -> bool {
    flag.and_then(Json::as_bool) == Some(true)
}

impl Filter {
    /// The filter of a listen request or of its acknowledgement, cut off after `max_uris`.
    pub fn of(request: &Request<'_>, max_uris: usize) -> Option<Self> {
        let filter = request.param("notifications").filter(|filter| filter.is_object())?;
        let [uris, lists @ ..] = filter.pick([URIS, TOOLS, PROMPTS, RESOURCES]);
        let [tools, prompts, resources] = lists.map(is_true);
        let uris = uris.into_iter().flat_map(Json::items).filter_map(Json::as_str);
        Some(Self {
            lists: Lists { tools, prompts, resources },
            uris: uris.take(max_uris).map(String::from).collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_uri(&self, uri: &str) -> bool {
        self.uris.iter().any(|own| own == uri)
    }

    /// Whether the notification was asked for.
    pub fn admits(&self, notification: &Request<'_>) -> bool {
        match notification.method {
            Method::ToolsChanged => self.lists.tools,
            Method::PromptsChanged => self.lists.prompts,
            Method::ResourcesChanged => self.lists.resources,
            Method::ResourceUpdated => self.admits_update(notification),
            _ => false,
        }
    }

    /// An update may name a part of a subscribed resource.
    fn admits_update(&self, notification: &Request<'_>) -> bool {
        let uri = notification.param("uri").and_then(Json::as_str).unwrap_or_default();
        self.uris.iter().any(|parent| {
            uri.strip_prefix(parent).is_some_and(|rest| {
                rest.is_empty() || parent.ends_with('/') || rest.starts_with(['/', '?', '#'])
            })
        })
    }

    /// The `notifications` member of a listen request or an acknowledgement.
    pub fn to_member(&self) -> Pieces {
        let mut filter = Pieces::default();
        let Lists { tools, prompts, resources } = self.lists;
        for (field, is_asked) in [(TOOLS, tools), (PROMPTS, prompts), (RESOURCES, resources)] {
            if is_asked {
                filter.member(field, "true");
            }
        }
        if !self.uris.is_empty() {
            let mut uris = Pieces::default();
            for uri in &self.uris {
                uris.push(&json::quote(uri));
            }
            filter.member(URIS, &uris.array());
        }
        let mut params = Pieces::default();
        params.member("notifications", &filter.object());
        params
    }
}
