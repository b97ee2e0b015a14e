//! A work tree and its checkpoint: the last commit that the engine made or accepted.
//!
//! The checkpoint lives here, not in `HEAD`, so it holds whatever an agent does with git.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use git2::{Oid, Repository};

use super::scan::{MAX_TEXT_BYTES, Scan, without_crlf};
use super::settings::Settings;
use super::snapshot::{Change, Entry, Folder, LINK, NOTHING, SUBMODULE};
use super::{git, index};
use crate::knowledge::disk::{Disk, absent_is_none, read_at_most};
use crate::knowledge::{self, Knowledge};

/// While files are being moved to another commit, this file in the git folder names it, and its reference.
const MOVING: &str = "pipe-moving";

pub struct Tree {
    pub(super) git: Repository,
    pub(super) disk: Disk,
    pub(super) settings: Arc<Settings>,
    pub(super) knowledge: Knowledge,
    /// Follows the checkpoint. `HEAD` names it if it is a branch, and is detached otherwise.
    pub(super) reference: String,
    /// `None` before the first commit.
    pub(super) head: Option<Oid>,
    pub(super) checkpoint: Arc<Folder>,
    /// Whether the index held just the checkpoint when the tree was opened.
    pub(super) nothing_staged: bool,
    /// The paths that the last audit found out of order, beyond those that it listed.
    pub(super) unlisted: Vec<PathBuf>,
    seen: Arc<Folder>,
    doubt: Doubt,
}

/// How much of what was seen may be out of date.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Doubt {
    /// `Knowledge` writes without telling.
    Knowledge,
    Files,
    /// The checkpoint was replaced, and with it what counts as tracked.
    Listings,
}

impl Tree {
    pub(super) fn open(git_dir: &Path, root: &Path, reference: String, settings: Arc<Settings>) -> Result<Self> {
        let git = git::open(git_dir)?;
        let head = git.refname_to_id(&reference).or_else(|_| git.refname_to_id("HEAD")).ok();
        let load = |head| Folder::load(&git, git.find_commit(head)?.tree_id(), None);
        let mut checkpoint = head.map(load).transpose()?.unwrap_or_default();
        let nothing_staged = index::lend_stamps(git_dir, &mut checkpoint);
        let (disk, knowledge, seen) = (Disk::open(root)?, Knowledge::open(root)?, checkpoint.clone());
        let (unlisted, doubt) = (Vec::new(), Doubt::Listings);
        Ok(Self { git, disk, settings, knowledge, reference, head, checkpoint, nothing_staged, unlisted, seen, doubt })
    }

    pub fn root(&self) -> &Path {
        self.disk.path()
    }

    /// The folder that holds the repository's objects, which git needs to read history from this tree.
    pub fn git_dir(&self) -> &Path {
        self.git.commondir().components().as_path()
    }

    /// The checkpoint's id.
    pub fn head(&self) -> String {
        self.head.unwrap_or(NOTHING).to_string()
    }

    pub fn knowledge(&self) -> Knowledge {
        self.knowledge.clone()
    }

    /// To be called whenever another process may have written. Until then, only `.knowledge/` is looked at again.
    pub fn rescan(&mut self) {
        if self.doubt < Doubt::Files {
            self.doubt = Doubt::Files;
        }
    }

    pub fn is_dirty(&mut self) -> Result<bool> {
        Ok(!self.changes()?.is_empty())
    }

    /// Makes the files the new checkpoint, unless nothing has changed. Either way git is left on the tree's branch.
    pub fn commit(&mut self, message: &str) -> Result<Option<String>> {
        let mut changes = self.changes()?;
        changes.retain(|change| change.new.as_ref().is_none_or(|new| new.flaw.is_none()));
        if changes.is_empty() {
            if self.strayed() {
                self.publish()?;
            }
            return Ok(None);
        }
        for Change { path, new, .. } in changes {
            let Some(new) = new.filter(|new| new.mode != SUBMODULE) else { continue };
            let id = self.write_blob(&path, &new).with_context(|| format!("cannot commit {}", path.display()))?;
            if id != Some(new.id) {
                // Somebody wrote to it since it was seen.
                self.seen = self.seen.with(&path, id.map(|id| Entry::new(new.name, new.mode, id)));
            }
        }
        let tree = self.seen.store(&self.git.odb()?, Some(&self.checkpoint))?;
        let commit = git::commit(&self.git, tree, self.head.as_slice(), message)?;
        git::set(&self.git, &self.reference, commit)?;
        (self.head, self.checkpoint) = (Some(commit), self.seen.clone());
        self.publish()?;
        Ok(Some(self.head()))
    }

    /// Makes a new commit with the files of an old one, so that what came between stays in the history.
    pub fn rewind(&mut self, commit: &str, message: &str) -> Result<String> {
        let tree = self.git.find_commit(git::resolve(&self.git, commit)?)?.tree_id();
        self.commit("Keep the work left before a rewind")?;
        self.advance(git::commit(&self.git, tree, self.head.as_slice(), message)?)?;
        Ok(self.head())
    }

    pub(super) fn checkpoint_id(&self) -> Result<Oid> {
        self.head.context("the project has no commit yet")
    }

    /// The files as they are now.
    pub(super) fn files(&mut self) -> Result<Arc<Folder>> {
        self.seen = self.scan(&[], |scan| match self.doubt {
            Doubt::Knowledge => scan.only(knowledge::FOLDER, &self.seen),
            doubt => scan.everything(&self.seen, doubt == Doubt::Listings),
        })?;
        self.doubt = Doubt::Knowledge;
        Ok(self.seen.clone())
    }

    pub(super) fn scan<T>(&self, pinned: &[PathBuf], run: impl FnOnce(Scan<'_>) -> Result<T>) -> Result<T> {
        run(Scan {
            disk: &self.disk,
            odb: &self.git.odb()?,
            settings: &self.settings,
            checkpoint: &self.checkpoint,
            pinned,
        })
    }

    pub(super) fn changes(&mut self) -> Result<Vec<Change>> {
        let files = self.files()?;
        Ok(self.checkpoint.changes_to(&files))
    }

    pub(super) fn load(&self, commit: Oid) -> Result<Arc<Folder>> {
        Folder::load(&self.git, self.git.find_commit(commit)?.tree_id(), Some(&self.checkpoint))
    }

    /// Makes `commit` the checkpoint, and changes the files in which the two differ.
    pub(super) fn advance(&mut self, commit: Oid) -> Result<()> {
        let (target, note) = (self.load(commit)?, self.git.path().join(MOVING));
        let mut changes = self.checkpoint.changes_to(&target);
        changes.retain(|change| self.settings.env_file.as_ref() != Some(&change.path));
        if !changes.is_empty() {
            std::fs::write(&note, format!("{commit} {}\n", self.reference))
                .context("cannot write to the repository")?;
            git::apply(&self.git, &self.disk, &changes)?;
            self.doubt = Doubt::Listings;
        }
        git::set(&self.git, &self.reference, commit)?;
        (self.head, self.checkpoint) = (Some(commit), target);
        // What was seen has the new files' stamps, for the index.
        if self.files()?.id() == self.checkpoint.id() {
            self.checkpoint = self.seen.clone();
        }
        self.publish()?;
        Ok(absent_is_none(std::fs::remove_file(note)).map(drop)?)
    }

    /// The move that a crash cut short, if there is one.
    pub(super) fn unfinished_move(&self) -> Option<(Oid, String)> {
        let note = std::fs::read_to_string(self.git.path().join(MOVING)).ok()?;
        let (commit, reference) = note.strip_suffix('\n')?.split_once(' ')?;
        let commit = commit.parse().ok()?;
        // If somebody has committed since, the move would undo that.
        git::contains(&self.git, commit, self.head?).ok()?.then(|| (commit, reference.to_owned()))
    }

    pub(super) fn finish_move(&mut self) -> Result<()> {
        let Some((commit, reference)) = self.unfinished_move() else { return Ok(()) };
        self.reference = reference;
        self.advance(commit)
    }

    /// Whether somebody has moved the branch or `HEAD`.
    fn strayed(&self) -> bool {
        let moved = |name: &str| self.git.refname_to_id(name).ok() != self.head;
        moved("HEAD") || git::checked_out(&self.git).as_deref() != self.branch() || moved(&self.reference)
    }

    fn branch(&self) -> Option<&str> {
        self.reference.starts_with("refs/heads/").then_some(&self.reference)
    }

    /// Has git show the checkpoint: in the reference, `HEAD` and the index.
    pub(super) fn publish(&self) -> Result<()> {
        let head = self.checkpoint_id()?;
        if self.strayed() {
            git::set(&self.git, &self.reference, head)?;
            self.branch()
                .map_or_else(|| git::set(&self.git, "HEAD", head), |branch| git::set_head(&self.git, branch))?;
        }
        if self.git.state() != git2::RepositoryState::Clean {
            self.git.cleanup_state()?;
        }
        index::write(self.git.path(), &self.checkpoint)
    }

    /// `None` if the file has gone.
    fn write_blob(&self, path: &Path, entry: &Entry) -> Result<Option<Oid>> {
        if entry.mode == LINK {
            let target = absent_is_none(self.disk.link_target(path))?;
            return Ok(target.map(|target| self.git.blob(target.as_os_str().as_bytes())).transpose()?);
        }
        let Some(file) = absent_is_none(self.disk.file(path))? else { return Ok(None) };
        Ok(Some(match entry.converted {
            true => self.git.blob(&without_crlf(&read_at_most(file, MAX_TEXT_BYTES)?))?,
            false => git::write_blob(&self.git, file)?,
        }))
    }
}
