//! What `run`, `resume` and `answer` share: their flags, the view of the run, and `--detach`.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, bail};

use super::check::pair;
use crate::agent::Agent;
use crate::env::Env;
use crate::event::{Event, Outcome};
use crate::journal::Log;
use crate::report::Live;
use crate::runner::{Choices, Observer, Options};
use crate::sandbox;

/// Set for the process that `--detach` starts.
const DETACHED: &str = "PIPE_DETACHED";

#[derive(clap::Args, Default)]
pub struct Flags {
    /// The most agent steps in the whole run
    #[arg(short = 'n', value_name = "CYCLES")]
    cycles: Option<String>,
    /// The most that the whole run may cost
    #[arg(long, value_name = "USD")]
    max_cost: Option<String>,
    /// The agent for roles that name none [default: claude]
    #[arg(long, value_parser = Agent::NAMES, conflicts_with = "agent_command")]
    agent: Option<String>,
    /// Run this shell command as the agent, with the prompt on its standard input
    #[arg(long, value_name = "COMMAND")]
    agent_command: Option<String>,
    /// The model for roles that name none
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Play this file, or built-in recording, in place of the agent
    #[arg(long, value_name = "FILE")]
    pub scenario: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    /// Let a pipeline that asks for it deploy to production
    #[arg(long)]
    allow_production: bool,
    /// How many tasks of an `each` phase run at a time [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
    /// Ask before each step
    #[arg(long, conflicts_with = "detach")]
    confirm: bool,
    /// Return once the run has begun, and let it go on in the background
    #[arg(long)]
    detach: bool,
    /// After a success, keep serving the app until Ctrl+C
    #[arg(long, conflicts_with = "detach")]
    serve: bool,
    /// Post a Slack-compatible message here when the run ends, pauses or waits long
    #[arg(long, value_name = "URL")]
    notify: Option<String>,
    /// Print one event a line, as JSON
    #[arg(long)]
    json: bool,
}

/// The sandbox, and what it may have of the host. Every command that starts one takes these.
#[derive(clap::Args, Default)]
pub struct Reach {
    /// Where processes run [default: docker; to go on with a run, its own]
    #[arg(long)]
    pub sandbox: Option<sandbox::Kind>,
    /// The sandbox's image
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// Let the sandbox reach this host too: NAME, NAME:PORT or *.DOMAIN
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<String>,
    /// Let a run that came with a cloned repository have the variables that it names
    #[arg(long)]
    pub trust: bool,
}

/// `--set`, for the commands that have no other overrides.
#[derive(clap::Args)]
pub struct Set {
    /// Change a key of the pipeline, as in limits.cycles=10
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
}

impl Flags {
    /// `-n` and `--max-cost`, as overrides.
    pub fn limits(&self) -> Vec<(String, String)> {
        let limits = [("limits.cycles", &self.cycles), ("limits.cost_usd", &self.max_cost)];
        limits.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?))).collect()
    }

    pub fn json(&self, env: &Env) -> bool {
        self.json || env.get("LOG_FORMAT").is_some_and(|format| format.eq_ignore_ascii_case("json"))
    }

    /// Whether this process only starts another that does the work.
    pub fn detaches(&self) -> bool {
        self.detach && std::env::var_os(DETACHED).is_none()
    }

    /// Runs the session here, or in the background.
    pub fn drive<F>(
        self,
        folder: PathBuf,
        env: Env,
        session: impl FnOnce(Choices, Options, Observer) -> F,
    ) -> Result<ExitCode>
    where
        F: Future<Output = Result<Outcome>>,
    {
        let json = self.json(&env);
        if self.detaches() {
            return detach(json);
        }
        let named = self.agent.as_deref().map(Agent::named);
        let choices = Choices {
            agent: self.agent_command.map(Agent::Command).or(named),
            model: self.model,
            image: self.reach.image,
            sandbox: self.reach.sandbox,
            allow_hosts: self.reach.allow_host,
            allow_production: self.allow_production,
            notify: self.notify,
            scenario: self.scenario,
            trust: self.reach.trust,
        };
        let options =
            Options { folder, env, jobs: self.jobs.map(usize::from), confirm: self.confirm, serve: self.serve };
        let observer = if self.detach { background(json) } else { foreground(json) };
        let outcome = super::block_on(session(choices, options, observer))?;
        Ok(outcome.exit_code().into())
    }
}

pub fn foreground(json: bool) -> Observer {
    let mut live = None;
    Box::new(move |record, run| {
        live.get_or_insert_with(|| Live::new(&run.program, json)).show(record, &run.state);
        if let (false, Event::RunFinished { outcome, .. }) = (json, &record.event) {
            let _ = super::check::print(&super::status::closing(run, *outcome));
        }
    })
}

/// Shows the first record, then lets go of the streams on which the starting process waits.
fn background(json: bool) -> Observer {
    let _ = rustix::process::setsid();
    let mut first = Some(foreground(json));
    Box::new(move |record, run| {
        let Some(mut show) = first.take() else { return };
        show(record, run);
        if let Ok(log) = Log::create(&run.path("engine.log")) {
            let _ = (rustix::stdio::dup2_stdout(&log), rustix::stdio::dup2_stderr(&log));
        }
    })
}

pub fn detach(json: bool) -> Result<ExitCode> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("pipe").args(std::env::args_os().skip(1)).env(DETACHED, "1");
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut begun = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut begun)?;
    if begun.is_empty() {
        let Some(code) = child.wait()?.code() else { bail!("the run was killed before it began") };
        return Ok(u8::try_from(code).unwrap_or(2).into());
    }
    let hint =
        if json { "" } else { "It goes on in the background: see `pipe status`, `pipe logs -f` and `pipe stop`.\n" };
    super::check::print(&format!("{begun}{hint}")).map(|()| ExitCode::SUCCESS)
}
