//! The workers of an `each` phase, and their merge queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::Mutex;
use tokio::task::{JoinSet, block_in_place};

use super::desk::Desk;
use super::{Halt, Runner, commits};
use crate::event::Event;
use crate::machine::Command;
use crate::project::Tree;
use crate::sandbox::Spec;

#[derive(Default)]
pub struct Pool {
    running: JoinSet<(usize, Option<Desk>, Result<(), Halt>)>,
    busy: BTreeSet<usize>,
    /// A slot's tree and sandbox serve its next task too.
    idle: BTreeMap<usize, Desk>,
}

impl Pool {
    /// Drives every task in flight, until one of them finishes or halts.
    pub async fn advance(&mut self, runner: &Arc<Runner>) -> Result<(), Halt> {
        let in_flight: Vec<_> =
            runner.ledger.state(|state| state.workers.iter().map(|(task, lane)| (task.clone(), lane.slot)).collect());
        for (task, slot) in in_flight.into_iter().filter(|(_, slot)| self.busy.insert(*slot)) {
            let (runner, mut desk) = (runner.clone(), self.idle.remove(&slot));
            self.running.spawn(async move {
                let result = runner.work_on(&task, slot, &mut desk).await;
                (slot, desk, result)
            });
        }
        self.join().await.unwrap_or(Ok(()))
    }

    async fn join(&mut self) -> Option<Result<(), Halt>> {
        Some(match self.running.join_next().await? {
            Ok((slot, desk, result)) => {
                self.busy.remove(&slot);
                self.idle.extend(desk.map(|desk| (slot, desk)));
                result
            }
            Err(error) => Err(anyhow!("a worker crashed: {error}").into()),
        })
    }

    /// Ends a batch that has run: its sandboxes go, and the main one learns what was merged.
    pub async fn close(&mut self, runner: &Runner, main: &mut Desk) {
        if !self.idle.is_empty() || !self.running.is_empty() {
            self.drain(runner).await;
            main.refresh(runner).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
    }

    /// Lets the steps in flight finish, and starts no more.
    pub async fn drain(&mut self, runner: &Runner) {
        let stopping = runner.stop_after_step.swap(true, std::sync::atomic::Ordering::Relaxed);
        while self.join().await.is_some() {}
        runner.stop_after_step.store(stopping, std::sync::atomic::Ordering::Relaxed);
        futures_util::future::join_all(self.idle.values_mut().map(Desk::close)).await;
        self.idle.clear();
    }
}

impl Runner {
    async fn work_on(&self, task: &str, slot: usize, desk: &mut Option<Desk>) -> Result<(), Halt> {
        let (prepared, head) = self.ledger.lane(Some(task), |lane| (!lane.origin.is_empty(), lane.head.clone()));
        let mut tree = self.with_main_tree(|main| main.worker(slot, prepared))?;
        // As in a fresh clone, which has the journal but not the worker's tree.
        if prepared && !self.commits.holds(&tree.head(), &head) {
            self.ledger.record(
                Some(task),
                Event::TaskStarted { title: "its work tree is gone, so it begins again".to_owned(), slot },
            )?;
            tree = self.with_main_tree(|main| main.worker(slot, false))?;
        }
        let desk = match desk {
            Some(desk) => {
                desk.replace_tree(tree);
                desk
            }
            None => {
                let (root, git_dir) = (tree.root().to_owned(), Some(tree.git_dir().to_owned()));
                let moved = |path: &std::path::PathBuf| {
                    path.strip_prefix(&self.spec.root).map_or_else(|_| path.clone(), |path| root.join(path))
                };
                let read_only = self.spec.read_only.iter().map(moved).collect();
                let name = format!("{}-{}", self.id, slot + 1);
                desk.insert(Desk::new(
                    Arc::new(Mutex::new(tree)),
                    Spec { name, root, git_dir, read_only, ..self.spec.clone() },
                ))
            }
        };
        desk.task = Some(task.to_owned());
        let result = self.drive_task(task, desk).await;
        if result.is_err() {
            self.keep_partial_work(desk).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
        result
    }

    async fn drive_task(&self, task: &str, desk: &mut Desk) -> Result<(), Halt> {
        let mut turn = None;
        loop {
            let command = self.next(desk).await?;
            // The turn lasts from a merge, through its checks, to its landing.
            turn = turn.filter(|_| matches!(command, Command::Check(_) | Command::Land));
            match command {
                Command::Prepare => {
                    desk.refresh(self).await?;
                    // A sandbox that cannot start is the first attempt's passing fault.
                    desk.ready(self).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
                    self.commit_setup(desk)?;
                    let (commit, view) = (desk.git(|tree| tree.head()), self.view(desk)?);
                    self.ledger.record(Some(task), Event::TaskPrepared { commit, view })?;
                }
                Command::Merge => {
                    turn = Some(self.merge_turn.lock().await);
                    let conflicts = desk.git(|tree| tree.merge_from(&mut self.tree.blocking_lock()))?;
                    desk.refresh(self).await?;
                    self.ledger.record(Some(task), Event::Merged { conflicts, view: self.view(desk)? })?;
                }
                Command::Land => {
                    self.guard_quietly(desk)?;
                    let commit = desk.git(|tree| tree.land(&mut self.tree.blocking_lock(), task))?;
                    self.release.push_soon();
                    return Ok(self.ledger.record(
                        Some(task),
                        Event::TaskFinished { ok: true, commit: Some(commit), reason: String::new() },
                    )?);
                }
                Command::Record(Event::TaskFinished { reason, .. }) => {
                    let reason =
                        format!("{reason}\nIts work is on the branch {}.", desk.git(|tree| tree.shelve(task))?);
                    return Ok(self
                        .ledger
                        .record(Some(task), Event::TaskFinished { ok: false, commit: None, reason })?);
                }
                command => self.perform(desk, command).await?,
            }
        }
    }

    /// So that what setup wrote is not taken for the first step's work.
    pub(super) fn commit_setup(&self, desk: &Desk) -> Result<()> {
        self.guard_quietly(desk)?;
        desk.git(|tree| tree.commit(&commits::message("Set up the project", "", &self.id, 0, None))).map(drop)
    }

    fn with_main_tree<T>(&self, work: impl FnOnce(&mut Tree) -> T) -> T {
        block_in_place(|| work(&mut self.tree.blocking_lock()))
    }
}
