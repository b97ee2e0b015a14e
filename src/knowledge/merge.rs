//! Merges two lines of knowledge by meaning. It never conflicts, and two valid sides give a valid result.
//!
//! `theirs` is the line that others build on: it keeps its order and its ids. On one field, `ours` wins.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::validate::{dependency_loop, parse, rule};
use super::{DIRECTIVES, TASKS, dependencies, id, is_lines, items, print, tasks};
use crate::schema::MAX_DIRECTIVES;

/// Contents, by path under `.knowledge/`.
pub type Files = BTreeMap<String, Vec<u8>>;

/// While the three task files are merged as one list, this field holds the index of each task's file.
const HOME: &str = "\0home";

/// The merged content of the files that both sides changed. One that does not parse is left to git.
pub fn merge(base: &Files, ours: &Files, theirs: &Files) -> Files {
    let value = |side: &Files, file: &str| side.get(file).map_or(Ok(Value::Null), |bytes| parse(file, bytes)).ok();
    let sides = |file: &str| Some([value(base, file)?, value(ours, file)?, value(theirs, file)?]);
    let changed = |side: &Files, file: &str| side.get(file) != base.get(file);
    let mut merged = BTreeMap::new();
    for file in ours.keys().filter(|file| theirs.contains_key(*file) && changed(ours, file) && changed(theirs, file)) {
        let Some([base, ours, theirs]) = sides(file).filter(|_| !TASKS.contains(&file.as_str())) else { continue };
        let mut value = if is_lines(file) { lines(&base, &ours, &theirs) } else { values(&base, &ours, &theirs) };
        if let Some(directives) =
            value.get_mut("directives").and_then(Value::as_array_mut).filter(|_| file == DIRECTIVES)
        {
            let mut rules = HashSet::new();
            directives.retain(|directive| rules.insert(rule(directive)));
            directives.truncate(MAX_DIRECTIVES);
        }
        merged.insert(file.as_str(), value);
    }
    if [ours, theirs].iter().all(|side| TASKS.iter().any(|file| changed(side, file)))
        && let [Some(backlog), Some(started), Some(completed)] = TASKS.map(sides)
    {
        merged.extend(TASKS.into_iter().zip(task_files([backlog, started, completed])));
    }
    merged.into_iter().map(|(file, value)| (file.to_owned(), print(file, &value))).collect()
}

fn lines(base: &Value, ours: &Value, theirs: &Value) -> Value {
    let new = |side| items(side).get(items(base).len()..).unwrap_or_default();
    items(theirs).iter().chain(new(ours).iter().filter(|line| !new(theirs).contains(line))).cloned().collect()
}

fn values(base: &Value, ours: &Value, theirs: &Value) -> Value {
    let named = |list: &[Value]| list.iter().all(|item| item["id"].is_string());
    match (ours, theirs) {
        _ if ours == base => theirs.clone(),
        _ if theirs == base || theirs == ours => ours.clone(),
        (Value::Object(ours), Value::Object(theirs)) => {
            let keys = theirs.keys().chain(ours.keys().filter(|key| !theirs.contains_key(*key)));
            keys.filter_map(|key| Some((key, either(base.get(key), ours.get(key), theirs.get(key))?))).collect()
        }
        (Value::Array(ours), Value::Array(theirs)) if named(ours) && named(theirs) => {
            by_id(items(base), ours.clone(), theirs).into()
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            let kept = theirs.iter().filter(|item| ours.contains(item) || !items(base).contains(item));
            let added = ours.iter().filter(|item| !theirs.contains(item) && !items(base).contains(item));
            kept.chain(added).cloned().collect()
        }
        _ => ours.clone(),
    }
}

/// What one side removed is gone, unless the other changed it.
fn either(base: Option<&Value>, ours: Option<&Value>, theirs: Option<&Value>) -> Option<Value> {
    match (ours, theirs) {
        (Some(ours), Some(theirs)) => Some(values(base.unwrap_or(&Value::Null), ours, theirs)),
        _ => ours.or(theirs).filter(|left| Some(*left) != base).cloned(),
    }
}

fn index(list: &[Value]) -> HashMap<&str, &Value> {
    list.iter().map(|item| (id(item), item)).collect()
}

fn by_id(base: &[Value], mut ours: Vec<Value>, theirs: &[Value]) -> Vec<Value> {
    let (in_base, in_theirs) = (index(base), index(theirs));
    renumber(&mut ours, &in_base, &in_theirs);
    let in_ours = index(&ours);
    let ids = theirs.iter().map(id).chain(ours.iter().map(id).filter(|id| !in_theirs.contains_key(id)));
    ids.filter_map(|id| either(in_base.get(id).copied(), in_ours.get(id).copied(), in_theirs.get(id).copied()))
        .collect()
}

/// Where both sides gave one id to different new things, ours takes the next free number.
fn renumber(ours: &mut [Value], base: &HashMap<&str, &Value>, theirs: &HashMap<&str, &Value>) {
    let mut taken: HashSet<String> =
        base.keys().chain(theirs.keys()).copied().chain(ours.iter().map(id)).map(str::to_owned).collect();
    let mut renamed = HashMap::new();
    for item in ours.iter_mut() {
        let old = id(item).to_owned();
        if base.contains_key(old.as_str()) || theirs.get(old.as_str()).is_none_or(|other| *other == item) {
            continue;
        }
        let stem = old.trim_end_matches(|c: char| c.is_ascii_digit());
        let (digits, dash) = (old.len() - stem.len(), if stem == old { "-" } else { "" });
        let first = old[stem.len()..].parse::<u32>().map_or(2, u64::from);
        let mut candidates = (first..).map(|number| format!("{stem}{dash}{number:0digits$}"));
        let new = candidates.find(|id| taken.insert(id.clone())).unwrap_or_default();
        item["id"] = new.as_str().into();
        renamed.insert(old, new);
    }
    for other in ours.iter_mut().filter_map(|item| item.get_mut("depends_on")?.as_array_mut()).flatten() {
        if let Some(new) = other.as_str().and_then(|old| renamed.get(old)) {
            *other = new.as_str().into();
        }
    }
}

/// Each file comes as its base, ours and theirs.
fn task_files(files: [[Value; 3]; 3]) -> [Value; 3] {
    let list = |side: usize| -> Vec<Value> {
        let tasks = (0..3).flat_map(|home| tasks(&files[home][side]).iter().map(move |task| (home, task.clone())));
        let housed = |(home, mut task): (usize, Value)| {
            task.as_object_mut()?.insert(HOME.into(), home.into());
            Some(task)
        };
        tasks.filter_map(housed).collect()
    };
    let (base, theirs) = (list(0), list(2));
    let mut all = by_id(&base, list(1), &theirs);
    mend_dependencies(&mut all);
    let (in_base, in_theirs) = (index(&base), index(&theirs));
    let mut homes = [const { Vec::new() }; 3];
    for mut task in all {
        let home = |task: &Value| task[HOME].as_u64().unwrap_or(0) as usize;
        let [was, there] = [&in_base, &in_theirs].map(|side| side.get(id(&task)).map(|task| home(task)));
        // If both sides moved a task, it is where it got furthest.
        let here = home(&task).max(there.filter(|_| there != was).unwrap_or(0));
        task.as_object_mut().map(|task| task.shift_remove(HOME));
        homes[here].push((there != Some(here), task));
    }
    std::array::from_fn(|home| {
        let fields = |file: &Value| {
            let mut fields = if file.is_object() { file.clone() } else { json!({}) };
            fields["tasks"] = Value::Null;
            fields
        };
        let [base, ours, theirs] = files[home].each_ref().map(fields);
        let mut file = values(&base, &ours, &theirs);
        homes[home].sort_by_key(|(arrives, _)| *arrives);
        file["tasks"] = homes[home].drain(..).map(|(_, task)| task).collect();
        file
    })
}

/// One side may have removed a task that the other now depends on, or the two may close a loop between them.
fn mend_dependencies(all: &mut [Value]) {
    let drop_where = |task: &mut Value, unwanted: &dyn Fn(&str) -> bool| {
        if dependencies(task).any(unwanted) {
            task["depends_on"] = dependencies(task).filter(|other| !unwanted(other)).collect();
        }
    };
    let ids: HashSet<String> = all.iter().map(|task| id(task).to_owned()).collect();
    all.iter_mut().for_each(|task| drop_where(task, &|other| !ids.contains(other)));
    while let Some(ring) = dependency_loop(all.iter()) {
        let ring: Vec<String> = ring.into_iter().map(str::to_owned).collect();
        for task in all.iter_mut().filter(|task| id(task) == ring[0]) {
            drop_where(task, &|other| ring.iter().any(|member| member == other));
        }
    }
}
