//! `pipe ui PIPELINE`: the pipeline as it is saved, with its findings, and dry runs of it a step at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::live::Listener;
use super::position;
use super::timeline::Timeline;
use crate::check::Proof;
use crate::condition::{Expr, Name};
use crate::diagnostic::{self, Span};
use crate::env::Env;
use crate::event::Rule;
use crate::load::{self, Loaded, Overrides};
use crate::machine::State;
use crate::pipeline::{Edge, Pipeline, Program, ROOT};
use crate::scenario::{self, Scenario};

const RELOAD: Duration = Duration::from_millis(300);
const MOST_FINDINGS: usize = 100;

pub struct Author {
    pub pipeline: String,
    pub overrides: Overrides,
    pub env: Env,
    /// What `pipe check` does.
    pub examine: fn(&str, &Overrides, &Env) -> Result<(Loaded, Proof)>,
}

impl Author {
    /// Loading is what notices a change, so a role that is new, or a file that an editor replaced, counts too.
    pub(super) fn follow(&self, listener: &mut Listener) {
        let mut known = None;
        loop {
            let loaded = load::load(&self.pipeline, &self.overrides, &self.env);
            let read = Some(loaded.map(|loaded| loaded.pinned).map_err(|error| error.to_string()));
            if known != read {
                known = read;
                listener.tell(self.draft().unwrap_or_else(|error| json!({ "error": format!("{error:#}") })));
            }
            if !listener.stays(RELOAD) {
                return;
            }
        }
    }

    fn draft(&self) -> Result<Value> {
        let (loaded, proof) = (self.examine)(&self.pipeline, &self.overrides, &self.env)?;
        let program = loaded.program.as_ref().or(loaded.draft.as_ref());
        let findings = loaded.diagnostics.iter().take(MOST_FINDINGS).enumerate().map(|(index, found)| {
            let mut finding = found.to_json(&loaded.sources);
            let text = diagnostic::render(std::slice::from_ref(found), &loaded.sources, false);
            // Of all that the terminal shows, the lines of source and their marks.
            let is_source =
                |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_numeric()).starts_with('|');
            let excerpt: Vec<&str> = text.lines().filter(is_source).filter(|line| line.trim() != "|").collect();
            finding["excerpt"] = excerpt.join("\n").into();
            finding["place"] = program.and_then(|program| place(program, found.span)).into();
            finding["scenario"] = json!(proof.counterexamples.get(&index));
            finding
        });
        let errors = loaded.diagnostics.iter().filter(|found| found.is_error()).count();
        Ok(json!({
            "name": program.map(|program| &program[ROOT].name),
            "description": program.map(|program| &program[ROOT].description),
            "graphs": program.map(position::graphs),
            "errors": errors,
            "warnings": loaded.diagnostics.len() - errors,
            "findings": findings.collect::<Value>(),
            "fewest_cycles": proof.fewest_cycles,
            "most_cycles": proof.most_cycles,
        }))
    }

    /// Plays the steps that have been chosen so far, and says which waits for its result.
    pub(super) fn walk(&self, scenario: &Scenario) -> Result<Value> {
        let loaded = load::load(&self.pipeline, &scenario.under(&self.overrides), &self.env)?;
        let program = loaded.program.or(loaded.draft).context("a dry run needs the pipeline's errors mended first")?;
        let played = scenario::play(&program, scenario, "dry run", 1);
        let (mut state, mut timeline) = (State::default(), Timeline::default());
        for record in &played.records {
            state.apply(&program, record)?;
            timeline.fold(&program, record, &state);
        }
        let waiting = played.steps.get(scenario.steps.len());
        let mut kept = scenario.clone();
        if let Some(finish) = &state.finished {
            kept.expect.outcome = Some(finish.outcome);
            (kept.expect.phase, kept.expect.cycles) = (Some(state.phase(&program).to_owned()), Some(state.cycles));
        }
        Ok(json!({
            "position": position::of(&program, &state, &timeline),
            "entries": timeline.take_changes(),
            "next": waiting.map(|(task, _)| choices(&program, &state, task.as_deref())),
            "mismatch": played.mismatch.filter(|_| waiting.is_none()),
            "outcome": kept.expect.outcome.filter(|_| state.finished.is_some()),
            "toml": toml::to_string(&kept)?,
        }))
    }
}

fn edges(pipeline: &Pipeline) -> impl Iterator<Item = (Option<&str>, Rule, &Edge)> {
    let always = pipeline.always.iter().enumerate().map(|(index, edge)| (None, Rule::Always(index), edge));
    always.chain(pipeline.phases.iter().flat_map(|phase| {
        let from = Some(phase.names[0].as_str());
        let next = phase.next.iter().enumerate().map(move |(index, edge)| (from, Rule::Next(index), edge));
        next.chain(phase.on_limit.iter().enumerate().map(move |(index, edge)| (from, Rule::OnLimit(index), edge)))
    }))
}

/// The phase or edge of the graph that a finding is about.
fn place(program: &Program, span: Span) -> Option<Value> {
    let holds = |outer: Span| outer.file == span.file && outer.start <= span.start && span.start < outer.end;
    program.pipelines.iter().find_map(|pipeline| {
        if let Some((from, rule, _)) = edges(pipeline).find(|(.., edge)| holds(edge.span)) {
            return Some(json!({ "pipeline": pipeline.name, "from": from, "rule": rule }));
        }
        // A phase's span is its name, and its keys follow that.
        let phases = pipeline.phases.iter().map(|phase| (phase.span, phase));
        let guarantees = pipeline.guarantees.iter().map(|guarantee| (guarantee.span, &pipeline[guarantee.to]));
        let before = phases.chain(guarantees).filter(|(own, _)| own.file == span.file && own.start <= span.start);
        let (_, phase) = before.max_by_key(|(own, _)| own.start)?;
        Some(json!({ "pipeline": pipeline.name, "phase": phase.names[0] }))
    })
}

/// What the author can choose about the step that waits: the results that some condition looks at.
fn choices(program: &Program, state: &State, task: Option<&str>) -> Value {
    let lane = state.lane(task);
    let (level, phase) = (lane.top(), lane.top().phase(program));
    let conditions = program.pipelines.iter().flat_map(edges).filter_map(|(.., edge)| edge.when.as_ref());
    let mut names = BTreeSet::new();
    for condition in conditions {
        condition.expr.walk(&mut |expr| names.extend(if let Expr::Name(name) = expr { Some(name) } else { None }));
    }
    let mut claims = Vec::new();
    for edge in program[level.pipeline].always.iter().chain(&phase.next) {
        edge.when.iter().for_each(|when| when.expr.walk(&mut |expr| claims.extend(claimed(expr))));
    }
    let checks = lane.stack.iter().flat_map(|level| &level.phase(program).checks).map(|check| &program[*check].name);
    let has_batch = program.pipelines.iter().flat_map(|pipeline| &pipeline.phases).any(|phase| phase.each);
    let counts_tasks = task.is_none() && (has_batch || names.contains(&Name::BacklogOpen));
    let values = names.iter().filter_map(|name| match name {
        Name::Knowledge(path) => {
            Some(json!({ "table": "knowledge", "key": path, "value": lane.view.knowledge.get(path) }))
        }
        Name::Output(name) => Some(json!({ "table": "outputs", "key": name, "value": lane.outputs.get(name) })),
        _ => None,
    });
    json!({
        "phase": level.name(program),
        "task": task,
        "kind": lane.step_in_flight().kind,
        "role": level.role(program).map(|role| &role.name),
        "question": state.question(program),
        "claims": claims.into_iter().collect::<BTreeSet<_>>(),
        "checks": checks.collect::<BTreeSet<_>>(),
        "said_done": names.contains(&Name::SaidDone),
        "changed": scenario::may_change_code(program, &phase.work),
        "open_tasks": counts_tasks.then_some(lane.view.open_tasks),
        "plan_open": names.contains(&Name::PlanOpen).then_some(lane.view.plan_open),
        "values": values.collect::<Value>(),
    })
}

/// The words with which a comparison compares `claim`.
fn claimed(expr: &Expr) -> Vec<&str> {
    let Expr::Compare(left, _, right) = expr else { return Vec::new() };
    let ((Expr::Name(Name::Claim), Expr::Literal(value)) | (Expr::Literal(value), Expr::Name(Name::Claim))) =
        (&**left, &**right)
    else {
        return Vec::new();
    };
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(Value::as_str).filter(|word| !word.is_empty()).collect()
}
