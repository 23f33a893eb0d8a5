//! The methods of MCP and the rules that depend on them.

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Method {
            $($variant,)*
            /// Any method that the bridge has no rule for.
            Other,
        }

        impl Method {
            pub fn parse(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other,
                }
            }

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other => "other",
                }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    ListTools = "tools/list",
    GetPrompt = "prompts/get",
    ListPrompts = "prompts/list",
    ReadResource = "resources/read",
    ListResources = "resources/list",
    ListResourceTemplates = "resources/templates/list",
    Complete = "completion/complete",
    Discover = "server/discover",
    Listen = "subscriptions/listen",
    ListSkills = "skills/list",
    GetSkill = "skills/get",
    ReadDirectory = "resources/directory/read",
    Initialize = "initialize",
    Ping = "ping",
    SetLevel = "logging/setLevel",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    Elicit = "elicitation/create",
    Sample = "sampling/createMessage",
    ListRoots = "roots/list",
    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    Log = "notifications/message",
    RootsChanged = "notifications/roots/list_changed",
    ToolsChanged = "notifications/tools/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    Acknowledged = "notifications/subscriptions/acknowledged",
}

/// Whether a method belongs to the tasks or the URL elicitation of 2025-11-25.
pub fn is_legacy_feature(name: &str) -> bool {
    name.starts_with("tasks/")
        || name.starts_with("notifications/tasks/")
        || name == "notifications/elicitation/complete"
}

impl Method {
    /// The parameter that `Mcp-Name` mirrors.
    pub fn name_parameter(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource => Some("uri"),
            _ => None,
        }
    }

    /// Whether a client may send an `Mcp-Name` that the core specification does not define. An
    /// extension can define its own, and some SDKs mirror the URI of a subscription.
    pub fn may_have_other_name(self) -> bool {
        matches!(self, Self::Other | Self::Subscribe | Self::Unsubscribe) || self.is_from_skills()
    }

    /// Whether it is a notification that a listen can ask for.
    pub fn is_change(self) -> bool {
        use Method::*;
        matches!(self, ToolsChanged | PromptsChanged | ResourcesChanged | ResourceUpdated)
    }

    /// Whether the server may answer with `input_required`.
    pub fn takes_input(self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }

    /// Whether a modern result must carry `ttlMs` and `cacheScope`.
    pub fn is_cacheable(self) -> bool {
        use Method::*;
        matches!(
            self,
            Discover
                | ListTools
                | ListPrompts
                | ListResources
                | ListResourceTemplates
                | ReadResource
        ) || self.is_from_skills()
    }

    /// The extension `io.modelcontextprotocol/skills`.
    fn is_from_skills(self) -> bool {
        matches!(self, Self::ListSkills | Self::GetSkill | Self::ReadDirectory)
    }

    pub fn is_legacy_only(self) -> bool {
        use Method::*;
        matches!(
            self,
            Initialize | Initialized | Ping | SetLevel | Subscribe | Unsubscribe | RootsChanged
        )
    }
}
