//! Work trees for tasks, and their way back.

use serde_json::{Value, json};

use super::*;

fn worker(main: &mut Site, slot: usize, keep: bool) -> Site {
    Site { tree: main.tree.worker(slot, keep).unwrap(), scratch: main.scratch.clone() }
}

/// A project with the open tasks T1 and T2, and a worker for each.
fn pool(script: &str) -> [Site; 3] {
    let mut main = Site::new(script);
    main.step(&tasks("backlog", &[("T1", &[]), ("T2", &[])]));
    let (one, two) = (worker(&mut main, 0, false), worker(&mut main, 1, false));
    [main, one, two]
}

#[track_caller]
fn land(main: &mut Site, worker: &mut Site, task: &str) -> Value {
    assert_eq!(worker.tree.merge_from(&mut main.tree).unwrap(), None);
    let commit = worker.tree.land(&mut main.tree, task).unwrap();
    assert_eq!(worker.tree.land(&mut main.tree, task).unwrap(), commit);
    assert_eq!(main.sh("git status --porcelain; git fsck --strict --no-dangling; git rev-parse release/dev"), commit);
    main.tree.knowledge().validate().unwrap();
    main.tree.knowledge().load().unwrap()
}

fn ids(file: &Value) -> Vec<&str> {
    file["tasks"].as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap()).collect()
}

#[test]
fn code_merges_as_text_and_knowledge_by_meaning() {
    let [mut main, mut one, mut two] = pool("seq 9 > a");
    main.tree.knowledge().set_phase("batch", "saas").unwrap();
    for (site, name, line) in [(&mut one, "one", 1), (&mut two, "two", 9)] {
        let task = |id: &str, title: &str, after: &[&str]| json!({ "id": id, "title": title, "depends_on": after });
        let backlog = [task("T1", "T1", &[]), task("T2", "T2", &[]), task("T3", name, &[]), task(name, name, &["T3"])];
        let directive = |id: &str, rule: &str| json!({ "id": id, "rule": rule, "evidence": name });
        for (file, content) in [
            ("work/backlog.json", json!({ "tasks": backlog })),
            ("decisions/log.jsonl", json!({ "decision": name, "reason": "" })),
            ("context/project.json", json!({ "name": "", "description": "", name: true })),
            ("context/current.json", json!({ "phase": name })),
            ("directives.json", json!({ "directives": [directive("D1", name), directive(name, "Shared")] })),
        ] {
            site.sh(&format!("echo '{content}' > .knowledge/{file}"));
        }
        assert_eq!(site.step(&format!("sed -i s/{line}/{name}/ a")), []);
    }
    land(&mut main, &mut one, "T1");
    let known = land(&mut main, &mut two, "T2");
    assert_eq!(
        main.sh("xargs < a; git log --first-parent -2 --format=%s"),
        "one 2 3 4 5 6 7 8 two\nComplete T2: T2\nComplete T1: T1"
    );
    assert_eq!(ids(&known["work"]["completed"]), ["T1", "T2"]);
    assert_eq!(ids(&known["work"]["backlog"]), ["T3", "one", "T4", "two"]);
    assert_eq!(known["work"]["backlog"]["tasks"][3]["depends_on"], json!(["T4"]));
    assert_eq!(
        known["decisions"]["log"],
        json!([{ "decision": "one", "reason": "" }, { "decision": "two", "reason": "" }])
    );
    assert_eq!(known["context"]["project"], json!({ "name": "", "description": "", "one": true, "two": true }));
    assert_eq!(known["context"]["current"], json!({ "phase": "batch", "pipeline": "saas" }));
    let rules = main.tree.knowledge().directives().unwrap().into_iter().map(|directive| directive.id + &directive.rule);
    assert_eq!(rules.collect::<Vec<_>>(), ["D1one", "oneShared", "D2two"]);
}

#[test]
fn a_merge_leaves_no_loop_and_no_dangling_dependency() {
    let [mut main, mut one, mut two] = pool("");
    one.step(&tasks("backlog", &[("T1", &["T2"]), ("T2", &[])]));
    two.step(&tasks("backlog", &[("T1", &[]), ("T2", &["T1"]), ("T3", &[])]));
    land(&mut main, &mut one, "T1");
    land(&mut main, &mut two, "T2");

    let mut three = worker(&mut main, 0, false);
    three.step(&tasks("backlog", &[("T3", &[]), ("T4", &["T3"]), ("T5", &[])]));
    main.step(&tasks("backlog", &[]));
    assert_eq!(
        land(&mut main, &mut three, "T5")["work"]["backlog"]["tasks"],
        json!([{ "id": "T4", "title": "T4", "depends_on": [] }])
    );
}

#[test]
fn a_conflict_shows_both_sides_until_it_is_settled() {
    let [mut main, mut one, mut two] = pool("echo 1 > a; echo 1 > gone; printf '\\0' > image");
    one.step("echo first > a; echo first > new; rm gone; echo 1 >> image; touch swap");
    two.step("echo second > a; echo second > new; echo 2 > gone; echo 2 >> image; mkdir swap; touch swap/x");
    land(&mut main, &mut one, "T1");
    let report = two.tree.merge_from(&mut main.tree).unwrap().unwrap();
    has(&report, "Conflicts are in `a`, `gone`, `image`, `new` and `swap`");
    has(&report, r"new:\n<<<<<<< this task\nsecond\n=======\nfirst\n>>>>>>> the work branch");
    has(&report, "gone: the work branch deleted");

    // Mending the conflict is a step like any other, and survives a restart.
    let mut two = worker(&mut main, 1, true);
    assert_eq!(two.step_as(Some(&["a"]), &[], "echo both > a"), []);
    fails(two.tree.land(&mut main.tree, "T2"), "new:");
    two.step("echo both > new");
    land(&mut main, &mut two, "T2");
    assert_eq!(main.sh("cat a new"), "both\nboth");
}

#[test]
fn a_slot_starts_with_dependencies_of_its_own_and_keeps_them() {
    let [mut main, mut one, mut two] = pool(
        "echo modules/ > .gitignore; mkdir -p web/modules; touch web/a; echo 1 > web/modules/x; ln -s x web/modules/y",
    );
    one.step("echo 2 > web/modules/y; touch done");
    assert_eq!([&mut main, &mut one, &mut two].map(|site| site.sh("cat web/modules/x")), ["1", "2", "1"]);
    assert_eq!(two.sh("stat -c %y web/modules/x"), main.sh("stat -c %y web/modules/x"));

    let branch = one.tree.shelve("T1 ../~").unwrap();
    one.sh("touch stray; rm .gitignore");
    assert_eq!(worker(&mut main, 0, true).sh("ls | xargs"), "done stray web");
    assert_eq!(worker(&mut main, 0, false).sh("git status --porcelain; ls; cat web/modules/x"), "web\n2");
    assert_eq!(main.sh(&format!("git gc -q --prune=now; git diff --name-only HEAD {branch}")), "done");
}

#[test]
fn a_workers_git_file_is_not_believed() {
    let [mut main, mut one, _] = pool("");
    one.sh("git init -q ../decoy; echo 'gitdir: ../decoy/.git' > .git; touch a");
    one.tree.commit("Step").unwrap();
    let mut one = worker(&mut main, 0, true);
    assert_eq!(one.sh("git log -1 --format=%s"), "Step");
    land(&mut main, &mut one, "T1");
    assert_eq!(main.files(), "a");
}
