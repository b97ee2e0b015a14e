//! Making a project, and what is refused.

use pipe::pipeline::Starter;

use super::*;

/// Every file and folder, with its content and time.
fn everything(scratch: &Scratch) -> String {
    sh(scratch, &scratch.path(""), "find . -mindepth 1 -printf '%p %T@\\n' -type f -exec cksum {} + | sort")
}

#[track_caller]
fn refused(scratch: &Scratch, env: &Env, why: &str) {
    let before = everything(scratch);
    fails(begin(scratch, &Own::default(), env), why);
    assert_eq!(everything(scratch), before);
}

fn create(scratch: &Scratch, folder: &str, starter: Starter) -> anyhow::Result<Project> {
    Project::create(&scratch.path(folder), Some(&starter), &branches(), &Own::default(), &Env::default())
}

fn template(name: impl AsRef<Path>) -> Env {
    Env::from_iter([("KNOWLEDGE_TEMPLATE", name.as_ref().to_str().unwrap())])
}

#[test]
fn a_missing_folder_an_empty_one_and_a_repository_with_no_commit_become_projects() {
    for script in ["", "mkdir app", "git init -q app", "git init -q .", "mkdir -pm 700 app/.git/pipe"] {
        let scratch = Scratch::new();
        sh(&scratch, &scratch.path(""), script);
        let mut site = Site::with(scratch, &Own::default());
        assert_eq!(site.tree.knowledge().phase().unwrap(), None);
        let first = site.tree.head();
        site.step("echo a > a");
        assert_eq!(site.sh("git branch --show-current; git rev-parse release/prod"), format!("release/dev\n{first}"));
        assert_eq!(site.sh("git fsck --strict; stat -c %a .git/pipe"), "700");
    }
}

#[test]
fn a_starter_is_copied_without_its_history_or_what_it_ignores() {
    let scratch = repository("echo junk > .gitignore; mkdir junk; touch junk/x run; chmod +x run; ln -s run link");
    let url = format!("file://{}", scratch.path("app").display());
    for (folder, starter) in [("one", Starter::Folder(scratch.path("app"))), ("two", Starter::Git(url))] {
        create(&scratch, folder, starter).unwrap();
        let found = "test -x run -a -L link -a ! -e junk; git status --porcelain; git remote; git log --format=%s";
        assert_eq!(sh(&scratch, &scratch.path(folder), found), "Start the project");
    }
    create(&scratch, "three", Starter::BuiltIn("roles".into())).unwrap();
    has(&scratch.git("three", &["ls-files"]), "partials/rules.md");
    fails(create(&scratch, "four", Starter::Git("git@example.com:a/b".into())), "does not fetch over ssh");
    fails(create(&scratch, "four", Starter::Folder(scratch.path("nowhere"))), "cannot use the strategy's starter");
    assert!(!scratch.path("four").exists());
}

#[test]
fn a_half_made_project_is_finished() {
    for script in [
        "mkdir .git/objects; touch .git/config.lock; touch -d '1 minute ago' .git/config.lock",
        "git init -q .; echo cut > run",
    ] {
        let scratch = repository("echo whole > run");
        sh(&scratch, &scratch.path(""), &format!("mkdir -p new/.git/pipe; cd new; touch .git/pipe/making; {script}"));
        assert!(Project::is_new(&scratch.path("new")));
        create(&scratch, "new", Starter::Folder(scratch.path("app"))).unwrap();
        assert_eq!(scratch.git("new", &["show", "release/prod:run"]), "whole");
        assert!(!Project::is_new(&scratch.path("new")));
    }
}

#[test]
fn a_knowledge_template_may_be_a_folder_or_a_repository_with_or_without_the_knowledge_folder() {
    for inside in [".", ".knowledge"] {
        let json = r#"{"name": "Seed", "description": "", "extra": 1}"#;
        let source = repository(&format!("mkdir -p {inside}/context; echo '{json}' > {inside}/context/project.json"));
        let folder = source.path("app").display().to_string();
        for (name, scratch) in [(format!("file://{folder}"), Scratch::new()), (folder, repository("touch a"))] {
            let tree = begin(&scratch, &Own::default(), &template(name)).unwrap();
            assert_eq!(tree.knowledge().load().unwrap()["context"]["project"]["extra"], 1);
            assert!(!scratch.path("app/.knowledge/.git").exists());
            // Once there is knowledge, the template is not even looked for.
            begin(&scratch, &Own::default(), &template("/nowhere")).unwrap();
        }
    }
}

#[test]
fn owner_and_name_are_fetched_from_the_github_host() {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let api = format!("http://{}/api/v3", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<String> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").unwrap();
        head
    });
    let env = Env::from_iter([("KNOWLEDGE_TEMPLATE", "team/notes"), ("GITHUB_API_URL", &api)]);
    refused(&Scratch::new(), &env, "cannot use KNOWLEDGE_TEMPLATE: cannot fetch http://127.0.0.1");
    has(&server.join().unwrap()[0], "/team/notes/info/refs");
}

#[test]
fn a_bad_template_touches_nothing() {
    let source = repository("mkdir work; echo '{' > work/backlog.json");
    for scratch in [Scratch::new(), repository("touch a")] {
        refused(&scratch, &template(source.path("app")), "work/backlog.json is invalid: EOF");
        refused(&scratch, &template("/nowhere"), "there is no folder /nowhere");
    }
}

#[test]
fn what_a_run_could_harm_is_refused_untouched() {
    let commit = "git add -A; git commit -qm more";
    for (script, why) in [
        ("echo b > a".to_owned(), "uncommitted changes, in `a`"),
        ("touch new".into(), "uncommitted changes, in `new`"),
        ("echo b > a; git add a; echo a > a".into(), "uncommitted changes in git's index"),
        ("rm -rf .git".into(), "is not a git repository"),
        ("rm -rf .git; git init -q".into(), "uncommitted changes, in `a`"),
        (
            format!("git switch -qc release/dev; touch b; {commit}; git switch -q main; touch c; {commit}"),
            "have diverged",
        ),
        (format!("mkdir art; echo '*.psd filter=lfs -text' > art/.gitattributes; {commit}"), "uses Git LFS"),
        (
            format!("echo 'keys filter=crypt' > .gitattributes; {commit}; git config filter.crypt.clean cat"),
            "filter `crypt`",
        ),
        ("git branch release".into(), "while there is a branch release"),
        ("git worktree add -qb release/dev ../other".into(), "is checked out in"),
        ("git rev-parse HEAD > .git/MERGE_HEAD".into(), "in the middle of a merge"),
        (
            format!("mkdir -p .knowledge/work; echo '[]' > .knowledge/work/backlog.json; {commit}"),
            "backlog.json is invalid",
        ),
    ] {
        let scratch = repository("echo a > a");
        sh(&scratch, &scratch.path("app"), &script);
        refused(&scratch, &Env::default(), why);
    }
}

#[test]
fn the_env_file_and_the_pipeline_in_use_are_no_obstacle() {
    for scratch in [Scratch::new(), repository("")] {
        for file in [".env", "pipelines/x.toml", "pipelines/scenarios/x/ends.toml", "roles/x-worker.md"] {
            scratch.write(&format!("app/{file}"), "mine");
        }
        let own = Own {
            env_file: Some(scratch.path("app/.env")),
            pipeline_files: vec![scratch.path("app/pipelines/x.toml")],
        };
        let mut site = Site::with(scratch, &own);
        assert_eq!(
            paths(&site.step("echo '!.env' > .gitignore; echo theirs > pipelines/x.toml; rm .gitignore")),
            ["pipelines/x.toml"]
        );
        assert_eq!(site.files(), "pipelines/scenarios/x/ends.toml pipelines/x.toml roles/x-worker.md");
        site.sh("echo '!.env' > .gitignore; git add -A; git commit -qm theirs");
        site.tree.commit("Step").unwrap();
        assert_eq!(site.sh("git log --oneline -- .env; cat .env pipelines/x.toml"), "minemine");
        let root = site.tree.root();
        assert!(
            !pipe::project::tracks(root, &root.join(".env")) && pipe::project::tracks(root, &root.join(".gitignore"))
        );
    }
}

#[test]
fn the_work_branch_is_moved_up_to_head_or_checked_out_if_it_is_ahead() {
    let mut site = Site::new("echo 1 > a");
    site.step("echo 2 > a");
    site.sh("git switch -q main");
    site.tree = begin(&site.scratch, &Own::default(), &Env::default()).unwrap();
    assert_eq!(site.sh("git status --porcelain; git branch --show-current; cat a"), "release/dev\n2");

    let ahead =
        site.sh("git switch -qc mine; echo 3 > a; git commit -qam mine; git switch -q --detach; git rev-parse HEAD");
    assert_eq!(begin(&site.scratch, &Own::default(), &Env::default()).unwrap().head(), ahead);
    assert_eq!(site.sh("git branch --show-current; git branch --list release/prod"), "release/dev");
}

#[test]
fn what_a_killed_run_left_is_taken_up() {
    let mut site = Site::new("echo 1 > a");
    site.sh("echo 2 > a; echo '{' > .knowledge/work/backlog.json; rm -r .knowledge/context");
    site.sh("touch -d '1 minute ago' .git/index.lock .git/HEAD.lock .git/refs/heads/release/dev.lock");
    let project = site.project();
    project.vet(&branches(), &Own::default(), true).unwrap();
    site.tree = project.enter(&branches(), &Own::default(), &Env::default()).unwrap();
    assert_eq!(site.sh("git status --porcelain"), "M a");
    assert_eq!(site.step(""), []);
}

#[test]
fn a_step_that_was_killed_on_another_branch_is_still_audited() {
    let mut site = Site::new("");
    site.sh(&format!("git switch -qc side; touch a; echo {SECRET} > b; git add -A; git commit -qm theirs"));
    site.tree = site.project().take_up(&branches(), &Own::default()).unwrap();
    assert_eq!(paths(&site.step("")), ["b"]);
    assert_eq!((site.files(), site.sh("git branch --show-current")), ("a".into(), "release/dev".into()));
}

#[test]
fn a_move_between_commits_that_was_cut_short_is_finished() {
    let mut site = Site::new("echo 1 > a; echo 1 > b");
    site.step("echo 2 > a; echo 2 > b");
    let head = site.tree.head();
    site.sh(&format!("git reset -q --hard HEAD~; echo 2 > a; echo {head} refs/heads/release/dev > .git/pipe-moving"));
    assert_eq!(begin(&site.scratch, &Own::default(), &Env::default()).unwrap().head(), head);
    assert_eq!(site.sh("git status --porcelain; cat b"), "2");
}

#[test]
fn a_linked_worktree_can_be_the_project() {
    let scratch = repository("touch a");
    sh(&scratch, &scratch.path(""), "mv app main; git -C main worktree add -qb side ../app");
    let mut site = Site::with(scratch, &Own::default());
    site.step("touch b");
    let worker = site.tree.worker(0, false).unwrap();
    assert_eq!(sh(&site.scratch, worker.root(), "git status --porcelain; ls"), "a\nb");
    assert!(site.project().state_dir().ends_with("main/.git/worktrees/app/pipe"));
    assert_eq!(site.scratch.git("main", &["status", "--porcelain", "--branch"]), "## main");
}
