//! The pipelines, roles and strategies that can be named from the current folder.

use super::place::Place;
use super::role::{Fences, fences};

pub struct Item {
    pub name: String,
    pub description: String,
    /// Its file, unless it is built in.
    pub path: Option<String>,
}

/// In the order in which a name is looked up, like the two below.
pub fn pipelines() -> Vec<Item> {
    let folders = [Place::disk(""), Place::disk("pipelines"), Place::built_in("pipelines")];
    let files = folders.iter().flat_map(|folder| folder.files("toml")).filter(is_pipeline);
    files.filter_map(|file| Some(item(file.stem(), &file, &file.read().ok()??))).collect()
}

pub fn roles() -> Vec<Item> {
    let folders = [Place::disk("pipelines/roles"), Place::disk("roles"), Place::built_in("roles")];
    let role = |file: Place| {
        let text = file.read().ok()??;
        let front = if let Fences::Closed { matter, .. } = fences(&text) { &text[matter] } else { "" };
        Some(item(file.stem(), &file, front))
    };
    folders.iter().flat_map(|folder| folder.files("md")).filter_map(role).collect()
}

pub fn strategies() -> Vec<Item> {
    [Place::disk("strategies"), Place::built_in("strategies")].iter().flat_map(strategies_in).collect()
}

pub(super) fn strategies_in(shelf: &Place) -> Vec<Item> {
    let strategy = |folder: Place| {
        let file = folder.join("strategy.toml");
        Some(item(folder.path.file_name()?.to_str()?.to_owned(), &file, &file.read().ok()??))
    };
    shelf.children().into_iter().filter_map(strategy).collect()
}

/// Tells a pipeline, even a faulty one, from other TOML such as `Cargo.toml`.
pub(super) fn is_pipeline(file: &Place) -> bool {
    file.read()
        .ok()
        .flatten()
        .is_some_and(|text| text.lines().any(|line| line.trim_start_matches(['[', ' ']).starts_with("phases")))
}

fn item(name: String, file: &Place, toml: &str) -> Item {
    let table: toml::Table = toml.parse().unwrap_or_default();
    let description = table.get("description").and_then(toml::Value::as_str).unwrap_or_default().to_owned();
    Item { name, description, path: (!file.built_in).then(|| file.name()) }
}
