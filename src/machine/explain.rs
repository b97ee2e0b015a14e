//! Puts the machine's reasons into words, for people and for the next agent.

use super::route::Route;
use super::state::{Lane, Level, Step};
use crate::event::{Ending, Rule};
use crate::pipeline::{Edge, Program};

/// Why the route was taken, in a few words.
pub fn route(program: &Program, level: &Level, route: Route) -> String {
    let phase = level.phase(program);
    let condition = |edges: &[Edge], index: usize| match &edges[index].when {
        Some(when) => when.text.clone(),
        None if index > 0 => "otherwise".to_owned(),
        None => String::new(),
    };
    match route.rule {
        Rule::Always(index) => condition(&program[level.pipeline].always, index),
        Rule::Next(index) => condition(&phase.next, index),
        Rule::Cadence => format!("a review is due every {}", phase.review.map_or(0, |review| review.every)),
        Rule::SentBack => level.step.as_ref().map(|step| faults(program, step)).unwrap_or_default(),
        Rule::OnLimit(index) => {
            let spent = format!("its {} cycles are spent", phase.max_cycles.unwrap_or_default());
            phase.on_limit[index]
                .when
                .as_ref()
                .map_or_else(|| spent.clone(), |when| format!("{spent}, and {}", when.text))
        }
    }
}

/// What was wrong with a step, in one line.
pub fn faults(program: &Program, step: &Step) -> String {
    let mut faults: Vec<String> =
        step.failed_checks().map(|(check, _)| format!("check `{}` failed", program[check].name)).collect();
    faults.extend(step.violations.first().map(|first| format!("{} was out of order", first.path)));
    faults.extend((step.report.ending == Ending::OutOfTurns).then(|| "it ran out of turns".to_owned()));
    faults.extend(step.conflicts.as_ref().map(|_| "its merge has conflicts".to_owned()));
    faults.join(", ")
}

/// What was wrong with a step, in full.
pub fn trouble(program: &Program, step: &Step) -> Option<String> {
    const LISTED: usize = 20;
    let mut parts = Vec::new();
    match step.report.ending {
        Ending::Done => {}
        Ending::OutOfTurns => parts.push("It ran out of turns. Its work so far is kept: go on from there.".to_owned()),
        _ => parts.push(format!("It failed: {}", step.report.message.trim_end())),
    }
    if !step.violations.is_empty() {
        let mut lines: Vec<_> =
            step.violations.iter().take(LISTED).map(|one| format!("- {}: {}", one.path, one.reason)).collect();
        lines
            .extend((step.violations.len() > LISTED).then(|| format!("- and {} more", step.violations.len() - LISTED)));
        parts.push(format!(
            "These changes were out of order and have been undone. The rest is kept.\n{}",
            lines.join("\n")
        ));
    }
    parts.extend(check_output(program, step));
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

pub fn merge_trouble(program: &Program, step: &Step) -> String {
    match &step.conflicts {
        Some(conflicts) => format!(
            "The task's work conflicts with work that was merged meanwhile. Edit the files so that they keep \
             what both sides meant, and remove the conflict markers.\n\n{conflicts}"
        ),
        None => format!(
            "The task's work has been merged with the work of other tasks, and the merged code fails.\n\n{}",
            check_output(program, step).collect::<Vec<_>>().join("\n\n")
        ),
    }
}

fn check_output<'a>(program: &'a Program, step: &'a Step) -> impl Iterator<Item = String> + 'a {
    step.failed_checks().map(|(check, output)| {
        let check = &program[check];
        format!("The check `{}` (`{}`) failed:\n\n{}", check.name, check.command, output.trim_end())
    })
}

/// Why a step that no edge handles has failed.
pub fn failure(program: &Program, level: &Level, step: &Step) -> String {
    let (phase, message) = (level.name(program), step.report.message.trim_end());
    match step.report.ending {
        Ending::Fault => format!("`{phase}` failed {} times, and its retries are spent: {message}", step.faults),
        Ending::Done => format!("`{phase}` failed. {}", trouble(program, step).unwrap_or_default()),
        _ => format!("`{phase}` failed: {message}"),
    }
}

/// Why a failure end was reached, as far as the last step said.
pub fn failure_end(program: &Program, lane: &Lane) -> String {
    let reached = format!("`{}` reached `{}`", program[lane.top().pipeline].name, lane.top().name(program));
    match (&lane.feedback, &lane.previous) {
        (Some(feedback), _) => format!("{reached} after `{}`. {}", feedback.phase, feedback.text),
        (None, Some(previous)) if !previous.message.trim().is_empty() => {
            format!("{reached} after `{}`, which said: {}", previous.phase, previous.message.trim())
        }
        _ => reached,
    }
}

pub fn stall(phase: &str, role: &str, changed: bool) -> String {
    let deed = if changed { "put the code back to an earlier state" } else { "changed nothing new" };
    format!("{role} in `{phase}` {deed}")
}

pub fn stuck(lane: &Lane) -> String {
    let mut deeds: Vec<&str> = Vec::new();
    for deed in &lane.stalls {
        if !deeds.contains(&deed.as_str()) {
            deeds.push(deed);
        }
    }
    let trouble = lane.feedback.as_ref().map(|feedback| format!(". {}", feedback.text)).unwrap_or_default();
    format!("{} agent steps in a row made no progress: {}{trouble}", lane.stalls.len(), deeds.join("; "))
}
