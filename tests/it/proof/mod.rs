//! The prover, the pictures, scenarios and the dry run.

mod brute;
mod built_in;
mod graph;
mod prover;
mod random;
mod scenarios;

use pipe::env::Env;
use pipe::load::{self, Overrides};
use pipe::pipeline::Program;

use crate::support::Scratch;

/// The contract's example.
const SMALL: &str = r#"
name = "small"
start = "new"
checks = { test = "npm test" }
always = [{ to = "blocked", when = "claim == 'blocked'" }]
guarantees = [{ from = "building", to = "done", through = "reviewing" }]

[phases.new]
role = "worker"
next = "planned"

[phases.building]
role = "worker"
aliases = ["planned", "needs_fixes"]
checks = ["test"]
max_cycles = 6
review = { every = 3, by = "reviewing" }
next = [{ to = "reviewing", when = "backlog.open == 0" }, { to = "building" }]

[phases.reviewing]
role = "judge"
next = [
  { to = "needs_fixes", when = "claim != 'reviewed'" },
  { to = "done", when = "backlog.open == 0" },
  { to = "building" },
]

[phases.done]
end = "success"

[phases.blocked]
end = "failure"
"#;

/// A folder with `main.toml`, a `worker` that may write anything, and a `judge` that may write only knowledge.
fn folder(main: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("main.toml", main).write("roles/worker.md", "Work.");
    scratch.write("roles/judge.md", "+++\nwrites = [\".knowledge/**\"]\n+++\nJudge.");
    scratch
}

/// Loads `main.toml` without the static rules, which refuse some pipelines that the prover must still get right.
fn program(scratch: &Scratch) -> Program {
    let loaded = load::load(scratch.path("main.toml").to_str().unwrap(), &Overrides::default(), &Env::default());
    let loaded = loaded.unwrap().pinned.load();
    loaded
        .program
        .unwrap_or_else(|| panic!("{}", pipe::diagnostic::render(&loaded.diagnostics, &loaded.sources, false)))
}

fn built_in(name: &str, strategy: Option<&str>) -> Program {
    let overrides = Overrides { strategy: strategy.map(str::to_owned), ..Overrides::default() };
    load::load(name, &overrides, &Env::default()).unwrap().program.unwrap()
}
