//! Promotion and `pipe release`, with no host.

use serde_json::Value;

use super::{PROMOTE, commit, pipeline, project, release, run};
use crate::support::Scratch;

fn hotfix(scratch: &Scratch, file: &str) {
    scratch.git("app", &["checkout", "release/stage"]);
    commit(scratch, "app", &[(file, "hotfix\n")]);
    scratch.git("app", &["checkout", "release/dev"]);
}

#[test]
fn a_new_project_is_promoted_and_production_stays_at_its_first_commit() {
    let scratch = Scratch::new().with_env("STAGING_BRANCH", "qa").with_env("PRODUCTION_BRANCH", "live");
    pipeline(&scratch, "", &["run = 'echo one > page'", PROMOTE]);
    run(&scratch, &[]).exits(0);
    assert_eq!(scratch.git("app", &["show", "qa:page"]), "one");
    assert_eq!(scratch.git("app", &["rev-list", "--count", "live"]), "1");

    release(&scratch, &["status"]).exits(0).says("ahead of live").says("Nothing has been deployed");
    let status: Value = serde_json::from_str(&release(&scratch, &["status", "--json"]).exits(0).stdout).unwrap();
    assert_eq!(status["staging"]["commit"], scratch.git("app", &["rev-parse", "qa"]));
    assert_eq!(status["staging"]["ahead"].to_string(), scratch.git("app", &["rev-list", "--count", "live..qa"]));
    release(&scratch.with_env("STAGING_BRANCH", "live"), &["promote"]).exits(2);
}

#[test]
fn a_hotfix_is_kept_and_a_conflict_changes_nothing() {
    let scratch = project(&[("page", "one\n")]);
    pipeline(&scratch, "", &[PROMOTE]);
    run(&scratch, &[]).exits(0);
    hotfix(&scratch, "fix");
    commit(&scratch, "app", &[("page", "two\n")]);
    release(&scratch, &["promote"]).exits(0).says("Promoted release/dev to release/stage");
    assert_eq!(scratch.git("app", &["show", "release/stage:fix", "release/stage:page"]), "hotfix\ntwo");
    release(&scratch, &["promote"]).exits(0).says("already");

    hotfix(&scratch, "page");
    commit(&scratch, "app", &[("page", "three\n")]);
    let before = scratch.git("app", &["rev-parse", "release/stage"]);
    release(&scratch, &["promote"]).exits(1).says("page");
    run(&scratch, &[]).exits(1).says("page");
    assert_eq!(scratch.git("app", &["rev-parse", "release/stage"]), before);
}

#[test]
fn wrong_arguments_stop_the_run_before_it_starts() {
    let scratch = project(&[("page", "one")]);
    for (step, said) in [
        ("action = 'deploy'\nwith.target = 'prod'", "with.target"),
        ("action = 'deploy'", "nothing says how to serve"),
        ("action = 'deploy'\nwith.provider = 'vercel'", "set VERCEL_TOKEN"),
        ("action = 'deploy'\nwith.dir = '../up'", "a folder in the project"),
        ("action = 'deploy'\nwith.health = 'health'", "a path such as"),
        ("action = 'deploy'\nwith = { command = 'true', tokens = ['ANTHROPIC_API_KEY'] }", "model's key"),
        ("action = 'deploy'\nwith = { command = 'true', tokens = ['FLY_TOKEN'] }", "needs FLY_TOKEN"),
        ("action = 'deploy'\nwith = { command = 'echo {{ outputs.x }}' }", "cannot be a template"),
        ("action = 'deploy'\nwith = { command = 'true', target = 'production' }", "--allow-production"),
        ("action = 'pull-request'", "set GITHUB_TOKEN"),
    ] {
        pipeline(&scratch, "", &[step]);
        run(&scratch, &[]).exits(2).says(said);
    }
    assert_eq!(scratch.git("app", &["branch", "--format=%(refname:short)"]), "main");
}
