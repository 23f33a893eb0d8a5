//! The kinds of request that are measured, and the answers that they must get.

use driver::Results;
use driver::payloads::{self, MIB, REVISION, TOOL};
use serde_json::{Value, json};
use support::{Client, Request, rpc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    SmallCall,
    ModernCall,
    /// A modern client that declares a capability to be asked for takes the second hop.
    CallOfLegacyServer {
        can_be_asked: bool,
    },
    NotMcp,
    Initialize,
    LargeRequest {
        mib: usize,
    },
    LargeResult {
        mib: usize,
    },
    ToolList {
        tools: usize,
    },
    /// No list is the same as the one before it.
    ChangedToolList {
        tools: usize,
    },
}

impl Work {
    pub fn label(self) -> String {
        match self {
            Self::SmallCall => "Small `tools/call`".to_owned(),
            Self::ModernCall => "Modern `tools/call`".to_owned(),
            Self::CallOfLegacyServer { can_be_asked: false } => {
                "Call of a legacy server".to_owned()
            }
            Self::CallOfLegacyServer { .. } => "Call of a legacy server, second hop".to_owned(),
            Self::NotMcp => "Non-MCP POST".to_owned(),
            Self::Initialize => "`initialize`".to_owned(),
            Self::LargeRequest { mib } => format!("{mib} MiB request"),
            Self::LargeResult { mib } => format!("{mib} MiB result"),
            Self::ToolList { tools } => format!("{tools}-tool list, unchanged"),
            Self::ChangedToolList { tools } => format!("{tools}-tool list, changed"),
        }
    }

    pub fn path(self) -> String {
        match self {
            Self::CallOfLegacyServer { .. } => driver::LEGACY_PATH.to_owned(),
            Self::NotMcp => "/api/orders".to_owned(),
            Self::LargeResult { mib } => format!("/reports-{mib}/mcp"),
            Self::ToolList { tools } => format!("/catalog-{tools}/mcp"),
            Self::ChangedToolList { tools } => format!("/changing-catalog-{tools}/mcp"),
            _ => "/mcp".to_owned(),
        }
    }

    pub fn connections(self) -> usize {
        match self {
            Self::SmallCall | Self::ModernCall | Self::NotMcp | Self::Initialize => 16,
            Self::CallOfLegacyServer { .. } => 16,
            _ => 2,
        }
    }

    pub fn needs_session(self) -> bool {
        !matches!(
            self,
            Self::ModernCall | Self::NotMcp | Self::Initialize | Self::CallOfLegacyServer { .. }
        )
    }

    pub fn needs_bridging(self) -> bool {
        !matches!(self, Self::ModernCall | Self::NotMcp | Self::CallOfLegacyServer { .. })
    }

    pub fn request(self, client: &Client, id: usize) -> Request {
        let small_call = rpc::tool_call(id, TOOL, payloads::small_arguments());
        match self {
            Self::SmallCall | Self::LargeResult { .. } => client.post(small_call),
            Self::ModernCall => client.post_modern(small_call),
            Self::CallOfLegacyServer { can_be_asked } => {
                let (mut call, declared) = (small_call, can_be_asked.then(capabilities));
                call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                    json!(declared);
                client.post_modern(call).header("authorization", "Bearer bench")
            }
            Self::NotMcp => client.post(json!({"id": id, "item": "paper", "quantity": 2})),
            Self::Initialize => {
                let mut initialize = rpc::initialize(REVISION, capabilities());
                initialize["id"] = json!(id);
                client.post(initialize)
            }
            Self::LargeRequest { mib } => {
                client.post(rpc::tool_call(id, TOOL, json!({"query": payloads::text(mib * MIB)})))
            }
            Self::ToolList { .. } | Self::ChangedToolList { .. } => {
                client.post(rpc::request(id, "tools/list", json!({})))
            }
        }
    }

    /// What the server answers at [`Work::path`].
    pub fn results(self) -> Results {
        Results::new(self.call_result(), self.list_result())
    }

    /// The result that a legacy client should get.
    pub fn legacy_result(self) -> Value {
        match self {
            Self::Initialize => json!({
                "protocolVersion": REVISION,
                "capabilities": {"tools": {}},
                "serverInfo": payloads::server_info(),
            }),
            Self::ToolList { .. } | Self::ChangedToolList { .. } => self.list_result(),
            _ => self.call_result(),
        }
    }

    /// The result as the server sends it.
    pub fn modern_result(self) -> Value {
        payloads::modern(match self {
            Self::ToolList { .. } | Self::ChangedToolList { .. } => {
                payloads::cacheable(self.list_result())
            }
            _ => self.call_result(),
        })
    }

    fn call_result(self) -> Value {
        match self {
            Self::LargeResult { mib } => rpc::text_result(&payloads::text(mib * MIB)),
            _ => payloads::small_result(),
        }
    }

    fn list_result(self) -> Value {
        match self {
            Self::ToolList { tools } => payloads::tool_list(tools),
            Self::ChangedToolList { tools } => payloads::changing_tool_list(tools),
            _ => payloads::tool_list(10),
        }
    }
}

/// What an editor's client typically declares.
pub fn capabilities() -> Value {
    json!({"roots": {"listChanged": true}, "elicitation": {}})
}
