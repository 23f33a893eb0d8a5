//! The proxies that are measured, and how each is started.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use driver::settings::setting;
use serde_json::json;
use support::{Envoy, EnvoyConfig, Mode, free_port, repository_root, wait_until};

use crate::work::Work;

const FILE_LOG: &str = "type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog";
const NATIVE_MCP: &str = "{name: mcp, typed_config: {'@type': type.googleapis.com/envoy.extensions.filters.http.mcp.v3.Mcp}}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proxy {
    Plain,
    DoNothing,
    NativeMcp,
    Floor,
    Single,
    WithoutFilterState,
    WithLua,
    Paired,
    PairedWithLua,
    PlainWithLog,
    SingleWithLog,
    PairedWithLog,
    FastMcp,
}

/// Which build of the bridge runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Module {
    Measured,
    /// The one that `BENCH_AGAINST` names.
    Rival,
}

impl Module {
    pub fn path(self) -> Option<PathBuf> {
        let path = match self {
            Self::Measured => setting("BENCH_MODULE").or(Some("dist/mcp_bridge.wasm".into())),
            Self::Rival => setting::<PathBuf>("BENCH_AGAINST"),
        };
        Some(repository_root().join(path?))
    }
}

impl Proxy {
    pub fn label(self) -> &'static str {
        match self {
            Self::Plain => "plain Envoy",
            Self::DoNothing => "do-nothing filter",
            Self::NativeMcp => "native `mcp` filter",
            Self::Floor => "floor filter",
            Self::Single => "bridge alone",
            Self::WithoutFilterState => "bridge alone, `filter_state: false`",
            Self::WithLua => "shipped single chain",
            Self::Paired => "bridge alone, paired",
            Self::PairedWithLua => "shipped paired chain",
            Self::PlainWithLog => "plain Envoy, access log",
            Self::SingleWithLog => "shipped single chain, access log",
            Self::PairedWithLog => "shipped paired chain, access log",
            Self::FastMcp => "FastMCP's proxy",
        }
    }

    pub fn is_bridge(self) -> bool {
        matches!(
            self,
            Self::Single | Self::WithoutFilterState | Self::WithLua | Self::SingleWithLog
        ) || self.is_paired()
    }

    fn is_paired(self) -> bool {
        matches!(self, Self::Paired | Self::PairedWithLua | Self::PairedWithLog)
    }

    fn has_access_log(self) -> bool {
        matches!(self, Self::PlainWithLog | Self::SingleWithLog | Self::PairedWithLog)
    }

    pub fn start(self, module: Module, workers: usize, upstream: u16) -> Running {
        match self {
            Self::FastMcp => start_fastmcp(upstream),
            _ => {
                let config = self.config(module).workers(workers).upstream(upstream);
                Running::Envoy(Box::new(Envoy::start(config)))
            }
        }
    }

    /// The reference configuration, with no filter but those under test.
    fn config(self, module: Module) -> EnvoyConfig {
        let mode = if self.is_paired() { Mode::Paired } else { Mode::Single };
        let wasm = match self {
            Self::DoNothing => Some(baseline("do_nothing.wasm")),
            Self::Floor => Some(baseline("floor.wasm")),
            _ => module.path(),
        };
        let config = EnvoyConfig::in_mode(mode)
            .edit_manager(|manager| {
                if self.has_access_log() {
                    let log = &mut manager["access_log"][0]["typed_config"];
                    log["@type"] = json!(FILE_LOG);
                    log["path"] = json!("/dev/null");
                } else {
                    manager["access_log"] = json!([]);
                }
            })
            .edit_plugins(|plugin| plugin["vm_config"]["code"]["local"]["filename"] = json!(wasm));
        let router_only = |filters: &mut Vec<_>| drop(filters.drain(..filters.len() - 1));
        match self {
            Self::Plain | Self::PlainWithLog => config.edit_filters(router_only),
            Self::NativeMcp => config.edit_filters(router_only).filter_before(NATIVE_MCP),
            Self::WithLua | Self::PairedWithLua | Self::SingleWithLog | Self::PairedWithLog => {
                config.with_second_hop()
            }
            Self::WithoutFilterState => config.without_lua().bridge(json!({"filter_state": false})),
            _ => config.without_lua(),
        }
    }
}

fn baseline(file: &str) -> PathBuf {
    let folder: PathBuf = setting("BENCH_BASELINES").expect("`make bench` to set BENCH_BASELINES");
    repository_root().join(folder).join(file)
}

fn start_fastmcp(upstream: u16) -> Running {
    let python: PathBuf = setting("FASTMCP_PYTHON").expect("`make bench` to set FASTMCP_PYTHON");
    let (port, path) = (free_port(), Work::SmallCall.path());
    let process = Command::new(python)
        .arg(repository_root().join("tests/load/bench/fastmcp_proxy.py"))
        .args([&port.to_string(), &path, &format!("http://127.0.0.1:{upstream}{path}")])
        .env("FASTMCP_CHECK_FOR_UPDATES", "off")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .expect("FastMCP's Python");
    wait_until("FastMCP to start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    Running::FastMcp { process, port }
}

/// A proxy's process. Dropping it ends the process.
pub enum Running {
    Envoy(Box<Envoy>),
    FastMcp { process: Child, port: u16 },
}

impl Running {
    pub fn port(&self) -> u16 {
        match self {
            Self::Envoy(envoy) => envoy.port(),
            Self::FastMcp { port, .. } => *port,
        }
    }

    pub fn pid(&self) -> u32 {
        match self {
            Self::Envoy(envoy) => envoy.pid(),
            Self::FastMcp { process, .. } => process.id(),
        }
    }
}
