//! Whole runs through the binary. The project is `app/`, and the pipeline lies beside it.

mod crash;
mod faults;
mod format;
mod language;
mod saas;
mod state;
mod steering;
mod tasks;

use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Ran, Scratch, wait_for};

/// One role that works until it says that it is done.
const LOOP: &str = r#"
[phases.work]
role = "worker"
next = [{ to = "done", when = "said_done" }, { to = "work" }]
"#;

/// Shell functions for an agent: `result TEXT [COST]` ends a fake `claude`, and `hold` waits for `release`.
const PRELUDE: &str = r#"
OUT=$(dirname "$(command -v claude)")/../work
cat > "$OUT/prompt-$PIPE_CYCLE"
echo "$PIPE_CYCLE $PIPE_PHASE $PIPE_TASK" >> "$OUT/calls"
CALL=$(wc -l < "$OUT/calls")
result() { printf '{"type":"result","subtype":"success","is_error":false,"num_turns":1,"result":"%s","total_cost_usd":%s}\n' "$1" "${2:-0.1}"; }
claim() { printf '{"phase":"%s"}' "$1" > .knowledge/context/current.json; }
hold() { touch "$OUT/holding"; until [ -e "$OUT/released" ]; do sleep 0.02; done; }
"#;

/// A pipeline that starts at its first phase and has the ends `done` and `blocked` if it names them, and a fake `claude`.
fn setup(pipeline: &str, agent: &str) -> Scratch {
    let scratch = Scratch::new().with_env("ANTHROPIC_API_KEY", "sk-ant-made-up-5d41402abc4b2a76");
    let start = pipeline.split("[phases.").nth(1).unwrap().split(']').next().unwrap();
    let limits = if pipeline.contains("[limits]") { "" } else { "[limits]\nretry_wait = \"10ms\"\n" };
    let blocked = if pipeline.contains("\"blocked\"") { "[phases.blocked]\nend = \"failure\"\n" } else { "" };
    scratch.write(
        "p.toml",
        format!("name = \"p\"\nstart = \"{start}\"\n{pipeline}\n{limits}{blocked}[phases.done]\nend = \"success\"\n"),
    );
    scratch.write("roles/worker.md", "Work on {{ task.id if task else phase }}.");
    scratch.write("roles/judge.md", "+++\nwrites = [\".knowledge/**\"]\n+++\nJudge since {{ base_commit }}.");
    scratch.program("claude", &format!("{PRELUDE}{agent}"));
    scratch
}

const RUN: [&str; 7] = ["run", "p.toml", "--project", "app", "--sandbox", "local", "--json"];

trait Runs {
    fn run(&self, more: &[&str]) -> Ran;
    /// Starts a run, and returns once its agent holds.
    fn hold(&self, more: &[&str]) -> Child;
    fn release(&self);
    /// Another command on the project.
    fn ask(&self, args: &[&str]) -> Ran;
    fn status(&self) -> Value;
    /// "cycle phase task" for each start of the agent.
    fn calls(&self) -> Vec<String>;
    fn committed(&self, file: &str) -> String;
}

impl Runs for Scratch {
    fn run(&self, more: &[&str]) -> Ran {
        self.pipe(&[&RUN, more].concat())
    }

    fn hold(&self, more: &[&str]) -> Child {
        let child =
            self.pipe_command(&[&RUN, more].concat()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_for("the agent to hold", || self.path("holding").exists());
        child
    }

    fn release(&self) {
        self.write("released", "");
    }

    fn ask(&self, args: &[&str]) -> Ran {
        self.pipe(&[args, &["--project", "app"]].concat())
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.ask(&["status", "--json"]).exits(0).stdout).unwrap()
    }

    fn calls(&self) -> Vec<String> {
        std::fs::read_to_string(self.path("calls"))
            .unwrap_or_default()
            .lines()
            .map(|line| line.trim().to_owned())
            .collect()
    }

    fn committed(&self, file: &str) -> String {
        self.git("app", &["show", &format!("release/dev:{file}")])
    }
}

fn ended(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

/// Whether the process whose id the file holds is still running.
fn is_alive(scratch: &Scratch, pid_file: &str) -> bool {
    let state = scratch.command("ps").args(["-o", "stat=", "-p", scratch.read(pid_file).trim()]).output().unwrap();
    !matches!(state.stdout.trim_ascii().first(), None | Some(b'Z'))
}
