//! Leaving a run alone, and coming back to it.

use super::*;
use crate::support::model::{Model, Reply};

const HOLDS_FIRST: &str = r#"echo "call $CALL" >> file; [ $CALL = 1 ] && { sleep 600 & echo $! > "$OUT/child"; hold; }
    [ $PIPE_CYCLE = 2 ] && result '<DONE/>' || result more"#;

#[test]
fn a_detached_run_is_watched_and_told() {
    let scratch = setup(LOOP, HOLDS_FIRST);
    scratch.run(&["--detach", "--set", "limits.cyles=3"]).exits(2).says("cycles");
    assert_eq!(scratch.run(&["--detach"]).exits(0).events("run_started").len(), 1);
    wait_for("the agent", || scratch.path("holding").exists());
    scratch.ask(&["status"]).exits(0).says("running").says("cycles      1 of 25").says("work → worker");
    let follower = scratch.pipe_command(&["logs", "-f", "--project", "app"]).stdout(Stdio::piped()).spawn().unwrap();
    scratch.ask(&["say", "Use {{ tabs }}"]).exits(0);
    scratch.release();
    ended(follower).exits(0).says("cycle 1 of 25").says("success at `done`");
    assert!(!scratch.read("prompt-1").contains("tabs") && scratch.read("prompt-2").contains("Use {{ tabs }}"));
    assert_eq!(scratch.status()["outcome"], "success");
}

#[test]
fn every_way_to_stop_keeps_the_partial_work() {
    for way in ["stop", "INT", "TERM"] {
        let scratch = setup(LOOP, HOLDS_FIRST);
        let engine = scratch.hold(&[]);
        match way {
            "stop" => drop(scratch.ask(&["stop"]).exits(0)),
            signal => assert!(
                scratch
                    .command("sh")
                    .args(["-c", &format!("kill -{signal} {}", engine.id())])
                    .status()
                    .unwrap()
                    .success()
            ),
        }
        assert_eq!(ended(engine).exits(130).finish()["outcome"], "stopped");
        assert!(!is_alive(&scratch, "child"));
        assert_eq!(scratch.committed("file"), "call 1");
        scratch.ask(&["say", "Go on"]).exits(0);
        assert_eq!(scratch.ask(&["resume", "--json"]).exits(0).finish()["cycles"], 2);
        assert!(scratch.read("prompt-1").contains("Go on") && !scratch.read("prompt-2").contains("Go on"));
    }
}

#[test]
fn stop_after_step_lets_the_step_finish() {
    let scratch = setup(LOOP, HOLDS_FIRST);
    let engine = scratch.hold(&[]);
    scratch.ask(&["stop", "--after-step"]).exits(0);
    scratch.release();
    assert_eq!((ended(engine).exits(130).events("step_finished").len(), scratch.calls().len()), (1, 1));
}

#[test]
fn a_question_pauses_notifies_and_takes_an_answer() {
    let pipeline = r#"
        [phases.approve]
        ask = "Ship <it> & go?"
        choices = ["yes", "no"]
        next = [{ to = "work", when = "answer == 'yes'" }, { to = "blocked" }]
        [phases.work]
        role = "worker"
        next = "done""#;
    let (scratch, hook) = (setup(pipeline, "result ok"), Model::script([Reply::json(200, "ok".into())]));
    scratch.run(&["--notify", &format!("{}/hook-path", hook.url())]).exits(5).says("pipe answer");
    scratch.run(&["--role", "worker"]).exits(2).says("pipe resume");
    scratch.write("app/dirty", "").ask(&["answer", "no"]).exits(2).says("uncommitted");
    std::fs::remove_file(scratch.path("app/dirty")).unwrap();
    scratch.ask(&["resume"]).exits(5);
    scratch.ask(&["answer", "maybe"]).exits(2).says("`yes` or `no`");
    scratch.ask(&["answer", "yes", "Mind the logo"]).exits(0);
    assert!(scratch.read("prompt-1").contains("Mind the logo"));
    scratch.ask(&["answer", "yes"]).exits(2).says("no question");
    scratch.ask(&["resume"]).exits(0).says("already succeeded");

    let posts: Vec<String> =
        hook.requests().iter().map(|post| post.body["text"].as_str().unwrap().to_owned()).collect();
    assert!(
        posts.len() == 3 && posts[0].contains("Ship &lt;it&gt; &amp; go?") && posts[2].contains("success"),
        "{posts:?}"
    );
    assert!(!scratch.git("app", &["log", "-p", "pipe/runs"]).contains("hook-path"));
}

#[test]
fn an_agents_words_cannot_steer_the_terminal() {
    let scratch = setup(LOOP, r#"result 'a\u001b]0;title\u0007\u001b[2Jb <DONE/>'"#).with_env("CLICOLOR_FORCE", "1");
    let shown = scratch.pipe(&RUN[..6]).exits(0).says("ab <DONE/>").all()
        + &scratch.ask(&["status"]).all()
        + &scratch.git("app", &["log"]);
    assert!(!shown.contains("\x1b]") && !shown.contains("\x1b[2J"));
}

#[test]
fn steps_can_read_earlier_trajectories() {
    let agent = r#"[ $PIPE_CYCLE = 1 ] && { result 'the first step'; exit; }
        gzip -dc "$PIPE_RUNS/$PIPE_RUN"/steps/*/0001/1-transcript.jsonl.gz > seen; result '<DONE/>'"#;
    let scratch = setup(LOOP, agent);
    scratch.run(&[]).exits(0);
    assert!(scratch.committed("seen").contains("the first step"));
}
