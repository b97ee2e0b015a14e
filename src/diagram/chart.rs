//! What a picture of one pipeline shows. All its text is already safe: one line, with no control characters.

use crate::condition::Name;
use crate::event::Rule;
use crate::pipeline::{CheckId, Edge, Entry, Phase, Pipeline, Program, Work};
use crate::text;

/// The most characters shown of a name, and of a command, question or condition.
const NAME: usize = 60;
const SENTENCE: usize = 200;

pub struct Chart<'a> {
    pub pipeline: &'a Pipeline,
    pub title: String,
    pub description: String,
    /// The run's limits and strategy, on the root's chart.
    pub limits: Option<String>,
    /// The phases by id, then the start, then the source of the `always` edges, if there are any.
    pub nodes: Vec<Node>,
    pub links: Vec<Link>,
}

pub struct Node {
    pub kind: Kind,
    pub title: String,
    /// Who does the work.
    pub tag: String,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Start,
    Always,
    Agent,
    Command,
    Action,
    Ask,
    Pipeline,
    Skipped,
    Success,
    Failure,
}

impl Kind {
    pub fn is_end(self) -> bool {
        matches!(self, Self::Success | Self::Failure)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Always => "any",
            Self::Agent => "agent",
            Self::Command => "command",
            Self::Action => "action",
            Self::Ask => "ask",
            Self::Pipeline => "pipeline",
            Self::Skipped => "skipped",
            Self::Success => "success",
            Self::Failure => "failure",
        }
    }
}

pub struct Link {
    pub from: usize,
    pub to: usize,
    /// `None` leads from the start.
    pub rule: Option<Rule>,
    /// Clauses, each of which begins a line where room is short.
    pub label: Vec<String>,
}

impl Link {
    /// The engine takes these of itself; no `next` names them.
    pub fn is_dashed(&self) -> bool {
        matches!(self.rule, Some(Rule::SentBack | Rule::Always(_)))
    }
}

/// A rule's kind as events spell it, and its index.
pub fn rule_name(rule: Rule) -> (&'static str, Option<usize>) {
    match rule {
        Rule::Always(index) => ("always", Some(index)),
        Rule::SentBack => ("sent_back", None),
        Rule::Cadence => ("cadence", None),
        Rule::Next(index) => ("next", Some(index)),
        Rule::OnLimit(index) => ("on_limit", Some(index)),
    }
}

/// A chart for the root pipeline, then one for each that it includes.
pub fn charts(program: &Program) -> Vec<Chart<'_>> {
    let mut charts: Vec<Chart> = program.pipelines.iter().map(|pipeline| Chart::new(program, pipeline)).collect();
    let limits = &program.limits;
    let mut facts =
        vec![format!("at most {}", text::counted(limits.cycles as usize, "cycle")), format!("${}", limits.cost_usd)];
    let time = limits.time.and_then(|time| jiff::SignedDuration::try_from(time).ok());
    facts.extend(time.map(|time| format!("{time:#}")));
    facts.extend(program.strategy.iter().map(|strategy| format!("strategy {}", line(&strategy.name, NAME))));
    charts[0].limits = Some(facts.join(" · "));
    charts
}

impl<'a> Chart<'a> {
    fn new(program: &Program, pipeline: &'a Pipeline) -> Self {
        let (title, description) = (line(&pipeline.name, NAME), line(&pipeline.description, SENTENCE));
        let nodes = pipeline.phases.iter().map(|phase| node(program, phase)).collect();
        let mut chart = Self { pipeline, title, description, limits: None, nodes, links: Vec::new() };
        if pipeline.restart != pipeline.start {
            chart.nodes[pipeline.restart.phase.0].details.push("a later run starts here".into());
        }
        let start = chart.add(Kind::Start, "start");
        chart.link(start, pipeline.start, None, None, false);
        for (from, phase) in pipeline.phases.iter().enumerate() {
            chart.link_phase(from, phase);
        }
        if !pipeline.always.is_empty() {
            let any = chart.add(Kind::Always, "after any agent step");
            for (index, edge) in pipeline.always.iter().enumerate() {
                chart.link(any, edge.to, Some(Rule::Always(index)), when(edge), edge.reset);
            }
        }
        chart
    }

    pub fn start(&self) -> usize {
        self.pipeline.phases.len()
    }

    fn add(&mut self, kind: Kind, title: &str) -> usize {
        self.nodes.push(Node { kind, title: title.into(), tag: String::new(), details: Vec::new() });
        self.nodes.len() - 1
    }

    /// In the order in which the router tries them.
    fn link_phase(&mut self, from: usize, phase: &Phase) {
        let unhandled =
            |check: &CheckId| !phase.routes_on(&Name::ChecksPassed) && !phase.routes_on(&Name::Check(*check));
        if phase.checks.iter().any(|check| phase.each || (phase.is_agent_step() && unhandled(check))) {
            let label = vec!["sent back if checks fail".into()];
            self.links.push(Link { from, to: from, rule: Some(Rule::SentBack), label });
        }
        if let Some(review) = phase.review {
            self.link(
                from,
                review.by,
                Some(Rule::Cadence),
                Some(format!("every {}", runs(phase, review.every))),
                false,
            );
        }
        for (index, edge) in phase.next.iter().enumerate() {
            let reason = when(edge).or_else(|| (index > 0 || phase.review.is_some()).then(|| "otherwise".into()));
            // With two conditions or more, their order matters.
            let number = if phase.next.len() > 2 { format!("{}. ", index + 1) } else { String::new() };
            self.link(from, edge.to, Some(Rule::Next(index)), reason.map(|reason| number + &reason), edge.reset);
        }
        for (index, edge) in phase.on_limit.iter().enumerate() {
            let reason = when(edge).map_or_else(|| "at the limit".into(), |when| format!("at the limit, {when}"));
            self.link(from, edge.to, Some(Rule::OnLimit(index)), Some(reason), edge.reset);
        }
    }

    fn link(&mut self, from: usize, to: Entry, rule: Option<Rule>, reason: Option<String>, reset: bool) {
        let alias = (to.alias > 0).then(|| format!("as {}", line(self.pipeline.name_of(to), NAME)));
        let label = [reason, alias, reset.then(|| "with a fresh limit".into())].into_iter().flatten().collect();
        self.links.push(Link { from, to: to.phase.0, rule, label });
    }
}

fn node(program: &Program, phase: &Phase) -> Node {
    let (kind, tag, mut details) = match &phase.work {
        Work::Role(role) => (Kind::Agent, program[*role].name.as_str(), vec![]),
        Work::Command(command) => (Kind::Command, "command", vec![format!("$ {command}")]),
        Work::Action(action) => (Kind::Action, &*format!("action: {}", action.name()), vec![]),
        Work::Ask { question, choices } => (Kind::Ask, "a person", vec![question.clone(), choices.join(" / ")]),
        Work::Pipeline { id: Some(id), .. } => {
            (Kind::Pipeline, "pipeline", vec![format!("runs {}, drawn below", program[*id].name)])
        }
        Work::Pipeline { name, id: None } => (Kind::Skipped, "skipped", vec![format!("{name} is empty")]),
        Work::End { success: true } => (Kind::Success, "✓ success", vec![]),
        Work::End { success: false } => (Kind::Failure, "✗ failure", vec![]),
    };
    details.extend(phase.each.then(|| "once for each open task".into()));
    if !phase.checks.is_empty() {
        let names: Vec<&str> = phase.checks.iter().map(|check| program[*check].name.as_str()).collect();
        details.push(format!("checks: {}", names.join(", ")));
    }
    details.extend(phase.max_cycles.map(|most| format!("at most {}", runs(phase, most))));
    let details = details.iter().map(|detail| line(detail, SENTENCE)).filter(|detail| !detail.is_empty()).collect();
    Node { kind, title: line(&phase.names[0], NAME), tag: line(tag, NAME), details }
}

fn when(edge: &Edge) -> Option<String> {
    edge.when.as_ref().map(|when| format!("if {}", line(&when.text, SENTENCE)))
}

/// Only an agent's step is a cycle.
fn runs(phase: &Phase, count: u32) -> String {
    let is_cycle = matches!(phase.work, Work::Role(_)) && !phase.each;
    text::counted(count as usize, if is_cycle { "cycle" } else { "run" })
}

/// The two code points left out are the ones, control characters aside, that XML forbids.
pub fn line(written: &str, most: usize) -> String {
    text::one_line(&written.replace(['\u{fffe}', '\u{ffff}'], ""), most)
}
