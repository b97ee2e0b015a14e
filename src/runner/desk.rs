//! Where one lane works: a work tree, and a sandbox that is started again if it is lost.

use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::Runner;
use crate::knowledge::Knowledge;
use crate::project::Tree;
use crate::sandbox::{Ending, Sandbox, Shell, Spec};

/// Linux refuses to start a program with a larger variable.
pub(super) const LARGEST_VARIABLE: usize = 127 << 10;

pub struct Desk {
    pub task: Option<String>,
    tree: Arc<Mutex<Tree>>,
    knowledge: Knowledge,
    spec: Spec,
    sandbox: Option<Sandbox>,
    /// The dependency files that `setup` last saw.
    installed: Vec<git2::Oid>,
    reaches: Option<u16>,
}

impl Desk {
    pub fn new(tree: Arc<Mutex<Tree>>, spec: Spec) -> Self {
        let knowledge = block_in_place(|| tree.blocking_lock().knowledge().clone());
        Self { task: None, tree, knowledge, spec, sandbox: None, installed: Vec::new(), reaches: None }
    }

    pub fn task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    /// Git blocks, so the runtime is told.
    pub fn git<T>(&self, work: impl FnOnce(&mut Tree) -> T) -> T {
        block_in_place(|| work(&mut self.tree.blocking_lock()))
    }

    pub fn knowledge(&self) -> &Knowledge {
        &self.knowledge
    }

    /// Takes up the next task's tree, which lies in the same place.
    pub fn replace_tree(&mut self, tree: Tree) {
        self.knowledge = tree.knowledge().clone();
        self.git(|old| *old = tree);
    }

    pub fn is_lost(&self) -> bool {
        !self.sandbox.as_ref().is_some_and(Sandbox::is_alive)
    }

    pub fn label(&self) -> String {
        self.sandbox.as_ref().map(Sandbox::label).unwrap_or_default()
    }

    /// The sandbox that `ready` has made ready.
    pub fn sandbox(&self) -> &Sandbox {
        self.sandbox.as_ref().expect("the desk was made ready")
    }

    /// Starts a sandbox with no setup.
    pub async fn start(&mut self) -> Result<()> {
        self.close().await;
        (self.sandbox, self.reaches) = (Some(Sandbox::start(self.spec.clone()).await?), None);
        Ok(())
    }

    /// Makes the sandbox ready for a process: alive, set up, and with the tree's files.
    pub async fn ready(&mut self, runner: &Runner) -> Result<()> {
        if self.is_lost() {
            self.start().await?;
            self.set_up_again(runner).await?;
        }
        if let Some(port) = runner.release.preview_port().filter(|port| self.reaches != Some(*port)) {
            self.sandbox().reach(port).await?;
            self.reaches = Some(port);
        }
        self.sandbox().push().await
    }

    /// Takes in what processes wrote, once they have ended.
    pub async fn collect(&self) -> Result<()> {
        let collected = self.sandbox().pull().await;
        self.git(Tree::rescan);
        collected
    }

    /// Runs the `setup` commands.
    pub async fn set_up(&mut self, runner: &Runner) -> Result<()> {
        let (setup, limits) = (&runner.program.needs.setup, &runner.program.limits);
        if setup.is_empty() {
            return Ok(());
        }
        self.installed = runner.commits.dependencies(&self.git(|tree| tree.head()))?;
        self.sandbox().push().await?;
        for command in setup {
            runner.ledger.notice(self.task(), false, format!("setting up: {}", crate::text::one_line(command, 80)));
            let shell =
                Shell { env: runner.variables(self.task()), timeout: limits.step_timeout, ..Shell::new(command) };
            let ran = self.sandbox().run(shell, &mut std::io::sink(), &runner.stop).await?;
            self.collect().await?;
            if ran.ending != Ending::Exited(0) {
                bail!(
                    "the setup command `{command}` {}",
                    runner.redactor.text(&super::attempt::describe(&ran, limits))
                );
            }
        }
        Ok(())
    }

    /// Mid-run, a setup that fails may be an agent's doing, and only an agent can mend it: so the run goes on.
    pub async fn set_up_again(&mut self, runner: &Runner) -> Result<()> {
        match self.set_up(runner).await {
            Err(error) if self.sandbox().is_alive() => runner.ledger.notice(self.task(), true, format!("{error:#}")),
            result => result?,
        }
        Ok(())
    }

    /// After a merge: installs what another lane's work needs.
    pub async fn refresh(&mut self, runner: &Runner) -> Result<()> {
        let stale = !runner.program.needs.setup.is_empty()
            && self.installed != runner.commits.dependencies(&self.git(|tree| tree.head()))?;
        if stale && !self.is_lost() { self.set_up_again(runner).await } else { Ok(()) }
    }

    pub async fn close(&mut self) {
        if let Some(sandbox) = self.sandbox.take() {
            sandbox.stop().await;
        }
    }
}

impl Runner {
    /// What every process of a lane gets.
    pub(super) fn variables(&self, task: Option<&str>) -> Vec<(String, String)> {
        let program = &self.program;
        let mut variables = vec![("PIPE_RUN".to_owned(), self.id.clone())];
        let named = |prefix: &str, name: &str| {
            format!("{prefix}{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
        };
        self.ledger.state(|state| {
            let lane = state.lane(task);
            // Before the first record, setup runs with the pipeline's own inputs.
            let first = || {
                crate::machine::Level::new(
                    program,
                    crate::pipeline::ROOT,
                    program[crate::pipeline::ROOT].start,
                    &Default::default(),
                )
            };
            let level = lane.stack.last().map_or_else(|| std::borrow::Cow::Owned(first()), std::borrow::Cow::Borrowed);
            let cycle = level.step.as_ref().map_or(state.cycles, |step| step.cycle).max(1);
            let own = [
                ("PHASE", level.name(program)),
                ("ROLE", level.role(program).map_or("", |role| &role.name)),
                ("CYCLE", &cycle.to_string()),
            ];
            variables.extend(
                own.into_iter()
                    .chain(task.map(|task| ("TASK", task)))
                    .map(|(name, value)| (named("PIPE_", name), value.to_owned())),
            );
            for (name, value) in level.inputs.iter().filter(|(_, value)| !value.is_null()) {
                variables.push((
                    named("PIPE_INPUT_", name),
                    value.as_str().map_or_else(|| value.to_string(), str::to_owned),
                ));
            }
            variables.extend(lane.outputs.iter().map(|(name, value)| (named("PIPE_OUTPUT_", name), value.clone())));
        });
        variables.retain(|(_, value)| value.len() <= LARGEST_VARIABLE && !value.contains('\0'));
        variables.extend(self.secrets.iter().cloned());
        variables
    }
}
