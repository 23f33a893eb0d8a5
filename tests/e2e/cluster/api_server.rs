//! A kube-apiserver and its etcd, on loopback. No controller runs, so nothing acts on a resource.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::chart::{CHART, example_path};
use support::tools::{Daemon, Scratch, output_of, program, run};
use support::{free_port, wait_until};

const START_TIMEOUT: Duration = Duration::from_secs(180);

/// `CLUSTER_CRD_DIR` has no CRD for these, so the API server takes them unchecked.
const UNCHECKED: [(&str, &str, &str, &str); 3] = [
    ("gateway.envoyproxy.io", "v1alpha1", "EnvoyPatchPolicy", "envoypatchpolicies"),
    ("monitoring.coreos.com", "v1", "PodMonitor", "podmonitors"),
    ("monitoring.coreos.com", "v1", "PrometheusRule", "prometheusrules"),
];

pub struct ApiServer {
    api_server: Daemon,
    _etcd: Daemon,
    folder: Scratch,
}

impl ApiServer {
    /// With the CRDs in these folders of `CLUSTER_CRD_DIR`, and the namespaces `mcp` and `istio-ingress`.
    pub fn with_crds(releases: &[&str]) -> Self {
        let root = PathBuf::from(std::env::var_os("CLUSTER_CRD_DIR").expect("CLUSTER_CRD_DIR"));
        let folders: Vec<_> = releases.iter().map(|release| root.join(release)).collect();
        folders.iter().for_each(|path| assert!(path.is_dir(), "no folder {}", path.display()));
        let server = Self::start();
        for folder in folders {
            output_of(server.kubectl().args(["create", "--validate=false", "-f"]).arg(folder));
        }
        let namespaces = ["mcp", "istio-ingress"].map(
            |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        );
        server.apply(&[&UNCHECKED.map(open_crd)[..], &namespaces].concat()).unwrap();
        let established = "jsonpath={.items[*].status.conditions[?(@.type=='Established')].status}";
        let count = output_of(server.kubectl().args(["get", "crd", "-o", "name"])).lines().count();
        wait_until("the CRDs to be served", || {
            let states = output_of(server.kubectl().args(["get", "crd", "-o", established]));
            states.matches("True").count() == count
        });
        server
    }

    fn start() -> Self {
        let folder = Scratch::create();
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = program("ETCD");
        etcd.current_dir(&*folder).args([
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
        ]);
        let etcd = Daemon::start(&mut etcd, &folder.join("etcd.log"));

        let openssl = |arguments: &[&str]| {
            output_of(Command::new("openssl").current_dir(&*folder).args(arguments))
        };
        openssl(&["genrsa", "-out", "accounts.key", "2048"]);
        let (port, token) = (free_port(), openssl(&["rand", "-hex", "16"]).trim().to_owned());
        fs::write(folder.join("tokens.csv"), format!("{token},test,test,system:masters")).unwrap();
        let mut api_server = program("KUBE_APISERVER");
        api_server.current_dir(&*folder).args([
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let api_server = Daemon::start(&mut api_server, &folder.join("api-server.log"));

        let url = format!("https://127.0.0.1:{port}");
        let cluster = json!({"server": url, "certificate-authority": "apiserver.crt"});
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "mcp"}}],
            "current-context": "test",
        });
        fs::write(folder.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let mut server = Self { api_server, _etcd: etcd, folder };
        server.wait_until_ready();
        server
    }

    fn wait_until_ready(&mut self) {
        let start = Instant::now();
        while run(self.kubectl().args(["get", "--raw=/readyz"]), "").is_err() {
            if self.api_server.has_exited() || start.elapsed() > START_TIMEOUT {
                let log = fs::read_to_string(self.folder.join("api-server.log")).unwrap();
                panic!("the API server did not start:\n{log}");
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// With no variable of the caller's, so that it cannot be pointed at another cluster.
    fn client(&self, variable: &str) -> Command {
        let mut command = program(variable);
        command.env_clear().env("HOME", &*self.folder);
        command.env("KUBECONFIG", self.folder.join("kubeconfig"));
        command
    }

    pub fn kubectl(&self) -> Command {
        self.client("KUBECTL")
    }

    pub fn helm(&self) -> Command {
        self.client("HELM")
    }

    pub fn apply(&self, resources: &[Value]) -> Result<String, String> {
        run(self.kubectl().args(["apply", "-f", "-"]), &list(resources))
    }

    /// Has the API server check the resources in full, CEL rules included, and store none.
    pub fn check(&self, resources: &[Value]) -> Result<String, String> {
        run(self.kubectl().args(["create", "--dry-run=server", "-f", "-"]), &list(resources))
    }

    /// Installs or upgrades the release `mcp-bridge`, with `values` over an example's. Gives Helm's notes.
    pub fn install(&self, example: &str, values: &Value, flags: &[&str]) -> Result<String, String> {
        let mut helm = self.helm();
        helm.args(["upgrade", "--install", "mcp-bridge", CHART]).args(flags);
        run(helm.args(["--values", &example_path(example), "--values", "-"]), &values.to_string())
    }

    /// The bridge's resources of these comma-separated kinds.
    pub fn installed(&self, kinds: &str) -> Vec<Value> {
        let label = "--selector=app.kubernetes.io/name=mcp-bridge";
        let list = output_of(self.kubectl().args(["get", kinds, label, "-A", "-o", "json"]));
        serde_json::from_str::<Value>(&list).unwrap()["items"].as_array().unwrap().clone()
    }
}

fn list(resources: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": resources}).to_string()
}

fn open_crd((group, version, kind, plural): (&str, &str, &str, &str)) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
