//! A scenario says what each step does, in place of an agent.

mod cursor;
mod play;
mod project;
mod suite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use cursor::Cursor;
pub use play::{Played, play};
pub use suite::{beside, edges, judge};

use crate::event::Outcome;
use crate::load::Overrides;
use crate::pipeline::{Program, Work};

/// The largest scenario file that is read.
const MAX_BYTES: u64 = 8 << 20;

/// What each step of a run does, and how the run should end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// What this scenario shows.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Replaces the pipeline's strategy, as `--strategy` does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<String>,
    /// The pipeline's inputs, as `--input` gives them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Value>,
    /// Keys of the pipeline to override, as `--set` does.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, Value>,
    /// What the project holds before the first step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
    /// One for each role, run, action or ask step, in order. Steps of sub-pipelines stand inline.
    #[serde(rename = "step")]
    pub steps: Vec<Step>,
    /// How the run should end.
    pub expect: Expect,
}

/// The project as a run finds it. Ignored by `pipe run --scenario`, which has a real project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Given {
    /// The phase at which the run begins, by default the pipeline's `start`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The ids of the open tasks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    /// The value of `plan.open`.
    pub plan_open: u32,
    /// Values in the knowledge files, by dotted path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub knowledge: BTreeMap<String, Value>,
}

/// What one step does. Everything but `phase` is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The name by which the phase is entered, or its main name.
    pub phase: String,
    /// The task's id, inside an `each` phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The phase that the agent writes into `current.json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// The agent's final message, or the cause of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether the step succeeds, as by default it does. For an agent, `false` is a fault that no retry mends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    /// The person's choice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// The agent runs out of turns, so the step is sent back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_turns: bool,
    /// The step breaks a rule, such as its role's `writes`, so it is sent back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_order: bool,
    /// The task's work conflicts with other work when it is merged after this step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub conflict: bool,
    /// The results of the phase's checks. Those not named pass.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, bool>,
    /// Whether the step changes code. By default a command does, and so does a role that may write code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<bool>,
    /// Whether the step leaves the project in a new state. By default it does, unless `changed` is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<bool>,
    /// The value of `backlog.open` from here on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub open_tasks: Option<u32>,
    /// The ids of the tasks that are open from here on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<Vec<String>>,
    /// The value of `plan.open` from here on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_open: Option<u32>,
    /// Values in the knowledge files from here on, by dotted path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub knowledge: BTreeMap<String, Value>,
    /// The outputs that the step sets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
    /// For `pipe run --scenario`: a git patch to apply, by its path from the scenario file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<PathBuf>,
    /// For `pipe run --scenario`: the files to delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delete: Vec<String>,
    /// For `pipe run --scenario`: the files to write, by their path in the project.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

/// How the run should end. What is not named is not compared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// The run's outcome; by default `success`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// The phase in which the run ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The agent steps of the whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u32>,
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self> {
        let cannot = || format!("cannot read the scenario {}", path.display());
        let size = std::fs::metadata(path).with_context(cannot)?.len();
        ensure!(size <= MAX_BYTES, "{} is over 8 MiB; move large changes into `patch` files", path.display());
        Self::parse(&path.display().to_string(), &std::fs::read_to_string(path).with_context(cannot)?)
    }

    /// `name` is the file's name, for errors.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        toml::from_str(&crate::text::clean(text))
            .map_err(|error| anyhow!("{name} is no valid scenario: {}", error.to_string().trim_end()))
    }

    /// The scenario's strategy, inputs and `set`, beneath those of the command line.
    pub fn under(&self, flags: &Overrides) -> Overrides {
        Overrides {
            strategy: flags.strategy.clone().or_else(|| self.strategy.clone()),
            inputs: [self.input_pairs(), flags.inputs.clone()].concat(),
            set: [self.set_pairs(), flags.set.clone()].concat(),
        }
    }

    /// The inputs, as `--input` would give them.
    pub fn input_pairs(&self) -> Vec<(String, String)> {
        pairs(&self.inputs)
    }

    /// The overrides, as `--set` would give them.
    pub fn set_pairs(&self) -> Vec<(String, String)> {
        pairs(&self.set)
    }
}

fn pairs(table: &BTreeMap<String, Value>) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    table.iter().map(|(key, value)| (key.clone(), text(value))).collect()
}

/// Whether a step of this kind can change a file outside `.knowledge/`.
pub fn may_change_code(program: &Program, work: &Work) -> bool {
    match work {
        Work::Role(role) => {
            let writes = program[*role].writes.as_ref();
            writes.is_none_or(|globs| globs.iter().any(|glob| !glob.starts_with(".knowledge/")))
        }
        Work::Command(_) => true,
        _ => false,
    }
}
