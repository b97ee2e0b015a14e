//! Kills the engine at every boundary between a journal write and an effect.

use super::*;

/// A retry, a failed check, broken knowledge, a review, a command and a promotion.
const PIPELINE: &str = r#"
    [checks]
    test = "test -e fixed"
    [phases.work]
    role = "worker"
    checks = ["test"]
    next = "review"
    [phases.review]
    role = "judge"
    next = [{ to = "pack", when = "claim == 'fine'" }, { to = "blocked" }]
    [phases.pack]
    run = "echo packed > pack; echo size=3 >> $PIPE_OUTPUT"
    next = [{ to = "stage", when = "outputs.size == 3" }, { to = "blocked" }]
    [phases.stage]
    action = "promote"
    next = "done""#;

const AGENT: &str = r#"case $PIPE_CYCLE in
    1) [ $CALL = 1 ] && exit 1; echo one > file;;
    2) touch fixed; printf '{"tasks' > .knowledge/work/backlog.json;;
    3) echo '{"tasks":[{"id":"T1","title":"Later"}]}' > .knowledge/work/backlog.json;;
    4) claim fine;;
    esac; result ok 0.25"#;

/// The tree, knowledge included, and the counters.
fn ending(scratch: &Scratch) -> (String, [Value; 4]) {
    let status = scratch.status();
    assert_eq!(scratch.git("app", &["status", "--porcelain"]), "");
    let tree = scratch.git("app", &["ls-tree", "-r", "release/dev"]);
    (tree, ["outcome", "cycles", "open_tasks", "cost_usd"].map(|key| status[key].clone()))
}

/// Returns how many boundaries there were.
fn crash_everywhere(setup: impl Fn() -> Scratch) -> u32 {
    let unbroken = setup();
    unbroken.run(&[]).exits(0);
    let expected = ending(&unbroken);
    for boundary in 1.. {
        let scratch = setup();
        let crashed =
            Ran::from(scratch.pipe_command(&RUN).env("PIPE_CRASH_AT", boundary.to_string()).output().unwrap());
        if crashed.code.is_some() {
            crashed.exits(0);
            return boundary - 1;
        }
        // Before its first record a run does not exist, and the same command begins it.
        let resumed = if boundary == 1 { scratch.run(&[]) } else { scratch.ask(&["resume"]) };
        assert_eq!(resumed.code, Some(0), "after boundary {boundary}:\n{}{}", crashed.all(), resumed.all());
        assert_eq!(ending(&scratch), expected, "after boundary {boundary}:\n{}", scratch.ask(&["logs"]).all());
        let archived = scratch.git("app", &["grep", "-c", "run_finished", "pipe/runs"]);
        assert!(archived.ends_with(":1"), "after boundary {boundary}: {archived}");
        // Only an attempt that was never reported may run again.
        let again = scratch.calls().len() - unbroken.calls().len();
        assert!(again <= usize::from(boundary % 2 == 1), "after boundary {boundary}: {:?}", scratch.calls());
    }
    unreachable!()
}

#[test]
fn every_resumed_run_ends_as_an_unbroken_one() {
    assert!(crash_everywhere(|| setup(PIPELINE, AGENT)) > 70);
}

#[test]
fn every_resumed_batch_ends_as_an_unbroken_one() {
    let keys = "role = \"worker\"\nchecks = [\"test\"]\n[checks]\ntest = 'test -e A'";
    assert!(crash_everywhere(|| super::tasks::batch("A B:A", keys, "touch $PIPE_TASK; result ok")) > 50);
}
