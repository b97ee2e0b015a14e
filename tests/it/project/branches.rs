//! The three branches, promotion, and merging what a person pushed.

use super::*;

fn hotfix(site: &mut Site, script: &str) {
    site.sh(&format!(
        "git switch -q release/stage; {script}\ngit add -A; git commit -qm hotfix; git switch -q release/dev"
    ));
}

#[test]
fn branch_names_are_checked() {
    let env = Env::from_iter([("PROJECT_BRANCH", "dev"), ("PRODUCTION_BRANCH", "live")]);
    assert_eq!(Branches::from(&env, None).unwrap().work, "dev");
    assert_eq!(Branches::from(&env, Some("mine")).unwrap().work, "mine");
    fails(Branches::from(&env, Some("live")), "`live` cannot be the work branch, as `live` is the production branch");
    fails(Branches::from(&env, Some("release")), "as `release/stage` is the staging branch");
    fails(Branches::from(&env, Some("pipe/runs")), "holds the runs' records");
    fails(Branches::from(&env, Some("a..b")), "git does not allow");
    fails(
        Branches::from(&Env::from_iter([("STAGING_BRANCH", "release/prod")]), None),
        "give STAGING_BRANCH another name",
    );
}

#[test]
fn promotion_keeps_hotfixes_and_can_be_repeated() {
    let mut site = Site::new("echo 1 > a");
    assert_eq!(site.project().promote(&branches()).unwrap().commit, site.tree.head());
    hotfix(&mut site, &format!("touch fix; {}", tasks("completed", &[("H1", &[])])));
    site.step(&format!("echo 2 > a; {}", tasks("completed", &[("T1", &[])])));
    let (first, second) = (site.project().promote(&branches()).unwrap(), site.project().promote(&branches()).unwrap());
    assert!(first.moved && !second.moved && first.commit == second.commit);

    site.project().export("release/stage", &site.scratch.path("staged")).unwrap();
    assert_eq!(site.sh("cd ../staged; cat a fix; grep -c '\"id\"' .knowledge/work/completed.json"), "2\n2");
}

#[test]
fn a_conflict_changes_nothing() {
    let mut site = Site::new("echo 1 > a");
    site.project().promote(&branches()).unwrap();
    hotfix(&mut site, "echo fixed > a");
    site.step("echo 2 > a");
    let state = "git for-each-ref; git status --porcelain; cat a";
    let before = site.sh(state);
    fails(site.project().promote(&branches()), "release/dev conflicts with release/stage in `a`");
    let staging = site.sh("git rev-parse release/stage").parse().unwrap();
    assert_eq!(site.tree.merge(staging, "Merge").unwrap(), ["a"]);
    assert_eq!(site.sh(state), before);
}

#[test]
fn files_follow_a_branch_that_is_checked_out() {
    let mut site = Site::new("echo 1 > a");
    site.project().promote(&branches()).unwrap();
    hotfix(&mut site, "touch fix");
    site.step("echo 2 > a");
    let staging = site.sh("git rev-parse release/stage").parse().unwrap();
    assert_eq!(site.tree.merge(staging, "Merge").unwrap(), [""; 0]);
    assert_eq!(site.sh("git status --porcelain; ls; git switch -q release/stage"), "a\nfix");
    site.project().promote(&branches()).unwrap();
    assert_eq!(site.sh("git status --porcelain; cat a"), "2");
}
