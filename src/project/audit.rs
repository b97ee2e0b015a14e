//! Finds what a step did out of order, and undoes just that.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::Value;

use super::patterns::IGNORE;
use super::snapshot::{Change, Folder, LINK, SUBMODULE};
use super::view::PLAN;
use super::{Tree, git};
use crate::event::Violation;
use crate::knowledge::disk::absent_is_none;
use crate::knowledge::{self, CURRENT, LOG, MAX_FILE_BYTES, TASKS, validate};
use crate::redact::Redactor;
use crate::schema::KNOWLEDGE_FILES;
use crate::text;

/// Violations go into the journal and the next prompt, so one more stands for all beyond these.
const MAX_LISTED: usize = 40;
const THE_REST: &str = "…";

pub struct Rules<'a> {
    /// `None` allows every path that is not protected.
    pub writes: Option<&'a [String]>,
    pub protected: &'a [String],
    /// Whether a change to the pipeline in use is the step's. Where the sandbox forbids one, it is the user's.
    pub frozen: bool,
    pub redactor: &'a Redactor,
}

impl<'a> Rules<'a> {
    /// What holds for everyone: valid knowledge, and no secret.
    pub fn least(redactor: &'a Redactor) -> Self {
        Self { writes: None, protected: &[], frozen: false, redactor }
    }
}

/// The first reason found for each path.
type Faults = BTreeMap<PathBuf, String>;

impl Tree {
    /// What is out of order, against the checkpoint. Changes nothing.
    pub fn audit(&mut self, rules: &Rules<'_>) -> Result<Vec<Violation>> {
        let files = self.files()?;
        let changes = self.checkpoint.changes_to(&files);
        let mut faults = self.judge(&changes, rules)?;

        // Undoing a new file deletes it. One that only came to light, as a `.gitignore` changed, is the user's to keep.
        let concerned =
            |file: &PathBuf| file.parent().is_some_and(|folder| faults.keys().any(|path| path.starts_with(folder)));
        let rule_files = changes.iter().map(|change| change.path.clone()).filter(|path| path.ends_with(IGNORE));
        let pinned: Vec<PathBuf> = rule_files.filter(concerned).collect();
        if !pinned.is_empty() {
            let before = self.scan(&pinned, |scan| scan.everything(&files, true))?;
            let changes = self.checkpoint.changes_to(&before);
            let visible: HashSet<&PathBuf> = changes.iter().map(|change| &change.path).collect();
            let exposed = faults.iter().find(|(path, _)| !visible.contains(path));
            if let Some((path, why)) = pinned.iter().find_map(|file| faults.get_key_value(file)).or(exposed) {
                let blame = |file: &PathBuf| match file == path {
                    true => why.clone(),
                    false => format!("must go on hiding what it hid: {} {why}", path.display()),
                };
                let blamed: Vec<_> = pinned.iter().map(|file| (file.clone(), blame(file))).collect();
                faults = self.judge(&changes, rules)?;
                faults.extend(blamed);
            }
        }

        let mut faults = faults.into_iter();
        let violation = |(path, reason): (PathBuf, String)| Violation {
            path: path.to_string_lossy().into(),
            reason: text::clip(&reason, 500),
        };
        let mut listed: Vec<Violation> = faults.by_ref().take(MAX_LISTED).map(violation).collect();
        self.unlisted = faults.map(|(path, _)| path).collect();
        if !self.unlisted.is_empty() {
            listed.push(violation((THE_REST.into(), format!("{} more files are out of order", self.unlisted.len()))));
        }
        Ok(listed)
    }

    /// Puts these paths back as the checkpoint has them.
    pub fn restore(&mut self, violations: &[Violation]) -> Result<()> {
        if violations.is_empty() {
            return Ok(());
        }
        let mut named: HashSet<String> = violations.iter().map(|violation| violation.path.clone()).collect();
        if named.contains(THE_REST) {
            named.extend(self.unlisted.drain(..).map(|path| path.to_string_lossy().into_owned()));
        }
        // A `.gitignore` goes first, and may bring to light more of what was named.
        self.undo(|path| path.ends_with(IGNORE) && named.contains(&*path.to_string_lossy()))?;
        self.undo(|path| named.contains(&*path.to_string_lossy()))
    }

    pub(super) fn undo(&mut self, wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let changes = self.changes()?.into_iter().filter(|change| wanted(&change.path));
        let mut back = Vec::new();
        for Change { path, old, .. } in changes {
            let inside = self.checkpoint.find(&path).and_then(|entry| entry.folder.as_deref()).map(Folder::files);
            back.extend(inside.into_iter().flatten().map(|file| Change { path: path.join(&file.path), ..file }));
            back.push(Change { path, old: None, new: old });
        }
        if !back.is_empty() {
            self.rescan();
        }
        git::apply(&self.git, &self.disk, &back)
    }

    fn judge(&self, changes: &[Change], rules: &Rules<'_>) -> Result<Faults> {
        let mut faults = Faults::new();
        if changes.is_empty() {
            return Ok(faults);
        }
        let (access, earlier) = (Access::new(rules)?, self.commit_gone_back_to()?);
        for change @ Change { path, new, .. } in changes {
            let as_then =
                |then: &Arc<Folder>| then.find(path).map(|entry| entry.id) == new.as_ref().map(|entry| entry.id);
            let fault = if let Some(flaw) = new.as_ref().and_then(|new| new.flaw) {
                Some(flaw.to_owned())
            } else if earlier.as_ref().is_some_and(as_then) {
                Some("went back to an earlier commit; do not switch branches or reset".to_owned())
            } else if rules.frozen && self.settings.is_frozen(path) {
                Some("is part of the pipeline in use, which no step may change".to_owned())
            } else if let Some(refusal) = access.refusal(path).filter(|_| !self.settings.is_frozen(path)) {
                Some(refusal)
            } else if let Some(secret) = self.secret_in(change, rules.redactor)? {
                Some(format!("holds the secret {secret}; read it from the environment instead"))
            } else {
                self.misread(change)?
            };
            faults.extend(fault.map(|fault| (path.clone(), fault)));
        }
        self.judge_knowledge(changes, &mut faults)?;
        Ok(faults)
    }

    /// The files of the commit at which `HEAD` has left the checkpoint's history, if it has.
    fn commit_gone_back_to(&self) -> Result<Option<Arc<Folder>>> {
        let moved = self.git.refname_to_id("HEAD").ok().zip(self.head).filter(|(now, head)| now != head);
        let fork = moved.and_then(|(now, head)| self.git.merge_base(now, head).ok().filter(|fork| *fork != head));
        fork.map(|fork| self.load(fork)).transpose()
    }

    /// A secret that the change puts there. One that the file already held, as a default may be, is not its doing.
    fn secret_in(&self, Change { path, old, new }: &Change, redactor: &Redactor) -> Result<Option<String>> {
        let Some(entry) = new.as_ref().filter(|entry| entry.mode != SUBMODULE) else { return Ok(None) };
        let held = match entry.mode {
            LINK => self.disk.link_target(path).and_then(|target| redactor.find_all(target.as_os_str().as_bytes())),
            _ => self.disk.file(path).and_then(|file| redactor.find_all(file)),
        };
        let mut held =
            absent_is_none(held).with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default();
        match old {
            None => held.extend(redactor.find(path.as_os_str().as_bytes())?),
            Some(old)
                if !held.is_empty()
                    && let Ok(blob) = self.git.find_blob(old.id) =>
            {
                held = &held - &redactor.find_all(blob.content())?
            }
            Some(_) => {}
        }
        Ok(held.pop_first())
    }

    /// Why the engine could not read this file, if it is one that the engine reads.
    fn misread(&self, Change { path, old, new }: &Change) -> Result<Option<String>> {
        let file = path.strip_prefix(knowledge::FOLDER).ok().and_then(Path::to_str);
        let checked = match (file, new) {
            (Some(file), None) if KNOWLEDGE_FILES.contains(&file) => {
                return Ok(Some("was deleted, or is no longer a regular file".to_owned()));
            }
            (Some(_), Some(new)) if new.mode == LINK => Err("it is a link, and links are not followed".to_owned()),
            (Some(file), Some(_)) if knowledge::is_data(file) => {
                let before = old.as_ref().filter(|_| file == LOG).map(|old| self.git.find_blob(old.id)).transpose()?;
                let before = before.as_ref().map_or(&[][..], |blob| blob.content());
                self.knowledge.bytes(file).and_then(|bytes| validate::check(file, &bytes.unwrap_or_default(), before))
            }
            (None, Some(_)) if path == Path::new(PLAN) => {
                self.disk.read(path, MAX_FILE_BYTES).map(drop).map_err(|error| error.to_string())
            }
            _ => Ok(()),
        };
        Ok(checked.err().map(|why| format!("is invalid: {why}")))
    }

    /// Widens `faults` until the knowledge that is left makes sense as a whole.
    fn judge_knowledge(&self, changes: &[Change], faults: &mut Faults) -> Result<()> {
        let changes: Vec<&Change> =
            changes.iter().filter(|change| change.path.starts_with(knowledge::FOLDER)).collect();
        let deleted = || changes.iter().filter(|change| change.new.is_none()).map(|change| &change.path);
        if deleted().any(|path| KNOWLEDGE_FILES.iter().any(|file| *path == knowledge::path(file))) {
            for path in deleted() {
                faults.entry(path.clone()).or_insert_with(|| "was deleted".to_owned());
            }
        }

        let paths = TASKS.map(knowledge::path);
        let is_kept = |path: &PathBuf| !faults.contains_key(path) && changes.iter().any(|change| change.path == *path);
        let kept: Vec<&PathBuf> = paths.iter().filter(|path| is_kept(path)).collect();
        if kept.is_empty() {
            return Ok(());
        }
        let undone = paths.iter().find(|path| faults.contains_key(*path));
        let before = |index: usize| -> Result<Arc<Value>> {
            let blob = self.checkpoint.find(&paths[index]).map(|entry| self.git.find_blob(entry.id)).transpose()?;
            Ok(blob.and_then(|blob| validate::parse(TASKS[index], blob.content()).ok()).unwrap_or_default().into())
        };
        let after = |index: usize| {
            if faults.contains_key(&paths[index]) { before(index) } else { self.knowledge.get(TASKS[index]) }
        };
        let after = [after(0)?, after(1)?, after(2)?];
        let reason = match (validate::consistent(after.each_ref().map(|file| &**file)), undone) {
            (Ok(()), None) => return Ok(()),
            (Err((file, why)), None) => format!("leaves the tasks inconsistent: in {file}, {why}"),
            // A task that was moved into the file that is undone must not vanish.
            (Ok(()), Some(_)) if ids(&[before(0)?, before(1)?, before(2)?]).is_subset(&ids(&after)) => return Ok(()),
            (_, Some(undone)) => format!("would not agree with {} once that is restored", undone.display()),
        };
        faults.extend(kept.into_iter().map(|path| (path.clone(), reason.clone())));
        Ok(())
    }
}

fn ids(files: &[Arc<Value>]) -> HashSet<&str> {
    files.iter().flat_map(|file| knowledge::tasks(file)).map(knowledge::id).collect()
}

/// Where a role may write.
struct Access<'a> {
    rules: &'a Rules<'a>,
    writes: Option<GlobSet>,
    /// Each protected glob, with those of the role's `writes` that name it or a part of it.
    protected: Vec<(GlobSet, GlobSet)>,
}

impl<'a> Access<'a> {
    fn new(rules: &'a Rules<'a>) -> Result<Self> {
        let guard = |protected: &String| {
            let guarded = globs([protected])?;
            let naming = rules.writes.into_iter().flatten().filter(|own| *own == protected || guarded.is_match(own));
            let naming = globs(naming)?;
            Ok((guarded, naming))
        };
        let protected = rules.protected.iter().map(guard).collect::<Result<_>>()?;
        Ok(Self { rules, writes: rules.writes.map(globs).transpose()?, protected })
    }

    fn refusal(&self, path: &Path) -> Option<String> {
        let covers = |globs: &GlobSet| path.ancestors().any(|path| path.file_name().is_some() && globs.is_match(path));
        if path.strip_prefix(knowledge::FOLDER).is_ok_and(|file| file == CURRENT || file == LOG) {
            None
        } else if self.protected.iter().any(|(guarded, naming)| covers(guarded) && !covers(naming)) {
            Some("is protected, and this role may not change it".to_owned())
        } else {
            self.writes.as_ref().filter(|writes| !covers(writes)).map(|_| match self.rules.writes.unwrap_or_default() {
                [] => "was changed, but this role may write no file".to_owned(),
                writes => format!("is outside what this role may write: {}", text::list(writes, "and")),
            })
        }
    }
}

/// Globs from the project's root, in which `*` stays within one name. One that matches a folder covers all in it.
fn globs<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern.trim_start_matches("./").trim_matches('/')).literal_separator(true).build()?);
    }
    Ok(set.build()?)
}
