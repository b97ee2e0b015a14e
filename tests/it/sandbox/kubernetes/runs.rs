//! Whole runs in pods, through the binary.

use rustix::process::Signal;

use super::super::engine::{ended, project, signal_group, start, under_way};
use super::*;
use crate::support::model::{ANTHROPIC_KEY, Model, Reply};

fn in_cluster(work: &str, image: &str) -> Scratch {
    let mut scratch = project(work).with_env("PIPE_IMAGE", image);
    scratch.env.extend(variables(&scratch));
    scratch
}

fn command(scratch: &Scratch, more: &[&str]) -> std::process::Command {
    scratch.pipe_command(&[&["run", "p.toml", "--sandbox", "kubernetes", "--json"], more].concat())
}

/// Hangs in its first pod, once it has done part of its work. In the next, it finds that part and finishes.
const INTERRUPTED: &str = "[ -e partial ] || { echo $PIPE_RUN $(hostname) >partial; sleep 1000; }; hostname >whole";

fn run_and_pod(scratch: &Scratch) -> (String, String) {
    wait_for("the whole line", || scratch.read("partial").ends_with('\n'));
    scratch.read("partial").trim().split_once(' ').map(|(run, pod)| (run.into(), pod.into())).unwrap()
}

#[test]
#[ignore = "needs the cluster of scripts/test"]
fn parallel_tasks_have_a_pod_each() {
    let scratch = in_cluster("role = 'worker'\neach = 'task'", "pipe-test-claude");
    let tasks = r#"{"tasks": [{"id": "A", "title": "A"}, {"id": "B", "title": "B"}, {"id": "C", "title": "C", "depends_on": ["A", "B"]}]}"#;
    scratch.write(".knowledge/work/backlog.json", tasks);
    commit(&scratch);
    let agent = "[ $PIPE_TASK != C ] || { ls *.pod && git ls-files '*.pod'; } >seen; hostname >$PIPE_TASK.pod";
    let finish = ended(start(command(&scratch, &["--jobs", "2", "--agent-command", agent]))).exits(0).finish();
    assert_eq!((&finish["cycles"], &finish["open_tasks"]), (&3.into(), &0.into()));
    assert!(scratch.read("A.pod").starts_with("pipe-"));
    assert_ne!(scratch.read("A.pod"), scratch.read("B.pod"));
    assert_eq!(scratch.git(".", &["show", "release/dev:seen"]), "A.pod\nB.pod\nA.pod\nB.pod");
}

#[test]
#[ignore = "needs the cluster of scripts/test"]
fn a_pod_deleted_in_mid_step_is_a_passing_fault() {
    let scratch = in_cluster("role = 'worker'", "pipe-test-busybox");
    let engine = under_way(start(command(&scratch, &["--agent-command", INTERRUPTED])), &scratch, "partial");
    let (run, pod) = run_and_pod(&scratch);
    kubectl(&["delete", "pod", "-n", NAMESPACE, &pod]);
    assert_eq!(ended(engine).exits(0).says("was lost").finish()["cycles"], 1);
    assert_ne!(scratch.git(".", &["show", "release/dev:whole"]), pod);
    wait_until_gone(&run);
}

#[test]
#[ignore = "needs the cluster of scripts/test"]
fn a_killed_engine_leaves_no_pod_and_resumes() {
    let scratch = in_cluster("role = 'worker'\n[services.db]\nimage = 'pipe-test-pause'", "pipe-test-busybox");
    let engine = under_way(start(command(&scratch, &["--agent-command", INTERRUPTED])), &scratch, "partial");
    let (run, pod) = run_and_pod(&scratch);
    assert!(named("pods", &run).iter().any(|found| found["metadata"]["name"] == pod));
    signal_group(&engine, Signal::KILL);
    ended(engine);
    wait_until_gone(&run);
    assert_eq!(scratch.pipe(&["resume", "--json"]).exits(0).finish()["cycles"], 1);
    assert_ne!(scratch.git(".", &["show", "release/dev:whole"]), pod);
}

#[test]
#[ignore = "needs the cluster of scripts/test"]
fn the_real_claude_code_works_through_the_gateway_and_holds_no_key() {
    let model = Model::script([Reply::bash("hostname >made; env | tr a-z A-Z"), Reply::text("Made.")]);
    let scratch = model.keyed(in_cluster("role = 'worker'", "pipe-test-claude"));
    assert!(ended(start(command(&scratch, &[]))).exits(0).finish()["cost_usd"].as_f64().unwrap() > 0.0);
    assert!(scratch.git(".", &["show", "release/dev:made"]).starts_with("pipe-"));
    let last = model.requests().pop().unwrap();
    assert_eq!(last.header("x-api-key"), ANTHROPIC_KEY);
    let variables = last.tool_results().concat();
    assert!(variables.contains("PIPE_PHASE=WORK") && !variables.contains(&ANTHROPIC_KEY.to_uppercase()), "{variables}");
}
