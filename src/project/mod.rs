//! The project: a git repository, its branches and its work trees. `docs/project.md` describes what users see of it.

mod archive;
mod audit;
mod branches;
mod create;
mod dependencies;
mod enter;
pub(crate) mod git;
mod index;
mod merge;
mod network;
mod patterns;
mod scan;
mod settings;
mod snapshot;
mod source;
mod tree;
mod view;
mod worker;

use std::cell::Cell;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git2::{ObjectFormat, Repository, RepositoryOpenFlags};

pub use self::archive::{Archive, RUNS_BRANCH};
pub use self::audit::Rules;
pub use self::branches::{Branches, Promoted};
pub use self::merge::Joined;
pub use self::network::{go_online, start_git_quickly};
pub use self::settings::Own;
use self::settings::Settings;
use self::snapshot::Folder;
pub use self::tree::Tree;
use crate::knowledge::disk::Disk;

/// The engine's folder within the git folder.
const STATE: &str = "pipe";

pub struct Project {
    git: Repository,
    root: PathBuf,
    state_dir: PathBuf,
    /// What `vet` has read, which `enter` need not read again.
    vetted: Cell<Option<Tree>>,
}

/// Where the engine keeps its state, if `folder` is the top of a repository. It may not exist yet.
pub fn state_dir(folder: &Path) -> Option<PathBuf> {
    let dot_git = folder.join(".git");
    let git_dir = match std::fs::read_to_string(&dot_git) {
        Ok(pointer) => folder.join(pointer.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    Some(git_dir.canonicalize().ok()?.join(STATE))
}

/// Whether the repository at `folder` tracks `file`.
pub fn tracks(folder: &Path, file: &Path) -> bool {
    let tracked = || {
        let path = settings::within(folder, file)?;
        state_dir(folder)?;
        let git = Project::open(folder).ok()?.git;
        let committed = git.head().and_then(|head| head.peel_to_tree()?.get_path(&path)).is_ok();
        Some(committed || git.index().ok()?.get_path(&path, 0).is_some())
    };
    tracked().unwrap_or(false)
}

impl Project {
    /// Opens the repository whose top is `folder`; one further up does not count. Touches nothing.
    pub fn open(folder: &Path) -> Result<Self> {
        let name = folder.display();
        let state_dir = state_dir(folder);
        let state_dir = state_dir.with_context(|| {
            format!("there is no project in {name}; name one with --project, or start one with `pipe run`")
        })?;
        let root = folder.canonicalize()?;
        let git = Repository::open_ext(&root, RepositoryOpenFlags::NO_SEARCH, [""; 0]);
        let git = git.map_err(|error| anyhow::anyhow!("cannot open the repository in {name}: {}", error.message()))?;
        ensure!(!git.is_bare(), "{name} is a bare repository; clone it, and use the clone");
        ensure!(git.object_format() == ObjectFormat::Sha1, "{name} is a SHA-256 repository, which pipe cannot work in");
        Ok(Self { git, root, state_dir, vetted: Cell::new(None) })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    pub fn repository(&self) -> &Repository {
        &self.git
    }

    /// The work tree, on whichever branch is checked out.
    pub fn tree(&self, own: &Own) -> Result<Tree> {
        self.tree_on(git::checked_out(&self.git).unwrap_or_else(|| "HEAD".to_owned()), own)
    }

    fn tree_on(&self, reference: String, own: &Own) -> Result<Tree> {
        Tree::open(self.git.path(), &self.root, reference, Settings::read(&self.git, &self.root, own)?.into())
    }

    /// Writes the files of a commit into `dir`.
    pub fn export(&self, commit: &str, dir: &Path) -> Result<()> {
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        export(&self.git, commit, dir)
    }
}

fn export(git: &Repository, commit: &str, dir: &Path) -> Result<()> {
    let tree = git.find_commit(git::resolve(git, commit)?)?.tree_id();
    git::apply(git, &Disk::open(dir)?, &Folder::load(git, tree, None)?.files())
}

/// Makes a folder that only the user can enter.
pub fn make_private(folder: &Path) -> Result<()> {
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot create {}", folder.display()))
}
