//! Steps that are out of order.

use super::*;

#[test]
fn only_what_lies_outside_writes_is_undone() {
    let mut site = Site::new("mkdir src docs; echo 1 > src/a; echo 1 > src/b; echo 1 > src/c");
    let script = r#"echo 2 > src/a; rm src/b; chmod +x src/c; mkdir -p new/deep docs/deep; touch new/deep/x docs/deep/x top.md src/in.md
        echo '{"phase": "done"}' > .knowledge/context/current.json
        echo '{"decision": "a", "reason": "b"}' >> .knowledge/decisions/log.jsonl"#;
    let violations = site.step_as(Some(&["docs/", "*.md"]), &[], script);
    assert_eq!(paths(&violations), ["new/deep/x", "src/a", "src/b", "src/c", "src/in.md"]);
    assert_eq!(violations[0].reason, "is outside what this role may write: `docs/` and `*.md`");
    assert_eq!(site.files(), "docs/deep/x src/a src/b src/c top.md");
    assert_eq!(site.sh("test ! -e new -a ! -x src/c; cat src/a"), "1");
    assert_eq!(site.tree.knowledge().phase().unwrap().unwrap(), "done");
}

#[test]
fn a_protected_path_needs_a_role_that_names_it() {
    let mut site = Site::new("mkdir -p docs/spec; touch docs/spec/a.md");
    let cases: [(Option<&[&str]>, bool); 5] = [
        (None, false),
        (Some(&["**"]), false),
        (Some(&["docs/**"]), false),
        (Some(&["docs/spec/**"]), true),
        (Some(&["docs/spec/a.md"]), true),
    ];
    for (writes, allowed) in cases {
        assert_eq!(
            site.step_as(writes, &["docs/spec/**"], "echo more >> docs/spec/a.md").is_empty(),
            allowed,
            "{writes:?}"
        );
    }
    assert_eq!(paths(&site.step_as(None, &["docs/spec/**"], "rm -r docs; touch docs")), ["docs/spec/a.md"]);
}

#[test]
fn a_secret_is_never_stored() {
    let mut site = Site::new("echo 1 > a");
    let script =
        format!("head -c 200000 /dev/zero >> a; echo {SECRET} >> a; touch {SECRET}.txt fine; ln -s {SECRET} link");
    let violations = site.step(&script);
    assert_eq!(paths(&violations), ["a", "link", &format!("{SECRET}.txt")]);
    has(&violations[0].reason, "holds the secret KEY");
    assert_eq!(site.sh(&format!("git cat-file --batch-all-objects --batch | grep -ac {SECRET} || true")), "0");
    assert_eq!(site.files(), "a fine");
}

#[test]
fn what_is_too_large_or_too_deep_is_out_of_order() {
    let mut site = Site::new("echo 1 > a");
    let violations = site.step("truncate -s 96M a; truncate -s 1T b; mkdir -p $(printf 'd/%.0s' $(seq 120)); touch c");
    assert_eq!(paths(&violations)[..2], ["a", "b"]);
    has(&violations[0], "larger than 95 MB");
    has(&violations[2], "nested more than 100");
    assert_eq!(site.sh("ls; cat a"), "a\nc\n1");
}

#[test]
fn restoring_follows_no_link() {
    let mut site = Site::new("mkdir src; echo 1 > src/a; echo 1 > b; mkdir ../outside; echo theirs > ../outside/a");
    site.step_as(Some(&[]), &[], "rm -r src b; ln -s ../outside src; ln -s ../outside/a b");
    assert_eq!(site.sh("cat src/a b ../outside/a; ls ../outside"), "1\n1\ntheirs\na");
}

#[test]
fn ignored_files_survive_a_step_that_uncovers_them() {
    let mut site = Site::new(&format!(
        "printf 'local\\nmodules/\\n' > .gitignore; echo {SECRET} > local; mkdir modules; touch modules/x"
    ));
    assert_eq!(
        paths(&site.step_as(Some(&["docs"]), &[], "echo hidden > .gitignore; touch hidden")),
        [".gitignore", "hidden"]
    );
    has(&site.step("echo modules/ > .gitignore; touch kept"), "must go on hiding what it hid: local holds the secret");
    assert_eq!(site.sh("ls . modules | xargs"), ".: kept local modules modules: x");
    assert_eq!(paths(&site.step(&format!("echo more >> .gitignore; echo {SECRET} > leak"))), ["leak"]);
}

#[test]
fn a_flood_of_violations_is_summed_up_and_all_undone() {
    let mut site = Site::new("");
    let violations = site.step_as(Some(&[]), &[], "mkdir d; cd d; seq 300 | xargs touch");
    assert_eq!((violations.len(), violations[40].reason.as_str()), (41, "260 more files are out of order"));
    assert_eq!(site.sh("ls"), "");
}
