//! Processes in a sandbox, and shell commands run to their end.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Sandbox;
use super::channel::Stream;
use crate::relay::wire::{Kind, Request};
use crate::text;

const TAIL: usize = 8 << 10;
/// Longer than the relay ever takes to end a tree.
const ENDING: Duration = Duration::from_secs(20);
const FOREVER: Duration = Duration::from_secs(10 * 365 * 86_400);

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// A program that cannot be found exits 127, and says so on its standard error.
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    /// Leaves standard input open for `Process::write`.
    pub keep_stdin: bool,
}

impl Launch {
    /// `sh -c`, with no input.
    pub fn shell(command: String, env: Vec<(String, String)>) -> Self {
        Self { argv: vec!["sh".into(), "-c".into(), command], env, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Stdout(Bytes),
    Stderr(Bytes),
    /// All that the process started is gone too. A signal gives 128 plus its number.
    Exit {
        code: i32,
        outputs: BTreeMap<String, String>,
    },
}

/// Dropping it ends its whole tree.
pub struct Process {
    stream: Stream,
    /// Sends the first input while the caller reads output.
    feeding: Option<JoinHandle<()>>,
    exit: Option<Output>,
}

#[derive(Clone, Debug)]
pub struct Shell {
    pub command: String,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    pub timeout: Duration,
    pub idle_timeout: Duration,
}

impl Shell {
    /// With no input and no time limit.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), env: Vec::new(), stdin: Vec::new(), timeout: FOREVER, idle_timeout: FOREVER }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    TimedOut,
    Silent,
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Ran {
    pub ending: Ending,
    /// The last 8 KB of standard output and error, not redacted. It begins at a line's start if it was cut.
    pub tail: String,
    pub outputs: BTreeMap<String, String>,
}

impl Sandbox {
    /// Starts a process in the project's root. Several may run at once.
    pub async fn spawn(&self, launch: Launch) -> Result<Process> {
        self.ensure_alive()?;
        let variables = self.variables.iter().chain(&launch.env);
        let stream = self.channel.open(&Request::Spawn {
            argv: launch.argv.iter().map(String::as_bytes).collect(),
            env: variables.flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]).collect(),
        });
        let sender = stream.sender.clone();
        let feeding = tokio::spawn(async move {
            if sender.write(&launch.stdin).await.is_ok() && !launch.keep_stdin {
                sender.signal(Kind::Eof, &[]);
            }
        });
        Ok(Process { stream, feeding: Some(feeding), exit: None })
    }

    /// Runs `sh -c`, with its output going to `log`. However it ends, all that it started is gone on return.
    pub async fn run(&self, shell: Shell, log: &mut (dyn Write + Send), stop: &CancellationToken) -> Result<Ran> {
        let Shell { command, env, stdin, timeout, idle_timeout } = shell;
        let mut process = self.spawn(Launch { stdin, ..Launch::shell(command, env) }).await?;
        let mut deadline = Instant::now() + timeout.min(FOREVER);
        let (mut tail, mut cut_short) = (Vec::new(), None);
        loop {
            let output = tokio::select! {
                biased;
                () = stop.cancelled(), if cut_short.is_none() => Err(Ending::Stopped),
                () = sleep_until(deadline) => Err(Ending::TimedOut),
                output = process.next() => Ok(output?),
                () = sleep(idle_timeout), if cut_short.is_none() => Err(Ending::Silent),
            };
            match output {
                Ok(Output::Stdout(bytes) | Output::Stderr(bytes)) => {
                    log.write_all(&bytes).context("cannot write the command's log")?;
                    tail.extend_from_slice(&bytes);
                    tail.drain(..tail.len().saturating_sub(TAIL + 1));
                }
                Ok(Output::Exit { code, outputs }) => {
                    let ending = cut_short.unwrap_or(Ending::Exited(code));
                    return Ok(Ran { ending, tail: whole_lines(&tail), outputs });
                }
                Err(_) if cut_short.is_some() => {
                    self.channel.closed.cancel();
                    anyhow::bail!("the sandbox does not answer");
                }
                Err(ending) => {
                    (cut_short, deadline) = (Some(ending), Instant::now() + ENDING);
                    process.signal_end();
                }
            }
        }
    }
}

/// Drops the line that was cut, or much of it: redaction would not know the rest of a secret there.
fn whole_lines(tail: &[u8]) -> String {
    let start = match tail.len() > TAIL {
        true => memchr::memchr(b'\n', &tail[..TAIL / 2]).map_or(TAIL / 2, |end| end + 1),
        false => 0,
    };
    String::from_utf8_lossy(&tail[start..]).into_owned()
}

impl Process {
    /// The process waits while its output is not read. After the exit, gives the exit again. Safe to cancel.
    pub async fn next(&mut self) -> Result<Output> {
        if let Some(exit) = &self.exit {
            return Ok(exit.clone());
        }
        Ok(match self.stream.next().await? {
            (Kind::Done, result) => {
                let (&code, written) = result.split_first().context("the sandbox gave no exit code")?;
                self.exit.insert(Output::Exit { code: code.into(), outputs: outputs(written) }).clone()
            }
            (Kind::Aside, bytes) => Output::Stderr(bytes),
            (_, bytes) => Output::Stdout(bytes),
        })
    }

    /// Writes to standard input, which `keep_stdin` left open.
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if let Some(feeding) = self.feeding.take() {
            feeding.await?;
        }
        self.stream.sender.write(bytes).await.context("the process has ended")
    }

    /// Begins to end the whole tree: SIGTERM, two seconds, SIGKILL. `next` goes on until the exit.
    pub fn signal_end(&self) {
        self.stream.sender.signal(Kind::Stop, &[]);
    }

    /// Ends the whole tree and waits until it is gone, dropping the output that is left.
    pub async fn end(&mut self) {
        self.signal_end();
        let gone = async { while let Ok(Output::Stdout(_) | Output::Stderr(_)) = self.next().await {} };
        let _ = tokio::time::timeout(ENDING, gone).await;
    }
}

/// The `NAME=VALUE` lines. They become variables of later processes, which cannot hold a NUL.
fn outputs(written: &[u8]) -> BTreeMap<String, String> {
    let written = String::from_utf8_lossy(written).replace('\0', "");
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let written = text::clean(&written);
    let pairs = written.lines().filter_map(|line| line.split_once('=')).filter(|(name, _)| is_name(name));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
