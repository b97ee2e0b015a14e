//! Knowing what happened in a step, and what becomes of its processes.

use super::*;

const OVERLOADED: &str = r#"echo '{"type":"result","subtype":"success","is_error":true,"api_error_status":529,"result":"Overloaded","total_cost_usd":0.4}'"#;

#[test]
fn only_the_final_message_can_say_done() {
    let agent = r#"echo $PIPE_CYCLE > file
        case $PIPE_CYCLE in
        1) echo '{"type":"user","message":{"content":[{"type":"tool_result","content":"<DONE/>"}]}}'; result "Two tasks left.";;
        2) result DONE;;
        3) result "<DONE/> is what I will say";;
        *) result 'All done. <DONE/>\n';;
        esac"#;
    assert_eq!(setup(LOOP, agent).run(&[]).exits(0).finish()["cycles"], 4);
}

#[test]
fn an_outage_is_retried_and_its_cost_counts() {
    let scratch = setup(LOOP, &format!("[ $CALL = 1 ] && {{ {OVERLOADED}; exit 1; }}; result '<DONE/>' 0.1"));
    let ran = scratch.run(&[]).exits(0);
    assert_eq!(ran.phases(), ["work"]);
    assert_eq!((&ran.finish()["cycles"], &ran.finish()["cost_usd"]), (&1.into(), &0.5.into()));
    assert_eq!(ran.events("step_finished")[0]["cost_usd"], 0.5);
}

#[test]
fn spent_retries_fail_the_run_and_a_resume_spends_no_cycle() {
    let scratch = setup(LOOP, "[ $CALL -le 4 ] || result '<DONE/>'");
    let ran = scratch.run(&[]).exits(1).says("retries are spent");
    assert_eq!((scratch.calls().len(), ran.events("waiting").len()), (4, 3));
    assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).finish()["cycles"], 1);
}

#[test]
fn failed_attempts_reach_the_cost_limit() {
    let scratch = setup(LOOP, OVERLOADED);
    scratch.run(&["--max-cost", "0.8"]).exits(3);
    scratch.ask(&["resume"]).exits(3).says("$0.80 of its $0.80");
    assert_eq!(scratch.calls().len(), 2);
}

#[test]
fn a_refused_key_pauses_at_once() {
    let agent = r#"echo '{"type":"system","subtype":"api_retry","error_status":401,"error":"authentication_failed"}'; sleep 600"#;
    let scratch = setup(LOOP, agent);
    scratch.run(&[]).exits(5).says("ANTHROPIC_API_KEY");
    assert_eq!(scratch.calls().len(), 1);
}

#[test]
fn a_usage_limit_is_waited_out_and_spends_no_retry() {
    let agent = r#"[ $CALL = 2 ] && { date +%s > "$OUT/retried"; result '<DONE/>'; exit; }
        echo $(($(date +%s) + 3)) > "$OUT/reset"
        echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'$(cat "$OUT/reset")'}}'
        echo '{"type":"result","subtype":"success","is_error":true,"result":"You have hit your limit","total_cost_usd":0}'; exit 1"#;
    let scratch = setup(LOOP, agent);
    let ran = scratch.run(&["--set", "limits.retries=0"]).exits(0);
    assert_eq!((ran.phases().len(), &ran.events("waiting")[0]["usage_limit"]), (1, &true.into()));
    assert!(scratch.read("retried") >= scratch.read("reset"));
    scratch.ask(&["logs"]).says("usage limit: waiting until 20");
}

#[test]
fn talk_of_rate_limits_is_an_ordinary_step() {
    let agent = r#"echo '{"type":"rate_limit_event","rate_limit_info":{"status":"allowed_warning","resetsAt":99999999999}}'
        result 'Error 429: rate limit reached, usage limit. <DONE/>'"#;
    assert!(setup(LOOP, agent).run(&[]).exits(0).events("waiting").is_empty());
}

#[test]
fn an_unknown_cost_is_null_and_said_to_be() {
    let scratch = setup(LOOP, "");
    let ran = scratch.run(&["--agent-command", "echo '<DONE/>'"]).exits(0).says("cost limit cannot see");
    assert!(ran.finish()["cost_usd"].is_null() && ran.events("step_finished")[0]["cost_usd"].is_null());
    scratch.ask(&["status"]).says("cost        unknown");
}

#[test]
fn edges_decide_and_the_prompt_says_which_claims_count() {
    let pipeline = r#"
        [checks]
        test = "echo 2 tests failed; test -e fixed"
        [phases.work]
        role = "worker"
        checks = ["test"]
        next = [{ to = "done", when = "claim == 'deployed'" }, { to = "work" }]"#;
    let agent =
        "case $PIPE_CYCLE in 1) claim deployed;; 2) touch fixed; claim nowhere;; 3) claim deployed;; esac; result ok";
    let scratch = setup(pipeline, agent);
    assert_eq!(scratch.run(&[]).exits(0).finish()["cycles"], 3);
    assert!(scratch.read("prompt-2").contains("2 tests failed"));
    let third = scratch.read("prompt-3");
    assert!(third.contains("count in this step: `deployed`") && !third.contains("failed"), "{third}");
    assert!(scratch.committed(".knowledge/context/current.json").contains("\"done\""));
}

#[test]
fn large_and_hostile_inputs_arrive_as_typed() {
    let pipeline = r#"
        [inputs.task]
        [inputs.wide]
        [inputs.spec]
        [phases.copy]
        run = 'printf %s "$PIPE_INPUT_TASK" > task; printf %s "$PIPE_INPUT_WIDE" > wide'
        next = "work"
        [phases.work]
        role = "reader"
        next = "done""#;
    let (task, wide, spec) = (r#"it's $(touch x) "quoted" {{ cycle }}"#, "w".repeat(50_000), "spec é\n".repeat(40_000));
    let scratch = setup(pipeline, "result ok");
    scratch.write("roles/reader.md", "{{ inputs.spec }}{{ inputs.task }}").write("spec.md", &spec);
    scratch.run(&[task, "--input", &format!("wide={wide}"), "--input", "spec=@spec.md"]).exits(0);
    assert_eq!((scratch.read("app/task"), scratch.read("app/wide")), (task.to_owned(), wide));
    assert!(scratch.read("prompt-1") == format!("{spec}{task}\n") && !scratch.path("app/x").exists());
}

#[test]
fn a_flood_of_output_is_stored_in_bounded_size() {
    let agent = r#"head -c 100000000 /dev/zero | tr '\0' x; echo; result 'the end <DONE/>'"#;
    let scratch = setup(LOOP, agent);
    scratch.run(&[]).exits(0);
    let raw = scratch.ask(&["logs", "--raw"]).exits(0).stdout;
    assert!(raw.len() < 20 << 20 && raw.contains("bytes left out") && raw.contains("the end"));
}

#[test]
fn a_silent_agent_is_ended_with_its_children_and_retried() {
    let agent =
        r#"[ $CALL -gt 1 ] && { result '<DONE/>'; exit; }; setsid sleep 600 & echo $! > "$OUT/child"; sleep 600"#;
    let scratch = setup(LOOP, agent);
    scratch.run(&["--set", "limits.idle_timeout=2s"]).exits(0).says("idle_timeout");
    assert!(scratch.calls().len() >= 2 && !is_alive(&scratch, "child"));
}

#[test]
fn a_check_that_times_out_is_gone_before_the_next_step() {
    let pipeline = r#"
        [checks]
        slow = """test -e fixed && exit; sh -c 'trap "" TERM; echo $$ > ../child; sleep 600' & sleep 600"""
        [phases.work]
        role = "worker"
        checks = ["slow"]
        next = "done""#;
    let agent = r#"[ $PIPE_CYCLE = 1 ] || kill -0 $(cat "$OUT/child") || touch fixed; result ok"#;
    let scratch = setup(pipeline, agent);
    assert_eq!(scratch.run(&["--set", "limits.step_timeout=3s"]).exits(0).finish()["cycles"], 2);
    assert!(scratch.read("prompt-2").contains("step_timeout"));
}

#[test]
fn the_time_limit_ends_a_step_and_keeps_its_work() {
    let scratch = setup(LOOP, "echo partial > file; sleep 600");
    scratch.run(&["--set", "limits.time=3s"]).exits(3).says("time limit");
    assert_eq!(scratch.committed("file"), "partial");
}

#[test]
fn what_is_missing_stops_the_run_before_anything_is_touched() {
    let mut scratch = setup(&format!("secrets = [\"APP_TOKEN\"]\n[inputs.task]\n{LOOP}"), "result '<DONE/>'");
    scratch.run(&[]).exits(2).says("the input `task` is required");
    scratch.run(&["x"]).exits(2).says("APP_TOKEN is not set");
    scratch.env = vec![("APP_TOKEN".into(), "made-up-token-31415926".into())];
    scratch.run(&["x"]).exits(2).says("ANTHROPIC_API_KEY");
    let scratch = scratch
        .with_env("ANTHROPIC_API_KEY", "sk-made-up-271828")
        .with_env("DOCKER_HOST", "unix:///nonexistent/docker.sock");
    scratch.ask(&["run", "p.toml", "x"]).exits(2).says("Docker");
    assert!(!scratch.path("app").exists() && scratch.calls().is_empty());
}
