//! The files under `.knowledge/`, as types from which their JSON Schemas are made. Other fields are allowed, and kept.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, json_schema};
use serde_json::Value;

use crate::pipeline::Directive;

/// Every knowledge file that has a schema, by its path under `.knowledge/`.
pub const KNOWLEDGE_FILES: [&str; 9] = [
    "context/project.json",
    "context/objectives.json",
    "context/current.json",
    "work/backlog.json",
    "work/in-progress.json",
    "work/completed.json",
    "decisions/log.jsonl",
    "metrics/latest.json",
    "directives.json",
];

pub const MAX_DIRECTIVES: usize = 30;

/// The schema of a file under `.knowledge/` (of one line, for the log). Any other file may hold anything.
pub fn knowledge(file: &str) -> Value {
    let schema: Schema = match file {
        "context/project.json" => of::<Project>(),
        "context/objectives.json" => of::<Objectives>(),
        "context/current.json" => of::<Current>(),
        "work/backlog.json" | "work/in-progress.json" | "work/completed.json" => of::<Tasks>(),
        "decisions/log.jsonl" => of::<Decision>(),
        "metrics/latest.json" => json_schema!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "Metrics",
            "description": "The latest measurements. The engine keeps cycles, cost and check results here.",
            "type": "object",
        }),
        "directives.json" => of::<Directives>(),
        _ => json_schema!({}),
    };
    schema.to_value()
}

/// With no `$ref`, so that a schema can be read field by field.
fn of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
}

/// What is being built.
#[derive(JsonSchema)]
pub struct Project {
    /// The product's name.
    pub name: String,
    /// What it does, and for whom.
    pub description: String,
}

/// What the project is meant to achieve.
#[derive(JsonSchema)]
pub struct Objectives {
    /// The most important first.
    pub objectives: Vec<Objective>,
}

/// One thing to achieve.
#[derive(JsonSchema)]
pub struct Objective {
    /// A short name, such as `O1`.
    #[schemars(length(min = 1))]
    pub id: String,
    /// The objective, in a line.
    pub title: String,
    /// What is measured.
    pub metric: Option<String>,
    /// The measurement that meets the objective.
    pub target: Option<Value>,
}

/// Where the work stands.
#[derive(JsonSchema)]
pub struct Current {
    /// The current phase. An agent changes it to make a claim.
    pub phase: String,
    /// What is being worked on.
    pub focus: Option<String>,
    /// What a person must do before work can go on.
    pub blockers: Option<Vec<Value>>,
    /// The pipeline that `phase` belongs to. The engine writes it.
    pub pipeline: Option<String>,
}

/// The tasks in one state: waiting, in progress or completed.
#[derive(JsonSchema)]
pub struct Tasks {
    /// Each task is in exactly one of the three files.
    pub tasks: Vec<Task>,
}

/// One piece of work.
#[derive(JsonSchema)]
pub struct Task {
    /// A short name, unique across the three task files.
    #[schemars(length(min = 1))]
    pub id: String,
    /// The task, in a line.
    pub title: String,
    /// All that someone needs to do it.
    pub description: Option<String>,
    /// A number, of which the lowest is the most urgent, or a word such as `high`.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub priority: Option<Value>,
    /// The ids of the tasks that must be completed first.
    pub depends_on: Option<Vec<String>>,
}

/// One line of the decision log, which only grows.
#[derive(JsonSchema)]
pub struct Decision {
    /// What was decided.
    pub decision: String,
    /// Why.
    pub reason: String,
}

/// Binding rules for agents, in a strategy or a project.
#[derive(JsonSchema, serde::Deserialize)]
pub struct Directives {
    /// No two may share an id or a rule.
    #[schemars(length(max = MAX_DIRECTIVES))]
    pub directives: Vec<Directive>,
}

/// The first directive that breaks the bounds on their number and size or repeats another: its id, and what is wrong.
pub fn directive_fault(directives: &[Directive]) -> Option<(&str, String)> {
    let words = |rule: &str| rule.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    directives.iter().enumerate().find_map(|(index, Directive { id, rule, evidence, .. })| {
        let twin = || directives[..index].iter().find(|other| other.id == *id || words(&other.rule) == words(rule));
        let fault = if index >= MAX_DIRECTIVES {
            format!("is one too many: there may be at most {MAX_DIRECTIVES}")
        } else if id.is_empty() {
            "needs an id".to_owned()
        } else if !(1..=400).contains(&rule.chars().count()) {
            "needs a rule of 1 to 400 characters".to_owned()
        } else if !(1..=1000).contains(&evidence.chars().count()) {
            "needs evidence of 1 to 1000 characters".to_owned()
        } else {
            format!("repeats the id or the rule of `{}`", twin()?.id)
        };
        Some((id.as_str(), format!("the directive `{id}` {fault}")))
    })
}

/// The name under `knowledge` of one of `KNOWLEDGE_FILES`, such as `work.in_progress`.
pub fn knowledge_name(file: &str) -> String {
    file.split('.').next().unwrap_or(file).replace('/', ".").replace('-', "_")
}
