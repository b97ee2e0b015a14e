//! Workers: a work tree for each task in flight, and the way back to the work branch.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use git2::Oid;

use super::merge::{self, Conflict, OURS, THEIRS};
use super::snapshot::{EXECUTABLE, FILE};
use super::{STATE, Tree, dependencies, git};
use crate::knowledge::disk::absent_is_none;
use crate::text;

const MAX_REPORT_CHARS: usize = 12_000;

impl Tree {
    /// The tree in `slot`, at this tree's checkpoint; or with `keep`, as it was left. Ignored files stay from task to task.
    pub fn worker(&mut self, slot: usize, keep: bool) -> Result<Self> {
        let head = self.checkpoint_id()?;
        let root = self.git.path().join(STATE).join(format!("work/{slot}"));
        // A project that is itself a linked worktree shares the repository with other projects.
        let project = self.git.path().strip_prefix(self.git_dir().join("worktrees")).ok().and_then(Path::file_name);
        let name = format!("pipe-{}{slot}", project.map(|name| format!("{}-", name.display())).unwrap_or_default());
        let (git_dir, reference) = (self.git_dir().join("worktrees").join(&name), format!("refs/pipe/{name}"));

        let left = self.git.refname_to_id(&reference).ok();
        let keep = keep && left.is_some() && root.is_dir();
        if let Some(left) = left.filter(|_| !keep)
            && !git::contains(&self.git, head, left)?
        {
            git::set(&self.git, &format!("refs/pipe/kept/{left}"), left)?;
        }
        super::make_private(&root)?;
        register(&git_dir, &root, left.unwrap_or(head))
            .with_context(|| format!("cannot make a work tree in {}", root.display()))?;
        let mut worker = Self::open(&git_dir, &root, reference, self.settings.clone())?;
        worker.finish_move()?;
        if !keep {
            worker.advance(head)?;
            // A `.gitignore` goes first, so that nothing which it hides is taken for a stray file.
            worker.undo(|path| path.ends_with(super::patterns::IGNORE))?;
            worker.undo(|_| true)?;
            worker.advance(head)?;
            dependencies::share(&*self.files()?, self.root(), &worker.disk);
        }
        Ok(worker)
    }

    /// Merges the work branch into this worker, and commits that, conflicts and all.
    ///
    /// Returns a report of the conflicts, now and for as long as their markers are in the files.
    pub fn merge_from(&mut self, main: &mut Self) -> Result<Option<String>> {
        main.commit("Record the run's progress")?;
        self.commit("Keep the work left before a merge")?;
        let (ours, theirs) = (self.checkpoint_id()?, main.checkpoint_id()?);
        let mut conflicts = self.marked(theirs)?;
        if conflicts.is_empty() && !git::contains(&self.git, ours, theirs)? {
            let merged = merge::merge(&self.git, ours, theirs)?;
            self.advance(git::commit(&self.git, merged.tree, &[ours, theirs], "Merge the work branch")?)?;
            conflicts = merged.conflicts;
        }
        let sections = conflicts.iter().map(|Conflict { path, unmarked }| match unmarked {
            Some(what) => format!("{}: {what}.\n", path.display()),
            None => format!("{}:\n{}", path.display(), self.hunks(path)),
        });
        let mut report = sections.collect::<Vec<_>>().join("\n");
        if conflicts.len() > 1 {
            let paths = conflicts.iter().map(|conflict| conflict.path.to_string_lossy());
            report = format!("Conflicts are in {}.\n\n{report}", text::list(paths, "and"));
        }
        Ok((!conflicts.is_empty()).then(|| text::clip(&report, MAX_REPORT_CHARS)))
    }

    /// Completes the task, and moves the work branch and its files on by one merge commit. Safe to repeat.
    pub fn land(&mut self, main: &mut Self, task: &str) -> Result<String> {
        let is_open = main.knowledge.open_tasks()?.iter().any(|open| open.id == task);
        if !is_open && !self.is_dirty()? && git::contains(&self.git, main.checkpoint_id()?, self.checkpoint_id()?)? {
            return Ok(main.head());
        }
        if let Some(conflicts) = self.merge_from(main)? {
            bail!("the task {task} conflicts with the work branch:\n{conflicts}");
        }
        let title = self.knowledge.task(task)?["title"].as_str().map(|title| format!(": {title}")).unwrap_or_default();
        let message = text::clip(&text::plain(&format!("Complete {task}{title}")).replace('\n', " "), 100);
        self.knowledge.complete(task)?;
        // A worker's phase is its own.
        let (phase, pipeline) = (main.knowledge.phase()?, main.knowledge.pipeline()?);
        self.knowledge.set_phase(&phase.unwrap_or_default(), &pipeline.unwrap_or_default())?;
        self.commit(&message)?;

        let (ours, theirs) = (self.checkpoint_id()?, main.checkpoint_id()?);
        main.advance(git::commit(&self.git, self.git.find_commit(ours)?.tree_id(), &[theirs, ours], &message)?)?;
        Ok(main.head())
    }

    /// Keeps the commits of a failed task on a branch of their own, and returns its name.
    pub fn shelve(&mut self, task: &str) -> Result<String> {
        let name: String = task.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let branch = format!("pipe/failed/{name}-{:.7}", self.head());
        git::set(&self.git, &git::head_of(&branch), self.checkpoint_id()?)?;
        Ok(branch)
    }

    /// The files that still hold the markers of an earlier merge.
    fn marked(&self, main: Oid) -> Result<Vec<Conflict>> {
        let base = self.load(self.git.merge_base(self.checkpoint_id()?, main)?)?;
        let changes = base.changes_to(&self.checkpoint).into_iter();
        let files =
            changes.filter(|change| change.new.as_ref().is_some_and(|new| matches!(new.mode, FILE | EXECUTABLE)));
        let marked = files.filter(|file| !self.hunks(&file.path).is_empty());
        Ok(marked.map(|file| Conflict { path: file.path, unmarked: None }).collect())
    }

    /// The lines of a file from each opening marker to its closing one.
    fn hunks(&self, path: &Path) -> String {
        let (opening, closing) = (format!("<<<<<<< {OURS}"), format!(">>>>>>> {THEIRS}"));
        let Ok(mut file) = self.disk.file(path).map(BufReader::new) else { return String::new() };
        let (mut hunks, mut line, mut inside) = (String::new(), Vec::new(), false);
        while hunks.len() < MAX_REPORT_CHARS / 3
            && file.by_ref().take(1_000).read_until(b'\n', &mut line).is_ok_and(|read| read > 0)
        {
            let closes = line.starts_with(closing.as_bytes());
            inside |= closes || line.starts_with(opening.as_bytes());
            if inside {
                hunks.push_str(&String::from_utf8_lossy(&line));
            }
            inside &= !closes;
            line.clear();
        }
        hunks
    }
}

/// Makes `root` a linked worktree, for git's sake. The engine never reads the `.git` that an agent can write.
fn register(git_dir: &Path, root: &Path, head: Oid) -> std::io::Result<()> {
    let pointer = root.join(".git");
    fs::create_dir_all(git_dir)?;
    fs::write(git_dir.join("HEAD"), format!("{head}\n"))?;
    fs::write(git_dir.join("commondir"), "../..\n")?;
    fs::write(git_dir.join("gitdir"), [pointer.as_os_str().as_bytes(), b"\n"].concat())?;
    // A sandbox cannot see the other workers, and git there must not take them for lost.
    fs::write(git_dir.join("locked"), "a worker of pipe\n")?;
    absent_is_none(fs::remove_file(&pointer).or_else(|_| fs::remove_dir_all(&pointer)))?;
    fs::write(pointer, [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat())
}
