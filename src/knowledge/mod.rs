//! `.knowledge/`, the project's memory, which agents and the engine both write.

pub(crate) mod disk;
pub(crate) mod merge;
pub(crate) mod validate;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::disk::{Disk, absent_is_none};
use crate::event::Task;
use crate::pipeline::Directive;

pub const FOLDER: &str = ".knowledge";
pub const MAX_FILE_BYTES: u64 = 8 << 20;

pub(crate) const CURRENT: &str = "context/current.json";
pub(crate) const LOG: &str = "decisions/log.jsonl";
pub(crate) const METRICS: &str = "metrics/latest.json";
pub(crate) const DIRECTIVES: &str = "directives.json";
/// In the order through which a task moves.
pub(crate) const TASKS: [&str; 3] = ["work/backlog.json", "work/in-progress.json", "work/completed.json"];

/// The files that every project has, as they begin.
pub(crate) const REQUIRED: [(&str, &str); 8] = [
    ("context/project.json", "{\n  \"name\": \"\",\n  \"description\": \"\"\n}\n"),
    ("context/objectives.json", "{\n  \"objectives\": []\n}\n"),
    (CURRENT, "{\n  \"phase\": \"\"\n}\n"),
    (TASKS[0], NO_TASKS),
    (TASKS[1], NO_TASKS),
    (TASKS[2], NO_TASKS),
    (LOG, ""),
    (METRICS, "{}\n"),
];
const NO_TASKS: &str = "{\n  \"tasks\": []\n}\n";

/// A file's bytes, and what they parse to.
type Parsed = (Vec<u8>, Arc<Value>);

/// Files are named by their path under `.knowledge/`. Every call reads the disk; only parsing is remembered.
#[derive(Clone)]
pub struct Knowledge {
    disk: Disk,
    parsed: Arc<Mutex<HashMap<String, Parsed>>>,
}

impl Knowledge {
    /// The knowledge of the project in `root`, which need not exist yet.
    pub fn open(root: &Path) -> Result<Self> {
        Ok(Self { disk: Disk::open(root)?, parsed: Arc::default() })
    }

    /// Creates the files that are missing.
    pub fn ensure(&self) -> Result<()> {
        for (file, blank) in REQUIRED {
            if matches!(self.bytes(file), Ok(None)) {
                self.disk.write(&path(file), false, blank.as_bytes())?;
            }
        }
        Ok(())
    }

    /// Every JSON file, as templates see them: `work/in-progress.json` is `work.in_progress`.
    pub fn load(&self) -> Result<Value> {
        let mut files = self.files()?;
        // The required files come last, so that no other can take their place.
        files.retain(|file| !REQUIRED.iter().any(|(required, _)| required == file));
        let mut all = Value::Null;
        for file in files.iter().map(String::as_str).chain(REQUIRED.map(|(file, _)| file)) {
            let name = crate::schema::knowledge_name(file);
            *name.split('.').fold(&mut all, |value, key| &mut as_object(value)[key]) = (*self.get(file)?).clone();
        }
        Ok(all)
    }

    pub fn phase(&self) -> Result<Option<String>> {
        self.current("phase")
    }

    pub fn pipeline(&self) -> Result<Option<String>> {
        self.current("pipeline")
    }

    pub fn set_phase(&self, phase: &str, pipeline: &str) -> Result<()> {
        self.set(CURRENT, json!({ "phase": phase, "pipeline": pipeline }))
    }

    /// Sets the fields of this object, and keeps the others.
    pub fn set_metrics(&self, metrics: Value) -> Result<()> {
        self.set(METRICS, metrics)
    }

    /// The most urgent first, and among equals those in progress. `depends_on` names open tasks only.
    pub fn open_tasks(&self) -> Result<Vec<Task>> {
        let files = [self.get(TASKS[1])?, self.get(TASKS[0])?];
        let mut open: Vec<&Value> = files.iter().flat_map(|file| tasks(file)).collect();
        open.sort_by(|one, other| urgency(one).total_cmp(&urgency(other)));
        let ids: HashSet<&str> = open.iter().map(|task| id(task)).collect();
        let task = |task: &&Value| Task {
            id: id(task).to_owned(),
            title: task["title"].as_str().unwrap_or_default().to_owned(),
            depends_on: dependencies(task).filter(|other| ids.contains(other)).map(str::to_owned).collect(),
        };
        Ok(open.iter().map(task).collect())
    }

    /// The task as written, or null.
    pub fn task(&self, wanted: &str) -> Result<Value> {
        for file in TASKS {
            if let Some(task) = tasks(&*self.get(file)?).iter().find(|task| id(task) == wanted) {
                return Ok(task.clone());
            }
        }
        Ok(Value::Null)
    }

    pub fn blockers(&self) -> Result<Vec<String>> {
        let text = |blocker: &Value| blocker.as_str().map_or_else(|| blocker.to_string(), str::to_owned);
        Ok(items(&self.get(CURRENT)?["blockers"]).iter().map(text).collect())
    }

    pub fn directives(&self) -> Result<Vec<Directive>> {
        let file = self.get(DIRECTIVES)?;
        let directives = items(&file["directives"]).iter().map(Directive::deserialize);
        directives.collect::<Result<_, _>>().with_context(|| format!("{FOLDER}/{DIRECTIVES} is invalid"))
    }

    /// Moves a task to the end of `completed.json`, unless it is there.
    pub(crate) fn complete(&self, done: &str) -> Result<()> {
        let task = self.task(done)?;
        self.update(TASKS[2], |file| {
            if !task.is_null() && !tasks(file).iter().any(|task| id(task) == done) {
                file["tasks"] = tasks(file).iter().cloned().chain([task]).collect();
            }
        })?;
        let without = |file: &mut Value| {
            file["tasks"] = tasks(file).iter().filter(|task| id(task) != done).cloned().collect();
        };
        TASKS[..2].iter().try_for_each(|file| self.update(file, without))
    }

    /// A missing file counts as a blank one.
    pub(crate) fn get(&self, file: &str) -> Result<Arc<Value>> {
        let invalid = |why: String| anyhow!("{FOLDER}/{file} is invalid: {why}");
        let blank = || REQUIRED.iter().find(|(name, _)| *name == file).map_or("{}", |(_, blank)| blank).into();
        let bytes = self.bytes(file).map_err(invalid)?.unwrap_or_else(blank);
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = parsed.get(file).filter(|(known, _)| *known == bytes) {
            return Ok(value.clone());
        }
        let value = Arc::new(validate::parse(file, &bytes).map_err(invalid)?);
        parsed.insert(file.to_owned(), (bytes, value.clone()));
        Ok(value)
    }

    pub(crate) fn bytes(&self, file: &str) -> Result<Option<Vec<u8>>, String> {
        self.disk.read(&path(file), MAX_FILE_BYTES).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotADirectory => "a folder on its path is a link or a file".to_owned(),
            _ => error.to_string(),
        })
    }

    /// The regular JSON files that are there.
    pub(crate) fn files(&self) -> Result<Vec<String>> {
        let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            let dir = absent_is_none(self.disk.folder(&path(&folder)));
            let Some(dir) = dir.with_context(|| format!("{FOLDER}/{folder} must be a plain folder"))? else { continue };
            for entry in dir.entries()? {
                let entry = entry?;
                let (name, kind) = (entry.file_name(), entry.file_type()?);
                match name.to_str().filter(|name| !name.starts_with('.')) {
                    Some(name) if kind.is_dir() => folders.push(format!("{folder}{name}/")),
                    Some(name) if kind.is_file() && is_data(name) => files.push(format!("{folder}{name}")),
                    _ => {}
                }
            }
        }
        files.sort();
        Ok(files)
    }

    fn current(&self, field: &str) -> Result<Option<String>> {
        Ok(self.get(CURRENT)?[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned))
    }

    fn set(&self, file: &str, fields: Value) -> Result<()> {
        self.update(file, |value| {
            fields.as_object().into_iter().flatten().for_each(|(key, field)| value[key] = field.clone());
        })
    }

    /// Writes only if `edit` changes something, so that a file keeps its author's layout until then.
    fn update(&self, file: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let old = self.get(file)?;
        let mut new = (*old).clone();
        edit(as_object(&mut new));
        if new == *old { Ok(()) } else { self.disk.write(&path(file), false, print(file, &new).as_slice()) }
    }
}

pub(crate) fn path(file: &str) -> PathBuf {
    Path::new(FOLDER).join(file)
}

pub(crate) fn is_data(file: &str) -> bool {
    file.ends_with(".json") || is_lines(file)
}

fn is_lines(file: &str) -> bool {
    file.ends_with(".jsonl")
}

fn print(file: &str, value: &Value) -> Vec<u8> {
    let lines = || items(value).iter().map(|line| format!("{line}\n")).collect();
    if is_lines(file) { lines() } else { format!("{value:#}\n") }.into_bytes()
}

fn as_object(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn tasks(file: &Value) -> &[Value] {
    items(&file["tasks"])
}

pub(crate) fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap_or_default()
}

fn dependencies(task: &Value) -> impl Iterator<Item = &str> {
    items(&task["depends_on"]).iter().filter_map(Value::as_str)
}

/// The lowest is the most urgent, and a task with no priority comes last.
fn urgency(task: &Value) -> f64 {
    let word = task["priority"].as_str().unwrap_or_default().to_lowercase();
    task["priority"].as_f64().unwrap_or_else(|| match word.as_str() {
        "critical" | "urgent" => 0.0,
        "high" => 1.0,
        "medium" | "normal" => 2.0,
        "low" => 3.0,
        other => other.trim_start_matches('p').parse().unwrap_or(f64::INFINITY),
    })
}
