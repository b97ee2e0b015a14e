//! What `pipe` asks of the cluster. Every pod meets the restricted security profile.

use serde_json::{Value, json};

use crate::needs::Service;
use crate::sandbox::docker::own_architecture;
use crate::sandbox::variables::{CACHE, PROJECT, SCRATCH};
use crate::sandbox::{DEFAULT_MEMORY, SERVICE_PATIENCE, Spec};

pub const CONTAINER: &str = "sandbox";
const APP: &str = "pipe-sandbox";
/// The pod's first process ends when the last writer closes this pipe.
const LIFELINE: &str = "/pipe/lifeline";

pub fn deny_all() -> Value {
    json!({
        "metadata": {"name": APP},
        "spec": {"podSelector": {"matchLabels": {"app.kubernetes.io/name": APP}}, "policyTypes": ["Ingress", "Egress"]},
    })
}

/// A Job, since the cluster ends one at its deadline and removes one that has ended, with no help from the engine.
pub fn job(spec: &Spec, image: &str, deadline_seconds: u64) -> Value {
    let metadata = json!({"labels": {"app.kubernetes.io/name": APP}, "annotations": {"pipe/sandbox": spec.name}});
    let needs = &spec.needs.sandbox;
    let memory = needs.memory_bytes.unwrap_or(DEFAULT_MEMORY);
    let cpus = needs.cpus.map(|cpus| format!("{}m", (cpus * 1000.0).ceil()));
    let request = |name: &str, otherwise: String| spec.env.get(name).map_or(otherwise, String::from);
    let mut main = container(CONTAINER, image, 1000);
    main["command"] = json!(["sh", "-c", format!("mkfifo {LIFELINE} && {{ read -r _ <{LIFELINE}; true; }}")]);
    main["volumeMounts"] = json!([{"name": "pipe", "mountPath": "/pipe"}, {"name": "shm", "mountPath": "/dev/shm"}]);
    main["resources"] = json!({
        "requests": {
            "cpu": request("PIPE_KUBERNETES_CPU", cpus.clone().unwrap_or("500m".into())),
            "memory": request("PIPE_KUBERNETES_MEMORY", needs.memory_bytes.unwrap_or(1 << 30).to_string()),
        },
        "limits": {"memory": memory.to_string()},
    });
    if let Some(cpus) = cpus {
        main["resources"]["limits"]["cpu"] = cpus.into();
    }
    let pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture(spec)},
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": spec.needs.services.iter().enumerate().map(sidecar).collect::<Vec<Value>>(),
        "containers": [main],
        "volumes": [{"name": "pipe", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}],
    });
    let mut job = json!({
        "metadata": metadata,
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": deadline_seconds,
            // Time enough to read why it ended.
            "ttlSecondsAfterFinished": 2,
            "template": {"metadata": metadata, "spec": pod},
        },
    });
    job["metadata"]["generateName"] = "pipe-".into();
    job["spec"]["template"]["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] =
        "false".into();
    job
}

pub fn architecture(spec: &Spec) -> &str {
    spec.env.get("PIPE_KUBERNETES_ARCH").unwrap_or(own_architecture())
}

fn container(name: &str, image: &str, user: u32) -> Value {
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsUser": user,
            "runAsGroup": user,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

/// A sidecar starts before the sandbox's container and ends after it.
fn sidecar((index, (name, service)): (usize, (&String, &Service))) -> Value {
    // Kubernetes would expand `$(NAME)`.
    let literal = |text: &str| text.replace('$', "$$");
    let name: String = name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(50).collect();
    // The official images of MongoDB, Postgres, MySQL and Redis keep their data as this user.
    let mut sidecar =
        container(&format!("service{index}{}{name}", if name.is_empty() { "" } else { "-" }), &service.image, 999);
    sidecar["restartPolicy"] = "Always".into();
    sidecar["env"] = service.env.iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect();
    sidecar["resources"] =
        json!({"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"memory": DEFAULT_MEMORY.to_string()}});
    if let Some(ready) = &service.ready {
        sidecar["startupProbe"] = json!({
            "exec": {"command": ["sh", "-c", literal(ready)]},
            "periodSeconds": 1,
            "timeoutSeconds": 20,
            "failureThreshold": SERVICE_PATIENCE.as_secs(),
        });
    }
    sidecar
}

/// Reads the relay from standard input, says so with a line, and runs it.
/// It is an exec, as the output of a container's own process would go into the node's logs.
pub fn bootstrap(relay_bytes: usize) -> [String; 3] {
    let script = format!(
        "set -e; trap '' TERM; until [ -p {LIFELINE} ]; do sleep 0.1; done; exec 3>{LIFELINE}
        mkdir -p {PROJECT} {CACHE}; cd {PROJECT}; head -c {relay_bytes} >/pipe/relay; chmod +x /pipe/relay
        echo; /pipe/relay __relay attend {SCRATCH} 3>&-; exit"
    );
    ["sh".into(), "-c".into(), script]
}
