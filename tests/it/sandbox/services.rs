//! Services beside a container, with a real MongoDB.

use pipe::needs::Service;

use super::*;

pub const MONGO_READY: &str = "bash -c ': >/dev/tcp/127.0.0.1/27017'";

/// Asks MongoDB for its version, in its own protocol.
pub const ASK_MONGO: &str = r#"
const int = n => { const bytes = Buffer.alloc(4); bytes.writeInt32LE(n); return bytes };
const sized = parts => Buffer.concat([int(Buffer.concat(parts).length + 4), ...parts]);
const command = sized([Buffer.from("\x10buildInfo\0"), int(1), Buffer.from("\x02$db\0"), int(6), Buffer.from("admin\0\0")]);
const socket = require("net").connect(27017, "localhost");
socket.write(sized([int(1), int(0), int(2013), int(0), Buffer.alloc(1), command]));
socket.once("data", reply => { console.log(/version\0[^]{4}([\d.]+)/.exec(reply.toString("latin1"))[1]); socket.end() });
"#;

fn with_service(image: &str, ready: &str) -> Site {
    let mut site = Site::with_image("pipe-test-base");
    let env = [("GREETING".into(), "hello".into())].into();
    site.spec.needs.services.insert("db".into(), Service { image: image.into(), env, ready: Some(ready.into()) });
    site
}

#[tokio::test(flavor = "multi_thread")]
async fn mongodb_answers_on_localhost_and_ends_with_the_channel() {
    // The probe leaves a daemon, as the start-up scripts of databases do.
    let site = with_service(
        "pipe-test-mongo",
        &format!("[ $GREETING = hello ] && {MONGO_READY} && (sleep 4321 >/dev/null 2>&1 &)"),
    );
    site.scratch.write("ask.js", ASK_MONGO);
    let sandbox = site.start().await;
    sandbox.sweep().await.unwrap();
    assert!(sh(&sandbox, "node ask.js").await.starts_with("8."));
    sh(&sandbox, "cat /proc/*/cmdline | tr '\\0' ' ' | grep -q 'sleep 432[1]'").await;
    assert_eq!(site.containers().len(), 2);
    drop(sandbox);
    until("both containers to go", || site.containers().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_ends_at_once_is_named() {
    let site = with_service("pipe-test-busybox", "false");
    assert!(site.refusal().await.starts_with("the service `db` ended before it was ready"));
    assert!(site.containers().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sandbox_is_lost_with_its_service() {
    let site = with_service("pipe-test-mongo", MONGO_READY);
    let sandbox = site.start().await;
    // The newest comes first.
    docker(&["kill", &site.containers()[0]]);
    until("the sandbox to end", || !sandbox.is_alive());
    assert!(site.notices().contains("the service `db` ended"), "{}", site.notices());
    sandbox.stop().await;
}
