//! The start of a run in an existing project: what is refused, and the move onto the work branch.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use git2::{Oid, Repository, RepositoryState};

use super::audit::Rules;
use super::patterns::ATTRIBUTES;
use super::snapshot::{Change, Folder};
use super::source::Source;
use super::{Branches, Own, Project, Tree, git};
use crate::env::Env;
use crate::knowledge;
use crate::redact::Redactor;
use crate::text;

impl Project {
    /// Refuses a project that a run could harm. Touches nothing.
    pub fn vet(&self, branches: &Branches, own: &Own, left_by_run: bool) -> Result<()> {
        let name = self.root.display();
        let sparse = self.git.config()?.get_bool("core.sparseCheckout").unwrap_or(false);
        ensure!(!sparse, "{name} is a sparse checkout, which pipe cannot work in; run `git sparse-checkout disable`");
        let is_calm = left_by_run || self.git.state() == RepositoryState::Clean;
        ensure!(
            is_calm,
            "{name} is in the middle of a merge, rebase or the like; finish or abort it first (see `git status`)"
        );
        self.refuse_if_used_elsewhere(&branches.work)?;

        let mut tree = self.tree(own)?;
        self.refuse_filters(&*tree.files()?, Path::new(""))?;
        if tree.unfinished_move().is_none() {
            let target = self.target(&tree, &branches.work)?;
            let mut changes = tree.changes()?;
            let switches = Some(target) != tree.head;
            if switches {
                let files = tree.load(target)?;
                let is_lost = |change: &&Change| {
                    files
                        .find(&change.path)
                        .is_some_and(|theirs| change.new.as_ref().is_none_or(|ours| !ours.same(theirs)))
                };
                if let Some(change) = changes.iter().find(is_lost) {
                    bail!(
                        "{} has uncommitted changes, and {} has another version of it; commit or stash them first",
                        change.path.display(),
                        branches.work
                    );
                }
            }
            // Knowledge that a `.gitignore` hides is no change in the user's eyes.
            let is_hidden =
                |path: &Path| path.starts_with(knowledge::FOLDER) && self.git.is_path_ignored(path).unwrap_or(false);
            let had_changes = !changes.is_empty();
            changes.retain(|change| {
                !(tree.settings.is_own(&change.path) || change.old.is_none() && is_hidden(&change.path))
            });
            if !left_by_run {
                refuse_changes(&self.root, &changes)?;
                ensure!(
                    had_changes || tree.nothing_staged,
                    "{name} has uncommitted changes in git's index; commit or unstage them first"
                );
                if !switches {
                    tree.knowledge.validate()?;
                }
            }
        }
        self.vetted.set(Some(tree));
        Ok(())
    }

    /// Moves onto the work branch, and sees that the knowledge is there and valid. Commits nothing.
    pub fn enter(&self, branches: &Branches, own: &Own, env: &Env) -> Result<Tree> {
        let mut tree = self.vetted.take().map_or_else(|| self.tree(own), Ok)?;
        tree.finish_move()?;
        let target = self.target(&tree, &branches.work)?;
        let has_knowledge = |files: &Folder| files.find(knowledge::FOLDER.as_ref()).is_some();
        let is_known = has_knowledge(&*tree.files()?) || has_knowledge(&*tree.load(target)?);
        let template = if is_known { None } else { Source::knowledge_template(env)? };

        self.exclude_env_file(&tree)?;
        tree.reference = git::head_of(&branches.work);
        tree.advance(target)?;
        template.map(|template| template.copy_to(&tree)).transpose()?;
        if has_knowledge(&tree.checkpoint) {
            // A step that was cut short may have broken it, and no prompt could then be made.
            let redactor = Redactor::new([("", ""); 0]);
            let mut broken = tree.audit(&Rules::least(&redactor))?;
            broken.retain(|violation| Path::new(&violation.path).starts_with(knowledge::FOLDER));
            tree.restore(&broken)?;
        }
        tree.knowledge.validate()?;
        tree.knowledge.ensure()?;
        Ok(tree)
    }

    /// The files exactly as a step that was cut short left them, against the work branch, wherever it left `HEAD`.
    pub fn take_up(&self, branches: &Branches, own: &Own) -> Result<Tree> {
        let mut tree = self.tree_on(git::head_of(&branches.work), own)?;
        tree.finish_move()?;
        Ok(tree)
    }

    /// Where the work branch will be: at `HEAD`, unless it is ahead of that.
    fn target(&self, tree: &Tree, work: &str) -> Result<Oid> {
        let head = tree.head.context("the branch that is checked out has no commit; switch to one that has")?;
        let Some(tip) = git::tip(&self.git, work) else {
            let names: Vec<String> =
                self.git.references_glob("refs/heads/*")?.names().flatten().map(str::to_owned).collect();
            let wanted = git::head_of(work);
            let clash =
                names.iter().find(|name| Path::new(name).starts_with(&wanted) || Path::new(&wanted).starts_with(name));
            if let Some(clash) = clash.and_then(|name| name.strip_prefix("refs/heads/")) {
                bail!("git cannot make the branch {work} while there is a branch {clash}; name another with --branch");
            }
            return Ok(head);
        };
        if git::contains(&self.git, head, tip)? {
            return Ok(head);
        }
        ensure!(
            git::contains(&self.git, tip, head)?,
            "the branch {work} and HEAD have diverged: each has commits that the other lacks; \
             merge them, run `git switch {work}`, or name another branch with --branch"
        );
        Ok(tip)
    }

    /// Moving a branch under another work tree would leave that tree's files behind.
    pub(super) fn refuse_if_used_elsewhere(&self, branch: &str) -> Result<()> {
        let linked = self.git.commondir().join("worktrees").read_dir().into_iter().flatten().flatten();
        for git_dir in linked.map(|entry| entry.path()).chain([self.git.commondir().to_owned()]) {
            let head = std::fs::read_to_string(git_dir.join("HEAD")).unwrap_or_default();
            if git_dir != self.git.path()
                && head.trim_end().strip_prefix("ref: ") == Some(&git::head_of(branch))
                && let Some(other) = Repository::open(&git_dir).ok().as_ref().and_then(Repository::workdir)
            {
                bail!(
                    "the branch {branch} is checked out in {}; switch branches there, or work in that folder",
                    other.display()
                );
            }
        }
        Ok(())
    }

    /// The engine runs no filter, so it would commit what one is meant to shrink or encrypt.
    fn refuse_filters(&self, folder: &Folder, at: &Path) -> Result<()> {
        for filter in folder.listing.attributes.iter().flat_map(|attributes| attributes.filters()) {
            let file = self.root.join(at).join(ATTRIBUTES);
            ensure!(
                filter != "lfs",
                "{} uses Git LFS, which pipe does not support; use a repository without it",
                file.display()
            );
            let is_set_up = ["clean", "process"].iter().any(|key| {
                self.git.config().is_ok_and(|config| config.get_entry(&format!("filter.{filter}.{key}")).is_ok())
            });
            ensure!(
                !is_set_up,
                "{} uses the git filter `{filter}`, which pipe would not run; use a repository without it",
                file.display()
            );
        }
        let mut folders = folder.entries.iter().filter_map(|entry| Some((entry.folder.as_ref()?, &entry.name)));
        folders.try_for_each(|(folder, name)| self.refuse_filters(folder, &at.join(&**name)))
    }

    /// So that git does not show the file either, and nobody's `git add --all` takes it.
    fn exclude_env_file(&self, tree: &Tree) -> Result<()> {
        let file = tree.settings.env_file.as_ref().filter(|file| self.root.join(file).exists());
        let Some(file) = file.filter(|file| !self.git.is_path_ignored(file).unwrap_or(false)) else { return Ok(()) };
        let info = self.git.commondir().join("info");
        std::fs::create_dir_all(&info)?;
        let mut exclude = std::fs::File::options().create(true).append(true).open(info.join("exclude"))?;
        Ok(writeln!(exclude, "\n/{}", globset::escape(&file.to_string_lossy()))?)
    }
}

pub(super) fn refuse_changes(root: &Path, changes: &[Change]) -> Result<()> {
    let paths = changes.iter().map(|change| change.path.to_string_lossy().into_owned());
    ensure!(
        changes.is_empty(),
        "{} has uncommitted changes, in {}; commit or stash them first",
        root.display(),
        some_of(paths.collect())
    );
    Ok(())
}

pub(super) fn some_of(paths: Vec<String>) -> String {
    match paths.split_at_checked(5).filter(|(_, rest)| !rest.is_empty()) {
        Some((first, rest)) => format!("`{}` and {} more", first.join("`, `"), rest.len()),
        None => text::list(paths, "and"),
    }
}
