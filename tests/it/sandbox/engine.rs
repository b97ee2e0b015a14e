//! Sandboxes under the real binary: its death, its signals and its user.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use pipe::relay::wire::{self, Request};
use rustix::process::{Pid, Signal, kill_process_group};

use super::services::MONGO_READY;
use super::*;
use crate::support::model::{Model, Reply};

/// A repository that is also the current folder, with a pipeline of the one phase `work`.
pub fn project(work: &str) -> Scratch {
    let scratch = Scratch::new();
    let head = "name = 'p'\nstart = 'work'\n[limits]\nretry_wait = '10ms'\n[phases.done]\nend = 'success'";
    scratch.write("p.toml", format!("{head}\n[phases.work]\nnext = 'done'\n{work}\n"));
    scratch.write("roles/worker.md", "Work.");
    commit(&scratch);
    scratch
}

pub fn start(mut command: Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn().unwrap()
}

pub fn signal_group(engine: &Child, signal: Signal) {
    kill_process_group(Pid::from_child(engine), signal).unwrap();
}

pub fn ended(engine: Child) -> crate::support::Ran {
    engine.wait_with_output().unwrap().into()
}

/// Waits for the file that shows a step to be under way, and fails at once if the run ends first.
pub fn under_way(mut engine: Child, scratch: &Scratch, file: &str) -> Child {
    wait_for(file, || scratch.path(file).exists() || engine.try_wait().unwrap().is_some());
    if scratch.path(file).exists() { engine } else { panic!("{}", ended(engine).all()) }
}

fn runs(scratch: &Scratch, mark: &str) -> bool {
    scratch.command("pgrep").args(["-f", mark]).output().unwrap().status.success()
}

#[test]
fn nothing_outlives_a_killed_engine() {
    for kind in ["local", "docker"] {
        let mark = unique("daemon");
        let daemon = format!(
            r#"(setsid sh -c 'trap "" TERM; echo $PIPE_RUN >run; mv run up; while :; do sleep 1; done' {mark} &)"#
        );
        let service = format!("[services.db]\nimage = 'pipe-test-mongo'\nready = '''{MONGO_READY} '''");
        let scratch = project(&format!("run = '''{daemon}; sleep 1000'''\n{service}"));
        let command = scratch.pipe_command(&["run", "p.toml", "--sandbox", kind, "--image", "pipe-test-busybox"]);
        let engine = under_way(start(command), &scratch, "up");
        let ours = format!("label=pipe.sandbox={}", scratch.read("up").trim());
        let started = containers(&ours);
        assert!(runs(&scratch, &mark) && (kind == "local" || started.len() >= 2));
        signal_group(&engine, Signal::KILL);
        ended(engine);
        wait_for("the daemon to go", || !runs(&scratch, &mark));
        wait_for("the containers to go", || containers(&ours).iter().all(|id| !started.contains(id)));
        wait_for("the placeholder to go", || !scratch.path(".env").exists());
    }
}

#[test]
fn ctrl_c_reaches_only_the_engine() {
    let traps = "trap 'echo INT >>../heard' INT; trap 'echo TERM >>../heard; exit' TERM";
    let scratch = project(&format!("run = '''{traps}; sleep 1000 & touch up; wait'''"));
    let engine = under_way(start(scratch.pipe_command(&["run", "p.toml", "--sandbox", "local"])), &scratch, "up");
    signal_group(&engine, Signal::INT);
    ended(engine).exits(130);
    assert_eq!(scratch.read("../heard"), "TERM\n");
}

#[test]
fn the_real_claude_code_works_for_a_user_that_the_image_does_not_know() {
    let model =
        Model::script([Reply::bash("node -p 'os.userInfo().uid' >made; git log -1 >>made"), Reply::text("Made.")]);
    let scratch = model.keyed(project("role = 'worker'"));
    let binary = scratch.path("../bin/pipe");
    assert!(scratch.command("cp").arg(env!("CARGO_BIN_EXE_pipe")).arg(&binary).status().unwrap().success());
    let (mut command, mut user) = (scratch.command(binary), rustix::process::geteuid().as_raw());
    if user == 0 {
        // An ordinary member of Docker's group.
        user = 54_321;
        assert!(scratch.command("chown").args(["-R", "54321", ".."]).status().unwrap().success());
        command.uid(user).gid(std::fs::metadata("/var/run/docker.sock").unwrap().gid());
    }
    command.args(["run", "p.toml", "--image", "pipe-test"]);
    ended(start(command)).exits(0);
    assert!(scratch.read("made").starts_with(&format!("{user}\ncommit ")), "{}", scratch.read("made"));
    assert_eq!(scratch.path("made").metadata().unwrap().uid(), user);
    assert!(!scratch.path(".env").exists());
}

#[test]
fn doctor_names_what_is_missing_and_its_fix() {
    let scratch = project("run = 'true'");
    let keyed = |args: &[&str]| {
        let mut command = scratch.pipe_command(args);
        command.env("ANTHROPIC_API_KEY", "made-up-key");
        ended(start(command))
    };
    keyed(&["doctor", "--image", "pipe-test"]).exits(0).says("ok       image: docker, pipe-test, with 2.");
    keyed(&["doctor", "--image", "pipe-test-busybox"]).exits(2).says("npm install --global @anthropic-ai/claude-code");
    assert_eq!(scratch.git(".", &["status", "--short", "--ignored"]), "");

    let nowhere = format!("unix://{}", scratch.path("none.sock").display());
    let scratch = scratch.with_env("DOCKER_HOST", &nowhere);
    let ran = scratch.pipe(&["doctor"]).exits(2).says("missing  docker: Docker does not answer");
    ran.says("set ANTHROPIC_API_KEY").says("ok       git");
    scratch.pipe(&["run", "p.toml"]).exits(2).says("--sandbox local");
}

/// Linux runs the static relay, so nothing else tries the one that a Mac uses.
#[test]
fn the_binary_is_a_relay_too() {
    use std::io::{Read, Write};
    let scratch = Scratch::new();
    let mut command = scratch.pipe_command(&["__relay", "attend", "relay"]);
    command.stdin(Stdio::piped());
    let mut relay = start(command);
    let request = Request::Spawn { argv: vec![b"sh", b"-c", b"exit 3"], env: Vec::new() };
    relay.stdin.as_mut().unwrap().write_all(&wire::frame(wire::Kind::Open, 1, &request.encode())).unwrap();
    let mut answer = [0; wire::HEADER + 1];
    relay.stdout.as_mut().unwrap().read_exact(&mut answer).unwrap();
    assert_eq!(answer[..], wire::frame(wire::Kind::Done, 1, &[3]));
    ended(relay).exits(0);
    assert!(!scratch.path("relay").exists());
}
