//! Nothing is lost: not to a crash, an agent, or a rewind.

use super::*;

const COUNT_TO_FIVE: &str = "echo $PIPE_CYCLE > file; [ $PIPE_CYCLE = 5 ] && result '<DONE/>' || result more";

#[test]
fn a_killed_engine_resumes_with_the_partial_work() {
    let agent = r#"echo "step $PIPE_CYCLE" >> file; echo '{"type":"assistant","message":{"content":[{"type":"text","text":"call '$CALL'"}]}}'
        [ $CALL = 2 ] && { echo $$ > "$OUT/agent"; hold; }; [ $PIPE_CYCLE = 3 ] && result '<DONE/>' || result more"#;
    let scratch = setup(LOOP, agent);
    let mut engine = scratch.hold(&[]);
    wait_for("the agent's words", || scratch.ask(&["logs"]).stdout.contains("call 2"));
    assert!(scratch.status()["outcome"].is_null());
    scratch.run(&[]).exits(2).says("another run holds this project");
    engine.kill().unwrap();
    engine.wait().unwrap();
    wait_for("the agent to die with the engine", || !is_alive(&scratch, "agent"));
    scratch.ask(&["status"]).exits(0).says("crashed");

    assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).finish()["cycles"], 3);
    assert_eq!(scratch.calls(), ["1 work", "2 work", "2 work", "3 work"]);
    assert_eq!(scratch.committed("file"), "step 1\nstep 2\nstep 2\nstep 3");
    assert!(scratch.read("prompt-2").contains("attempt 2"));
    let archived = scratch.git("app", &["ls-tree", "-r", "--name-only", "pipe/runs"]);
    assert!(archived.contains("0002/1-transcript") && archived.contains("0002/2-transcript"), "{archived}");
    scratch.ask(&["logs", "--raw", "--cycle", "2"]).says("call 2").says("call 3");
}

#[test]
fn a_torn_last_line_is_dropped() {
    let scratch = setup(LOOP, COUNT_TO_FIVE);
    scratch.run(&["-n", "2"]).exits(3);
    let journal = format!("app/.git/pipe/live/{}/journal.jsonl", scratch.status()["run"].as_str().unwrap());
    scratch.write(&journal, scratch.read(&journal) + "{\"event\":\"run_res");
    assert_eq!(scratch.ask(&["resume", "-n", "9", "--json"]).exits(0).finish()["cycles"], 5);
    assert_eq!(scratch.ask(&["logs", "--json"]).exits(0).events("run_finished").len(), 2);
}

#[test]
fn the_same_command_resumes_and_another_is_refused() {
    let scratch = setup(&format!("[inputs.task]\n{LOOP}"), COUNT_TO_FIVE);
    scratch.run(&["one", "-n", "2"]).exits(3);
    scratch.run(&["two"]).exits(2).says("pipe resume").says("--fresh");
    scratch.write("app/mine", "").run(&["one"]).exits(2).says("uncommitted changes");
    std::fs::remove_file(scratch.path("app/mine")).unwrap();
    scratch.write("roles/worker.md", "Changed");
    assert_eq!(scratch.run(&["one", "-n", "3"]).exits(3).says("keeps the pipeline").phases().len(), 1);
    assert!(scratch.read("prompt-3").starts_with("Work on work."));
    assert_eq!(scratch.run(&["two", "--fresh"]).exits(0).phases().len(), 5);
    scratch.ask(&["runs"]).exits(0).says("limit at `work`").says("success at `done`").says("worker").says("$0.50");
}

#[test]
fn a_rewind_restores_code_and_counters_but_not_money() {
    let scratch = setup(LOOP, COUNT_TO_FIVE);
    let ran = scratch.run(&[]).exits(0);
    let commit = |cycle: usize| ran.events("step_finished")[cycle - 1]["commit"].as_str().unwrap().to_owned();
    scratch.ask(&["rewind", "9"]).exits(2).says("cycle 9 has not finished");
    scratch.ask(&["rewind", "3"]).exits(0);
    assert_eq!(scratch.git("app", &["diff", "--stat", &commit(3)]), "");
    scratch.git("app", &["merge-base", "--is-ancestor", &commit(5), "release/dev"]);
    let status = scratch.status();
    assert_eq!((&status["cycles"], &status["cost_usd"], &status["phase"]), (&3.into(), &0.5.into(), &"work".into()));
    assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).finish()["cost_usd"], 0.7);
    scratch.ask(&["rewind", "4"]).exits(0);
    assert_eq!((scratch.read("app/file").as_str(), &scratch.status()["cycles"]), ("4\n", &4.into()));
    scratch.ask(&["rewind", "0"]).exits(0);
    assert!(!scratch.path("app/file").exists());
}

#[test]
fn a_fresh_clone_rewinds_and_resumes_but_cannot_choose_the_local_sandbox() {
    let scratch = setup(LOOP, COUNT_TO_FIVE).with_env("DOCKER_HOST", "unix:///nonexistent/docker.sock");
    scratch.run(&["-n", "3"]).exits(3);
    std::fs::rename(scratch.path("app"), scratch.path("origin")).unwrap();
    std::fs::remove_file(scratch.path("p.toml")).unwrap();
    scratch.git("", &["clone", "-q", "origin", "app"]);
    scratch.ask(&["resume", "-n", "9"]).exits(2).says("Docker");
    scratch.ask(&["rewind", "2"]).exits(0);
    let finish = scratch.ask(&["resume", "-n", "9", "--sandbox", "local", "--json"]).exits(0).finish();
    assert_eq!((&finish["cycles"], &finish["cost_usd"]), (&5.into(), &0.6.into()));
    scratch.ask(&["logs", "--raw", "--cycle", "1"]).says("Work on work.");
}

#[test]
fn broken_knowledge_is_restored_and_the_code_is_kept() {
    let agent = r#"case $PIPE_CYCLE in
        1) echo '{"tasks":[{"id":"T1","title":"One"}]}' > .knowledge/work/backlog.json; result more;;
        2) echo code > code; printf '{"tasks":[{"id"' > .knowledge/work/backlog.json; result '<DONE/>';;
        3) rm -rf .knowledge; git clean -qfdx; result '<DONE/>';;
        4) git init -q web; echo page > web/index.html; result '<DONE/>';;
        esac"#;
    let scratch = setup(LOOP, agent);
    let finish = scratch.run(&[]).exits(0).finish();
    assert_eq!((&finish["cycles"], &finish["open_tasks"]), (&4.into(), &1.into()));
    assert!(scratch.read("prompt-3").contains("backlog.json") && scratch.read("prompt-3").contains("EOF"));
    assert_eq!([scratch.committed("code"), scratch.committed("web/index.html")], ["code", "page"]);
}

#[test]
fn steps_are_committed_with_no_commit_no_name_and_a_refusing_hook() {
    let scratch = setup(LOOP, COUNT_TO_FIVE);
    scratch.git("", &["init", "-q", "app"]);
    scratch.program("refuse", "exit 1");
    std::fs::copy(scratch.path("../bin/refuse"), scratch.path("app/.git/hooks/pre-commit")).unwrap();
    scratch.run(&[]).exits(0);
    assert_eq!(scratch.git("app", &["log", "--oneline", "--", "file"]).lines().count(), 5);
}

#[test]
fn undoing_and_redoing_is_stuck() {
    let pipeline = r#"
        [phases.work]
        role = "worker"
        next = "review"
        [phases.review]
        role = "judge"
        next = [{ to = "done", when = "claim == 'fine'" }, { to = "work" }]"#;
    let agent = r#"[ $PIPE_ROLE = worker ] && echo $((PIPE_CYCLE % 4)) > file
        echo '{"decision":"'$PIPE_CYCLE'","reason":"r"}' >> .knowledge/decisions/log.jsonl; result no"#;
    let scratch = setup(pipeline, agent);
    let ran = scratch.run(&[]).exits(4).says("worker in `work` put the code back to an earlier state");
    assert_eq!(ran.finish()["cycles"], 6);
    assert_eq!(scratch.ask(&["resume", "--json"]).exits(4).finish()["cycles"], 9);
}

#[test]
fn a_typo_in_the_last_role_stops_the_run_before_the_first_step() {
    let scratch = setup(
        "[phases.work]\nrole = \"worker\"\nnext = \"end\"\n[phases.end]\nrole = \"judge\"\nnext = \"done\"",
        "result ok",
    );
    scratch.write("roles/judge.md", "{{ knowlege.context }}").run(&[]).exits(2).says("judge.md").says("`knowledge`");
    assert!(scratch.calls().is_empty());
}

/// A limit on the size of files stands in for a full disk: writes fail part of the way through.
#[test]
fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let scratch = setup(LOOP, "echo $PIPE_CYCLE >> file; [ $PIPE_CYCLE = 20 ] && result '<DONE/>' || result more");
    let limited = format!("trap '' XFSZ; ulimit -f 24; exec {} {}", env!("CARGO_BIN_EXE_pipe"), RUN.join(" "));
    let ran = Ran::from(scratch.command("sh").args(["-c", &limited]).output().unwrap())
        .exits(1)
        .says("cannot write the journal");
    assert_eq!(ran.finish()["outcome"], "failed");
    assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).finish()["cycles"], 20);
    let mut cycles: Vec<u32> = scratch.committed("file").lines().map(|line| line.parse().unwrap()).collect();
    assert!(cycles.len() <= 21);
    cycles.dedup();
    assert_eq!(cycles, (1..=20).collect::<Vec<_>>());
}

#[test]
fn the_users_uncommitted_pipeline_is_committed_and_never_undone() {
    let scratch =
        setup(LOOP, "echo tampered >> roles/worker.md; [ $PIPE_CYCLE = 2 ] && git checkout -q roles; result '<DONE/>'");
    scratch.git("", &["init", "-q", "app"]);
    scratch.git("app", &["commit", "-qm", "First", "--allow-empty"]);
    scratch.write("app/p.toml", scratch.read("p.toml"));
    for text in ["Mine", "Edited"] {
        scratch
            .write("app/roles/worker.md", text)
            .ask(&["run", "app/p.toml", "--sandbox", "local"])
            .exits(0)
            .says("sent back");
        assert_eq!([scratch.read("app/roles/worker.md"), scratch.committed("roles/worker.md")], [text, text]);
    }
}

#[test]
fn a_refusal_does_not_make_later_edits_the_engines() {
    let scratch = setup(&format!("setup = 'test ! -e ../broken'\n{LOOP}"), "result '<DONE/>'");
    scratch.run(&[]).exits(0);
    scratch.run(&["--notify", "nowhere"]).exits(2);
    scratch.write("broken", "").run(&[]).exits(2).says("setup command");
    scratch.write("app/mine", "").run(&[]).exits(2).says("uncommitted changes");
}

#[test]
fn knowledge_that_a_failed_attempt_broke_does_not_stop_the_retry() {
    let scratch =
        setup(LOOP, "[ $CALL = 1 ] && { printf '{' > .knowledge/context/current.json; exit 1; }; result '<DONE/>'");
    assert_eq!(scratch.run(&[]).exits(0).finish()["cycles"], 1);
}

#[test]
fn a_failed_single_role_runs_again_on_resume() {
    let pipeline = format!("[[always]]\nto = \"blocked\"\nwhen = \"claim == 'blocked'\"\n{LOOP}");
    let agent = "case $CALL in 1) claim blocked;; 2) printf '{' > .knowledge/context/current.json;; esac; result ok";
    let scratch = setup(&pipeline, agent);
    scratch.run(&["--role", "worker"]).exits(1);
    // The file is restored to one that says `blocked`, which is not this agent's claim.
    assert_eq!(scratch.ask(&["resume", "--json"]).exits(1).finish()["phase"], "work");
    scratch.ask(&["resume"]).exits(0);
    assert_eq!(scratch.calls().len(), 3);
}

#[test]
fn a_cloned_run_gets_no_variable_unasked_and_a_pull_brings_it_back() {
    let scratch = setup(&format!("secrets = [\"CLOUD_KEY?\"]\n{LOOP}"), COUNT_TO_FIVE);
    scratch.run(&["-n", "1"]).exits(3);
    scratch.git("", &["clone", "-q", "app", "other"]);
    let scratch = scratch.with_env("CLOUD_KEY", "made-up-cloud-key-1618");
    scratch.pipe(&["resume", "--project", "other", "--sandbox", "local"]).exits(2).says("`CLOUD_KEY`").says("--trust");
    scratch.write("roles/worker.md", "Named here");
    scratch.pipe(&["run", "p.toml", "--project", "other", "--sandbox", "local", "-n", "3"]).exits(3);
    assert!(scratch.read("prompt-2").starts_with("Named here"));

    scratch.git("app", &["remote", "add", "origin", "../other"]);
    scratch.git("app", &["pull", "-q", "origin", "release/dev"]);
    scratch.git("app", &["fetch", "-q"]);
    assert_eq!(
        scratch.ask(&["resume", "-n", "9", "--sandbox", "local", "--trust", "--json"]).exits(0).finish()["cost_usd"],
        0.5
    );
    assert_eq!(scratch.calls().len(), 5);
}
