//! What the tests share: a scratch folder to run `pipe` in, and ways to wait and to read its output.

pub mod model;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

/// A folder to work in, with a home of its own and nothing of the host's environment but `PATH`.
pub struct Scratch {
    root: tempfile::TempDir,
    pub env: Vec<(String, String)>,
}

impl Scratch {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for folder in ["work", "home", "bin"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { root, env: Vec::new() }
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Puts a shell script first on `PATH`.
    pub fn program(&self, name: &str, script: &str) -> &Self {
        let path = self.root.path().join("bin").join(name);
        std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let path = format!("{}:{}", self.root.path().join("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path("")).env_clear().env("PATH", path).env("HOME", self.root.path().join("home"));
        command.envs(self.env.iter().cloned()).stdin(std::process::Stdio::null());
        command
    }

    pub fn pipe_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_pipe"));
        command.args(args);
        command
    }

    pub fn pipe(&self, args: &[&str]) -> Ran {
        self.pipe_command(args).output().unwrap().into()
    }

    /// Runs git in `folder`, and returns what it printed.
    pub fn git(&self, folder: &str, args: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"];
        let ran = Ran::from(self.command("git").args(identity).args(["-C", folder]).args(args).output().unwrap());
        ran.exits(0).stdout.trim().to_owned()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "expected {text:?} in:\n{}", self.all());
        self
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The events of one kind that `--json` printed.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
        events.filter(|event| event["event"] == kind).collect()
    }

    /// The phases of the steps, in order.
    pub fn phases(&self) -> Vec<String> {
        self.events("step_started").iter().map(|event| event["phase"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn finish(&self) -> Value {
        self.events("run_finished").pop().unwrap_or_else(|| panic!("no run_finished in:\n{}", self.all()))
    }
}

#[track_caller]
pub fn wait_for(what: &str, mut ready: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !ready() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
