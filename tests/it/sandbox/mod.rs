//! Sandboxes, through the library, on this machine and in real Docker.

mod container;
mod engine;
mod files;
mod kubernetes;
mod mirror;
mod network;
mod processes;
mod services;

use std::sync::{Arc, Mutex};

use pipe::env::Env;
use pipe::gateway::Gateway;
use pipe::needs::Needs;
use pipe::sandbox::{Ending, Kind, Launch, Notice, Output, Process, Ran, Sandbox, Shell, Spec};

use crate::support::{Scratch, wait_for};

/// Runs each test in the local sandbox, and in a container of an image that has little but `sh`.
macro_rules! in_both {
    ($($test:ident),* $(,)?) => {
        mod local { $(#[tokio::test(flavor = "multi_thread")] async fn $test() { super::$test(pipe::sandbox::Kind::Local).await })* }
        mod docker { $(#[tokio::test(flavor = "multi_thread")] async fn $test() { super::$test(pipe::sandbox::Kind::Docker).await })* }
    };
}
use in_both;

/// A repository with one commit, and the description of a sandbox around it.
struct Site {
    scratch: Scratch,
    spec: Spec,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new(kind: Kind) -> Self {
        let scratch = Scratch::new();
        scratch.write("README.md", "hello\n");
        commit(&scratch);
        let notices: Arc<Mutex<Vec<String>>> = Arc::default();
        let heard = notices.clone();
        let notice: Notice = Arc::new(move |line| heard.lock().unwrap().push(line));
        let (env, needs) = (Env::default(), Needs::default());
        let spec = Spec {
            kind,
            name: unique("test"),
            root: scratch.path(""),
            git_dir: Some(scratch.path(".git")),
            state_dir: scratch.path(".git/pipe"),
            image: Some("pipe-test-busybox".into()),
            gateway: Gateway::new(&env, &needs, &[], notice.clone()).unwrap(),
            needs,
            env,
            hidden: Vec::new(),
            read_only: Vec::new(),
            notice,
        };
        Self { scratch, spec, notices }
    }

    fn with_image(image: &str) -> Self {
        let mut site = Self::new(Kind::Docker);
        site.spec.image = Some(image.into());
        site
    }

    async fn start(&self) -> Sandbox {
        Sandbox::start(self.spec.clone()).await.expect("the sandbox starts; if it lacks something, run scripts/test")
    }

    async fn refusal(&self) -> String {
        format!("{:#}", Sandbox::start(self.spec.clone()).await.err().expect("the sandbox does not start"))
    }

    fn notices(&self) -> String {
        self.notices.lock().unwrap().join("\n")
    }

    fn containers(&self) -> Vec<String> {
        containers(&format!("label=pipe.sandbox={}", self.spec.name))
    }
}

fn commit(scratch: &Scratch) {
    for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First commit"]] {
        scratch.git(".", args);
    }
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{:x}", getrandom::u64().unwrap())
}

fn docker(args: &[&str]) -> String {
    let output = std::process::Command::new("docker").args(args).output().expect("docker; run scripts/test");
    crate::support::Ran::from(output).exits(0).stdout
}

fn containers(filter: &str) -> Vec<String> {
    docker(&["ps", "--all", "--quiet", "--filter", filter]).lines().map(String::from).collect()
}

async fn run(sandbox: &Sandbox, shell: Shell) -> Ran {
    sandbox.run(shell, &mut std::io::sink(), &Default::default()).await.unwrap()
}

/// What a command that must succeed prints.
async fn sh(sandbox: &Sandbox, command: &str) -> String {
    let ran = run(sandbox, Shell::new(command)).await;
    assert_eq!(ran.ending, Ending::Exited(0), "{command}\n{}", ran.tail);
    ran.tail.trim().to_owned()
}

async fn fails(sandbox: &Sandbox, command: &str) {
    let ran = run(sandbox, Shell::new(command)).await;
    assert!(matches!(ran.ending, Ending::Exited(1 | 2)), "{command} gave {ran:?}");
}

fn launch(command: &str) -> Launch {
    Launch { argv: ["sh", "-c", command].map(String::from).into(), ..Default::default() }
}

async fn first_line(process: &mut Process) -> String {
    match process.next().await.unwrap() {
        Output::Stdout(bytes) => String::from_utf8_lossy(&bytes).trim().to_owned(),
        other => panic!("expected a line, got {other:?}"),
    }
}

/// Waits without holding up the runtime.
fn until(what: &str, ready: impl FnMut() -> bool) {
    tokio::task::block_in_place(|| wait_for(what, ready));
}
