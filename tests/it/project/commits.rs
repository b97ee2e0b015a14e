//! Checkpoints, whatever the repository is like and whatever an agent does with git.

use super::*;

#[test]
fn hooks_and_filters_are_never_run() {
    let mut site = Site::new("");
    site.step(
        "for hook in pre-commit commit-msg post-commit reference-transaction; do
           printf '#!/bin/sh\\ntouch ran; exit 1' > .git/hooks/$hook; chmod +x .git/hooks/$hook
         done; touch a",
    );
    assert_eq!(site.files(), "a");
    assert_eq!(site.tree.commit("Nothing").unwrap(), None);
}

#[test]
fn a_nested_repository_is_committed_as_files_and_a_submodule_stays_one() {
    let mut site = Site::new("git init -q lib; touch lib/x; git -C lib add x; git -C lib commit -qm x");
    site.step("git init -q web; touch web/page; git -C web add page; git -C web commit -qm page");
    assert_eq!(site.files(), "lib web/page");
    has(&site.sh("git ls-tree HEAD lib"), "160000 commit");
}

#[test]
fn an_agents_own_commits_and_branches_become_one_audited_commit() {
    let mut site = Site::new("");
    let before = site.tree.head();
    let script =
        format!("touch a; echo {SECRET} > b; git add -A; git commit -qm one; git switch -qc side; touch c; git add c");
    assert_eq!(paths(&site.step(&script)), ["b"]);
    assert_eq!(site.files(), "a c");
    assert_eq!(site.sh("git branch --show-current; git rev-parse HEAD~"), format!("release/dev\n{before}"));

    let before = site.tree.head();
    site.step("git commit -q --allow-empty -m empty; git switch -q --detach");
    assert_eq!(site.sh("git branch --show-current; git rev-parse HEAD"), format!("release/dev\n{before}"));
}

#[test]
fn going_back_in_history_undoes_no_earlier_step() {
    for back in ["git switch -q main", "git reset -q --hard HEAD~"] {
        let mut site = Site::new("echo 1 > old");
        site.step("echo 2 > old; touch earlier");
        has(&site.step(&format!("{back}; touch now")), "went back to an earlier commit");
        assert_eq!((site.files(), site.sh("cat old")), ("earlier now old".into(), "2".into()));
    }
}

#[test]
fn cleaning_and_stashing_lose_nothing_of_the_run() {
    let mut site = Site::new("echo .knowledge/ > .gitignore");
    site.step(&tasks("backlog", &[("T1", &[])]));
    assert_eq!(site.step("touch a; git stash -qu; git clean -qfdx; touch b"), []);
    assert_eq!((site.files(), site.tree.view(&[]).unwrap().open_tasks), (".gitignore b".into(), 1));
}

#[test]
fn line_endings_follow_the_attributes() {
    let attributes = "printf '*.bat text eol=crlf\\n*.txt text=auto\\n' > .gitattributes";
    let mut site =
        Site::new(&format!("printf 'a\\r\\n' > old.txt; git add old.txt; {attributes}; printf 'a\\r\\n' > run.bat"));
    site.sh("touch run.bat old.txt");
    assert!(!site.tree.is_dirty().unwrap());
    site.step("for file in run.bat old.txt new.txt raw; do printf 'b\\r\\n' >> $file; done");
    let stored = site.sh("git ls-files --eol new.txt old.txt raw run.bat | cut -d' ' -f1 | xargs");
    assert_eq!(stored, "i/lf i/crlf i/crlf i/lf");
}

#[test]
fn odd_files_neither_hang_nor_break_a_commit() {
    let mut site = Site::new("");
    site.sh("mkdir d; mkfifo pipe d/.gitignore d/.gitattributes; touch d/a \"$(printf 'caf\\351 \\n\"')\"; head -c 5000000 /dev/zero > big");
    site.tree.commit("Odd \0 names").unwrap().unwrap();
    site.sh("rm d/.git*");
    assert_eq!(site.step("git fsck --strict"), []);
    assert_eq!(site.sh("git ls-files | wc -l; git cat-file -s HEAD:big"), "11\n5000000");
}

#[test]
fn a_file_that_changes_after_the_scan_is_committed_as_it_is_then() {
    let mut site = Site::new("");
    site.sh("mkdir d; echo 1 > d/a; echo 1 > d/b");
    assert!(site.tree.is_dirty().unwrap());
    sh(&site.scratch, site.tree.root(), "echo 22 > d/a; rm d/b");
    site.tree.commit("Step").unwrap();
    assert_eq!(site.sh("git fsck --strict; git status --porcelain; git show HEAD:d/a"), "22");
}

#[test]
fn a_rewind_is_a_new_commit() {
    let mut site = Site::new("echo 1 > a");
    let first = site.tree.head();
    site.step(&format!("echo 2 > a; mkdir d; touch d/b; {}", tasks("backlog", &[("T1", &[])])));
    let second = site.tree.head();
    has(&site.tree.diff(&first, &second, 10_000).unwrap(), "-1\\n+2\\n");
    has(&site.tree.diff(&first, &second, 10).unwrap(), "diff --git\\n[cut off]");
    has(&site.tree.diff_stat(&first, &second).unwrap(), "3 files changed");

    site.tree.rewind(&first, "Rewind").unwrap();
    assert_eq!(
        site.sh(&format!("git status --porcelain; git diff {first}; ls; git rev-parse HEAD~")),
        format!("a\n{second}")
    );
    assert_eq!(site.tree.view(&[]).unwrap().open_tasks, 0);
}

#[test]
fn the_archive_grows_beside_the_work_and_unpacks_in_a_clone() {
    let mut site = Site::new("");
    let archive = site.project().archive().unwrap();
    site.sh("cd .git/pipe/runs; mkdir -p r/1 r/2; echo one > r/1/log; echo two > r/2/log");
    for path in ["r/1/log", "r/2/log", "r/2/log"] {
        archive.commit(&[path], path).unwrap();
    }
    assert_eq!(
        site.sh("git status --porcelain; git log --format=%s pipe/runs; git clone -q . ../clone"),
        "r/2/log\nr/1/log"
    );

    let archive = Project::open(&site.scratch.path("clone")).unwrap().archive().unwrap();
    archive.unpack().unwrap();
    assert_eq!(site.scratch.read("clone/.git/pipe/runs/r/1/log"), "one\n");
    site.scratch.write("clone/.git/pipe/runs/r/3", "three");
    archive.commit(&["r/3"], "more").unwrap();
    assert_eq!(site.scratch.git("clone", &["rev-list", "--count", "pipe/runs"]), "3");

    let unrelated = site.sh("git commit-tree -m elsewhere HEAD^{tree}").parse().unwrap();
    fails(site.project().merge_into("release/dev", unrelated, "Merge"), "no history in common");
    site.project().merge_into("pipe/runs", unrelated, "Merge").unwrap();
    assert_eq!(site.sh("git ls-tree --name-only pipe/runs"), ".knowledge\nr");
}
