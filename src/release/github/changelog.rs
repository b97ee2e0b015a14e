//! What a pull request brings, from the tasks in `completed.json`.

use std::path::Path;

use git2::{Repository, Tree};
use serde_json::Value;

use crate::release::http::items;
use crate::text;

const MOST_TASKS: usize = 150;

/// The titles of the tasks that `head` has completed and `base` has not.
pub fn completed(git: &Repository, head: &Tree<'_>, base: &Tree<'_>) -> Vec<String> {
    let read = |tree: &Tree<'_>| -> Option<Value> {
        let entry = tree.get_path(Path::new(".knowledge/work/completed.json")).ok()?;
        let blob = git.find_blob(entry.id()).ok()?;
        text::json(blob.content()).ok()
    };
    let (now, before) = (read(head).unwrap_or_default(), read(base).unwrap_or_default());
    let known: std::collections::HashSet<_> = items(&before["tasks"]).map(|task| &task["id"]).collect();
    let new = items(&now["tasks"]).filter(|task| !known.contains(&task["id"]));
    new.filter_map(|task| task["title"].as_str().map(one_line)).collect()
}

pub fn one_line(title: &str) -> String {
    text::clip(&text::plain(&text::reflow(title)), 200)
}

pub fn markdown(titles: &[String]) -> String {
    if titles.is_empty() {
        return "No tasks were completed since the base branch.".to_owned();
    }
    let mut lines = vec!["## Changes\n".to_owned()];
    lines.extend(titles.iter().take(MOST_TASKS).map(|title| format!("- {}", escape(title))));
    if titles.len() > MOST_TASKS {
        lines.push(format!("- and {} more", titles.len() - MOST_TASKS));
    }
    lines.join("\n")
}

/// An agent wrote the title: it must not format, link, notify a person or close an issue.
fn escape(title: &str) -> String {
    let mut escaped = title.replace('\\', "\\\\");
    for mark in ['`', '*', '_', '[', ']', '<', '>', '&', '~', '|', '$', '#'] {
        escaped = escaped.replace(mark, &format!("\\{mark}"));
    }
    ["@", "#", ":/"].iter().fold(escaped, |text, mark| text.replace(mark, &format!("{mark}\u{200b}")))
}
