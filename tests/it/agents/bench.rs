//! A sandbox with a gateway, for running one agent at a time without the engine around it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipe::agent::{self, Agent, Progress, Request};
use pipe::env::Env;
use pipe::event::Report;
use pipe::gateway::Gateway;
use pipe::needs::Needs;
use pipe::redact::Redactor;
use pipe::sandbox::{Kind, Sandbox, Spec};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::support::Scratch;

pub const IMAGE: &str = "pipe-test";
pub const LONG: Duration = Duration::from_secs(150);

/// Makes the working folder a repository that holds these files.
pub fn project(scratch: Scratch, files: &[(&str, &str)]) -> Scratch {
    scratch.git(".", &["init"]);
    for (name, content) in files {
        scratch.write(name, content);
    }
    scratch.git(".", &["add", "."]);
    scratch.git(".", &["commit", "--allow-empty", "-m", "Begin"]);
    scratch
}

pub struct Bench {
    sandbox: Option<Sandbox>,
    runtime: Runtime,
    redactor: Redactor,
    pub stop: CancellationToken,
    pub notices: Arc<Mutex<Vec<String>>>,
    pub scratch: Scratch,
}

pub struct Attempted {
    pub report: Report,
    pub progress: Vec<Progress>,
    pub transcript: String,
}

impl Attempted {
    #[track_caller]
    pub fn ends(self, ending: pipe::event::Ending, words: &str) -> Self {
        let is_right = self.report.ending == ending && self.report.message.contains(words);
        assert!(is_right, "{:?}\n{}", self.report, pipe::text::tail(&self.transcript, 5000));
        self
    }

    #[track_caller]
    pub fn costs(self, cost_usd: Option<f64>) -> Self {
        let micro = |cost: f64| (cost * 1e6).round();
        assert_eq!(self.report.cost_usd.map(micro), cost_usd.map(micro));
        self
    }
}

pub fn request(agent: Agent, prompt: &str) -> Request {
    let (model, env, max_turns, mcp) = Default::default();
    Request {
        agent,
        model,
        prompt: prompt.into(),
        env,
        max_turns,
        budget_usd: 50.0,
        mcp,
        timeout: LONG,
        idle_timeout: LONG,
    }
}

impl Bench {
    pub fn new(kind: Kind, scratch: Scratch) -> Self {
        Self::with(kind, scratch, Needs::default(), &[])
    }

    pub fn with(kind: Kind, scratch: Scratch, needs: Needs, allow_hosts: &[String]) -> Self {
        let command = scratch.command("sh");
        let env: Env = command
            .get_envs()
            .map(|(name, value)| (name.to_str().unwrap(), value.unwrap().to_str().unwrap()))
            .collect();
        let notices: Arc<Mutex<Vec<String>>> = Arc::default();
        let heard = notices.clone();
        let notice = Arc::new(move |message: String| heard.lock().unwrap().push(message));
        let spec = Spec {
            kind,
            name: "agents".into(),
            root: scratch.path(""),
            git_dir: None,
            state_dir: scratch.path("../state"),
            image: Some(IMAGE.into()),
            gateway: Gateway::new(&env, &needs, allow_hosts, notice.clone()).unwrap(),
            hidden: Vec::new(),
            read_only: Vec::new(),
            notice,
            needs,
            env,
        };
        let (runtime, redactor) = (Runtime::new().unwrap(), Redactor::for_run(&spec.env, &spec.needs));
        let sandbox = runtime.block_on(Sandbox::start(spec)).expect("no sandbox; run scripts/test");
        Self { sandbox: Some(sandbox), runtime, redactor, stop: CancellationToken::new(), notices, scratch }
    }

    pub fn run(&self, request: Request) -> Attempted {
        let (mut transcript, mut progress) = (Vec::new(), Vec::new());
        let (sandbox, mut note) = (self.sandbox.as_ref().unwrap(), |item| progress.push(item));
        let report =
            self.runtime.block_on(agent::run(sandbox, request, &self.redactor, &mut transcript, &mut note, &self.stop));
        Attempted { report, progress, transcript: String::from_utf8_lossy(&transcript).into() }
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.runtime.block_on(self.sandbox.take().unwrap().stop());
    }
}
