//! The one event stream. The journal stores it, the machine folds it, and every view shows it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of the journal's format.
pub const FORMAT: u32 = 1;

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    /// The task whose worker this concerns, inside an `each` phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The line's number, from 1.
    pub seq: u64,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        format: u32,
        run: String,
        pipeline: String,
        phase: String,
        /// The scenario that stands in for the agent.
        scenario: Option<String>,
        /// One role's step, and the actions that follow it directly.
        single: bool,
        jobs: usize,
        commit: String,
        view: View,
    },
    RunResumed {
        jobs: usize,
        commit: String,
        view: View,
    },
    /// What a person pushed or edited has been taken in, between steps.
    Pulled {
        commit: String,
        view: View,
    },
    /// The records after `to` no longer count, but for their money and time.
    Rewound {
        cycle: u32,
        to: u64,
        commit: String,
    },
    StepStarted {
        step: u32,
        cycle: u32,
        phase: String,
        role: Option<String>,
        kind: StepKind,
        what: String,
    },
    AttemptStarted {
        step: u32,
        attempt: u32,
    },
    /// What the agent or command is doing.
    Activity {
        step: u32,
        activity: Activity,
    },
    /// What the attempt has cost so far, so that a crash cannot hide it.
    Spent {
        step: u32,
        cost_usd: f64,
    },
    AttemptFinished {
        step: u32,
        attempt: u32,
        report: Report,
    },
    Waiting {
        until: Timestamp,
        usage_limit: bool,
        reason: String,
    },
    /// Recorded before the files are restored.
    OutOfOrder {
        step: u32,
        violations: Vec<Violation>,
    },
    Inspected {
        step: u32,
        claim: String,
        view: View,
    },
    CheckFinished {
        step: u32,
        name: String,
        result: CheckResult,
    },
    StepFinished {
        step: u32,
        cycle: u32,
        phase: String,
        role: Option<String>,
        cost_usd: Option<f64>,
        commit: Option<String>,
        /// Set if the checks changed the project.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        view: Option<View>,
    },
    Routed {
        from: String,
        to: String,
        rule: Rule,
        reset: bool,
        reason: String,
    },
    PipelineStarted {
        pipeline: String,
        inputs: BTreeMap<String, Value>,
    },
    PipelineFinished {
        pipeline: String,
        ok: bool,
        reason: String,
    },
    BatchStarted {
        tasks: Vec<Task>,
    },
    BatchFinished {
        ok: bool,
        reason: String,
    },
    /// `slot` numbers the work tree and sandbox that the task holds.
    TaskStarted {
        title: String,
        slot: usize,
    },
    TaskPrepared {
        commit: String,
        view: View,
    },
    /// The task's work tree now holds the work branch's latest commit too.
    Merged {
        conflicts: Option<String>,
        view: View,
    },
    TaskFinished {
        ok: bool,
        commit: Option<String>,
        reason: String,
    },
    /// A note from `pipe say` or `pipe answer`, for the next prompt.
    Said {
        text: String,
    },
    Notice {
        warning: bool,
        message: String,
    },
    RunFinished {
        outcome: Outcome,
        phase: String,
        cycles: u32,
        cost_usd: Option<f64>,
        open_tasks: u32,
        reason: String,
        url: Option<String>,
    },
}

impl Event {
    /// All the text in it that a process or a person may have written, which is where a secret could be.
    pub fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Activity { activity: Activity::Tool { name, detail }, .. } => vec![name, detail],
            Self::AttemptFinished { report, .. } => report.outputs.values_mut().chain([&mut report.message]).collect(),
            Self::OutOfOrder { violations, .. } => {
                violations.iter_mut().flat_map(|one| [&mut one.path, &mut one.reason]).collect()
            }
            Self::PipelineStarted { inputs, .. } => inputs
                .values_mut()
                .filter_map(|value| if let Value::String(text) = value { Some(text) } else { None })
                .collect(),
            Self::BatchStarted { tasks } => tasks.iter_mut().map(|task| &mut task.title).collect(),
            Self::Activity { activity: Activity::Text(text), .. }
            | Self::StepStarted { what: text, .. }
            | Self::Waiting { reason: text, .. }
            | Self::Inspected { claim: text, .. }
            | Self::CheckFinished { result: CheckResult::Failed(text), .. }
            | Self::Routed { reason: text, .. }
            | Self::PipelineFinished { reason: text, .. }
            | Self::BatchFinished { reason: text, .. }
            | Self::TaskStarted { title: text, .. }
            | Self::Merged { conflicts: Some(text), .. }
            | Self::TaskFinished { reason: text, .. }
            | Self::Said { text }
            | Self::Notice { message: text, .. }
            | Self::RunFinished { reason: text, .. } => vec![text],
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Agent,
    Command,
    Action,
    Ask,
    Pipeline,
    Batch,
}

/// What routing can see of the project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// A fingerprint of the files outside `.knowledge/`.
    pub code: String,
    /// A fingerprint of all files but `current.json`, the decision log and the metrics.
    pub state: String,
    pub open_tasks: u32,
    pub plan_open: u32,
    /// The values that conditions mention, by dotted path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub knowledge: BTreeMap<String, Value>,
}

/// How one attempt at a step went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    /// An agent's final message, a person's choice, or the cause of a failure with the end of its log.
    pub message: String,
    /// `None` is unknown, never free.
    pub cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
}

impl Report {
    pub fn new(ending: Ending, message: impl Into<String>) -> Self {
        Self { ending, message: message.into(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Done,
    /// A command or action ran and failed.
    Failed,
    OutOfTurns,
    /// The agent spent what was left of the run's money.
    OutOfBudget,
    /// A passing fault, worth a retry.
    Fault,
    /// A fault that no retry can mend, such as an unknown model.
    Fatal,
    UsageLimit {
        until: Timestamp,
    },
    /// A refused key, no credit, a quota.
    NeedsPerson,
    /// The engine ended it.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Text(String),
    Tool { name: String, detail: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Passed,
    /// It has already passed on this very tree.
    Cached,
    /// A scenario is playing, and this probe for what the check needs failed.
    LeftOut(String),
    /// With the end of its output.
    Failed(String),
}

/// The routing rule that decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Always(usize),
    SentBack,
    Cadence,
    Next(usize),
    OnLimit(usize),
}

/// A task, as far as scheduling needs it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub title: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Success,
    Failed,
    Limit,
    Stuck,
    Paused,
    Stopped,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Limit => 3,
            Self::Stuck => 4,
            Self::Paused => 5,
            Self::Stopped => 130,
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}
