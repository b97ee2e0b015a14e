//! Which of the project's paths cross between the host and a pod.

use std::path::{Path, PathBuf};

use git2::Repository;

use super::transfer::Head;
use crate::relay::mirror::INCOMING;
use crate::sandbox::{Spec, with_real_parent};

pub struct Rules {
    repository: Option<Repository>,
    /// Relative to the root, and folded.
    hidden: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

/// The host's file system may ignore case.
fn fold(path: &Path) -> PathBuf {
    path.to_string_lossy().to_uppercase().to_lowercase().into()
}

impl Rules {
    pub fn new(spec: &Spec, repository: Option<Repository>) -> Self {
        let within = |paths: &[PathBuf]| {
            let names = paths.iter().flat_map(|path| [with_real_parent(path), path.canonicalize().ok()]).flatten();
            let relative = names.filter_map(|path| path.strip_prefix(&spec.root).ok().map(fold));
            relative.filter(|path| path.parent().is_some()).collect::<Vec<PathBuf>>()
        };
        let hidden = [within(&spec.hidden), within(&[spec.state_dir.clone(), spec.root.join(INCOMING)])].concat();
        Self { repository, hidden, read_only: within(&spec.read_only) }
    }

    fn is_private(&self, folded: &Path) -> bool {
        folded.iter().any(|name| name == ".git") || self.hidden.iter().any(|hidden| folded.starts_with(hidden))
    }

    /// What git ignores stays where it is, unless it is tracked or the engine's knowledge.
    pub fn travels(&self, path: &Path, is_folder: bool) -> bool {
        let ignored = |repository: &Repository| {
            let is_tracked = || repository.head().and_then(|head| head.peel_to_tree()?.get_path(path)).is_ok();
            let named = if is_folder { path.join("") } else { path.to_owned() };
            repository.is_path_ignored(named).unwrap_or(false) && !is_tracked()
        };
        !self.is_private(&fold(path))
            && (path.starts_with(".knowledge") || !self.repository.as_ref().is_some_and(ignored))
    }

    /// Whether the pod may change the path. Above a guarded path, there can only be a folder.
    pub fn may_change(&self, path: &Path, to_folder: bool) -> bool {
        let path = fold(path);
        let is_above = self.hidden.iter().chain(&self.read_only).any(|guarded| guarded.starts_with(&path));
        !self.is_private(&path)
            && !self.read_only.iter().any(|guarded| path.starts_with(guarded))
            && (to_folder || !is_above)
    }

    pub fn head(&self) -> Option<Head> {
        let head = self.repository.as_ref()?.head().ok()?;
        let branch = head.is_branch().then(|| String::from_utf8_lossy(head.name_bytes()).into_owned());
        Some(Head { branch, commit: head.target()? })
    }
}
