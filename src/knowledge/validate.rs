//! What makes knowledge valid: each file's schema, and the rules that no schema can state.
//!
//! An `Err(String)` here says what is wrong to the agent or person who must mend it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use jsonschema::Validator;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use serde_json::Value;

use super::{DIRECTIVES, FOLDER, Knowledge, LOG, REQUIRED, TASKS, dependencies, id, is_lines, items, tasks};
use crate::schema::{self, KNOWLEDGE_FILES};
use crate::text;

impl Knowledge {
    /// Fails on the first file that is there and invalid.
    pub fn validate(&self) -> Result<()> {
        let invalid =
            |file: &str, why: String| anyhow!("{FOLDER}/{file} is invalid: {why}. Correct the file, and commit it");
        for file in
            self.files()?.iter().map(String::as_str).chain(REQUIRED.map(|(file, _)| file)).collect::<BTreeSet<_>>()
        {
            let checked = self.bytes(file).and_then(|bytes| bytes.map_or(Ok(()), |bytes| check(file, &bytes, &[])));
            checked.map_err(|why| invalid(file, why))?;
        }
        let files = [self.get(TASKS[0])?, self.get(TASKS[1])?, self.get(TASKS[2])?];
        consistent(files.each_ref().map(|file| &**file)).map_err(|(file, why)| invalid(file, why))
    }
}

/// A file of lines parses to an array.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Value, String> {
    let text = decode(bytes)?;
    if is_lines(file) {
        lines(text).map(|(number, line)| parse_line(number, line)).collect()
    } else {
        serde_json::from_str(text).map_err(|error| error.to_string())
    }
}

/// Checks one file by itself. `before` is its last valid content, from which the log may only grow.
pub fn check(file: &str, bytes: &[u8], before: &[u8]) -> Result<(), String> {
    if file == LOG {
        return check_log(decode(bytes)?, decode(before).unwrap_or_default());
    }
    // A blank file is valid, and starting a project need not compile a schema to find that out.
    if REQUIRED.iter().any(|(name, blank)| *name == file && blank.as_bytes() == bytes) {
        return Ok(());
    }
    let value = parse(file, bytes)?;
    conforms(file, &value)?;
    if file == DIRECTIVES {
        let directives = items(&value["directives"]);
        if let Some(twice) = repeated(directives, |directive| id(directive).to_owned()) {
            return Err(format!("two directives have the id `{}`", id(twice)));
        }
        if let Some(twice) = repeated(directives, rule) {
            return Err(format!("the directive `{}` repeats the rule of an earlier one", id(twice)));
        }
    }
    Ok(())
}

/// Checks the three task files against each other, and names the one at fault.
pub fn consistent(files: [&Value; 3]) -> Result<(), (&'static str, String)> {
    let all = || TASKS.into_iter().zip(files).flat_map(|(name, file)| tasks(file).iter().map(move |task| (name, task)));
    let mut homes = HashMap::new();
    for (file, task) in all() {
        if let Some(other) = homes.insert(id(task), file) {
            let place = if other == file { "twice".to_owned() } else { format!("in {other} too") };
            return Err((
                file,
                format!("the task id `{}` is {place}; an id is unique across the task files", id(task)),
            ));
        }
    }
    for (file, task) in all() {
        if let Some(missing) = dependencies(task).find(|other| !homes.contains_key(other)) {
            return Err((file, format!("the task `{}` depends on `{missing}`, which is in no task file", id(task))));
        }
    }
    match dependency_loop(all().map(|(_, task)| task)) {
        Some(ids) => Err((homes[ids[0]], format!("`depends_on` forms a loop through {}", text::list(ids, "and")))),
        None => Ok(()),
    }
}

/// The ids of some tasks that wait for each other.
pub(super) fn dependency_loop<'a>(tasks: impl Iterator<Item = &'a Value>) -> Option<Vec<&'a str>> {
    let graph: DiGraphMap<&str, ()> =
        tasks.flat_map(|task| dependencies(task).map(|other| (id(task), other))).collect();
    let mut ids = kosaraju_scc(&graph).into_iter().find(|ids| ids.len() > 1 || graph.contains_edge(ids[0], ids[0]))?;
    ids.sort_unstable();
    Some(ids)
}

/// A directive's rule, whatever its case, spacing and full stop.
pub(super) fn rule(directive: &Value) -> String {
    let rule = directive["rule"].as_str().unwrap_or_default().to_lowercase();
    rule.trim_end().trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ")
}

fn repeated(items: &[Value], key: impl Fn(&Value) -> String) -> Option<&Value> {
    let mut seen = HashSet::new();
    items.iter().find(|item| !seen.insert(key(item)))
}

fn check_log(text: &str, before: &str) -> Result<(), String> {
    let mut now = lines(text);
    for (number, old) in lines(before) {
        let same = |(_, new): (usize, &str)| new == old || parse_line(number, new) == parse_line(number, old);
        match now.next() {
            Some(line) if same(line) => {}
            _ => return Err(format!("line {number} was changed or removed, but the log only grows: append to it")),
        }
    }
    now.try_for_each(|(number, line)| {
        conforms(LOG, &parse_line(number, line)?).map_err(|why| format!("line {number}: {why}"))
    })
}

fn conforms(file: &str, value: &Value) -> Result<(), String> {
    static VALIDATORS: [OnceLock<Validator>; KNOWLEDGE_FILES.len()] = [const { OnceLock::new() }; _];
    let file = if TASKS.contains(&file) { TASKS[0] } else { file };
    let Some(index) = KNOWLEDGE_FILES.iter().position(|known| *known == file) else { return Ok(()) };
    let compile = || jsonschema::validator_for(&schema::knowledge(file)).expect("the schemas are our own");
    VALIDATORS[index].get_or_init(compile).validate(value).map_err(|error| {
        let why = error.masked_with(text::clip(&error.instance().to_string(), 80)).to_string();
        match error.instance_path().to_string() {
            place if place.is_empty() => why,
            place => format!("at {place}: {why}"),
        }
    })
}

fn decode(bytes: &[u8]) -> Result<&str, String> {
    Ok(str::from_utf8(bytes).map_err(|error| error.to_string())?.trim_start_matches('\u{feff}'))
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
}

fn parse_line(number: usize, line: &str) -> Result<Value, String> {
    serde_json::from_str(line).map_err(|error| error.to_string().replace("at line 1 ", &format!("at line {number} ")))
}
