//! What a step opens to: its whole messages, its checks, its files and its diff.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::Site;
use super::timeline::verdict;
use crate::event::{CheckResult, Event, Record};
use crate::journal::{Reader, Run, check_log};
use crate::project::{Own, Project, Tree};
use crate::redact::Redactor;
use crate::runner::commits::Commits;

const DIFF_BYTES: usize = 512 << 10;

/// By step number: of the one that is wanted, or of all.
pub fn details(run: &Run, wanted: Option<u32>) -> Result<BTreeMap<u32, Value>> {
    let mut steps = BTreeMap::new();
    let mention = wanted.map_or_else(|| r#""step":"#.to_owned(), |step| format!(r#""step":{step},"#));
    let (mention, mut reader) = (memchr::memmem::Finder::new(&mention), Reader::open(&run.journal(), 0)?);
    while let Some(line) = reader.line()? {
        if mention.find(line).is_none() {
            continue;
        }
        let (step, field, value) = match serde_json::from_slice::<Record>(line)?.event {
            Event::StepStarted { step, what, .. } => {
                let files = run.step_files(step);
                steps.insert(
                    step,
                    json!({ "what": what, "files": files, "attempts": [], "checks": [], "restored": [] }),
                );
                continue;
            }
            Event::AttemptFinished { step, attempt, report } => {
                (step, "attempts", json!({ "attempt": attempt, "report": report }))
            }
            Event::CheckFinished { step, name, result } => {
                let output = match &result {
                    CheckResult::Failed(text) | CheckResult::LeftOut(text) => text.as_str(),
                    _ => "",
                };
                let check =
                    json!({ "name": name, "result": verdict(&result), "output": output, "log": check_log(&name) });
                (step, "checks", check)
            }
            Event::OutOfOrder { step, violations } => (step, "restored", json!(violations)),
            Event::Inspected { step, claim, .. } => (step, "claim", claim.into()),
            Event::StepFinished { step, commit, .. } => (step, "commit", commit.into()),
            _ => continue,
        };
        match steps.get_mut(&step).map(|details| &mut details[field]) {
            Some(Value::Array(items)) => items.push(value),
            Some(slot) => *slot = value,
            None => {}
        }
    }
    Ok(steps)
}

pub struct Diffs {
    commits: Commits,
    tree: Tree,
    redactor: Redactor,
}

impl Diffs {
    pub fn open(site: &Site, run: &Run) -> Result<Self> {
        let folder = (site.project)();
        let tree = Project::open(&folder)?.tree(&Own::default())?;
        Ok(Self { commits: Commits::open(&folder)?, tree, redactor: site.redactor(run) })
    }

    /// All that the step which ended in `commit` changed.
    pub fn of(&self, commit: &str) -> Result<Value> {
        let patch = self.tree.diff(&self.commits.before_step(commit)?, commit, DIFF_BYTES)?;
        Ok(json!({ "patch": self.redactor.text(&patch), "cut": patch.len() > DIFF_BYTES }))
    }
}
