//! Branches, git hosts, deployments, Compose and Actions.

mod branches;
mod command;
mod embedded;
mod gitea;
mod github;
mod hosting;
mod netlify;
mod stand_in;
mod vercel;

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use crate::support::{Ran, Scratch};

const PROMOTE: &str = "action = 'promote'";
const DEPLOY: &str = "action = 'deploy'";
const RUN: [&str; 9] = ["run", "p.toml", "--project", "app", "--sandbox", "local", "--agent-command", "true", "--json"];

/// A repository in `app/`, with one commit of these files.
fn project(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("app/README.md", "An app\n").git("app", &["init"]);
    commit(&scratch, "app", files);
    scratch
}

fn commit(scratch: &Scratch, folder: &str, files: &[(&str, &str)]) {
    for (name, content) in files {
        scratch.write(&format!("{folder}/{name}"), content);
    }
    scratch.git(folder, &["add", "-A"]);
    scratch.git(folder, &["commit", "-m", "Change by hand"]);
}

/// Writes `p.toml`: `head`, then these steps in a row, as the phases s0, s1 and so on.
fn pipeline(scratch: &Scratch, head: &str, steps: &[&str]) {
    let mut text = format!("name = 'p'\nstart = 's0'\nlimits.retry_wait = '1s'\n{head}\n");
    for (index, step) in steps.iter().enumerate() {
        let next = if step.contains("\nnext =") { String::new() } else { format!("next = 's{}'", index + 1) };
        text += &format!("[phases.s{index}]\n{step}\n{next}\n");
    }
    scratch.write("p.toml", format!("{text}[phases.s{}]\nend = 'success'\n", steps.len()));
}

fn run(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.pipe(&[&RUN, flags].concat())
}

fn release(scratch: &Scratch, args: &[&str]) -> Ran {
    scratch.pipe(&[&["release", "--project", "app"], args].concat())
}

/// A process that ends with the test, as by `kill -9`.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    fn run(scratch: &Scratch) -> Self {
        Self::start(scratch.pipe_command(&RUN).stdout(Stdio::null()).stderr(Stdio::null()))
    }

    fn code(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The status and body of the answer from a loopback address, if there is one.
fn http(method: &str, url: &str, token: &str, body: &str) -> Option<(u16, String)> {
    let url = url::Url::parse(url).unwrap();
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", url.port().unwrap())).ok()?;
    let (path, length) = (&url[url::Position::BeforePath..], body.len());
    let headers =
        format!("Host: {}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json", url.authority());
    // In one piece: a server that has answered before the body comes resets the connection.
    let request = format!("{method} {path} HTTP/1.0\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    Some((answer.get(9..12)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.to_owned()))
}

/// Below the range that the kernel hands out, so that no other socket takes it while its server starts.
fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| 20_000 + (getrandom::u32().unwrap() % 10_000) as u16);
    ports.take(1000).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A program that `scripts/test` installs.
fn tool(name: &str) -> std::path::PathBuf {
    let installed = std::env::home_dir().unwrap().join(".cache/pipe-test/conda/bin");
    let path = std::env::var_os("PATH").unwrap();
    let mut places = std::iter::once(installed).chain(std::env::split_paths(&path)).map(|folder| folder.join(name));
    places.find(|place| place.is_file()).unwrap_or_else(|| panic!("{name} is missing; run scripts/test"))
}
