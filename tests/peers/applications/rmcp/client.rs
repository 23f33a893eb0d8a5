//! Lists, calls and elicits with the Rust SDK; ../README.md has the report's form.

use rmcp::model::{
    CallToolRequestParam, ClientInfo, CreateElicitationRequestParam, CreateElicitationResult,
    ElicitationAction,
};
use rmcp::service::RequestContext;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceExt};
use serde_json::{Value, json};

struct FormFiller;

impl ClientHandler for FormFiller {
    fn get_info(&self) -> ClientInfo {
        let mut info = ClientInfo::default();
        info.capabilities.elicitation = Some(Default::default());
        info
    }

    async fn create_elicitation(
        &self,
        _: CreateElicitationRequestParam,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateElicitationResult, ErrorData> {
        let content = Some(json!({"name": "Ada"}));
        Ok(CreateElicitationResult { action: ElicitationAction::Accept, content })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("usage: rmcp-client URL")?;
    let client = FormFiller.serve(StreamableHttpClientTransport::from_uri(url)).await?;
    let call = async |name: &'static str, arguments: Value| {
        let arguments = arguments.as_object().cloned();
        match client.call_tool(CallToolRequestParam { name: name.into(), arguments }).await {
            Ok(result) => json!(result)["content"][0]["text"].clone(),
            Err(error) => json!(error.to_string()),
        }
    };
    let tools: Vec<_> = client.list_all_tools().await?.into_iter().map(|tool| tool.name).collect();
    let echo = call("echo", json!({"text": "hello"})).await;
    let form = call("ask_form", json!({})).await;
    println!("{}", json!({"tools": tools, "echo": echo, "form": form}));
    client.cancel().await?;
    Ok(())
}
