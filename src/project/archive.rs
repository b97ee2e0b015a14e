//! The branch `pipe/runs`, which holds what the folder `runs/` in the state folder holds. It is never checked out.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Oid, Repository};

use super::snapshot::{FILE, Folder};
use super::{Project, git};
use crate::knowledge::disk::Disk;

pub const RUNS_BRANCH: &str = "pipe/runs";

/// The commit of the branch whose files the mirror holds.
const MIRRORED: &str = "refs/pipe/mirrored";

pub struct Archive {
    git: Repository,
    mirror: Disk,
}

impl Project {
    pub fn archive(&self) -> Result<Archive> {
        let mirror = self.state_dir().join("runs");
        super::make_private(&mirror)?;
        Ok(Archive { git: git::open(self.git.path())?, mirror: Disk::open(&mirror)? })
    }
}

impl Archive {
    /// Adds these files of the mirror to the branch. Only the folders on their paths are written anew.
    pub fn commit(&self, paths: &[impl AsRef<Path>], message: &str) -> Result<()> {
        let mut update = TreeUpdateBuilder::new();
        for path in paths.iter().map(AsRef::as_ref).collect::<BTreeSet<&Path>>() {
            let file = self.mirror.file(path).with_context(|| format!("cannot archive {}", path.display()))?;
            update.upsert(path, git::write_blob(&self.git, file)?, FileMode::Blob)?;
        }
        let tip = git::tip(&self.git, RUNS_BRANCH);
        let old = match tip {
            Some(tip) => self.git.find_commit(tip)?.tree()?,
            None => git::empty_tree(&self.git)?,
        };
        let new = update.create_updated(&self.git, &old)?;
        if new == old.id() {
            return Ok(());
        }
        let commit = git::commit(&self.git, new, tip.as_slice(), message)?;
        git::set(&self.git, &git::head_of(RUNS_BRANCH), commit)?;
        if self.git.refname_to_id(MIRRORED).ok() == tip { git::set(&self.git, MIRRORED, commit) } else { Ok(()) }
    }

    /// Whether the branch, or the remote's, has moved on without the mirror.
    pub fn is_behind(&self) -> bool {
        self.newest() != self.git.refname_to_id(MIRRORED).ok()
    }

    fn newest(&self) -> Option<Oid> {
        let tip = git::tip(&self.git, RUNS_BRANCH)?;
        let remote = self.git.refname_to_id(&format!("refs/remotes/origin/{RUNS_BRANCH}")).ok();
        remote.filter(|remote| git::contains(&self.git, *remote, tip).unwrap_or(false)).or(Some(tip))
    }

    /// Writes the files that the mirror lacks, from the branch or else the remote's.
    pub fn unpack(&self) -> Result<()> {
        let Some(tip) = self.newest() else { return Ok(()) };
        let mut files = Folder::load(&self.git, self.git.find_commit(tip)?.tree_id(), None)?.files();
        // The branch may come from anyone, and the engine only ever puts plain files on it.
        files.retain(|file| {
            file.new.as_ref().is_some_and(|new| new.mode == FILE) && self.mirror.file(&file.path).is_err()
        });
        git::apply(&self.git, &self.mirror, &files)?;
        git::set(&self.git, &git::head_of(RUNS_BRANCH), tip)?;
        git::set(&self.git, MIRRORED, tip)
    }
}
