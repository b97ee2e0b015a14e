//! Pods through the library: files both ways, services, and what the cluster refuses.

use pipe::needs::Service;
use pipe::sandbox::preflight;

use super::super::services::{ASK_MONGO, MONGO_READY};
use super::*;

fn site(image: &str, more: &[(&str, &str)]) -> Site {
    let mut site = Site::new(Kind::Kubernetes);
    let more = more.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    site.spec.env = variables(&site.scratch).into_iter().chain(more).collect();
    site.spec.image = Some(image.into());
    site
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the cluster of scripts/test"]
async fn only_the_project_crosses_and_only_its_changes() {
    let mut site = site("pipe-test-claude", &[]);
    let host = &site.scratch;
    host.write(".gitignore", "node_modules/\n*.log\n.knowledge/\n")
        .write("tracked.log", "1")
        .write("ci/main.toml", "pinned");
    host.write("large", vec![b'x'; 3_000_000]).git(".", &["add", "--force", "."]);
    host.git(".", &["commit", "-qm", "Second commit"]);
    host.git(".", &["remote", "add", "origin", "https://me:made-up-token@example.invalid/app.git"]);
    host.write(".env", "KEY=made-up").write("node_modules/hosts", "").write(".knowledge/a.json", "{}");
    host.write(".git/pipe/live/journal.jsonl", "made-up").write(".git/pipe/runs/one/events.jsonl", "earlier");
    (site.spec.hidden, site.spec.read_only) = (vec![host.path(".env")], vec![host.path("ci/main.toml")]);
    let sandbox = site.start().await;
    assert_eq!(sh(&sandbox, "ls -A | xargs").await, ".git .gitignore .knowledge README.md ci large tracked.log");
    assert_eq!(
        sh(&sandbox, "git log --format=%s; git status -s; cat $PIPE_RUNS/*/*").await,
        "Second commit\nFirst commit\nearlier"
    );
    fails(&sandbox, "grep -r made-up /pipe/project /pipe/runs").await;

    let before = sandbox.traffic();
    let edits = "mkdir -p node_modules/a src/deep/.git src/out .git/hooks; cp large node_modules/a; cp large new.log
        echo out >src/.gitignore; cp large src/out; echo new >src/deep/file; echo 2 >tracked.log; rm README.md
        echo 1 >.knowledge/b.json; ln -s .git link; touch .git/hooks/pre-commit src/deep/.git/HEAD .env; rm -r ci; touch ci";
    sh(&sandbox, edits).await;
    sandbox.pull().await.unwrap();
    let status = host.git(".", &["status", "--short", "--untracked-files=all"]);
    assert_eq!(status, "D README.md\n M tracked.log\n?? .env\n?? link\n?? src/.gitignore\n?? src/deep/file");
    assert_eq!(
        [".env", "ci/main.toml", ".knowledge/b.json"].map(|name| host.read(name)),
        ["KEY=made-up", "pinned", "1\n"]
    );
    for name in ["node_modules/a", "new.log", "src/out", ".git/hooks/pre-commit", "src/deep/.git"] {
        assert!(!host.path(name).exists(), "{name}");
    }

    host.write("src/deep/file", "mended").git(".", &["add", "src", "link"]);
    host.git(".", &["commit", "-qam", "Third commit"]);
    sandbox.push().await.unwrap();
    let seen = "git log -1 --format=%s; git status -s; cat src/deep/file ci/main.toml; ls node_modules/a";
    assert_eq!(sh(&sandbox, seen).await, "Third commit\n?? .env\nmendedpinnedlarge");
    assert!(sandbox.traffic() - before < 20_000, "{}", sandbox.traffic() - before);

    sh(&sandbox, "echo unasked >saved").await;
    until("work to come back by itself", || host.path("saved").exists());
    sandbox.stop().await;
    wait_until_gone(&site.spec.name);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the cluster of scripts/test"]
async fn a_pod_is_restricted_and_has_its_services() {
    let mut site = site("pipe-test-claude", &[]);
    let env = [("AS_TYPED".into(), "$(HOME)$$".into())].into();
    let ready = Some(format!("[ \"$AS_TYPED\" = '$(HOME)$$' ] && {MONGO_READY}"));
    site.spec.needs.services.insert("My_DB".into(), Service { image: "pipe-test-mongo".into(), env, ready });
    site.scratch.write("ask.js", ASK_MONGO);
    let sandbox = site.start().await;
    assert!(sh(&sandbox, "node ask.js").await.starts_with("8."));
    assert_eq!(
        sh(&sandbox, "id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status | cut -f2").await,
        "1000\n0000000000000000\n1"
    );
    fails(&sandbox, "ls /var/run/secrets").await;
    let both_ways = Shell { stdin: vec![b'x'; 30_000_000], ..Shell::new("cat") };
    let mut echoed = Vec::new();
    sandbox.run(both_ways, &mut echoed, &Default::default()).await.unwrap();
    assert_eq!(echoed.len(), 30_000_000);

    let pod = named("pods", &site.spec.name).remove(0);
    assert_eq!(kubectl(&["logs", "-n", NAMESPACE, "-c", "sandbox", pod["metadata"]["name"].as_str().unwrap()]), "");
    let policy = kubectl(&["get", "networkpolicy", "-n", NAMESPACE, "pipe-sandbox", "-o", "jsonpath={.spec}"]);
    let policy: serde_json::Value = policy.parse().unwrap();
    let label = "app.kubernetes.io/name";
    let selector = serde_json::json!({"matchLabels": {label: pod["metadata"]["labels"][label]}});
    assert_eq!(policy, serde_json::json!({"podSelector": selector, "policyTypes": ["Ingress", "Egress"]}));
    drop(sandbox);
    tokio::task::block_in_place(|| wait_until_gone(&site.spec.name));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the cluster of scripts/test"]
async fn a_pod_that_cannot_start_gives_the_clusters_reason() {
    let mut failing = site("pipe-test-busybox", &[]);
    let service = Service { image: "pipe-test-busybox".into(), ready: Some("false".into()), ..Default::default() };
    failing.spec.needs.services.insert("db".into(), service);
    let cases = [
        // The cluster's own loopback, where nothing listens.
        (site("127.0.0.1:9/none", &[]), "127.0.0.1:9/none"),
        (
            site("pipe-test-busybox", &[("PIPE_KUBERNETES_CPU", "9999"), ("PIPE_KUBERNETES_WAIT", "10")]),
            "Insufficient cpu",
        ),
        (site("pipe-test-busybox", &[("PIPE_KUBERNETES_MEMORY", "lots")]), "the cluster refuses: "),
        (
            site("pipe-test-busybox", &[("PIPE_KUBERNETES_NAMESPACE", "default")]),
            "Grant the rights in docker/kubernetes/rbac.yaml",
        ),
        (failing, "container `service0-db`"),
    ];
    let refusals = futures_util::future::join_all(cases.iter().map(|(site, _)| site.refusal())).await;
    assert!(refusals[0].contains("ErrImagePull") || refusals[0].contains("ImagePullBackOff"), "{}", refusals[0]);
    for ((site, reason), said) in cases.iter().zip(refusals) {
        assert!(said.contains(reason), "{said}");
        wait_until_gone(&site.spec.name);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the cluster of scripts/test"]
async fn a_cluster_that_ignores_network_policies_is_named() {
    let site = site("pipe-test-busybox", &[]);
    let Spec { needs, env, notice, .. } = &site.spec;
    preflight(Kind::Kubernetes, Some("pipe-test-busybox"), needs, env, notice.clone()).await.unwrap();
    assert_eq!(
        site.notices(),
        "this cluster does not enforce network policies: agents can reach whatever its pods can"
    );
    let no_image = preflight(Kind::Kubernetes, None, needs, env, notice.clone()).await.unwrap_err();
    assert!(no_image.to_string().contains("name it with --image"), "{no_image}");
}

#[test]
#[ignore = "needs the cluster of scripts/test"]
fn the_shipped_job_is_valid_and_restricted() {
    variables(&Scratch::new());
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docker/kubernetes/job.yaml");
    assert!(
        kubectl(&["apply", "--dry-run=server", "--warnings-as-errors", "-f", file]).contains("job.batch/pipe created")
    );
}
