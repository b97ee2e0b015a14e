//! Schedules the tasks of an `each` phase.

use super::decide::Command;
use super::state::State;
use crate::event::Event;

pub fn decide(state: &State) -> Command {
    let Some(batch) = &state.batch else { return Command::Survey };
    let ready = batch.waiting.iter().find(|task| task.depends_on.iter().all(|other| !batch.unmerged.contains(other)));
    if let Some(task) = ready
        && state.workers.len() < state.jobs
        && let Some(slot) = (0..).find(|slot| state.workers.values().all(|lane| lane.slot != *slot))
    {
        return Command::Dispatch {
            task: task.id.clone(),
            event: Event::TaskStarted { title: task.title.clone(), slot },
        };
    }
    if !state.workers.is_empty() {
        return Command::AwaitTasks;
    }
    let failed = batch.failed.iter().map(|(task, reason)| format!("task {task} failed: {reason}"));
    let held = batch.waiting.iter().map(|task| format!("task {} depends on a task that failed", task.id));
    Command::Record(Event::BatchFinished {
        ok: batch.unmerged.is_empty(),
        reason: failed.chain(held).collect::<Vec<_>>().join("\n"),
    })
}
