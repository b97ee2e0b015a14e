//! `pipe test`, the dry run, and the cursor that real runs use.

use pipe::pipeline::ROOT;
use pipe::scenario::{Cursor, Scenario};

use super::{SMALL, folder, program};
use crate::support::Ran;

/// The scenario that the manual shows.
fn documented() -> &'static str {
    let (_, rest) = include_str!("../../../docs/scenarios.md").split_once("```toml\n").unwrap();
    rest.split_once("```").unwrap().0
}

fn test_with(scenario: &str) -> Ran {
    folder(SMALL).write("scenarios/main/one.toml", scenario).pipe(&["test", "main.toml"])
}

#[test]
fn a_passing_scenario_leaves_a_list_of_edges_not_taken() {
    let ran = test_with(documented()).exits(0);
    assert!(
        include_str!("../../../docs/scenarios.md").contains(&ran.stdout),
        "the manual should show:\n{}",
        ran.stdout
    );
    assert_eq!(test_with(&format!("\u{feff}{}", documented().replace('\n', "\r\n"))).stdout, ran.stdout);
}

#[test]
fn a_failure_shows_where_the_run_went_instead() {
    let ran = test_with(&documented().replace("claim = \"reviewed\"", "claim = \"almost\"")).exits(1);
    ran.says("the run goes on to `needs_fixes`").says("(claim != 'reviewed')").says("+step needs_fixes");
    test_with(&documented().replace("cycles = 4", "cycles = 5")).exits(1).says("-cycles 5").says("+cycles 4");
    let early = documented().replace("open_tasks = 1", "claim = 'blocked'");
    test_with(&early).exits(1).says("ends as `failed` before step 2").says("+phase blocked");
}

#[test]
fn a_key_that_would_do_nothing_is_refused() {
    test_with(&documented().replace("test = false", "tset = false")).exits(1).says("`tset` is no check").says("`test`");
    test_with(&documented().replace("claim =", "answer =")).exits(1).says("only a question has an `answer`");
    test_with(&documented().replace("claim =", "claims =")).exits(1).says("unknown field `claims`");
    test_with(&documented().replace("open_tasks = 1", "open_tasks = 4000000000")).exits(1).says("at most 10000");
}

#[test]
fn a_folder_as_export_writes_it_is_a_scenario() {
    let scratch = folder(SMALL);
    scratch.write("scenarios/main/exported/scenario.toml", documented()).write("scenarios/main/exported/1.patch", "");
    scratch.write("scenarios/main/patches/other.toml", "no scenario");
    scratch.pipe(&["test", "main.toml"]).exits(0).says("ok      exported\n").says("1 passed, 0 failed");
}

#[test]
fn with_no_scenario_the_test_is_bad_usage() {
    folder(SMALL).pipe(&["test", "main.toml"]).exits(2).says("scenarios/main/NAME.toml");
}

#[test]
fn a_scenario_sets_its_own_limits_and_place_to_begin() {
    let scenario =
        "set = { 'limits.stalls' = 1 }\ngiven = { phase = 'building', tasks = ['T1'] }\nexpect.outcome = 'stuck'
                    step = [{ phase = 'building', changed = false }, { phase = 'building', changed = false }]";
    test_with(scenario).exits(0);
}

#[test]
fn tasks_are_played_by_id_with_conflicts_and_failures() {
    let pipeline = "name = 'main'\nstart = 'a'\n[phases]\ndone = { end = 'success' }\nlost = { end = 'failure' }
        a = { role = 'worker', each = 'task', next = [{ to = 'lost', when = 'not ok and backlog.open == 1' }, { to = 'done' }] }";
    let scenario = "given.tasks = ['x', 'y']\nexpect = { outcome = 'failed', phase = 'lost', cycles = 3 }\nstep = [
        { phase = 'a', task = 'y', ok = false }, { phase = 'a', task = 'x', conflict = true }, { phase = 'a', task = 'x' }]";
    folder(pipeline).write("scenarios/main/one.toml", scenario).pipe(&["test", "main.toml"]).exits(0);
}

#[test]
fn a_real_run_skips_the_commands_of_a_scenario_and_resumes_in_it() {
    let pipeline = "name = 'main'\nstart = 'a'\n[phases]\ndone = { end = 'success' }\nb = { run = 'true', next = 'a' }
                    a = { role = 'worker', next = [{ to = 'done', when = 'said_done' }, { to = 'b' }] }";
    let program = program(&folder(pipeline));
    let phase = |name: &str| &program[ROOT][program[ROOT].entry(name).unwrap().phase];
    let scenario = Scenario::parse("", "step = [{ phase = 'a' }, { phase = 'b' }, { phase = 'a', message = 'again' }]");
    let mut cursor = Cursor::for_real_run(&scenario.unwrap(), &program);
    cursor.advance(None, 1);
    assert_eq!(cursor.current(None, phase("a"), "a").unwrap().message.as_deref(), Some("again"));
    let error = cursor.current(None, phase("done"), "done").unwrap_err().to_string();
    assert_eq!(error, "step 3 of the scenario is `a`, but the run goes to `done`");
    assert!(
        cursor.current(Some("T1"), phase("a"), "a").unwrap_err().to_string().contains("no step left for task `T1`")
    );
}

#[test]
fn a_dry_run_draws_and_walks_the_shortest_way_and_writes_nothing() {
    let scratch = folder(SMALL);
    let ran = scratch.pipe(&["run", "main.toml", "--dry-run"]).exits(0);
    ran.says("│ reviewing").says("→ reviewing (backlog.open == 0)").says("no agent, command or action ran");
    let ran = scratch.pipe(&["run", "main.toml", "--dry-run", "--json"]).exits(0);
    assert_eq!(ran.phases(), ["new", "planned", "reviewing"]);
    assert_eq!(ran.finish()["outcome"], "success");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 2, "only main.toml and roles/");
}

#[test]
fn a_dry_run_follows_its_inputs_or_a_scenario() {
    let pipeline = "name = 'main'\nstart = 'a'\ninputs.careful = { description = 'Review too', default = false }
        [phases]\ndone = { end = 'success' }\nb = { role = 'judge', next = 'done' }
        a = { role = 'worker', next = [{ to = 'b', when = 'inputs.careful' }, { to = 'done' }] }";
    let scratch = folder(pipeline);
    let walk = |flags: &[&str]| scratch.pipe(&[&["run", "main.toml", "--dry-run", "--json"], flags].concat());
    assert_eq!(walk(&[]).exits(0).phases(), ["a"]);
    assert_eq!(walk(&["--input", "careful=true"]).exits(0).phases(), ["a", "b"]);
    scratch.write("fails.toml", "inputs.careful = true\nstep = [{ phase = 'a' }, { phase = 'b', ok = false }]");
    assert_eq!(walk(&["--scenario", "fails.toml"]).exits(1).finish()["phase"], "b");
    scratch.write("short.toml", "inputs.careful = true\nstep = [{ phase = 'a' }]");
    walk(&["--scenario", "short.toml"]).exits(2).says("the run goes on to `b`");
}
