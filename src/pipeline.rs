//! A resolved pipeline: every name is an id, so an invalid one cannot be represented.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Condition;
use crate::diagnostic::Span;
use crate::needs::Needs;

macro_rules! id {
    ($name:ident, $owner:ident.$field:ident, $item:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub usize);

        impl std::ops::Index<$name> for $owner {
            type Output = $item;
            fn index(&self, id: $name) -> &$item {
                &self.$field[id.0]
            }
        }
    };
}

id!(PipelineId, Program.pipelines, Pipeline);
id!(RoleId, Program.roles, Role);
id!(CheckId, Program.checks, Check);
id!(PhaseId, Pipeline.phases, Phase);

/// The pipeline that the user named.
pub const ROOT: PipelineId = PipelineId(0);

/// All that a run needs: the root pipeline, those it includes, their roles and the strategy.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub pipelines: Vec<Pipeline>,
    pub roles: Vec<Role>,
    /// A strategy's check has one id, whichever pipeline names it.
    pub checks: Vec<Check>,
    /// Templates that roles include, by the name they use.
    pub partials: BTreeMap<String, String>,
    pub strategy: Option<Strategy>,
    pub limits: Limits,
    pub needs: Needs,
    /// Every file that the program was read from. `Span::file` indexes it.
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The name shown to users.
    pub name: String,
    /// Where it lies on disk, unless it is built in.
    pub path: Option<std::path::PathBuf>,
    pub text: Arc<str>,
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub name: String,
    pub description: String,
    pub start: Entry,
    pub restart: Entry,
    pub inputs: Vec<Input>,
    pub phases: Vec<Phase>,
    pub always: Vec<Edge>,
    pub guarantees: Vec<Guarantee>,
    pub span: Span,
}

impl Pipeline {
    pub fn name_of(&self, entry: Entry) -> &str {
        &self[entry.phase].names[entry.alias]
    }

    /// Finds a phase that a file or a person named.
    pub fn entry(&self, name: &str) -> Option<Entry> {
        self.phases.iter().enumerate().find_map(|(index, phase)| {
            let alias = phase.names.iter().position(|own| own == name)?;
            Some(Entry { phase: PhaseId(index), alias })
        })
    }
}

/// A phase, under one of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub phase: PhaseId,
    /// An index into `Phase::names`.
    pub alias: usize,
}

impl From<PhaseId> for Entry {
    fn from(phase: PhaseId) -> Self {
        Self { phase, alias: 0 }
    }
}

impl Default for Entry {
    fn default() -> Self {
        PhaseId(0).into()
    }
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub description: String,
    /// What the user gave, else the default. With neither, the run or the parent's `with` must supply it.
    pub value: Option<serde_json::Value>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Phase {
    /// Its own name, then its aliases.
    pub names: Vec<String>,
    pub work: Work,
    /// Runs once for every open task. Only on `Work::Role` and `Work::Pipeline`, and never nested.
    pub each: bool,
    /// An action's arguments or a sub-pipeline's inputs. Strings are templates over `inputs`, `outputs` and `task`.
    pub with: BTreeMap<String, serde_json::Value>,
    pub checks: Vec<CheckId>,
    pub max_cycles: Option<u32>,
    pub review: Option<Review>,
    /// The last edge has no condition. Empty only for `Work::End`.
    pub next: Vec<Edge>,
    pub on_limit: Vec<Edge>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Role(RoleId),
    Command(String),
    Action(Action),
    Ask {
        question: String,
        choices: Vec<String>,
    },
    /// `None` is a slot that the strategy leaves empty.
    Pipeline {
        name: String,
        id: Option<PipelineId>,
    },
    End {
        success: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Promote,
    Deploy,
    PullRequest,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Promote => "promote",
            Self::Deploy => "deploy",
            Self::PullRequest => "pull-request",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Review {
    pub every: u32,
    pub by: Entry,
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub to: Entry,
    pub when: Option<Condition>,
    /// Gives the target a fresh `max_cycles`.
    pub reset: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Guarantee {
    pub from: PhaseId,
    pub to: PhaseId,
    pub through: PhaseId,
    pub claim: Option<String>,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Check {
    pub name: String,
    pub command: String,
    /// Checks that finish first, when the same phase names them.
    pub after: Vec<CheckId>,
    /// A probe. While a scenario plays, the check is left out if this fails.
    pub needs: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub mcp: Vec<String>,
    /// Globs. `None` allows every file that the strategy does not protect.
    pub writes: Option<Vec<String>>,
    pub template: String,
    /// Where the template starts, below the front matter.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    #[default]
    Claude,
    Codex,
}

#[derive(Clone, Debug, Default)]
pub struct Strategy {
    pub name: String,
    pub description: String,
    pub starter: Option<Starter>,
    pub protected: Vec<String>,
    /// By role name.
    pub guides: BTreeMap<String, String>,
    pub directives: Vec<Directive>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Starter {
    Folder(std::path::PathBuf),
    Git(String),
    /// A folder among the built-in files.
    BuiltIn(String),
}

/// A binding rule for agents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Directive {
    /// A short name, unique among the directives.
    pub id: String,
    /// What agents must do.
    #[schemars(length(min = 1, max = 400))]
    pub rule: String,
    /// What happened that calls for the rule.
    #[schemars(length(min = 1, max = 1000))]
    pub evidence: String,
    /// The roles that it binds; by default all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub cycles: u32,
    pub cost_usd: f64,
    pub time: Option<Duration>,
    pub stalls: u32,
    pub retries: u32,
    pub retry_wait: Duration,
    pub step_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cycles: 25,
            cost_usd: 50.0,
            time: None,
            stalls: 3,
            retries: 3,
            retry_wait: Duration::from_secs(10),
            step_timeout: Duration::from_mins(60),
            idle_timeout: Duration::from_mins(15),
        }
    }
}
