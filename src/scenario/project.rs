//! The make-believe project that a scenario's steps work on.

use anyhow::{Result, ensure};

use super::{Given, Step};
use crate::event::{Task, View};

const MAX_TASKS: u32 = 10_000;

#[derive(Clone, Default)]
pub struct Project {
    holds: Given,
    /// How often the code has changed, and how often anything has.
    code: u32,
    edits: u32,
    /// How many ids have been made up for tasks that the scenario only counted.
    invented: u32,
}

impl Project {
    pub fn new(given: Given) -> Self {
        Self { holds: given, ..Self::default() }
    }

    pub fn view(&self) -> View {
        View {
            code: self.code.to_string(),
            state: self.edits.to_string(),
            open_tasks: self.holds.tasks.len() as u32,
            plan_open: self.holds.plan_open,
            knowledge: self.holds.knowledge.clone(),
        }
    }

    pub fn tasks(&self) -> Vec<Task> {
        self.holds
            .tasks
            .iter()
            .map(|id| Task { id: id.clone(), title: format!("task {id}"), ..Task::default() })
            .collect()
    }

    /// `changes_code` is what the step does unless it says otherwise.
    pub fn apply(&mut self, step: &Step, changes_code: bool) -> Result<()> {
        let before = self.holds.clone();
        if let Some(ids) = &step.tasks {
            self.holds.tasks.clone_from(ids);
        }
        if let Some(count) = step.open_tasks {
            ensure!(count <= MAX_TASKS, "`open_tasks` is {count}, and may be at most {MAX_TASKS}");
            self.holds.tasks.truncate(count as usize);
            while self.holds.tasks.len() < count as usize {
                self.invented += 1;
                let id = format!("T{}", self.invented);
                self.holds.tasks.extend((!before.tasks.contains(&id)).then_some(id));
            }
        }
        self.holds.plan_open = step.plan_open.unwrap_or(before.plan_open);
        self.holds.knowledge.extend(step.knowledge.clone());
        self.code += u32::from(step.changed.unwrap_or(changes_code));
        self.edits += u32::from(step.progress.unwrap_or(step.changed != Some(false) || self.holds != before));
        Ok(())
    }

    pub fn complete(&mut self, task: &str) {
        self.holds.tasks.retain(|id| id != task);
        self.edits += 1;
    }
}
