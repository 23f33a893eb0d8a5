//! What a server can notify of, and what a `subscriptions/listen` request asks for.

use serde::{Deserialize, Serialize};

use super::json::{self, Json, Pieces};
use super::jsonrpc::Request;
use super::method::Method;

/// A list's capability, its filter field and its notification.
const LISTS: [(&str, &str, Method); 3] = [
    ("tools", "toolsListChanged", Method::ToolsChanged),
    ("prompts", "promptsListChanged", Method::PromptsChanged),
    ("resources", "resourcesListChanged", Method::ResourcesChanged),
];
const RESOURCES: &str = "resourceSubscriptions";

/// The notifications that a server's capabilities promise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offers {
    /// Changes to the tools, the prompts and the resources.
    pub lists: [bool; 3],
    pub updates: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub lists: [bool; 3],
    pub uris: Vec<String>,
}

impl Offers {
    pub fn of(capabilities: Json<'_>) -> Self {
        let is_set = |path: [&str; 2]| capabilities.at(&path).and_then(Json::as_bool) == Some(true);
        Self {
            lists: LISTS.map(|(capability, ..)| is_set([capability, "listChanged"])),
            updates: is_set(["resources", "subscribe"]),
        }
    }

    pub fn any(self) -> bool {
        self != Self::default()
    }

    pub fn and(self, other: Self) -> Self {
        let ([a, b, c], [x, y, z]) = (self.lists, other.lists);
        Self { lists: [a && x, b && y, c && z], updates: self.updates && other.updates }
    }

    /// The flags of `capability` that these offers do not back.
    pub fn unbacked_flags(self, capability: &str) -> Option<[&'static str; 2]> {
        let (_, changes) = LISTS.iter().zip(self.lists).find(|(list, _)| list.0 == capability)?;
        Some([
            if changes { "" } else { "listChanged" },
            if self.updates { "" } else { "subscribe" },
        ])
    }
}

impl Filter {
    /// The filter of a listen request or of its acknowledgement, cut off after `max_uris`.
    pub fn of(request: &Request<'_>, max_uris: usize) -> Option<Self> {
        let filter = request.param("notifications").filter(|filter| filter.is_object())?;
        let [(_, a, _), (_, b, _), (_, c, _)] = LISTS;
        let [uris, lists @ ..] = filter.pick([RESOURCES, a, b, c]);
        let uris = uris.into_iter().flat_map(Json::items).filter_map(Json::as_str);
        Some(Self {
            lists: lists.map(|field| field.and_then(Json::as_bool) == Some(true)),
            uris: uris.take(max_uris).map(String::from).collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_uri(&self, uri: &str) -> bool {
        self.uris.iter().any(|own| own == uri)
    }

    /// Whether the notification was asked for. An update may name a part of a subscribed resource.
    pub fn admits(&self, notification: &Request<'_>) -> bool {
        if notification.method != Method::ResourceUpdated {
            return LISTS
                .iter()
                .zip(self.lists)
                .any(|(list, on)| on && list.2 == notification.method);
        }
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
        for ((_, field, _), _) in LISTS.iter().zip(self.lists).filter(|(_, on)| *on) {
            filter.member(field, "true");
        }
        if !self.uris.is_empty() {
            let mut uris = Pieces::default();
            for uri in &self.uris {
                uris.push(&json::quote(uri));
            }
            filter.member(RESOURCES, &uris.array());
        }
        let mut params = Pieces::default();
        params.member("notifications", &filter.object());
        params
    }
}
