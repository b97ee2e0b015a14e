//! Starting, feeding, reading and ending processes.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::*;

in_both!(
    keeps_streams_codes_and_outputs_apart,
    a_missing_program_is_an_exit,
    input_and_variables_arrive_as_typed,
    input_can_stay_open,
    unread_output_holds_up_only_its_own_process,
    a_timeout_ends_children_that_resist,
    an_exit_is_seen_while_a_daemon_holds_the_pipes,
    ending_one_tree_leaves_another,
    a_dropped_process_is_swept,
    silence_and_stop_end_a_command,
    files_go_in_and_out,
);

/// Leaves a daemon that has its own session and ignores SIGTERM, and names it in the file `daemon`.
const DAEMON: &str = r#"(setsid sh -c 'trap "" TERM; echo $$ >daemon; while :; do sleep 1; done' &)
    until [ -s daemon ]; do sleep 0.02; done"#;
const DAEMON_RUNS: &str = r#"grep -q '^State:.[^Z]' /proc/$(cat daemon)/status"#;

async fn keeps_streams_codes_and_outputs_apart(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let script = r#"cat README.md; echo err >&2; printf 'url=a=b\r\n\nnot a pair\nn=1\nn=2' >>$PIPE_OUTPUT; exit 7"#;
    let mut process = sandbox.spawn(launch(script)).await.unwrap();
    let seen = [process.next().await.unwrap(), process.next().await.unwrap()];
    assert!(seen.contains(&Output::Stdout("hello\n".into())) && seen.contains(&Output::Stderr("err\n".into())));
    let outputs = [("n".into(), "2".into()), ("url".into(), "a=b".into())].into();
    assert_eq!(process.next().await.unwrap(), Output::Exit { code: 7, outputs });

    assert_eq!(run(&sandbox, Shell::new("kill -9 $$")).await.ending, Ending::Exited(137));
    assert_eq!(run(&sandbox, Shell::new("kill 0; sleep 100")).await.ending, Ending::Exited(143));
    let large = run(&sandbox, Shell::new("yes a=b | head -c 100000 >$PIPE_OUTPUT")).await;
    assert_eq!(large.ending, Ending::Exited(1));
    assert!(large.tail.contains("$PIPE_OUTPUT holds over 60 KB"), "{}", large.tail);
    assert!(run(&sandbox, Shell::new("mkfifo $PIPE_OUTPUT")).await.outputs.is_empty());
    sandbox.stop().await;
}

async fn a_missing_program_is_an_exit(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let mut process = sandbox.spawn(Launch { argv: vec!["no-such-program".into()], ..launch("") }).await.unwrap();
    let mut said = String::new();
    while let Output::Stderr(bytes) = process.next().await.unwrap() {
        said += &String::from_utf8_lossy(&bytes);
    }
    assert!(said.starts_with("pipe: cannot run `no-such-program`: No such file"), "{said}");
    assert!(matches!(process.next().await.unwrap(), Output::Exit { code: 127, .. }));
    sandbox.stop().await;
}

async fn input_and_variables_arrive_as_typed(kind: Kind) {
    let mut site = Site::new(kind);
    site.spec.env = [("ANTHROPIC_API_KEY", "made-up-key")].into_iter().collect();
    site.spec.needs.sandbox.env.insert("COLOUR".into(), "green".into());
    let sandbox = site.start().await;
    let task = format!("it's $(touch x) \"quoted\"\n{}", "é".repeat(25_000));
    let stdin: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    let env = vec![("TASK".into(), task.clone())];
    let shell = Shell { env, stdin: stdin.clone(), ..Shell::new(r#"cat; printf %s "$TASK$COLOUR""#) };
    let mut log = Vec::new();
    let ran = sandbox.run(shell, &mut log, &Default::default()).await.unwrap();
    assert!(log == [&stdin, task.as_bytes(), b"green"].concat());
    assert!(ran.tail.len() <= 8 << 10 && ran.tail.ends_with("égreen"));
    assert!(!site.scratch.path("x").exists());

    let variables = sh(&sandbox, "env").await;
    assert!(!variables.contains("made-up-key") && !variables.contains("CARGO_MANIFEST_DIR"), "{variables}");
    let unread = run(&sandbox, Shell { stdin, ..Shell::new("true") }).await;
    assert_eq!(unread.ending, Ending::Exited(0));
    sandbox.stop().await;
}

async fn input_can_stay_open(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let mut cat = sandbox.spawn(Launch { stdin: "one\n".into(), keep_stdin: true, ..launch("cat") }).await.unwrap();
    assert_eq!(first_line(&mut cat).await, "one");
    cat.write(b"two\n").await.unwrap();
    assert_eq!(first_line(&mut cat).await, "two");
    cat.end().await;
    assert!(cat.write(b"three\n").await.is_err());
    sandbox.stop().await;
}

async fn unread_output_holds_up_only_its_own_process(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let mut flood = sandbox.spawn(launch("head -c 50000000 /dev/zero; touch flooded")).await.unwrap();
    until("the window to fill", || sandbox.traffic() > 400_000);
    for _ in 0..20 {
        assert_eq!(sh(&sandbox, "echo quick").await, "quick");
    }
    assert!(sandbox.traffic() < 1_000_000 && !site.scratch.path("flooded").exists());
    let mut total = 0;
    while let Output::Stdout(bytes) = flood.next().await.unwrap() {
        total += bytes.len();
    }
    assert_eq!(total, 50_000_000);
    sandbox.stop().await;
}

async fn a_timeout_ends_children_that_resist(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    // On a loaded machine the time may be up before the daemon has started.
    for seconds in 1.. {
        let shell = Shell::new(format!("{DAEMON}; trap '' TERM; while :; do echo busy; sleep 0.1; done"));
        let ran = run(&sandbox, Shell { timeout: Duration::from_secs(seconds), ..shell }).await;
        assert_eq!(ran.ending, Ending::TimedOut);
        if ran.tail.contains("busy") {
            break;
        }
    }
    fails(&sandbox, DAEMON_RUNS).await;
    sandbox.stop().await;
}

async fn an_exit_is_seen_while_a_daemon_holds_the_pipes(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    assert!(sh(&sandbox, &format!("{DAEMON}; echo over")).await.starts_with("over"));
    fails(&sandbox, DAEMON_RUNS).await;
    sandbox.stop().await;
}

async fn ending_one_tree_leaves_another(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let mut staying = sandbox.spawn(launch(&format!("{DAEMON}; echo up; sleep 1000"))).await.unwrap();
    first_line(&mut staying).await;
    let mut going = sandbox.spawn(launch("trap 'touch warned; exit' TERM; sleep 1000 & echo up; wait")).await.unwrap();
    first_line(&mut going).await;
    going.end().await;
    assert!(site.scratch.path("warned").exists());
    sh(&sandbox, DAEMON_RUNS).await;

    // An order that comes before the process has started still ends it.
    for _ in 0..5 {
        let mut young = sandbox.spawn(launch("sleep 1000")).await.unwrap();
        young.end().await;
        assert!(matches!(young.next().await.unwrap(), Output::Exit { code: 137 | 143, .. }));
    }
    sandbox.stop().await;
    if kind == Kind::Local {
        assert!(!std::path::Path::new("/proc").join(site.scratch.read("daemon").trim()).join("cwd").exists());
    }
}

async fn a_dropped_process_is_swept(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let mut process = sandbox.spawn(launch(&format!("{DAEMON}; echo up; yes"))).await.unwrap();
    first_line(&mut process).await;
    drop(process);
    sandbox.sweep().await.unwrap();
    fails(&sandbox, DAEMON_RUNS).await;
    sandbox.stop().await;
}

async fn silence_and_stop_end_a_command(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let silent = Shell { idle_timeout: Duration::from_millis(100), ..Shell::new("sleep 1000") };
    assert_eq!(run(&sandbox, silent).await.ending, Ending::Silent);
    let stop = CancellationToken::new();
    stop.cancel();
    let stopped = sandbox.run(Shell::new("yes"), &mut std::io::sink(), &stop).await.unwrap();
    assert_eq!(stopped.ending, Ending::Stopped);
    sandbox.stop().await;
}

async fn files_go_in_and_out(kind: Kind) {
    let site = Site::new(kind);
    let sandbox = site.start().await;
    let (home, content) = (sandbox.home(), vec![7; 2_000_000]);
    let path = format!("{home}/deep/file");
    assert_eq!(sandbox.read_file(&path).await.unwrap(), None);
    sandbox.write_file(&path, &content).await.unwrap();
    assert!(sandbox.read_file(&path).await.unwrap() == Some(content));
    assert!(sandbox.write_file(&format!("{path}/beneath"), b"x").await.is_err() && sandbox.is_alive());
    site.scratch.write(".git/pipe/runs/one/events.jsonl", "earlier");
    assert_eq!(sh(&sandbox, "cat $PIPE_RUNS/one/events.jsonl").await, "earlier");
    sandbox.stop().await;
    assert!(!std::path::Path::new(&home).exists());
}
