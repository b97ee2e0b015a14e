//! Where a chat takes place: the project on its work branch, and a sandbox around it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::saved::{Chat, FOLDER};
use super::screen::Screen;
use crate::agent::{self, Request};
use crate::env::Env;
use crate::event::{Ending, Report, Violation};
use crate::gateway::Gateway;
use crate::journal::{Log, Store};
use crate::pipeline::Program;
use crate::project::{Archive, Branches, Project, Rules, Tree};
use crate::redact::Redactor;
use crate::sandbox::{self, Notice, Sandbox, Shell, Spec};
use crate::{runner, text};

pub struct Room {
    chat: Chat,
    program: Program,
    store: Store,
    tree: Tree,
    archive: Archive,
    spec: Spec,
    sandbox: Option<Sandbox>,
    variables: Vec<(String, String)>,
    /// The phase and pipeline in `current.json`. Only a run moves them.
    phase: Option<(String, String)>,
    /// This session's messages, for its commit.
    messages: Vec<String>,
    pub redactor: Redactor,
    pub screen: Screen,
}

impl Room {
    /// Refuses what it must before it touches the project.
    pub async fn enter(chat: Chat, program: Program, folder: &Path, store: Store, env: Env) -> Result<Self> {
        let (project, own) = (Project::open(folder)?, runner::own_files(&program, folder)?);
        let branches = Branches::from(&env, chat.branch.as_deref())?;
        project.vet(&branches, &own, store.is_unsettled())?;
        agent::preflight(&chat.agent, &env)?;
        let (name, redactor) = (format!("chat-{}", chat.id), runner::redactor(&program, &env));
        let mut variables: Vec<(String, String)> = runner::secrets(&program.needs, &env)?;
        variables.extend([("PIPE_RUN".into(), name.clone()), ("PIPE_ROLE".into(), chat.role.clone())]);
        let notice: Notice = Arc::new({
            let redactor: Redactor = redactor.clone();
            move |words| Screen::new(&redactor).warn(&words)
        });
        let gateway = Gateway::new(&env, &program.needs, &chat.allow_hosts, notice.clone())?;
        sandbox::preflight(chat.sandbox, chat.image.as_deref(), &program.needs, &env, notice.clone()).await?;

        let tree: Tree = runner::take_over(&project, &branches, &own, &program, &env)?;
        store.set_unsettled(true)?;
        let spec = Spec {
            kind: chat.sandbox,
            name,
            root: tree.root().to_owned(),
            git_dir: Some(tree.git_dir().to_owned()),
            state_dir: store.dir.clone(),
            image: chat.image.clone(),
            needs: program.needs.clone(),
            env,
            hidden: own.env_file.into_iter().collect(),
            read_only: own.pipeline_files,
            gateway,
            notice,
        };
        Ok(Self {
            phase: tree.knowledge().phase()?.zip(tree.knowledge().pipeline()?),
            archive: project.archive()?,
            screen: Screen::new(&redactor),
            sandbox: None,
            messages: Vec::new(),
            chat,
            program,
            store,
            tree,
            spec,
            variables,
            redactor,
        })
    }

    pub fn history(&self) -> PathBuf {
        self.store.dir.join("chat-history")
    }

    /// Starts a sandbox if there is none alive, and gives the agent its record of the conversation.
    pub async fn ready(&mut self, stop: &CancellationToken) -> Result<()> {
        if self.sandbox.as_ref().is_some_and(Sandbox::is_alive) {
            return Ok(());
        }
        let sandbox: &Sandbox = self.sandbox.insert(Sandbox::start(self.spec.clone()).await?);
        if let Some(record) = self.chat.record(&self.store) {
            self.chat.conversation.restore(sandbox, &record).await?;
        }
        sandbox.push().await?;
        for command in &self.program.needs.setup {
            self.screen.note(&format!("setting up: {}", text::clip(command, 80)));
            let timeout = self.program.limits.step_timeout;
            let shell = Shell { env: self.variables.clone(), timeout, ..Shell::new(command) };
            let ran = sandbox.run(shell, &mut std::io::sink(), stop).await?;
            // Mending the setup may be what the chat is for.
            if !matches!(ran.ending, sandbox::Ending::Exited(0) | sandbox::Ending::Stopped) {
                self.screen.warn(&format!("the setup command failed:\n{}", ran.tail.trim_end()));
            }
        }
        sandbox.pull().await
    }

    pub async fn turn(&mut self, message: &str, interrupt: &CancellationToken) -> Result<Ending> {
        self.ready(interrupt).await?;
        let Self { chat, sandbox: Some(sandbox), screen, redactor, store, .. } = self else { return Ok(Ending::Fault) };
        chat.turns += 1;
        let limits = &self.program.limits;
        let request = Request {
            agent: chat.agent.clone(),
            model: chat.model.clone(),
            prompt: redactor.text(&format!("{}{message}", chat.preface)).into_owned(),
            env: self.variables.clone(),
            max_turns: None,
            budget_usd: chat.max_cost_usd.unwrap_or(limits.cost_usd) - chat.conversation.cost_usd,
            mcp: chat.mcp.clone(),
            timeout: limits.step_timeout,
            idle_timeout: limits.idle_timeout,
        };
        self.messages.push(text::clip(text::plain(&redactor.text(message)).lines().next().unwrap_or_default(), 70));
        let file = |name: &str| PathBuf::from(format!("{FOLDER}/{}/{:04}-{name}", chat.id, chat.turns));
        let mut files: Vec<PathBuf> = vec![file("prompt.md"), file("transcript.jsonl.gz")];
        Log::create(&store.mirror().join(&files[0]))?.write_all(request.prompt.as_bytes())?;
        let mut transcript = redactor.writer(Log::new(store.mirror().join(&files[1])));

        sandbox.push().await?;
        let mut show = |shown| screen.show(shown);
        let mut report: Report =
            chat.conversation.turn(sandbox, request, redactor, &mut transcript, &mut show, interrupt).await;
        // The agent's own record holds only whole messages.
        let cut_off: Option<String> =
            screen.unfinished().map(|said| format!("(Your last reply was cut off after: {said})\n"));
        let pulled: Result<()> = sandbox.pull().await;
        if let (Err(error), Ending::Done) = (&pulled, report.ending) {
            (report.ending, report.message) =
                (Ending::Fault, format!("the changes are still in the sandbox: {error:#}"));
        }
        let record = pulled.and(chat.conversation.record(sandbox).await);
        let record: Option<Vec<u8>> = record.unwrap_or_else(|error| {
            screen.warn(&format!("this turn will be missing when the chat is resumed: {error:#}"));
            None
        });
        if record.is_some() {
            chat.preface = cut_off.unwrap_or_default();
        }
        transcript.finish()?.finish()?;
        files.retain(|file| store.mirror().join(file).exists());
        self.archive.commit(&files, &format!("Record chat {}", chat.id))?;
        self.guard()?;
        self.chat.save(&self.store, record.as_deref())?;
        self.screen.end_turn(&report, self.chat.conversation.cost_usd);
        Ok(report.ending)
    }

    /// Undoes what no step may do either, and says so to the person and the agent.
    fn guard(&mut self) -> Result<()> {
        let protected: &[String] = &runner::protected(&self.program, self.tree.root());
        self.tree.rescan();
        let rules = Rules {
            writes: self.chat.writes.as_deref(),
            protected,
            frozen: self.chat.sandbox == sandbox::Kind::Local,
            redactor: &self.redactor,
        };
        let violations: Vec<Violation> = self.tree.audit(&rules)?;
        self.tree.restore(&violations)?;
        for Violation { path, reason } in violations.iter().take(20) {
            self.screen.warn(&format!("restored {path}: {reason}"));
            self.chat.preface += &format!("(The engine restored {path}: {reason})\n");
        }
        self.phase.as_ref().map_or(Ok(()), |(phase, pipeline)| self.tree.knowledge().set_phase(phase, pipeline))
    }

    pub async fn leave(mut self) -> Result<()> {
        if let Some(sandbox) = self.sandbox.take() {
            sandbox.stop().await;
        }
        self.guard()?;
        let (id, before): (&str, String) = (&self.chat.id, self.tree.head());
        let subject: &str = self.messages.first().map_or("set up the project", String::as_str);
        let rest: String = self.messages.iter().skip(1).map(|message| format!("- {message}\n")).collect();
        let body: String = if rest.is_empty() { rest } else { rest + "\n" };
        match self.tree.commit(&format!("Chat: {subject}\n\n{body}Pipe-Chat: {id}\n"))? {
            Some(commit) => {
                let changes: String = self.tree.diff_stat(&before, &commit)?;
                self.screen.note(&format!("\n{}\nCommitted as {commit:.8}.", changes.trim_end()));
            }
            None => self.screen.note("\nNo file has changed."),
        }
        self.store.set_unsettled(false)?;
        if self.chat.turns > 0 {
            self.screen.note(&format!("To go on: pipe chat --resume {id}"));
        }
        Ok(())
    }
}
