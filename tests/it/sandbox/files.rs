//! What a container can see and change of the project.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn history_is_readable_and_the_repository_is_not_writable() {
    let site = Site::with_image("pipe-test-base");
    site.scratch.write(".git/pipe/live/journal.jsonl", "private");
    site.scratch.git(".", &["remote", "add", "origin", "https://me:made-up-token@example.invalid/app.git"]);
    let sandbox = site.start().await;
    assert_eq!(
        sh(&sandbox, "echo more >>README.md; git log --format=%s; git status --short").await,
        "First commit\n M README.md"
    );
    for command in ["touch .git/hooks/pre-commit", "echo x >>.git/config", "mv .git gone", "touch $PIPE_RUNS/x"] {
        fails(&sandbox, command).await;
    }
    assert_eq!(sh(&sandbox, "ls -A .git/pipe").await, "");
    fails(&sandbox, "grep -r -e made-up-token -e private --exclude-dir=hooks .git").await;
    sandbox.stop().await;
    assert_eq!(site.scratch.read("README.md"), "hello\nmore\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_reads_history_and_sees_no_other_tree() {
    let mut site = Site::with_image("pipe-test-base");
    site.scratch.write(".env", "KEY=made-up").write(".git/pipe/live/journal.jsonl", "private");
    site.scratch.git(".", &["worktree", "add", "-q", "--detach", ".git/pipe/work/0"]);
    site.spec.root = site.scratch.path(".git/pipe/work/0");
    site.spec.hidden = vec![site.scratch.path(".env")];
    let sandbox = site.start().await;
    assert_eq!(sh(&sandbox, "touch new; git log --format=%s; git status --short").await, "First commit\n?? new");
    assert_eq!(sh(&sandbox, "cd $(git rev-parse --git-common-dir); ls -A pipe ..").await, "..:\n.git\n\npipe:");
    for command in ["echo x >.git", "rm .git", "touch $(git rev-parse --git-dir)/x"] {
        fails(&sandbox, command).await;
    }
    sandbox.stop().await;
    assert!(site.scratch.path(".git/pipe/work/0/new").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hidden_file_cannot_be_read_or_replaced() {
    let mut site = Site::new(Kind::Docker);
    site.scratch.write(".env", "KEY=made-up");
    site.spec.hidden = vec![site.scratch.path(".env")];
    let sandbox = site.start().await;
    assert_eq!(sh(&sandbox, "cat .env").await, "");
    for command in ["echo x >.env", "rm -f .env", "mv .env other", "echo x >new; mv new .env"] {
        fails(&sandbox, command).await;
    }
    assert_eq!(site.scratch.read(".env"), "KEY=made-up");

    // The user saves it in an editor.
    site.scratch.write("saved", "KEY=another");
    std::fs::rename(site.scratch.path("saved"), site.scratch.path(".env")).unwrap();
    assert!(sandbox.spawn(launch("cat .env")).await.is_err());
    until("the notice", || site.notices().contains(".env was replaced"));
    sandbox.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hidden_file_cannot_be_created_and_nothing_is_left_in_its_place() {
    let mut site = Site::new(Kind::Docker);
    site.spec.hidden = vec![site.scratch.path(".env")];
    let (first, second) = (site.start().await, site.start().await);
    first.stop().await;
    for command in ["echo x >.env", "rmdir .env", "mv .env other", "touch .env/x"] {
        fails(&second, command).await;
    }
    assert_eq!(site.scratch.git(".", &["status", "--short"]), "");
    second.stop().await;
    assert!(!site.scratch.path(".env").exists());

    drop(site.start().await);
    until("the placeholder to go", || !site.scratch.path(".env").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_cannot_be_hidden() {
    let mut site = Site::new(Kind::Docker);
    std::os::unix::fs::symlink("README.md", site.scratch.path(".env")).unwrap();
    site.spec.hidden = vec![site.scratch.path(".env")];
    assert!(site.refusal().await.contains(".env is a link, which the sandbox could replace; make it a plain file"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_pipeline_in_use_is_read_only() {
    let mut site = Site::new(Kind::Docker);
    site.scratch.write("ci/a, b: c/main.toml", "name = 'x'").write("ci/strategy/guides/one.md", "guide");
    let guarded = ["ci/a, b: c/main.toml", "ci/strategy", "ci/strategy/guides/one.md", "ci/missing.toml", "../home"];
    site.spec.read_only = guarded.map(|name| site.scratch.path(name)).into();
    let sandbox = site.start().await;
    for command in ["echo x >>'ci/a, b: c/main.toml'", "mv ci/a* ci/d", "mv ci other", "touch ci/strategy/guides/x"] {
        fails(&sandbox, command).await;
    }
    assert_eq!(sh(&sandbox, "touch ci/beside 'ci/a, b: c/beside'; cat ci/a*/main.toml").await, "name = 'x'");
    sandbox.stop().await;
    assert!(!site.scratch.path("ci/missing.toml").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn caches_outlast_a_container_and_its_home_does_not() {
    let site = Site::with_image("pipe-test-base");
    let first = site.start().await;
    sh(&first, "mkdir -p $npm_config_cache; echo kept >$(npm config get cache)/mark; touch $HOME/mark").await;
    first.stop().await;
    let second = site.start().await;
    assert_eq!(sh(&second, "cat $npm_config_cache/mark; ls $HOME").await, "kept");
    second.stop().await;
}
