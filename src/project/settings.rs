//! What decides which files count, besides the files themselves. It is read once, before any agent runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::Repository;

use super::patterns::{Patterns, Verdict};

/// The user's files that a run itself reads. Those outside the project do not matter here.
#[derive(Clone, Debug, Default)]
pub struct Own {
    /// Never committed, whether or not it exists yet.
    pub env_file: Option<PathBuf>,
    /// The files and folders of the pipeline in use. They may be uncommitted at the start, and no step may change them.
    pub pipeline_files: Vec<PathBuf>,
}

/// Paths are relative to the project's root.
pub struct Settings {
    pub env_file: Option<PathBuf>,
    pub frozen: Vec<PathBuf>,
    /// The user's and the repository's own ignore rules.
    pub excludes: Patterns,
    pub ignore_case: bool,
    pub file_mode: bool,
    /// For a file that has no attribute.
    pub text: Verdict,
}

impl Settings {
    /// For a folder that is no repository.
    pub fn plain(root: &Path, own: &Own) -> Self {
        Self {
            env_file: own.env_file.as_ref().and_then(|file| within(root, file)),
            frozen: own.pipeline_files.iter().filter_map(|file| within(root, file)).collect(),
            excludes: Patterns::new(b"", false),
            ignore_case: false,
            file_mode: true,
            text: Verdict::No,
        }
    }

    pub fn read(git: &Repository, root: &Path, own: &Own) -> Result<Self> {
        let config = git.config()?.snapshot()?;
        let xdg = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let default =
            xdg.or_else(|| Some(std::env::home_dir()?.join(".config"))).map(|folder| folder.join("git/ignore"));
        let files = [config.get_path("core.excludesFile").ok().or(default), Some(git.commondir().join("info/exclude"))];
        let excludes: Vec<Vec<u8>> = files.iter().flatten().filter_map(|file| std::fs::read(file).ok()).collect();
        let ignore_case = config.get_bool("core.ignoreCase").unwrap_or(false);
        let converts =
            config.get_bool("core.autocrlf").unwrap_or_else(|_| config.get_str("core.autocrlf") == Ok("input"));
        Ok(Self {
            excludes: Patterns::new(&excludes.join(&b'\n'), ignore_case),
            ignore_case,
            file_mode: config.get_bool("core.fileMode").unwrap_or(true),
            text: if converts { Verdict::Auto } else { Verdict::No },
            ..Self::plain(root, own)
        })
    }

    pub fn is_frozen(&self, path: &Path) -> bool {
        self.frozen.iter().any(|frozen| path.starts_with(frozen))
    }

    /// Whether `path` is the pipeline in use, or lies where `pipe new` puts what goes with one.
    pub fn is_own(&self, path: &Path) -> bool {
        let is = |folder: &str, extension: &str| {
            path.starts_with(folder) && path.extension().is_some_and(|found| found == extension)
        };
        let goes_with_one = is("pipelines", "toml") || is("scenarios", "toml") || is("roles", "md");
        self.is_frozen(path) || goes_with_one && !self.frozen.is_empty()
    }
}

/// The path from `root` to `file`, which need not exist, and may itself be a link.
pub fn within(root: &Path, file: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    let file = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
    let path = file.strip_prefix(root.canonicalize().ok()?).ok()?;
    path.file_name().map(|_| path.to_owned())
}
