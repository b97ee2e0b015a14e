//! What a pipeline's keys do in a real run.

use super::*;

#[test]
fn aliases_cadence_and_overrides() {
    let pipeline = r#"
        [from_env]
        REVIEW_EVERY = "phases.building.review.every"
        [phases.building]
        role = "worker"
        aliases = ["needs_fixes"]
        review = { every = 9, by = "reviewing" }
        max_cycles = 4
        next = "building"
        [phases.reviewing]
        role = "judge"
        next = [{ to = "needs_fixes", when = "claim != 'reviewed'" }, { to = "done" }]"#;
    let agent = "[ $PIPE_ROLE = worker ] && echo $PIPE_CYCLE > file; [ $PIPE_CYCLE = 6 ] && claim reviewed; result ok";
    let scratch = setup(pipeline, agent);
    scratch.write(".env", "\u{feff}OTHER=\"a b\"\rREVIEW_EVERY=2\r\n\r\n");
    let ran = scratch.run(&[]).exits(0);
    assert_eq!(ran.phases(), ["building", "building", "reviewing", "needs_fixes", "building", "reviewing"]);
    let first_review = ran.events("step_finished")[2]["commit"].as_str().unwrap().to_owned();
    assert!(scratch.read("prompt-6").starts_with(&format!("Judge since {first_review}.")));
    assert_eq!(scratch.git("app", &["status", "--porcelain"]), "");
    assert_eq!(scratch.git("app", &["log", "-1", "--format=%s"]), "Cycle 6: judge in reviewing");
}

#[test]
fn outputs_and_inputs_pass_through_a_sub_pipeline() {
    let pipeline = r#"
        [phases.count]
        run = "echo n=7 >> $PIPE_OUTPUT"
        next = [{ to = "inner", when = "outputs.n > 5" }, { to = "blocked" }]
        [phases.inner]
        pipeline = "inner.toml"
        with = { word = "n is {{ outputs.n }}" }
        next = [{ to = "work", when = "not ok" }, { to = "blocked" }]
        [phases.work]
        role = "worker"
        next = "done""#;
    let inner = r#"name = "inner"
        start = "say"
        inputs.word = {}
        phases.say = { run = 'echo "$PIPE_INPUT_WORD/$PIPE_OUTPUT_N"; grep phase .knowledge/context/current.json; exit 3', next = "end" }
        phases.end = { end = "success" }"#;
    let scratch = setup(pipeline, "result ok");
    let ran = scratch.write("inner.toml", inner).run(&[]).exits(0);
    assert_eq!(ran.phases(), ["count", "inner", "say", "work"]);
    assert!(ran.events("step_started")[0]["role"].is_null());
    let prompt = scratch.read("prompt-1");
    assert!(prompt.contains("exited with 3\nn is 7/7") && prompt.contains("\"phase\": \"inner\""), "{prompt}");
}

#[test]
fn a_failed_command_fails_the_run_and_a_resume_runs_it_again() {
    let scratch = setup("[phases.try]\nrun = 'test -e ../mended'\nnext = \"done\"", "");
    assert_eq!(scratch.run(&[]).exits(1).finish()["phase"], "try");
    scratch.write("mended", "").ask(&["resume"]).exits(0);
}

#[test]
fn a_failure_end_shows_the_blockers() {
    let agent = r#"[ $CALL = 2 ] && { result '<DONE/>'; exit; }
        echo '{"phase":"blocked","blockers":["No Stripe account"]}' > .knowledge/context/current.json; result stuck"#;
    let scratch = setup(&format!("[[always]]\nto = \"blocked\"\nwhen = \"claim == 'blocked'\"\n{LOOP}"), agent);
    assert_eq!(scratch.run(&[]).exits(1).says("No Stripe account").finish()["phase"], "blocked");
    assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).phases(), ["work"]);
}

#[test]
fn checks_run_side_by_side_in_order_and_never_twice_on_a_tree() {
    let pipeline = r#"
        [checks]
        a = "touch ../a; until test -e ../b; do sleep 0.02; done; echo a >> ../ran"
        b = "touch ../b; until test -e ../a; do sleep 0.02; done"
        c = { run = "echo c >> ../ran", after = ["a"] }
        [phases.work]
        role = "worker"
        checks = ["c", "a", "b"]
        next = [{ to = "done", when = "said_done" }, { to = "work" }]"#;
    let scratch = setup(
        pipeline,
        "case $PIPE_CYCLE in 1|2) echo 1 > file; result no;; *) echo 2 > file; result '<DONE/>';; esac",
    );
    scratch.run(&[]).exits(0);
    assert_eq!(scratch.read("ran"), "a\nc\na\nc\n");
}

#[test]
fn a_write_outside_the_role_is_undone_and_sent_back() {
    let pipeline = "[phases.review]\nrole = \"judge\"\nnext = \"done\"";
    let agent = r#"[ $PIPE_CYCLE = 1 ] && { echo code > code.js; echo '{"decision":"d","reason":"r"}' >> .knowledge/decisions/log.jsonl; }; result ok"#;
    let scratch = setup(pipeline, agent);
    assert_eq!(scratch.run(&[]).exits(0).phases(), ["review", "review"]);
    assert!(
        scratch.read("prompt-2").contains("code.js")
            && scratch.committed(".knowledge/decisions/log.jsonl").contains("\"d\"")
    );
    assert_eq!(scratch.git("app", &["log", "--all", "--oneline", "--", "code.js"]), "");
}

#[test]
fn single_roles_step_a_project_that_a_full_run_then_finishes() {
    let pipeline = r#"
        [inputs.task]
        [phases.first]
        role = "worker"
        next = "review"
        [phases.review]
        role = "judge"
        next = "last"
        [phases.last]
        role = "worker"
        next = "done""#;
    let scratch = setup(pipeline, "[ $PIPE_ROLE = worker ] && echo $CALL > file; result ok");
    scratch.run(&["x", "--role", "nobody"]).exits(2).says("`judge` or `worker`");
    assert_eq!(scratch.run(&["x", "--role", "worker"]).exits(0).finish()["phase"], "review");
    let scratch = scratch.with_env("AGENT_ROLE", "judge");
    assert_eq!(scratch.run(&[]).exits(0).phases(), ["review"]);
    let base = scratch.read("prompt-1").replace("Judge since ", "").replace(".\n", "");
    assert_eq!(scratch.git("app", &["diff", "--name-only", &base, "HEAD", "--", "file"]), "file");
    assert_eq!(scratch.with_env("ORCHESTRATE_MODE", "smart").run(&[]).exits(0).phases(), ["last"]);
}

#[test]
fn a_finished_project_begins_at_restart() {
    let pipeline = "restart = \"second\"\n[phases.first]\nrole = \"worker\"\nnext = \"second\"\n[phases.second]\nrole = \"worker\"\nnext = \"done\"";
    let scratch = setup(pipeline, "result ok");
    assert_eq!(scratch.run(&[]).exits(0).phases(), ["first", "second"]);
    assert_eq!(scratch.run(&[]).exits(0).phases(), ["second"]);
}

#[test]
fn a_ready_run_is_promoted_only_if_its_checks_pass() {
    let pipeline = r#"
        [checks]
        test = "! test -e ../broken"
        [phases.work]
        role = "worker"
        checks = ["test"]
        next = "polish"
        [phases.polish]
        run = "date +%N >> file; test -e ../break && touch ../broken; true"
        next = "done""#;
    let scratch = setup(pipeline, "result ok").with_env("AUTO_MERGE_TO_STAGING", "true");
    scratch.run(&[]).exits(0).says("Promoted");
    let staged = scratch.git("app", &["rev-parse", "release/stage"]);
    scratch.write("break", "").run(&[]).exits(0).says("not promoted");
    assert_eq!(scratch.git("app", &["rev-parse", "release/stage"]), staged);
}

#[test]
fn prompt_prints_what_the_agent_gets() {
    let scratch = setup(&format!("[inputs.task]\n{LOOP}"), "result '<DONE/>'");
    scratch.write(
        "roles/worker.md",
        "{{ inputs.task }} in {{ phase }} {{ cycle }}: {{ knowledge.work.backlog.tasks | length }}",
    );
    let printed = scratch.ask(&["prompt", "p.toml", "work", "--input", "task=Sing"]).exits(0).stdout;
    assert!(!scratch.path("app").exists());
    scratch.run(&["Sing"]).exits(0);
    assert_eq!(printed, scratch.read("prompt-1"));
    scratch.ask(&["prompt", "p.toml", "wrok"]).exits(2).says("`work`");
    scratch.write("app/.knowledge/work/backlog.json", r#"{"tasks": [{"id": "T1"}]}"#);
    scratch.ask(&["prompt", "p.toml", "work"]).exits(2).says("backlog.json is invalid");
}

#[test]
fn learned_directives_reach_the_next_prompt_and_a_strategy() {
    let agent = r#"echo '{"directives":[{"id":"utc","rule":"Store dates in UTC.","evidence":"Bug 2"}]}' > .knowledge/directives.json
        [ $PIPE_CYCLE = 1 ] && result more || result '<DONE/>'"#;
    let scratch = setup(LOOP, agent);
    scratch.write("roles/worker.md", "{% for one in directives %}{{ one.rule }}{% endfor %}").run(&[]).exits(0);
    assert!(!scratch.read("prompt-1").contains("UTC") && scratch.read("prompt-2").starts_with("Store dates in UTC."));
    scratch.write("strategies/mine/strategy.toml", "description = \"Mine\"");
    scratch.ask(&["directives", "export", "strategies/mine"]).exits(0).says("Copied 1");
    scratch.ask(&["directives", "export", "strategies/mine"]).exits(0).says("Copied 0");
    scratch.pipe(&["prompt", "p.toml", "work", "--strategy", "mine"]).exits(0).says("Store dates in UTC.");
}

#[test]
fn a_run_exports_as_a_scenario_that_replays_it() {
    let pipeline = r#"
        [checks]
        test = "test -e fixed"
        [phases.work]
        role = "worker"
        checks = ["test"]
        next = [{ to = "done", when = "claim == 'finished'" }, { to = "work" }]"#;
    let agent = r#"case $PIPE_CYCLE in
        1) printf '\0\1\2' > image.bin; printf 'no newline\r\n ' > 'a é.txt'; echo x > old; chmod +x old;;
        2) rm old; touch fixed; echo '{"phase":"finished","focus":"f"}' > .knowledge/context/current.json;;
        esac; result ok"#;
    let scratch = setup(pipeline, agent);
    scratch.run(&[]).exits(0);
    scratch.ask(&["export", "scenarios/p"]).exits(0);
    scratch.pipe(&["test", "p.toml"]).exits(0);
    scratch
        .pipe(&["run", "p.toml", "--scenario", "scenarios/p/scenario.toml", "--project", "again", "--sandbox", "local"])
        .exits(0)
        .says("This is a recording");
    let files = |project| {
        scratch
            .git(project, &["ls-tree", "-r", "HEAD"])
            .lines()
            .filter(|line| !line.contains("metrics"))
            .collect::<String>()
    };
    assert_eq!((files("again"), scratch.calls().len()), (files("app"), 2));
}

#[test]
fn checks_that_change_the_code_run_again() {
    let pipeline = r#"
        [checks]
        test = "test ! -e generated || test -e mended"
        generate = { run = "touch generated", after = ["test"] }
        [phases.work]
        role = "worker"
        checks = ["test", "generate"]
        next = "done""#;
    let scratch = setup(pipeline, "[ $PIPE_CYCLE = 2 ] && touch mended; result ok");
    assert_eq!(scratch.run(&[]).exits(0).says("they run again").finish()["cycles"], 2);
}

#[test]
fn an_agent_cannot_hide_a_built_in_that_is_in_use() {
    let scratch = Scratch::new();
    let agent =
        "[ $PIPE_CYCLE = 1 ] && mkdir roles && echo Approve > roles/opener.md && touch plan.toml; echo '<DONE/>'";
    scratch.pipe(&["run", "plan", "x", "--sandbox", "local", "--agent-command", agent]).exits(0).says("sent back");
    assert!(!scratch.path("roles/opener.md").exists() && !scratch.path("plan.toml").exists());
}

#[test]
fn a_secret_counts_only_where_a_step_puts_it_and_is_hidden_however_it_is_wrapped() {
    let pipeline = format!("secrets = [\"DB\", \"PEM\"]\n{LOOP}");
    let agent = r#"echo more >> README; [ $PIPE_CYCLE = 1 ] && echo "$PEM" >> README; result "$(echo $PEM) <DONE/>""#;
    let scratch = setup(&pipeline, agent)
        .with_env("DB", "postgres://localhost/app")
        .with_env("PEM", "BEGIN KEY\nq8Zr3x\nW1mmT0\nEND KEY");
    scratch.write("app/README", "postgres://localhost/app\n").git("app", &["init", "-q"]);
    scratch.git("app", &["add", "."]);
    scratch.git("app", &["commit", "-qm", "First"]);
    assert!(!scratch.run(&[]).exits(0).says("holds the secret PEM").all().contains("q8Zr3x"));
    assert_eq!(scratch.committed("README"), "postgres://localhost/app\nmore");
}

#[test]
fn a_truth_value_stays_one_in_a_sub_pipeline() {
    let pipeline = "inputs.careful.default = false\n[phases.inner]\npipeline = 'inner.toml'\nwith = { careful = '{{ inputs.careful }}' }\nnext = 'done'";
    let inner = r#"name = "inner"
        start = "a"
        inputs.careful.default = false
        phases.a = { run = "true", next = [{ to = "b", when = "inputs.careful" }, { to = "end" }] }
        phases.b = { run = "true", next = "end" }
        phases.end = { end = "success" }"#;
    let scratch = setup(pipeline, "");
    assert_eq!(scratch.write("inner.toml", inner).run(&[]).exits(0).phases(), ["inner", "a"]);
    assert_eq!(scratch.run(&["--input", "careful=true"]).exits(0).phases(), ["inner", "a", "b"]);
}
