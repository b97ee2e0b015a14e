//! Reading, writing and mending `.knowledge/`.

use serde_json::json;

use super::*;

const DECISION: &str = r#"{"decision": "a", "reason": "b"}"#;

#[test]
fn a_broken_file_is_restored_and_the_code_kept() {
    let mut site = Site::new(r#"echo '{"name": "host", "description": ""}' > ../host.json"#);
    site.step(&format!("echo '{DECISION}' > .knowledge/decisions/log.jsonl"));
    let directives = |rules: Vec<(String, String)>| {
        let all: Vec<_> =
            rules.iter().map(|(id, rule)| json!({ "id": id, "rule": rule, "evidence": "seen" })).collect();
        format!("echo '{}' > $f", json!({ "directives": all }))
    };
    let numbered = |count| (0..count).map(|n| (format!("D{n}"), format!("Rule {n}"))).collect();
    for (file, script, why) in [
        ("work/backlog.json", r#"printf '{"tasks": [{"id' > $f"#.to_owned(), "EOF while parsing a string at line 1"),
        (
            "work/backlog.json",
            r#"echo '{"tasks": [{"id": "T1"}]}' > $f"#.into(),
            r#"at /tasks/0: "title" is a required"#,
        ),
        ("work/backlog.json", tasks("backlog", &[("T1", &[]), ("T1", &[])]), "the task id `T1` is twice"),
        ("work/backlog.json", tasks("backlog", &[("T1", &["T9"])]), "depends on `T9`"),
        ("work/backlog.json", tasks("backlog", &[("T1", &["T2"]), ("T2", &["T1"])]), "a loop through `T1` and `T2`"),
        ("work/backlog.json", tasks("backlog", &[("T1", &["T1"])]), "a loop through `T1`"),
        ("context/project.json", "ln -sf ../../../host.json $f".into(), "it is a link"),
        ("context/project.json", "rm $f; mkfifo $f".into(), "no longer a regular file"),
        ("context/project.json", "rm $f; mkdir $f".into(), "no longer a regular file"),
        ("context/project.json", "truncate -s 9M $f".into(), "larger than 8 MB"),
        ("context/project.json", "printf '\\377' > $f".into(), "invalid utf-8"),
        ("context/current.json", "echo '{\"phase\": 3}' > $f".into(), r#"at /phase: 3 is not of type "string""#),
        ("metrics/latest.json", "printf '[%.0s' $(seq 9999) > $f".into(), "recursion limit"),
        ("decisions/log.jsonl", ": > $f".into(), "line 1 was changed or removed"),
        ("decisions/log.jsonl", "printf '\\n{\"decision\"\\n' >> $f".into(), "at line 3"),
        ("decisions/log.jsonl", "echo '{}' >> $f".into(), "line 2: "),
        ("notes.json", "echo nonsense > $f".into(), "expected"),
        ("directives.json", directives(numbered(31)), "more than 30 items"),
        ("directives.json", directives(vec![("a".into(), "x".repeat(401))]), "longer than 400"),
        (
            "directives.json",
            directives(vec![("a".into(), "Test first.".into()), ("b".into(), "test  FIRST".into())]),
            "repeats",
        ),
    ] {
        let violations = site.step(&format!("echo more >> code; f=.knowledge/{file}; {script}"));
        assert_eq!(paths(&violations), [format!(".knowledge/{file}")], "{script}");
        has(&violations[0].reason, why);
        assert_eq!(site.sh("git diff --name-only HEAD~"), "code");
    }
    assert_eq!(site.step(&format!("f=.knowledge/directives.json; {}", directives(numbered(30)))), []);
    assert_eq!(site.tree.knowledge().directives().unwrap()[29].rule, "Rule 29");
}

#[test]
fn the_whole_folder_comes_back() {
    let mut site = Site::new("mkdir .knowledge; touch .knowledge/notes.md");
    let head = site.tree.head();
    for script in
        ["rm -rf .knowledge", "mv .knowledge ../moved; ln -s ../moved .knowledge", "rm -r .knowledge; touch .knowledge"]
    {
        has(&site.step(script), ".knowledge/notes.md");
        assert_eq!(site.tree.head(), head);
    }
}

#[test]
fn restoring_one_task_file_neither_loses_nor_doubles_a_task() {
    let mut site = Site::new("");
    site.step(&tasks("backlog", &[("T1", &[])]));
    let cut = |file: &str| format!("echo '{{' > .knowledge/work/{file}.json\n");
    assert_eq!(site.step(&(tasks("backlog", &[]) + &cut("completed"))).len(), 2);
    assert_eq!(site.step(&(tasks("completed", &[("T1", &[])]) + &cut("backlog"))).len(), 2);
    assert_eq!(site.step(&(tasks("in-progress", &[("T2", &["T1"])]) + &cut("completed"))).len(), 1);
    assert_eq!(site.tree.view(&[]).unwrap().open_tasks, 2);
}

#[test]
fn windows_line_ends_a_bom_and_blank_lines_are_fine() {
    let mut site = Site::new("");
    site.step(&format!("echo '{DECISION}' > .knowledge/decisions/log.jsonl"));
    let write = |path: &str, text: &str| {
        site.scratch.write(&format!("app/{path}"), format!("\u{feff}{}", text.replace('\n', "\r\n")))
    };
    write(".knowledge/decisions/log.jsonl", &format!("\n{}\n\n{DECISION}\n", DECISION.replace(' ', "")));
    write(".knowledge/context/current.json", "\n{\"z\": 1, \"phase\": \"claimed\",\n\"blockers\": [\"a key\"]}\n\n");
    write("docs/plan.md", "- [ ] one\n  - [ ] two\n- [x] done\n\n```\n- [ ] an example\n```\n");
    assert_eq!(site.step(""), []);

    let knowledge = site.tree.knowledge();
    assert_eq!(knowledge.load().unwrap()["decisions"]["log"].as_array().unwrap().len(), 2);
    assert_eq!((knowledge.blockers().unwrap(), site.tree.view(&[]).unwrap().plan_open), (vec!["a key".into()], 2));
    knowledge.set_phase("next", "saas").unwrap();
    let current = knowledge.load().unwrap()["context"]["current"].to_string();
    assert_eq!(current, r#"{"z":1,"phase":"next","blockers":["a key"],"pipeline":"saas"}"#);
}

#[test]
fn open_tasks_come_by_priority_and_wait_only_for_open_ones() {
    let mut site = Site::new("");
    let backlog = json!({ "tasks": [
        { "id": "none", "title": "", "depends_on": ["done", "ten"] },
        { "id": "ten", "title": "", "priority": 10 },
        { "id": "two", "title": "", "priority": 2, "kind": "bug" },
        { "id": "high", "title": "", "priority": "High" },
    ]});
    site.step(&format!("echo '{backlog}' > .knowledge/work/backlog.json; {}", tasks("completed", &[("done", &[])])));
    let open = site.tree.knowledge().open_tasks().unwrap();
    assert_eq!(open.iter().map(|task| task.id.as_str()).collect::<Vec<_>>(), ["high", "two", "ten", "none"]);
    assert_eq!(open[3].depends_on, ["ten"]);
    assert_eq!(site.tree.knowledge().task("two").unwrap()["kind"], "bug");
}

#[test]
fn the_view_tells_code_from_state_from_bookkeeping() {
    let mut site = Site::new("echo 1 > a");
    let view = |site: &mut Site| site.tree.view(&["work.in_progress.tasks.0.id".into()]).unwrap();
    let first = view(&mut site);
    site.sh(&format!("echo '{DECISION}' >> .knowledge/decisions/log.jsonl"));
    assert_eq!(view(&mut site), first);
    site.tree.knowledge().set_phase("next", "saas").unwrap();
    site.tree.knowledge().set_metrics(json!({ "cycles": 1 })).unwrap();
    assert_eq!(view(&mut site), first);
    site.tree.commit("Step").unwrap();
    assert_eq!(site.sh("git diff --name-only HEAD~ HEAD | wc -l"), "3");

    site.step(&tasks("in-progress", &[("T1", &[])]));
    let second = view(&mut site);
    assert!(second.code == first.code && second.state != first.state);
    assert_eq!(second.knowledge["work.in_progress.tasks.0.id"], "T1");
    site.step("echo 2 > a");
    assert!(view(&mut site).code != second.code && view(&mut site).state != second.state);
    site.step("echo 1 > a");
    assert_eq!(view(&mut site), second);
}
