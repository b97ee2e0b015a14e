//! A real cluster. `scripts/test` starts one and runs these inside its network, with only the rights that pipe ships.

mod pods;
mod runs;

use std::sync::LazyLock;

use super::*;

const NAMESPACE: &str = "pipe-sandboxes";

/// As the cluster's administrator.
fn kubectl(args: &[&str]) -> String {
    let config = std::env::var("KUBECONFIG").unwrap_or_default();
    assert!(config.contains("pipe-cluster"), "these tests need their own cluster: run scripts/test --kubernetes");
    crate::support::Ran::from(std::process::Command::new("kubectl").args(args).output().unwrap()).exits(0).stdout
}

/// The variables with which pipe acts as the service account of `rbac.yaml`.
fn variables(scratch: &Scratch) -> Vec<(String, String)> {
    static CONFIG: LazyLock<String> = LazyLock::new(|| {
        kubectl(&["apply", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/docker/kubernetes/rbac.yaml")]);
        kubectl(&["wait", "--for=create", "--timeout=120s", "-n", NAMESPACE, "serviceaccount/default"]);
        let mut config: serde_json::Value = kubectl(&["config", "view", "--raw", "-o", "json"]).parse().unwrap();
        config["users"][0]["user"] =
            serde_json::json!({"token": kubectl(&["create", "token", "-n", "pipe", "pipe"]).trim()});
        config["contexts"][0]["context"]["namespace"] = NAMESPACE.into();
        config.to_string()
    });
    scratch.write("../kubeconfig", &*CONFIG);
    let config = scratch.path("../kubeconfig").to_string_lossy().into_owned();
    vec![("KUBECONFIG".into(), config), ("PIPE_KUBERNETES_CPU".into(), "10m".into())]
}

/// The pods or jobs whose sandbox's name begins so.
fn named(kind: &str, name: &str) -> Vec<serde_json::Value> {
    let all: serde_json::Value = kubectl(&["get", kind, "-n", NAMESPACE, "-o", "json"]).parse().unwrap();
    let is_ours =
        |item: &&serde_json::Value| item["metadata"]["annotations"]["pipe/sandbox"].as_str().unwrap().starts_with(name);
    all["items"].as_array().unwrap().iter().filter(is_ours).cloned().collect()
}

fn wait_until_gone(name: &str) {
    wait_for("the pods and jobs to go", || named("pods,jobs", name).is_empty());
}
