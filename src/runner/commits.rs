//! What the engine writes into its commit messages, and reads back from history.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use git2::{Commit, DiffFormat, DiffOptions, Oid, Repository};

use super::lock;
use crate::text::{clip, plain};

/// How far back a role's last commit is sought.
const DEPTH: usize = 1000;

pub struct Commits(Mutex<Repository>);

/// `summary` is already redacted.
pub fn message(subject: &str, summary: &str, run: &str, step: u32, role: Option<&str>) -> String {
    let body = clip(plain(summary).trim(), 2000);
    let role = role.map(|role| format!("Pipe-Role: {role}\n")).unwrap_or_default();
    format!("{}\n\n{body}{}Pipe-Step: {run}/{step}\n{role}", plain(subject), if body.is_empty() { "" } else { "\n\n" })
}

/// Only the last paragraph counts, since an agent wrote the rest.
fn trailer(commit: &Commit, key: &str) -> Option<String> {
    let message = String::from_utf8_lossy(commit.message_bytes());
    message
        .rsplit("\n\n")
        .next()?
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
        .map(str::to_owned)
}

/// Whether a file of this name says which packages a project needs.
pub fn names_dependencies(name: &str) -> bool {
    let manifests = ["package.json", "pyproject.toml", "Cargo.toml", "go.mod", "go.sum", "Gemfile"];
    manifests.contains(&name) || name.ends_with(".lock") || name.contains("-lock.") || name.starts_with("requirements")
}

impl Commits {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self(Mutex::new(Repository::open(folder)?)))
    }

    /// Where the role last ran in the unbroken line of steps that ends at `from`, or else where that line began.
    pub fn base_of(&self, role: &str, from: &str) -> Result<String> {
        let repository = lock(&self.0);
        let mut commit = repository.find_commit(Oid::from_str(from)?)?;
        for _ in 0..DEPTH {
            let is_base =
                trailer(&commit, "Pipe-Step").is_none() || trailer(&commit, "Pipe-Role").as_deref() == Some(role);
            let Some(parent) = commit.parent(0).ok().filter(|_| !is_base) else { break };
            commit = parent;
        }
        Ok(commit.id().to_string())
    }

    /// The commit before all those of the step that ended in `commit`.
    pub fn before_step(&self, commit: &str) -> Result<String> {
        let repository = lock(&self.0);
        let mut commit = repository.find_commit(Oid::from_str(commit)?)?;
        let step = trailer(&commit, "Pipe-Step");
        loop {
            commit = commit.parent(0)?;
            if step.is_none() || trailer(&commit, "Pipe-Step") != step {
                return Ok(commit.id().to_string());
            }
        }
    }

    /// Whether `head` holds `commit`.
    pub fn holds(&self, head: &str, commit: &str) -> bool {
        let descends = || lock(&self.0).graph_descendant_of(Oid::from_str(head)?, Oid::from_str(commit)?);
        head == commit || descends().unwrap_or(false)
    }

    /// The versions of the files that say which packages the project needs.
    pub fn dependencies(&self, commit: &str) -> Result<Vec<Oid>> {
        let repository = lock(&self.0);
        let tree = repository.find_commit(Oid::from_str(commit)?)?.tree()?;
        let named = tree.iter().filter(|entry| names_dependencies(&String::from_utf8_lossy(entry.name_bytes())));
        Ok(named.map(|entry| entry.id()).collect())
    }

    pub fn file(&self, commit: &str, path: &str) -> Result<Vec<u8>> {
        Ok(lock(&self.0).revparse_single(&format!("{commit}:{path}"))?.peel_to_blob()?.content().to_vec())
    }

    /// A patch that `git apply` takes, binary files included.
    pub fn patch(&self, from: &str, to: &str, leave_out: &[&str]) -> Result<Vec<u8>> {
        let repository = lock(&self.0);
        let tree = |commit: &str| repository.find_commit(Oid::from_str(commit)?)?.tree();
        let diff = repository.diff_tree_to_tree(
            Some(&tree(from)?),
            Some(&tree(to)?),
            Some(DiffOptions::new().show_binary(true).id_abbrev(40)),
        )?;
        let mut patch = Vec::new();
        diff.print(DiffFormat::Patch, |delta, _, line| {
            if !leave_out.iter().any(|path| delta.new_file().path() == Some(Path::new(path))) {
                patch.extend(matches!(line.origin(), '+' | '-' | ' ').then_some(line.origin() as u8));
                patch.extend_from_slice(line.content());
            }
            true
        })?;
        Ok(patch)
    }
}
