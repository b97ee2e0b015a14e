//! Scenarios as tests: finding them, judging a play, and the edges that they should take.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use similar::TextDiff;

use super::{Played, Scenario};
use crate::event::{Event, Outcome, Rule};
use crate::load::builtin;
use crate::pipeline::{Edge, Pipeline, Program, ROOT};
use crate::text;

/// Scenarios by their file's name less `.toml`, or by their folder's. One that cannot be read leaves the others to run.
type Found = Vec<(String, Result<Scenario>)>;

/// The folder `scenarios/<the pipeline file's stem>` beside the root pipeline, and what it holds.
pub fn beside(program: &Program) -> Result<(PathBuf, Found)> {
    let source = &program.sources[program[ROOT].span.file];
    let folder_of = |file: &Path| file.with_file_name("scenarios").join(file.file_stem().unwrap_or_default());
    let shown = folder_of(Path::new(&source.name));
    let stem = |name: &str| {
        let stem = name.strip_suffix("/scenario.toml").or(name.strip_suffix(".toml"));
        stem.filter(|stem| !stem.contains('/')).map(str::to_owned)
    };
    let mut found = Found::new();
    match source.path.as_deref().map(|path| std::fs::read_dir(folder_of(path))) {
        None => found.extend(builtin::files(&shown.to_string_lossy()).filter_map(|(name, bytes)| {
            Some((stem(&name)?, Scenario::parse(&name, &String::from_utf8_lossy(&bytes))))
        })),
        Some(Err(error)) if error.kind() == ErrorKind::NotFound => {}
        Some(entries) => {
            for entry in entries.with_context(|| format!("cannot list {}", shown.display()))? {
                let entry = entry?;
                let inner = if entry.path().is_dir() { "/scenario.toml" } else { "" };
                let name = entry.file_name().to_string_lossy().into_owned() + inner;
                let file = entry.path().with_file_name(&name);
                // A folder with no scenario in it may hold the patches of one.
                let stem = stem(&name).filter(|_| inner.is_empty() || file.exists());
                found.extend(stem.map(|stem| (stem, Scenario::read(&file))));
            }
        }
    }
    found.sort_by(|one, other| one.0.cmp(&other.0));
    Ok((shown, found))
}

/// `None` if the run went as the scenario says; else why not, with a diff from the scenario to the run.
pub fn judge(scenario: &Scenario, played: &Played) -> Option<String> {
    let step = |task: &Option<String>, phase: &str| match task {
        Some(task) => format!("step {phase} (task {task})"),
        None => format!("step {phase}"),
    };
    let mut wanted: Vec<String> = scenario.steps.iter().map(|one| step(&one.task, &one.phase)).collect();
    let mut got: Vec<String> = played.steps.iter().map(|(task, phase)| step(task, phase)).collect();
    let mut reasons: Vec<String> = played.mismatch.iter().cloned().collect();
    let expect = &scenario.expect;
    match played.records.last().map(|record| &record.event) {
        Some(Event::RunFinished { outcome, phase, cycles, reason, .. }) => {
            let ends = [
                ("outcome", Some(expect.outcome.unwrap_or(Outcome::Success).to_string()), outcome.to_string()),
                ("phase", expect.phase.clone(), phase.clone()),
                ("cycles", expect.cycles.map(|cycles| cycles.to_string()), cycles.to_string()),
            ];
            for (key, expected, actual) in ends {
                let expected = expected.unwrap_or_else(|| actual.clone());
                reasons.extend((expected != actual).then(|| format!("expected {key} {expected}, but got {actual}")));
                wanted.push(format!("{key} {expected}"));
                got.push(format!("{key} {actual}"));
            }
            if !reasons.is_empty() && !reason.is_empty() {
                reasons.push(format!("the run ended because {}", reason.trim_end()));
            }
        }
        _ => {
            wanted.truncate(got.len());
            let last_edge = played.records.iter().rev().find_map(|record| match &record.event {
                Event::Routed { from, to, reason, .. } if reason.is_empty() => Some(format!("{from} → {to}")),
                Event::Routed { from, to, reason, .. } => Some(format!("{from} → {to} ({reason})")),
                _ => None,
            });
            reasons.extend(last_edge.map(|edge| format!("the last edge taken was {edge}")));
        }
    }
    if reasons.is_empty() {
        return None;
    }
    let diff = TextDiff::from_lines(wanted.join("\n") + "\n", got.join("\n") + "\n");
    Some(text::plain(&format!("{}\n{}", reasons.join("\n"), diff.unified_diff().header("scenario", "run"))))
}

/// Each edge that the pipeline's file gives, keyed as in `Played::taken`, with a description.
pub fn edges(pipeline: &Pipeline) -> Vec<((String, Rule), String)> {
    let mut edges = Vec::new();
    let mut list = |from: &str, list: &[Edge], rule: fn(usize) -> Rule, note: &str| {
        for (index, edge) in list.iter().enumerate() {
            let when = edge.when.as_ref().map(|when| format!(" if {}", when.text)).unwrap_or_default();
            let source = if from.is_empty() { "any agent step" } else { from };
            edges.push((
                (from.to_owned(), rule(index)),
                format!("{source} → {}{note}{when}", pipeline.name_of(edge.to)),
            ));
        }
    };
    list("", &pipeline.always, Rule::Always, "");
    for phase in &pipeline.phases {
        let review = phase.review.map(|review| Edge { to: review.by, when: None, reset: false, span: phase.span });
        list(&phase.names[0], review.as_slice(), |_| Rule::Cadence, " when a review is due");
        list(&phase.names[0], &phase.next, Rule::Next, "");
        list(&phase.names[0], &phase.on_limit, Rule::OnLimit, " at its limit");
    }
    edges
}
