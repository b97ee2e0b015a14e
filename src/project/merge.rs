//! Merges two commits in memory: code as git does, and knowledge by meaning.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use git2::build::TreeUpdateBuilder;
use git2::{
    ErrorCode, FileMode, IndexConflict, IndexEntry, MergeFileOptions, Oid, Repository, TreeWalkMode, TreeWalkResult,
};

use super::snapshot::{EXECUTABLE, FILE};
use super::{Tree, git};
use crate::knowledge;
use crate::knowledge::merge::Files;

/// The labels of conflict markers. No file holds such a marker by chance.
pub const OURS: &str = "this task";
pub const THEIRS: &str = "the work branch";

/// The bits of an index entry's flags that say which side of a conflict it is.
const STAGE: u16 = 0x3000;

pub struct Merge {
    /// Where there are conflicts it has markers, or else the side that kept the file, or else ours.
    pub tree: Oid,
    pub conflicts: Vec<Conflict>,
}

pub struct Conflict {
    pub path: PathBuf,
    /// What happened, if markers cannot show it.
    pub unmarked: Option<&'static str>,
}

/// A commit that holds both of two others, or the paths that stand in its way.
pub enum Joined {
    At(Oid),
    Conflicts(Vec<String>),
}

impl Tree {
    /// Brings in a commit, and moves the files along. If that conflicts, returns the paths and changes nothing.
    pub fn merge(&mut self, commit: Oid, message: &str) -> Result<Vec<String>> {
        self.commit("Keep the work left before a merge")?;
        self.git.merge_base(self.checkpoint_id()?, commit).context("the two branches have no history in common")?;
        match join(&self.git, self.checkpoint_id()?, commit, message)? {
            Joined::At(joined) if Some(joined) == self.head => Ok(Vec::new()),
            Joined::At(joined) => self.advance(joined).map(|()| Vec::new()),
            Joined::Conflicts(paths) => Ok(paths),
        }
    }
}

/// Makes a new commit only if neither holds the other.
pub fn join(git: &Repository, ours: Oid, theirs: Oid, message: &str) -> Result<Joined> {
    if git::contains(git, ours, theirs)? {
        return Ok(Joined::At(ours));
    }
    if git::contains(git, theirs, ours)? {
        return Ok(Joined::At(theirs));
    }
    let Merge { tree, conflicts } = merge(git, ours, theirs)?;
    Ok(match conflicts.is_empty() {
        true => Joined::At(git::commit(git, tree, &[ours, theirs], message)?),
        false => Joined::Conflicts(conflicts.iter().map(|conflict| conflict.path.to_string_lossy().into()).collect()),
    })
}

pub fn merge(git: &Repository, ours: Oid, theirs: Oid) -> Result<Merge> {
    let tree = |commit| git.find_commit(commit)?.tree();
    let base = match git.merge_base(ours, theirs) {
        Err(error) if error.code() == ErrorCode::NotFound => git::empty_tree(git)?,
        base => tree(base?)?,
    };
    let sides = [base, tree(ours)?, tree(theirs)?];

    // Every side is given the merged knowledge, so that git finds nothing in it to merge.
    let [base, ours, theirs] = sides.each_ref().map(|side| knowledge_in(git, side));
    let mut agreed = TreeUpdateBuilder::new();
    for (file, bytes) in knowledge::merge::merge(&base?, &ours?, &theirs?) {
        agreed.upsert(knowledge::path(&file), git.blob(&bytes)?, FileMode::Blob)?;
    }
    let [base, ours, theirs] = sides.map(|side| git.find_tree(agreed.create_updated(git, &side)?));
    let mut index = git.merge_trees(&base?, &ours?, &theirs?, None)?;

    let mut conflicts = Vec::new();
    let found: Vec<IndexConflict> = index.conflicts()?.collect::<Result<_, _>>()?;
    for conflict in found {
        let sides = [&conflict.our, &conflict.their, &conflict.ancestor];
        let Some(path) = sides.into_iter().flatten().next().map(|entry| PathBuf::from(OsStr::from_bytes(&entry.path)))
        else {
            continue;
        };
        index.conflict_remove(&path)?;
        let (kept, unmarked) = settle(git, conflict)?;
        if let Some(kept) = kept {
            index.add(&IndexEntry { flags: kept.flags & !STAGE, ..kept })?;
        }
        conflicts.push(Conflict { path, unmarked });
    }
    Ok(Merge { tree: index.write_tree_to(git)?, conflicts })
}

fn settle(git: &Repository, conflict: IndexConflict) -> Result<(Option<IndexEntry>, Option<&'static str>)> {
    let is_text = |entry: &IndexEntry| {
        matches!(entry.mode, FILE | EXECUTABLE) && git.find_blob(entry.id).is_ok_and(|blob| !blob.is_binary())
    };
    Ok(match (conflict.our, conflict.their) {
        (Some(ours), Some(theirs)) if is_text(&ours) && is_text(&theirs) => {
            let base = match conflict.ancestor.filter(is_text) {
                Some(base) => base,
                None => IndexEntry { id: git.blob(b"")?, path: ours.path.clone(), ..ours },
            };
            let mut options = MergeFileOptions::new();
            options.our_label(OURS)?.their_label(THEIRS)?;
            let marked = git.merge_file_from_index(&base, &ours, &theirs, Some(&mut options))?;
            (Some(IndexEntry { id: git.blob(marked.content())?, ..ours }), None)
        }
        (Some(ours), Some(_)) => {
            (Some(ours), Some("both sides changed it, and it is not text; this task's version is in place"))
        }
        (Some(ours), None) => {
            (Some(ours), Some("the work branch deleted or moved it; this task's version is in place"))
        }
        (None, Some(theirs)) => {
            (Some(theirs), Some("this task deleted or moved it; the work branch's version is in place"))
        }
        (None, None) => (None, Some("each side moved or deleted it in its own way")),
    })
}

fn knowledge_in(git: &Repository, tree: &git2::Tree<'_>) -> Result<Files> {
    let Some(folder) = tree.get_name(knowledge::FOLDER).and_then(|entry| git.find_tree(entry.id()).ok()) else {
        return Ok(Files::new());
    };
    let mut found = Vec::new();
    folder.walk(TreeWalkMode::PreOrder, |at, entry| {
        let is_file = matches!(entry.filemode() as u32, FILE | EXECUTABLE);
        found.extend(
            entry
                .name()
                .ok()
                .filter(|name| is_file && knowledge::is_data(name))
                .map(|name| (format!("{at}{name}"), entry.id())),
        );
        TreeWalkResult::Ok
    })?;
    found.into_iter().map(|(file, id)| Ok((file, git.find_blob(id)?.content().to_vec()))).collect()
}
