//! `schemas/` is what the code generates, and accepts what the loader does.

use pipe::load::{self, builtin};
use pipe::schema;
use serde_json::{Value, json};

use super::assert_current;

#[test]
fn the_schemas_have_not_drifted() {
    let write = |name: &str, schema: Value| assert_current(&format!("schemas/{name}.json"), &format!("{schema:#}\n"));
    for (name, schema) in load::schemas() {
        write(name, schema);
    }
    write("scenario", schemars::schema_for!(pipe::scenario::Scenario).to_value());
    for file in schema::KNOWLEDGE_FILES {
        write(&format!("knowledge/{}", file.split('.').next().unwrap()), schema::knowledge(file));
    }
}

#[test]
fn the_built_in_files_fit_their_schemas() {
    let [pipeline, strategy, _] = load::schemas().map(|(_, schema)| jsonschema::validator_for(&schema).unwrap());
    let pipelines = builtin::files("pipelines")
        .filter(|(path, _)| !path.contains("scenarios/") && !path.starts_with("recordings/"));
    let strategies = builtin::files("strategies").filter(|(path, _)| path.ends_with("/strategy.toml"));
    for ((path, bytes), schema) in
        pipelines.map(|file| (file, &pipeline)).chain(strategies.map(|file| (file, &strategy)))
    {
        let document: Value = toml::from_slice(&bytes).unwrap();
        schema.validate(&document).unwrap_or_else(|error| panic!("{path}: {error}"));
    }
    assert!(!pipeline.is_valid(&json!({"start": "a", "phases": {"a": {"rol": "x"}}})));
}

#[test]
fn knowledge_keeps_other_fields_and_needs_ids() {
    let backlog = jsonschema::validator_for(&schema::knowledge("work/backlog.json")).unwrap();
    let fits = |task: Value| backlog.is_valid(&json!({"tasks": [task], "note": 1}));
    assert!(fits(json!({"id": "T1", "title": "", "priority": 1.5, "kind": "fix"})));
    assert!(fits(json!({"id": "T1", "title": "", "priority": "high"})));
    assert!(!fits(json!({"id": "T1", "title": "", "priority": [1]})));
    assert!(!fits(json!({"id": "", "title": "x"})));
    assert!(!fits(json!({"id": "T1"})));
}
