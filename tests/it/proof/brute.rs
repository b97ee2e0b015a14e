//! Plays every run of a small pipeline on `decide` and `apply`, sharing nothing with the prover.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pipe::event::{CheckResult, Ending, Event, FORMAT, Outcome, Report, Rule, StepKind, Task, View, Violation};
use pipe::machine::{Command, State, decide};
use pipe::pipeline::{Program, ROOT, Work};

/// Of the root pipeline.
#[derive(Debug, Default)]
pub struct Truth {
    pub fewest: Option<u32>,
    pub most: u32,
    pub most_runs: BTreeMap<String, u32>,
    /// The fewest cycles in which its one guarantee is broken.
    pub broken: Option<u32>,
    pub reached: BTreeSet<String>,
    pub taken: BTreeSet<(String, Rule)>,
}

/// Watches the guarantee: `None` until its `from` has run, then whether a review is owed.
pub fn watch(program: &Program, state: &State, owed: &mut Option<bool>) {
    let (guarantee, [level]) = (&program[ROOT].guarantees[0], &state.main.stack[..]) else { return };
    if level.frame.at.phase == guarantee.from {
        *owed = Some(true);
    }
    if level.frame.at.phase == guarantee.through && owed.is_some() {
        *owed = Some(guarantee.claim.as_ref().is_some_and(|claim| *claim != state.main.claim));
    }
}

#[derive(Clone, Default)]
struct Run {
    state: State,
    owed: Option<bool>,
    /// By role, until a step is sent back.
    runs: Option<BTreeMap<String, u32>>,
}

pub fn play_all(program: &Program, text: &str) -> Truth {
    let mut brute = Brute { program, text, truth: Truth::default(), todo: Vec::new(), seen: HashSet::new() };
    for open_tasks in [0, 1] {
        let started = Event::RunStarted {
            format: FORMAT,
            run: String::new(),
            pipeline: String::new(),
            phase: program[ROOT].name_of(program[ROOT].start).into(),
            scenario: None,
            single: false,
            jobs: 1,
            commit: "first".into(),
            view: View { open_tasks, ..View::default() },
        };
        brute.branch(Run { runs: Some(BTreeMap::new()), ..Run::default() }, None, vec![vec![started]]);
    }
    while let Some(run) = brute.todo.pop() {
        brute.advance(run);
    }
    brute.truth
}

struct Brute<'a> {
    program: &'a Program,
    /// A result that no file mentions need not be varied.
    text: &'a str,
    truth: Truth,
    todo: Vec<Run>,
    seen: HashSet<String>,
}

impl Brute<'_> {
    fn branch(&mut self, run: Run, task: Option<&str>, ways: Vec<Vec<Event>>) {
        for (mut run, events) in std::iter::repeat_n(run, ways.len()).zip(ways) {
            for event in events {
                run.state.record(self.program, task, event).unwrap();
            }
            self.todo.push(run);
        }
    }

    fn vary<T: Clone>(&self, word: &str, usual: T, others: &[T]) -> Vec<T> {
        [usual].into_iter().chain(others.iter().filter(|_| self.text.contains(word)).cloned()).collect()
    }

    fn advance(&mut self, mut run: Run) {
        let program = self.program;
        let task = (!run.state.workers.is_empty()).then_some("T");
        let (command, lane) = (decide(program, &run.state, task), run.state.lane(task));
        let (level, at_root) = (lane.top(), task.is_none() && lane.stack.len() == 1);
        let (phase, step) = (level.phase(program), level.step.as_ref().map_or(0, |step| step.number));
        let is_turned_away = match &command {
            Command::Record(Event::Routed { .. }) => true,
            Command::Halt { reason, .. } => reason.contains("max_cycles"),
            _ => false,
        };
        if at_root && level.step.is_none() && !is_turned_away {
            self.truth.reached.insert(phase.names[0].clone());
            if run.owed == Some(true) && level.frame.at.phase == program[ROOT].guarantees[0].to {
                self.truth.broken = Some(self.truth.broken.unwrap_or(u32::MAX).min(run.state.cycles));
            }
        }
        let one = |event: Event| vec![vec![event]];
        let ways = match command {
            Command::Halt { outcome, .. } => {
                let cycles = (outcome == Outcome::Success).then_some(run.state.cycles);
                self.truth.fewest = self.truth.fewest.into_iter().chain(cycles).min();
                return;
            }
            Command::Record(event) => {
                match &event {
                    Event::StepStarted { .. } if !self.seen.insert(key(&run)) => return,
                    Event::StepStarted { role: Some(role), cycle, .. } => {
                        if let Some(runs) = &mut run.runs {
                            *runs.entry(role.clone()).or_default() += 1;
                            let most = self.truth.most_runs.entry(role.clone()).or_default();
                            (*most, self.truth.most) = ((*most).max(runs[role]), self.truth.most.max(*cycle));
                        }
                    }
                    Event::Routed { rule, .. } => {
                        let from = if matches!(rule, Rule::Always(_)) { "" } else { &phase.names[0] };
                        self.truth.taken.extend(at_root.then(|| (from.to_owned(), *rule)));
                        run.runs.take_if(|_| *rule == Rule::SentBack);
                    }
                    _ => {}
                }
                one(event)
            }
            Command::Attempt { .. } => {
                let reports = self.reports(&phase.work).into_iter();
                reports.map(|report| vec![Event::AttemptFinished { step, attempt: 1, report }]).collect()
            }
            Command::Inspect => self.inspections(&run.state, task),
            Command::Check(due) => {
                let result = |result| vec![Event::CheckFinished { step, name: program[due[0]].name.clone(), result }];
                vec![result(CheckResult::Passed), result(CheckResult::Failed(String::new()))]
            }
            Command::Commit { .. } => {
                let finished = lane.step_finished(program, None, None);
                if task.is_none() {
                    watch(program, &run.state, &mut run.owed);
                }
                one(finished)
            }
            Command::Include(id) => {
                let inputs = pipe::prompt::arguments(&phase.with, lane, &serde_json::Value::Null).unwrap();
                one(Event::PipelineStarted { pipeline: program[id].name.clone(), inputs })
            }
            Command::Survey => {
                let tasks = vec![Task { id: "T".into(), ..Task::default() }; lane.view.open_tasks as usize];
                one(Event::BatchStarted { tasks })
            }
            Command::Dispatch { event, .. } => return self.branch(run, Some("T"), one(event)),
            Command::Prepare => one(Event::TaskPrepared { commit: "first".into(), view: run.state.main.view.clone() }),
            Command::Merge => one(Event::Merged { conflicts: None, view: lane.view.clone() }),
            Command::Land => one(Event::TaskFinished { ok: true, commit: None, reason: String::new() }),
            Command::AwaitTasks => unreachable!("a task in flight is driven first"),
        };
        self.branch(run, task, ways);
    }

    fn reports(&self, work: &Work) -> Vec<Report> {
        let plain = match work {
            Work::Ask { choices, .. } => {
                return choices.iter().map(|choice| Report::new(Ending::Done, choice)).collect();
            }
            Work::Role(_) => vec![Report::default(), Report::new(Ending::Fatal, "")],
            _ => vec![Report::default(), Report::new(Ending::Failed, "")],
        };
        let mut reports = Vec::new();
        for url in self.vary("outputs.", None, &[Some(""), Some("x")]) {
            let outputs: BTreeMap<_, _> = url.map(|url| ("url".to_owned(), url.to_owned())).into_iter().collect();
            reports.extend(plain.iter().map(|report| Report { outputs: outputs.clone(), ..report.clone() }));
        }
        reports
    }

    fn inspections(&self, state: &State, task: Option<&str>) -> Vec<Vec<Event>> {
        let lane = state.lane(task);
        let (work, step) = (&lane.top().phase(self.program).work, lane.top().step.as_ref().unwrap());
        let is_batch = step.kind == StepKind::Batch && lane.view.open_tasks > 0;
        let writes = matches!(step.kind, StepKind::Agent | StepKind::Command);
        let is_judge = matches!(work, Work::Role(role) if self.program[*role].name == "judge");
        let claims = if step.kind == StepKind::Agent { self.vary("claim", "", &["yes", "stop"]) } else { vec![""] };
        let counts = match (is_batch, writes) {
            (true, _) if step.report.ending == Ending::Failed => vec![1],
            (true, _) | (_, true) => vec![0, 1],
            _ => vec![lane.view.open_tasks],
        };
        let mut ways = Vec::new();
        for changed in [false, true].into_iter().filter(|changed| !changed || is_batch || (writes && !is_judge)) {
            for (claim, &open_tasks) in claims.iter().flat_map(|claim| counts.iter().map(move |count| (claim, count))) {
                let code = if changed { state.seq.to_string() } else { lane.view.code.clone() };
                let view = View { code, state: state.seq.to_string(), open_tasks, ..View::default() };
                let inspected = Event::Inspected { step: step.number, claim: claim.to_string(), view };
                let violations = vec![Violation { path: String::new(), reason: String::new() }];
                ways.extend(
                    writes.then(|| vec![Event::OutOfOrder { step: step.number, violations }, inspected.clone()]),
                );
                ways.push(vec![inspected]);
            }
        }
        ways
    }
}

/// All that routing can still see before a step. No generated condition tells counts above 3 apart.
fn key(run: &Run) -> String {
    let lanes = [&run.state.main].into_iter().chain(run.state.workers.values()).map(|lane| {
        let levels = lane.stack.iter().map(|level| {
            let counters =
                level.frame.counters.iter().map(|one| [one.runs, one.spent, one.unreviewed].map(|n| n.min(3)));
            let changed = level.step.as_ref().map(|step| step.code != lane.view.code);
            (level.pipeline, level.frame.at.phase, counters.collect::<Vec<_>>(), changed)
        });
        let url = lane.outputs.get("url").filter(|url| !url.is_empty());
        (levels.collect::<Vec<_>>(), &lane.passing, &lane.last_checks, &lane.answer, url, lane.view.open_tasks)
    });
    format!("{:?}", (lanes.collect::<Vec<_>>(), run.state.cycles, run.owed, &run.runs))
}
