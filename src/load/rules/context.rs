//! What a template can name, as a JSON Schema. A property that is not `required` may be missing.

use serde_json::{Value, json};

use crate::pipeline::Pipeline;
use crate::schema;

pub static ANY: Value = Value::Null;

/// The names that are the same in every step.
pub fn of_roles() -> Value {
    let file = schema::knowledge;
    let tasks = file("work/backlog.json");
    let directives = file("directives.json");
    let limits = ["cycles", "cost_usd", "time", "stalls", "retries", "retry_wait", "step_timeout", "idle_timeout"];
    let context = ["project", "objectives", "current"].map(|name| (name, file(&format!("context/{name}.json"))));
    let knowledge = record([
        ("context", record(context)),
        ("work", record(["backlog", "in_progress", "completed"].map(|name| (name, tasks.clone())))),
        ("decisions", record([("log", json!({"items": file("decisions/log.jsonl")}))])),
        ("metrics", record([("latest", Value::Null)])),
        ("directives", Value::Null),
    ]);
    closed(record([
        ("inputs", Value::Null),
        ("outputs", Value::Null),
        ("knowledge", knowledge),
        ("phase", leaves([])),
        ("cycle", leaves([])),
        ("limits", leaves(limits)),
        ("strategy", leaves(["name", "description", "guide", "protected"])),
        ("directives", directives["properties"]["directives"].clone()),
        ("checks", Value::Null),
        ("task", tasks["properties"]["tasks"]["items"].clone()),
        ("previous", leaves(["phase", "message"])),
        ("base_commit", leaves([])),
    ]))
}

/// The names of a `with` value, taken from those of a role.
pub fn of_arguments(roles: &Value) -> Value {
    closed(record(["inputs", "outputs", "task"].map(|name| (name, roles["properties"][name].clone()))))
}

/// Fits `context` to one step. A name that is none there gets the reason why, under `none`.
pub fn enter(context: &mut Value, pipeline: &Pipeline, has_task: bool, is_first: bool) {
    let names = &mut context["properties"];
    names["inputs"] = closed(record(pipeline.inputs.iter().map(|input| (input.name.as_str(), Value::Null))));
    names["task"]["none"] = (!has_task).then_some("outside a phase with `each`").into();
    names["previous"]["none"] = is_first.then_some("in the first step of a run").into();
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let (mut schema, (names, values)): (Value, (Vec<_>, Vec<_>)) = (json!({}), fields.into_iter().unzip());
    schema["properties"] = names.iter().copied().zip(values).collect();
    schema["required"] = names.into();
    schema
}

fn closed(mut record: Value) -> Value {
    record["additionalProperties"] = false.into();
    record
}

fn leaves<const N: usize>(names: [&str; N]) -> Value {
    closed(record(names.map(|name| (name, Value::Null))))
}
