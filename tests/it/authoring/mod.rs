//! Writing pipelines: loading, the static rules, the authoring commands, and the pages that describe them.

mod commands;
mod docs;
mod faults;
mod resolving;
mod schemas;
mod templates;

use std::path::Path;

use pipe::env::Env;
use pipe::load::{self, Loaded, Overrides};

use crate::support::Scratch;

/// A sound pipeline: `top`, then a phase `a` with the keys in `phase`, then the end `done`.
fn pipeline(top: &str, phase: &str) -> String {
    format!("start = \"a\"\n{top}\n[phases.a]\n{phase}\n[phases.done]\nend = \"success\"\n")
}

const RUN: &str = "run = \"true\"\nnext = \"done\"";
const ROLE: &str = "role = \"r\"\nnext = \"done\"";

fn load_with(scratch: &Scratch, file: &str, overrides: &Overrides, env: &Env) -> Loaded {
    load::load(scratch.path(file).to_str().unwrap(), overrides, env).unwrap()
}

fn load(scratch: &Scratch, file: &str) -> Loaded {
    load_with(scratch, file, &Overrides::default(), &Env::default())
}

/// Each diagnostic as "code: message".
fn faults(loaded: &Loaded) -> Vec<String> {
    loaded.diagnostics.iter().map(|fault| format!("{}: {}", fault.code, fault.message)).collect()
}

/// Compares a file of the repository with what it should hold. `PIPE_BLESS=1` writes it instead.
#[track_caller]
fn assert_current(file: &str, wanted: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("PIPE_BLESS").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, wanted).unwrap();
    }
    let found = std::fs::read_to_string(&path).unwrap_or_default();
    let diff = similar::TextDiff::from_lines(found.as_str(), wanted);
    assert!(
        found == wanted,
        "{file} is out of date; if this is right, rerun with PIPE_BLESS=1:\n{}",
        diff.unified_diff()
    );
}
