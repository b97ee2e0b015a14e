//! Runs that earlier releases stored. The fixtures are never regenerated.

use super::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// It has had a batch, a retry, a send-back, a rewind and a note, and waits at a question.
fn stored() -> Scratch {
    let scratch = setup(LOOP, "touch shipped; result ok 0.25");
    scratch.git("", &["clone", "-q", "--branch", "release/dev", &format!("{FORMAT_1}/project.bundle"), "app"]);
    scratch
}

#[test]
fn a_run_of_format_1_opens_and_resumes() {
    let scratch = stored();
    let status = scratch.status();
    assert_eq!(
        ["outcome", "phase", "cycles", "cost_usd"].map(|key| status[key].to_string()),
        ["\"paused\"", "\"approve\"", "4", "1.25"]
    );
    scratch.ask(&["logs"]).exits(0).says("[B] ✓ merged").says("rewound to cycle 3");
    scratch.ask(&["logs", "--raw", "--cycle", "4"]).exits(0).says("Keep it short");

    let host = format!("app/.git/pipe/live/{}/host.json", status["run"].as_str().unwrap());
    scratch.write(&host, std::fs::read(format!("{FORMAT_1}/host.json")).unwrap());
    let finish = scratch.ask(&["answer", "yes", "--json"]).exits(0).finish();
    assert_eq!((&finish["cycles"], &finish["cost_usd"]), (&5.into(), &1.5.into()));
    assert_eq!(scratch.read("prompt-5"), "Work in ship.\n");
}

#[test]
fn a_later_format_is_refused_by_name() {
    let scratch = stored();
    let settings = format!("app/.git/pipe/live/{}/settings.json", scratch.status()["run"].as_str().unwrap());
    scratch.write(&settings, r#"{"format": 99}"#).ask(&["status"]).exits(2).says("format 99").says("upgrade pipe");
}
