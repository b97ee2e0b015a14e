//! `each = "task"`: workers, their merge queue, and what holds across them.

use super::*;

/// Plans `tasks`, written as "A B:A" for B depending on A, then builds them with the phase's other `keys`.
pub(super) fn batch(tasks: &str, keys: &str, agent: &str) -> Scratch {
    let task = |word: &str| {
        let mut ids = word.split(':');
        let id = ids.next().unwrap();
        serde_json::json!({ "id": id, "title": format!("Task {id}"), "depends_on": ids.collect::<Vec<_>>() })
    };
    let pipeline = format!(
        "[phases.plan]\nrun = 'cp ../backlog.json .knowledge/work/; echo base > shared'\nnext = \"build\"\n\
         [phases.build]\neach = \"task\"\nnext = \"done\"\n{keys}"
    );
    let scratch = setup(&pipeline, agent);
    scratch.write(
        "backlog.json",
        serde_json::json!({ "tasks": tasks.split(' ').map(task).collect::<Vec<_>>() }).to_string(),
    );
    scratch
}

const ROLE: &str = "role = \"worker\"\n";

fn ids(scratch: &Scratch, file: &str) -> Vec<String> {
    let tasks: Value = serde_json::from_str(&scratch.committed(&format!(".knowledge/work/{file}.json"))).unwrap();
    let mut ids: Vec<String> =
        tasks["tasks"].as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

/// Returns once both tasks have begun.
const MEET: &str =
    r#"touch "$OUT/began-$PIPE_TASK"; until [ -e "$OUT/began-A" -a -e "$OUT/began-B" ]; do sleep 0.02; done"#;

#[test]
fn tasks_run_side_by_side_as_their_dependencies_allow() {
    let agent = format!(
        r#"{MEET}; ls *.txt > "$OUT/saw-$PIPE_TASK"; touch $PIPE_TASK.txt
        echo '{{"decision":"'$PIPE_TASK'","reason":"r"}}' >> .knowledge/decisions/log.jsonl; result ok"#
    );
    let scratch = batch("A B C:A:B", ROLE, &agent);
    let finish = scratch.run(&["--jobs", "2"]).exits(0).finish();
    assert_eq!((&finish["cycles"], &finish["open_tasks"]), (&3.into(), &0.into()));
    assert_eq!(scratch.read("saw-C"), "A.txt\nB.txt\n");
    assert_eq!(ids(&scratch, "completed"), ["A", "B", "C"]);
    assert_eq!(scratch.committed(".knowledge/decisions/log.jsonl").lines().count(), 3);
    assert_eq!(scratch.git("app", &["status", "--porcelain"]), "");
}

#[test]
fn a_conflict_goes_back_with_both_sides() {
    let agent = format!(
        r#"{MEET}; grep -q '<<<<<<<' shared && echo both > shared || echo "from $PIPE_TASK" > shared; result ok"#
    );
    let scratch = batch("A B", ROLE, &agent);
    assert_eq!(scratch.run(&["--jobs", "2"]).exits(0).finish()["cycles"], 3);
    let prompt = scratch.read("prompt-3");
    assert!(prompt.contains("from A") && prompt.contains("from B"), "{prompt}");
    assert_eq!(scratch.committed("shared"), "both");
}

#[test]
fn work_that_fails_only_when_merged_goes_back() {
    let keys = format!("{ROLE}checks = [\"test\"]\n[checks]\ntest = '! test -e A -a -e B || test -e peace'");
    let scratch = batch("A B", &keys, &format!("{MEET}; [ -e A -a -e B ] && touch peace; touch $PIPE_TASK; result ok"));
    assert_eq!(scratch.run(&["--jobs", "2"]).exits(0).finish()["cycles"], 3);
    assert!(scratch.read("prompt-3").contains("the merged code fails"));
    let landed = scratch.ask(&["logs", "--json"]).events("task_finished");
    for commit in landed.iter().map(|event| event["commit"].as_str().unwrap()) {
        let files = scratch.git("app", &["ls-tree", "--name-only", commit]);
        assert!(!files.contains("A\nB") || files.contains("peace"));
    }
}

#[test]
fn a_failed_task_holds_back_only_its_dependants() {
    let scratch = batch(
        "A B:A C",
        ROLE,
        r#"echo work > $PIPE_TASK; [ $PIPE_TASK = A -a ! -e "$OUT/mended" ] && exit 1; result ok"#,
    );
    let ran = scratch.run(&[]).exits(1).says("task A failed").says("task B depends");
    assert_eq!(
        (ids(&scratch, "completed"), ids(&scratch, "backlog").len(), &ran.finish()["open_tasks"]),
        (vec!["C".to_owned()], 2, &2.into())
    );
    assert_ne!(scratch.git("app", &["log", "--all", "--oneline", "--", "A"]), "");
    scratch.write("mended", "").ask(&["resume"]).exits(0);
    assert_eq!(ids(&scratch, "completed"), ["A", "B", "C"]);
}

#[test]
fn workers_share_the_cycle_limit() {
    let scratch = batch("A B C D E", ROLE, "touch $PIPE_TASK; result ok");
    scratch.run(&["--jobs", "4", "-n", "3"]).exits(3);
    assert_eq!((scratch.calls().len(), ids(&scratch, "completed").len()), (3, 3));
    scratch.ask(&["resume", "-n", "5"]).exits(0);
    assert_eq!((scratch.calls().len(), ids(&scratch, "completed").len()), (5, 5));
    scratch.ask(&["rewind", "2"]).exits(2).says("inside a batch");
    scratch.ask(&["rewind", "5"]).exits(0);
}

#[test]
fn stop_and_kill_keep_every_workers_partial_work() {
    for kill in [false, true] {
        let scratch = batch("A B", ROLE, &format!("echo call >> $PIPE_TASK; {MEET}; hold; result ok"));
        let mut engine = scratch.hold(&["--jobs", "2"]);
        if kill {
            engine.kill().unwrap()
        } else {
            drop(scratch.ask(&["stop"]).exits(0))
        }
        ended(engine);
        scratch.release();
        assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).finish()["cycles"], 2);
        assert_eq!([scratch.committed("A"), scratch.committed("B")], ["call\ncall", "call\ncall"]);
    }
}

#[test]
fn a_clone_begins_again_the_tasks_whose_trees_it_lacks() {
    let scratch = batch(
        "A",
        "pipeline = \"task.toml\"",
        "[ $PIPE_ROLE = worker ] && echo work > A; [ $PIPE_ROLE = judge ] && hold; result ok",
    );
    let task = "name = 'task'\nstart = 'a'\nphases.a = { role = 'worker', next = 'b' }\nphases.b = { role = 'judge', next = 'c' }\nphases.c.end = 'success'";
    let engine = scratch.write("task.toml", task).hold(&[]);
    scratch.ask(&["stop"]).exits(0);
    ended(engine).exits(130);
    std::fs::rename(scratch.path("app"), scratch.path("origin")).unwrap();
    scratch.git("", &["clone", "-q", "--no-local", "origin", "app"]);
    scratch.release();
    scratch.ask(&["resume", "--sandbox", "local"]).exits(0);
    assert_eq!(scratch.committed("A"), "work");
}

#[test]
fn starting_anew_keeps_a_killed_workers_files() {
    let scratch = batch("A", ROLE, "[ $CALL = 1 ] && { echo paid > draft; hold; }; result ok");
    let mut engine = scratch.hold(&[]);
    engine.kill().unwrap();
    ended(engine);
    scratch.run(&["--fresh"]).exits(0).says("is kept on the branch");
    assert_ne!(scratch.git("app", &["log", "--branches", "--oneline", "--", "draft"]), "");
}
