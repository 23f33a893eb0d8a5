//! Finds out what works on one connection, whichever era its two ends agreed on.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use support::rpc::MODERN;
use support::sdk::{Client, ConnectOptions, ServerKind};

const NAME: &str = "Ada Lovelace";
const DOCUMENT: &str = "demo://resource/static/document/architecture.md";

/// Each is a whole tool call, so a loaded machine gets longer to deliver the notification.
const ANNOUNCEMENTS: usize = 16;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Outcome {
    /// The input schema of each listed tool.
    pub tools: BTreeMap<String, Value>,
    pub features: Vec<&'static str>,
}

/// `None` if the client cannot connect or list the tools.
pub fn measure(
    client: &mut Client,
    options: ConnectOptions,
    server: ServerKind,
) -> Option<Outcome> {
    // The Python SDK always declares both modes, and a server may list its tools by them.
    let modes = json!({"form": {}, "url": {}});
    let options = options.eliciting(json!({"name": NAME})).capability("elicitation", modes);
    client.connect_anew(&options).inspect_err(|error| println!("connect: {error:?}")).ok()?;
    let outcome = list_tools(client).map(|tools| {
        let mut pair = Pair { client, is_everything: server == ServerKind::Everything };
        let findings = [
            ("state", pair.keeps_state()),
            ("elicit", pair.elicits()),
            ("input", pair.gets_name_from("ask_form")),
            ("progress", pair.reports_progress()),
            ("changes", pair.hears_changes()),
        ];
        let working = findings.into_iter().filter(|(_, works)| *works);
        Outcome { tools, features: working.map(|(feature, _)| feature).collect() }
    });
    // A Python client that a refusal has ended reports it again here.
    drop(client.try_request("terminate", json!({})));
    outcome
}

fn list_tools(client: &mut Client) -> Option<BTreeMap<String, Value>> {
    let listed = client.try_request("tools/list", json!({}));
    let listed = listed.inspect_err(|error| println!("tools/list: {error:?}")).ok()?;
    let entry =
        |tool: &Value| (tool["name"].as_str().unwrap().to_owned(), tool["inputSchema"].clone());
    Some(listed["tools"].as_array().unwrap().iter().map(entry).collect())
}

struct Pair<'a> {
    client: &'a mut Client,
    /// That server has tools of its own.
    is_everything: bool,
}

impl Pair<'_> {
    /// The content of a result, or nothing after an error.
    fn call(&mut self, tool: &str, arguments: Value) -> String {
        match self.client.try_call_tool(tool, arguments) {
            Ok(result) if result["isError"] != true => result["content"].to_string(),
            _ => String::new(),
        }
    }

    fn keeps_state(&mut self) -> bool {
        let (tool, replies): (_, &[&str]) = if self.is_everything {
            ("toggle-simulated-logging", &["Started", "Stopped"])
        } else {
            ("count", &["\"1\"", "\"2\"", "\"3\""])
        };
        replies.iter().all(|reply| self.call(tool, json!({})).contains(reply))
    }

    fn elicits(&mut self) -> bool {
        let tool =
            if self.is_everything { "trigger-elicitation-request" } else { "try_elicitation" };
        self.gets_name_from(tool)
    }

    fn gets_name_from(&mut self, tool: &str) -> bool {
        self.call(tool, json!({})).contains(NAME)
    }

    fn reports_progress(&mut self) -> bool {
        let (tool, arguments) = if self.is_everything {
            ("trigger-long-running-operation", json!({"duration": 0.15, "steps": 3}))
        } else {
            ("progress", json!({}))
        };
        let call = self.client.start_tool_with_progress(tool, arguments);
        self.client.finish(call).is_ok() && !self.client.take_events("progress").is_empty()
    }

    fn hears_changes(&mut self) -> bool {
        let (tool, arguments, notification, filter) = if self.is_everything {
            let filter = json!({"resourceSubscriptions": [DOCUMENT]});
            ("toggle-subscriber-updates", json!({}), "notifications/resources/updated", filter)
        } else {
            let filter = json!({"toolsListChanged": true});
            (
                "notify_list_changed",
                json!({"list": "tools"}),
                "notifications/tools/list_changed",
                filter,
            )
        };
        if self.client.handshake()["protocolVersion"] == MODERN {
            let listen = json!({"notifications": filter});
            drop(self.client.try_request("subscriptions/listen", listen));
        } else if self.is_everything {
            self.client.request("resources/subscribe", json!({"uri": DOCUMENT}));
        }
        (0..ANNOUNCEMENTS).any(|_| {
            self.call(tool, arguments.clone());
            thread::sleep(PAUSE);
            let events = self.client.take_events("notification");
            events.iter().any(|event| event["method"] == notification)
        })
    }
}
