//! `pipe ui`. Each `.mjs` file here drives real runs and Chromium; the guards are tried from a plain socket.

mod guards;

use std::path::{Path, PathBuf};

use crate::support::{Ran, Scratch};

fn browse(script: &str) {
    let home = || Path::new(&std::env::var("HOME").unwrap()).join(".cache/pipe-test");
    let tools = std::env::var_os("PIPE_TEST_TOOLS").map_or_else(home, PathBuf::from);
    let scratch = Scratch::new();
    let mut node = scratch.command("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/web").join(script));
    node.arg(env!("CARGO_BIN_EXE_pipe")).env("PIPE_TEST_TOOLS", tools);
    Ran::from(node.output().expect("node is missing; run scripts/test")).exits(0);
}

#[test]
fn follows_a_live_run_across_a_lost_connection() {
    browse("live.mjs");
}

#[test]
fn stops_resumes_says_and_answers() {
    browse("controls.mjs");
}

#[test]
fn redraws_checks_and_steps_through_a_pipeline() {
    browse("authoring.mjs");
}

#[test]
fn hostile_text_stays_text_in_the_page_and_the_report() {
    browse("hostile.mjs");
}
