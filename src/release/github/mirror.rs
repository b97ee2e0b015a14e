//! Keeps the repository on the host up to date in the background, and takes in what people push to it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use git2::Oid;
use tokio::sync::{Notify, OnceCell};

use super::Hub;
use super::git::{Pushed, remote};
use crate::env::Env;
use crate::event::Ending;
use crate::gateway::Notice;
use crate::project::git::{contains, tip};
use crate::project::{Branches, Joined, Own, Project, RUNS_BRANCH as RUNS, Tree};
use crate::release::setback::{self, needs_person};

const PUSH_RUNS: &str = "PUSH_RUNS";

pub struct Mirror {
    folder: PathBuf,
    branches: Branches,
    env: Env,
    notice: Notice,
    /// The repository, and whether `pipe/runs` goes there.
    hub: OnceCell<(Hub, bool)>,
    /// Held while git talks to the host or moves a branch.
    turn: Arc<Mutex<()>>,
    wake: Notify,
    /// A push was turned away, or the host has not been looked at yet.
    unsettled: AtomicBool,
}

impl Mirror {
    /// `None` outside GitHub mode.
    pub fn new(folder: &Path, branches: &Branches, env: &Env, notice: &Notice) -> Result<Option<Self>> {
        env.flag(PUSH_RUNS)?;
        let (folder, branches, (hub, turn, wake)) = (folder.to_owned(), branches.clone(), Default::default());
        let unsettled = AtomicBool::new(true);
        Ok(super::is_mode(env).then(|| Self {
            folder,
            branches,
            env: env.clone(),
            notice: notice.clone(),
            hub,
            turn,
            wake,
            unsettled,
        }))
    }

    /// Pushes whenever woken. Wakes during a push make one more push.
    pub async fn serve(self: Arc<Self>) {
        let mut was_down = false;
        loop {
            self.wake.notified().await;
            let pushed = self.push().await;
            let is_down = pushed.as_ref().is_err_and(|error| setback::ending(error) == Ending::Fault);
            match pushed {
                Ok(Pushed::Done) => {}
                Err(error) if is_down && !was_down => {
                    (self.notice)(format!("warning: {error:#}; trying again after the next step"))
                }
                _ if is_down => {}
                _ => self.unsettled.store(true, Ordering::SeqCst),
            }
            was_down = is_down;
        }
    }

    pub fn push_soon(&self) {
        self.wake.notify_one();
    }

    pub fn take_unsettled(&self) -> bool {
        self.unsettled.swap(false, Ordering::SeqCst)
    }

    /// Merges what people pushed, then pushes. No step may be running.
    pub async fn settle(&self, tree: &mut Tree) -> Result<()> {
        let work = &self.branches.work;
        for _ in 0..3 {
            if let Some(theirs) = self.pull().await? {
                // A merge would commit, and so push, the work of a step that has not been inspected.
                if tree.is_dirty()? {
                    self.unsettled.store(true, Ordering::SeqCst);
                    anyhow::bail!("what was pushed to {work} cannot be merged while a step is unfinished");
                }
                settled(work, tree.merge(theirs, &format!("Merge origin/{work}")))?;
            }
            if self.push().await? == Pushed::Done {
                return Ok(());
            }
        }
        anyhow::bail!("others keep pushing to {work}")
    }

    pub async fn finish(&self, own: &Own) -> Result<()> {
        let pushed = match self.push().await {
            Ok(Pushed::Done) => return Ok(()),
            Err(error) if setback::ending(&error) != Ending::Fault => Err(error),
            _ => self.settle(&mut Project::open(&self.folder)?.tree(own)?).await,
        };
        pushed.context("some of the work is not pushed, and is only in this folder")
    }

    /// Leaves the work branch alone, so a step may be running.
    pub async fn pull_staging(&self) -> Result<()> {
        self.with_git(|project, hub, branches, _| {
            hub.origin.fetch(project.repository()).and_then(|()| absorb(project, &branches.staging))
        })
        .await
    }

    pub async fn push_staging(&self) -> Result<()> {
        self.with_git(|project, hub, Branches { staging, .. }, _| {
            let git = project.repository();
            let commit = tip(git, staging).with_context(|| format!("there is no branch {staging}"))?;
            ensure!(hub.origin.push(git, commit, staging)? == Pushed::Done, "{staging} changed on the host meanwhile");
            Ok(())
        })
        .await
    }

    /// Returns the host's work branch if it has news. Only the work tree may move ours.
    async fn pull(&self) -> Result<Option<Oid>> {
        self.with_git(|project, hub, branches, runs| {
            let git = project.repository();
            if git.find_remote("origin").is_err() {
                git.remote("origin", hub.origin.url.as_str())?;
            }
            hub.origin.fetch(git)?;
            absorb(project, &branches.staging)?;
            if runs {
                absorb(project, RUNS)?;
            }
            match (tip(git, &branches.work), remote(git, &branches.work)) {
                (Some(ours), Some(theirs)) if !contains(git, ours, theirs)? => Ok(Some(theirs)),
                _ => Ok(None),
            }
        })
        .await
    }

    pub async fn push(&self) -> Result<Pushed> {
        self.with_git(|project, hub, branches, runs| {
            let git = project.repository();
            let mut all = Pushed::Done;
            // The first branch that a new repository gets becomes its default.
            for branch in [branches.work.as_str(), &branches.staging].into_iter().chain(runs.then_some(RUNS)) {
                let Some(commit) = tip(git, branch) else { continue };
                if hub.origin.push(git, commit, branch)? == Pushed::Behind {
                    all = Pushed::Behind;
                }
            }
            let production = &branches.production;
            if let (Some(commit), None) = (tip(git, production), remote(git, production)) {
                hub.origin.create(git, commit, production)?;
            }
            Ok(all)
        })
        .await
    }

    async fn with_git<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Project, &Hub, &Branches, bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let locate = async || -> Result<(Hub, bool)> {
            let hub = Hub::locate(&self.folder, &self.env).await?;
            let about = match hub.find().await? {
                Some(about) => about,
                None => hub
                    .create()
                    .await
                    .inspect(|_| (self.notice)(format!("Created the private repository {}", hub.full_name())))?,
            };
            let runs = match self.env.get(PUSH_RUNS) {
                Some(_) => self.env.flag(PUSH_RUNS)?,
                None => about["private"] == true,
            };
            Ok((hub, runs))
        };
        let (hub, runs) = self.hub.get_or_try_init(locate).await?.clone();
        let (folder, branches, turn) = (self.folder.clone(), self.branches.clone(), self.turn.clone());
        tokio::task::spawn_blocking(move || {
            let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
            work(&Project::open(&folder)?, &hub, &branches, runs)
        })
        .await?
    }
}

pub fn unmerged(branch: &str, why: String) -> anyhow::Error {
    needs_person(format!(
        "what was pushed to {branch} is not merged: {why}. On that branch, run `git merge origin/{branch}`, settle it and commit"
    ))
}

fn settled(branch: &str, conflicts: Result<Vec<String>>) -> Result<()> {
    match conflicts.map_err(|error| unmerged(branch, format!("{error:#}")))? {
        files if files.is_empty() => Ok(()),
        files => Err(unmerged(branch, format!("both sides changed {}", files.join(", ")))),
    }
}

/// Merges the host's `branch`, as last fetched, into ours. A conflict changes nothing.
pub fn absorb(project: &Project, branch: &str) -> Result<()> {
    let Some(theirs) = remote(project.repository(), branch) else { return Ok(()) };
    let conflicts = project.merge_into(branch, theirs, &format!("Merge origin/{branch}")).map(|joined| match joined {
        Joined::At(_) => Vec::new(),
        Joined::Conflicts(files) => files,
    });
    settled(branch, conflicts)
}
