//! A Prometheus process that scrapes one Envoy.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};
use support::{Request, free_port, wait_until};

pub struct Prometheus {
    process: Child,
    port: u16,
    folder: PathBuf,
}

impl Prometheus {
    /// Runs `config`, with its first job aimed at a loopback port.
    pub fn scraping(mut config: Value, target: u16) -> Self {
        let port = free_port();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("prometheus-{port}"));
        config["global"] = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        config["scrape_configs"][0]["static_configs"] =
            json!([{"targets": [format!("127.0.0.1:{target}")]}]);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let process =
            Command::new(std::env::var_os("PROMETHEUS").expect("PROMETHEUS names the binary"))
                .current_dir(&folder)
                .args([
                    "--config.file=prometheus.yml",
                    "--storage.tsdb.path=data",
                    "--log.level=warn",
                ])
                .arg(format!("--web.listen-address=127.0.0.1:{port}"))
                .spawn()
                .unwrap();
        let prometheus = Self { process, port, folder };
        wait_until("Prometheus to start", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
                && Request::new(port, "GET", "/-/ready").send().status == 200
        });
        prometheus
    }

    /// Each series' value, by its labels as `name=value name=value`.
    pub fn query(&self, query: &str) -> BTreeMap<String, String> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let response =
            Request::new(self.port, "GET", &format!("/api/v1/query?query={escaped}")).send();
        assert_eq!(response.status, 200, "{query}: {response:?}");
        let series = |series: &Value| {
            let labels = series["metric"].as_object().unwrap().iter();
            let labels: Vec<_> =
                labels.map(|(name, value)| format!("{name}={}", value.as_str().unwrap())).collect();
            (labels.join(" "), series["value"][1].as_str().unwrap().to_owned())
        };
        response.json()["data"]["result"].as_array().unwrap().iter().map(series).collect()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = fs::remove_dir_all(&self.folder);
    }
}
