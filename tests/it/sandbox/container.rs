//! The container itself: its rights, its limits, its image and its end.

use pipe::sandbox::preflight;
use serde_json::{Value, json};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn it_has_no_rights_and_no_network() {
    let mut site = Site::new(Kind::Docker);
    (site.spec.needs.sandbox.memory_bytes, site.spec.needs.sandbox.cpus) = (Some(256 << 20), Some(512.0));
    let sandbox = site.start().await;
    let status = sh(&sandbox, "grep -E 'CapBnd|NoNewPrivs|SigIgn' /proc/self/status | cut -f2 | xargs").await;
    assert!(status.ends_with(" 0000000000000000 1"), "{status}");
    assert_eq!(sh(&sandbox, "id -u").await, rustix::process::geteuid().as_raw().to_string());
    assert_eq!(sh(&sandbox, "tail -n +2 /proc/net/route").await, "");
    assert_eq!(sh(&sandbox, "ls /proc/self/fd | xargs").await, "0 1 2 3");
    // A common way to log from a container, which here would write into the channel.
    fails(&sandbox, "echo hello >/proc/1/fd/1").await;

    let found: Value = serde_json::from_str(&docker(&["inspect", &site.containers()[0]])).unwrap();
    let host = &found[0]["HostConfig"];
    assert_eq!(
        (&host["Memory"], &host["PidsLimit"], &host["LogConfig"]["Type"]),
        (&json!(256 << 20), &json!(4096), &json!("none"))
    );
    let project = site.spec.root.canonicalize().unwrap();
    let binds = found[0]["Mounts"].as_array().unwrap().iter().filter(|mount| mount["Type"] == "bind");
    assert!(
        binds
            .map(|mount| mount["Source"].as_str().unwrap())
            .all(|source| source.starts_with(project.to_str().unwrap()))
    );
    sandbox.stop().await;
    assert!(site.containers().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn running_out_of_memory_ends_only_the_process() {
    let mut site = Site::new(Kind::Docker);
    site.spec.needs.sandbox.memory_bytes = Some(64 << 20);
    let sandbox = site.start().await;
    assert_eq!(
        run(&sandbox, Shell::new("dd if=/dev/zero of=/dev/null bs=200M count=1")).await.ending,
        Ending::Exited(137)
    );
    assert_eq!(sh(&sandbox, "echo still here").await, "still here");
    sandbox.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_container_is_an_error_and_never_an_exit() {
    let site = Site::new(Kind::Docker);
    let sandbox = site.start().await;
    let mut process = sandbox.spawn(launch("echo up; sleep 1000")).await.unwrap();
    first_line(&mut process).await;
    docker(&["kill", &site.containers()[0]]);
    assert_eq!(process.next().await.unwrap_err().to_string(), "the sandbox was lost");
    assert!(!sandbox.is_alive() && sandbox.sweep().await.is_err());
    sandbox.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_default_image_is_built_once_from_the_chosen_base() {
    // The layers of `pipe-test` serve as this build's cache.
    let site = Site::new(Kind::Docker);
    let env: Env = [("PIPE_BASE_IMAGE", "pipe-test-base")].into_iter().collect();
    let tag = pipe::sandbox::docker::default_image(&env);
    assert_ne!(tag, pipe::sandbox::docker::default_image(&Env::default()));
    let _ = std::process::Command::new("docker").args(["rmi", "--no-prune", &tag]).output();
    for _ in 0..2 {
        preflight(Kind::Docker, None, &Needs::default(), &env, site.spec.notice.clone()).await.unwrap();
    }
    assert_eq!(site.notices().matches(&format!("building the image {tag}")).count(), 1, "{}", site.notices());
    assert!(site.notices().contains(": RUN apt-get update"), "{}", site.notices());
    let sandbox = Sandbox::start(Spec { image: None, env, ..site.spec.clone() }).await.unwrap();
    assert!(sh(&sandbox, "node --version; command -v claude codex chromium git python3").await.starts_with("v24."));
    sandbox.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_missing_comes_with_its_fix() {
    let site = Site::new(Kind::Docker);
    let refusal = async |name: &str, value: &str| {
        let env: Env = [(name, value)].into_iter().collect();
        format!(
            "{:#}",
            preflight(Kind::Docker, None, &Needs::default(), &env, site.spec.notice.clone()).await.unwrap_err()
        )
    };
    let said = refusal("DOCKER_HOST", &format!("unix://{}", site.scratch.path("none.sock").display())).await;
    assert!(said.starts_with("Docker does not answer") && said.contains("--sandbox local"), "{said}");

    // A registry of our own, which has no image.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let image = format!("{}/none", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
    let said = refusal("PIPE_IMAGE", &image).await;
    assert!(said.contains(&format!("run `docker pull {image}` first")), "{said}");

    let said = refusal("PIPE_BASE_IMAGE", "pipe-test-busybox").await;
    assert!(said.contains("apt-get: not found") && said.contains("Set PIPE_BASE_IMAGE"), "{said}");
}

#[tokio::test]
async fn the_local_sandbox_says_what_it_cannot_do() {
    let mut site = Site::new(Kind::Local);
    site.spec.needs.services.insert("mongo".into(), Default::default());
    preflight(Kind::Local, None, &site.spec.needs, &site.spec.env, site.spec.notice.clone()).await.unwrap();
    assert!(
        site.notices().contains("cannot hide this machine's files") && site.notices().contains("starts no services")
    );
}
