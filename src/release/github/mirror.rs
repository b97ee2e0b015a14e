//! Keeps the repository on the host up to date in the background, and takes in what people push to it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use git2::build::CheckoutBuilder;
use git2::{Oid, Repository, Signature};
use tokio::sync::{Notify, OnceCell};

use super::Hub;
use super::git::{Pushed, contains, local, remote};
use crate::env::Env;
use crate::event::Ending;
use crate::gateway::Notice;
use crate::project::{Branches, Own, Project, RUNS_BRANCH as RUNS, Tree};
use crate::release::setback::{self, needs_person};
use crate::text;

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
                    (self.notice)(format!("{error:#}; trying again after the next step"))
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
                let merged = tree.merge(theirs, &format!("Merge origin/{work}"));
                let conflicts = merged.map_err(|error| unmerged(work, format!("{error:#}")))?;
                if !conflicts.is_empty() {
                    return Err(unmerged(work, format!("both sides changed {}", conflicts.join(", "))));
                }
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
        self.with_git(|git, hub, branches, _| hub.origin.fetch(git).and_then(|()| absorb(git, &branches.staging))).await
    }

    pub async fn push_staging(&self) -> Result<()> {
        self.with_git(|git, hub, Branches { staging, .. }, _| {
            let commit = local(git, staging).with_context(|| format!("there is no branch {staging}"))?;
            ensure!(hub.origin.push(git, commit, staging)? == Pushed::Done, "{staging} changed on the host meanwhile");
            Ok(())
        })
        .await
    }

    /// Returns the host's work branch if it has news. Only the work tree may move ours.
    async fn pull(&self) -> Result<Option<Oid>> {
        self.with_git(|git, hub, branches, runs| {
            if git.find_remote("origin").is_err() {
                git.remote("origin", hub.origin.url.as_str())?;
            }
            hub.origin.fetch(git)?;
            absorb(git, &branches.staging)?;
            if runs {
                absorb(git, RUNS)?;
            }
            match (local(git, &branches.work), remote(git, &branches.work)) {
                (Some(ours), Some(theirs)) if !contains(git, ours, theirs)? => {
                    let related = git.merge_base(ours, theirs);
                    related
                        .map(|_| Some(theirs))
                        .map_err(|_| unmerged(&branches.work, "the two share no history".into()))
                }
                _ => Ok(None),
            }
        })
        .await
    }

    pub async fn push(&self) -> Result<Pushed> {
        self.with_git(|git, hub, branches, runs| {
            let mut all = Pushed::Done;
            // The first branch that a new repository gets becomes its default.
            for branch in [branches.work.as_str(), &branches.staging].into_iter().chain(runs.then_some(RUNS)) {
                let Some(commit) = local(git, branch) else { continue };
                if hub.origin.push(git, commit, branch)? == Pushed::Behind {
                    all = Pushed::Behind;
                }
            }
            let production = &branches.production;
            if let (Some(commit), None) = (local(git, production), remote(git, production)) {
                hub.origin.create(git, commit, production)?;
            }
            Ok(all)
        })
        .await
    }

    async fn with_git<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository, &Hub, &Branches, bool) -> Result<T> + Send + 'static,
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
            work(&Repository::open(folder)?, &hub, &branches, runs)
        })
        .await?
    }
}

pub fn signature(git: &Repository) -> Result<Signature<'static>> {
    Ok(git.signature().or_else(|_| Signature::now("pipe", "pipe@localhost"))?)
}

pub fn unmerged(branch: &str, why: String) -> anyhow::Error {
    needs_person(format!(
        "what was pushed to {branch} is not merged: {why}. On that branch, run `git merge origin/{branch}`, settle it and commit"
    ))
}

/// Merges the host's `branch`, as last fetched, into ours. A conflict changes nothing.
pub fn absorb(git: &Repository, branch: &str) -> Result<()> {
    let Some(theirs) = remote(git, branch) else { return Ok(()) };
    let name = format!("refs/heads/{branch}");
    let Some(ours) = local(git, branch) else {
        return Ok(git.reference(&name, theirs, false, "fetch").map(drop)?);
    };
    if contains(git, ours, theirs)? {
        return Ok(());
    }
    let stuck = |why| unmerged(branch, why);
    let merged = if contains(git, theirs, ours)? {
        git.find_commit(theirs)?
    } else {
        if branch != RUNS && git.merge_base(ours, theirs).is_err() {
            return Err(stuck("the two share no history".into()));
        }
        let parents = [&git.find_commit(ours)?, &git.find_commit(theirs)?];
        let mut index = git.merge_commits(parents[0], parents[1], None)?;
        let sides = index.conflicts()?.flatten().filter_map(|conflict| conflict.our.or(conflict.their));
        let files: Vec<_> = sides.map(|side| text::plain(&String::from_utf8_lossy(&side.path))).collect();
        if index.has_conflicts() {
            return Err(stuck(format!("both sides changed {}", files.join(", "))));
        }
        let (tree, signature) = (git.find_tree(index.write_tree_to(git)?)?, signature(git)?);
        git.find_commit(git.commit(
            None,
            &signature,
            &signature,
            &format!("Merge origin/{branch}"),
            &tree,
            &parents,
        )?)?
    };
    if git.head().is_ok_and(|head| head.name_bytes() == name.as_bytes()) {
        let checked_out = git.checkout_tree(merged.as_object(), Some(CheckoutBuilder::new().safe()));
        checked_out.map_err(|error| stuck(format!("uncommitted files are in the way ({})", error.message())))?;
    }
    git.reference_matching(&name, merged.id(), true, ours, "merge")?;
    Ok(())
}
