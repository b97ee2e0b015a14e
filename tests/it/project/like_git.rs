//! No change is ever missed: after any edits, the engine commits the very tree that `git add --all` would.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const NAMES: &[&str] = &["a", "a.log", "a-b", "b", "{a,b}", "é "];
const PATTERNS: &[&str] = &[
    "a",
    "/a",
    "a/",
    "!a",
    "*.log",
    "!*.log",
    "b/**",
    "!b/a",
    "**/b/a",
    "a/*",
    "!a/b/",
    "*",
    "!*/",
    "a/**/b",
    "[ab]",
    "a?b",
    "{a,b}",
    "é\\ ",
    "b  ",
    "#a",
    "b\r",
    "**",
    "/*",
    "!.gitignore",
    "a**",
    "b/**/",
    "[!a]",
];

#[derive(Clone, Debug)]
enum Edit {
    /// Always one byte, and the same modification time.
    Write(String, u8),
    Remove(String),
    Move(String, String),
    Flip(String),
    Link(String),
    Ignore(String, Vec<&'static str>),
}

fn edit() -> impl Strategy<Value = Edit> {
    let path = |depths| prop::collection::vec(select(NAMES), depths).prop_map(|names| names.join("/"));
    prop_oneof![
        8 => (path(1..4), 0..3u8).prop_map(|(path, byte)| Edit::Write(path, byte)),
        1 => path(1..3).prop_map(Edit::Remove),
        2 => (path(1..3), path(1..3)).prop_map(|(from, to)| Edit::Move(from, to)),
        2 => path(1..3).prop_map(Edit::Flip),
        1 => path(1..3).prop_map(Edit::Link),
        3 => (path(0..2), prop::collection::vec(select(PATTERNS), 0..4)).prop_map(|(path, lines)| Edit::Ignore(path, lines)),
    ]
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Links lead nowhere, so an edit through one fails, and is no edit.
fn make(root: &Path, edit: &Edit) -> std::io::Result<()> {
    let write = |path: &Path, bytes: &[u8]| {
        let path = root.join(path);
        path.ancestors().skip(1).filter(|parent| !parent.is_dir()).for_each(remove);
        fs::create_dir_all(path.parent().unwrap())?;
        if !path.is_file() {
            remove(&path);
        }
        fs::write(&path, bytes)?;
        File::open(&path)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000))
    };
    match edit {
        Edit::Write(path, byte) => write(path.as_ref(), &[b'a' + byte]),
        Edit::Ignore(folder, lines) => {
            write(&Path::new(folder).join(".gitignore"), (lines.join("\n") + "\n").as_bytes())
        }
        Edit::Move(from, to) => fs::rename(root.join(from), root.join(to)),
        Edit::Flip(path) if root.join(path).is_file() => fs::set_permissions(
            root.join(path),
            fs::Permissions::from_mode(root.join(path).metadata()?.permissions().mode() ^ 0o100),
        ),
        Edit::Flip(path) => fs::create_dir(root.join(path)),
        Edit::Remove(path) | Edit::Link(path) => {
            remove(&root.join(path));
            if matches!(edit, Edit::Link(_)) {
                std::os::unix::fs::symlink("nowhere/at/all", root.join(path))
            } else {
                Ok(())
            }
        }
    }
}

/// Git starts from an index with no stamps, so it reads every file.
#[track_caller]
fn commits_as_git_would(site: &mut Site) {
    let expected = site
        .sh("export GIT_INDEX_FILE=$PWD/.git/judge; rm -f .git/judge; git read-tree HEAD; git add -A; git write-tree");
    site.tree.commit("Step").unwrap();
    assert_eq!(
        site.sh(&format!("git diff --name-status {expected} HEAD; git --no-optional-locks status --porcelain")),
        ""
    );
}

/// Stamps are trusted only once they are a little old.
fn settle(site: &mut Site) {
    std::thread::sleep(Duration::from_millis(30));
    site.tree.rescan();
    site.tree.is_dirty().unwrap();
}

proptest! {
    #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn any_edits(steps in prop::collection::vec((prop::collection::vec(edit(), 0..12), 0..4), 8)) {
        let mut site = Site::new("");
        for (edits, then) in steps {
            edits.iter().for_each(|edit| drop(make(site.tree.root(), edit)));
            if then == 0 {
                // The next edits meet files that have been seen, and not committed.
                settle(&mut site);
                continue;
            }
            commits_as_git_would(&mut site);
            match then {
                1 => settle(&mut site),
                2 => site.tree = site.project().tree(&Own::default()).unwrap(),
                _ => {}
            }
        }
        site.sh("git fsck --strict");
    }
}

#[test]
fn a_tree_large_enough_for_several_threads() {
    let mut site = Site::new("for d in 1 2 3; do mkdir -p src/$d; (cd src/$d; seq 1100 | xargs touch); done");
    for script in
        ["", "echo x > src/1/1; echo x > src/3/999; chmod +x src/2/550", "rm src/1/7*; touch src/2/new; mv src/3 src/0"]
    {
        settle(&mut site);
        site.sh(script);
        commits_as_git_would(&mut site);
    }
}
