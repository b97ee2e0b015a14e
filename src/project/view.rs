//! What routing and people see of a tree.

use std::path::Path;

use anyhow::Result;
use git2::{Diff, DiffFormat, DiffOptions, DiffStatsFormat};
use pulldown_cmark::{Event, Options, Parser};
use serde_json::Value;

use super::{Tree, git};
use crate::event::View;
use crate::knowledge::{self, CURRENT, LOG, MAX_FILE_BYTES, METRICS, TASKS};
use crate::text;

pub(super) const PLAN: &str = "docs/plan.md";

impl Tree {
    /// `knowledge_paths` are dotted, such as `context.project.name`. One that leads nowhere gives null.
    pub fn view(&mut self, knowledge_paths: &[String]) -> Result<View> {
        let files = self.files()?;
        let code = files.with(knowledge::FOLDER.as_ref(), None).id().to_string();
        let known = files.get(knowledge::FOLDER.as_ref()).and_then(|entry| entry.folder.clone()).unwrap_or_default();
        let known = [CURRENT, LOG, METRICS].iter().fold(known, |known, file| known.with(file.as_ref(), None));
        let state = super::snapshot::hash("state", format!("{code}{}", known.id()).as_bytes()).to_string();

        let count = |file| self.knowledge.get(file).map(|file| knowledge::tasks(&file).len() as u32);
        let all = if knowledge_paths.is_empty() { Value::Null } else { self.knowledge.load()? };
        let value = |path: &String| all.pointer(&format!("/{}", path.replace('.', "/"))).cloned().unwrap_or_default();
        let knowledge = knowledge_paths.iter().map(|path| (path.clone(), value(path))).collect();
        Ok(View {
            code,
            state,
            open_tasks: count(TASKS[0])? + count(TASKS[1])?,
            plan_open: self.plan_open(),
            knowledge,
        })
    }

    /// The patch between two commits, cut off after `max_bytes`.
    pub fn diff(&self, from: &str, to: &str, max_bytes: usize) -> Result<String> {
        let mut patch = Vec::new();
        let printed = self.between(from, to)?.print(DiffFormat::Patch, |_, _, line| {
            patch.extend(matches!(line.origin(), '+' | '-' | ' ').then_some(line.origin() as u8));
            patch.extend_from_slice(line.content());
            patch.len() <= max_bytes
        });
        if patch.len() > max_bytes {
            patch.truncate(max_bytes);
            patch.extend_from_slice(b"\n[cut off]\n");
        } else {
            printed?;
        }
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    pub fn diff_stat(&self, from: &str, to: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.between(from, to)?.stats()?.to_buf(DiffStatsFormat::FULL, 100)?).into_owned())
    }

    fn between(&self, from: &str, to: &str) -> Result<Diff<'_>> {
        let tree = |revision| anyhow::Ok(self.git.find_commit(git::resolve(&self.git, revision)?)?.tree()?);
        Ok(self.git.diff_tree_to_tree(
            Some(&tree(from)?),
            Some(&tree(to)?),
            Some(DiffOptions::new().max_size(1 << 20)),
        )?)
    }

    /// The plan is read as Markdown, so an example in a code block is no item.
    fn plan_open(&self) -> u32 {
        let plan = self.disk.read(Path::new(PLAN), MAX_FILE_BYTES).ok().flatten().unwrap_or_default();
        let plan = String::from_utf8_lossy(&plan);
        let plan = text::clean(&plan);
        Parser::new_ext(&plan, Options::ENABLE_TASKLISTS).filter(|event| *event == Event::TaskListMarker(false)).count()
            as u32
    }
}
