//! `pipe chat`, `--confirm` and `ask` at a real terminal, with the real agents in Docker.

use rustix::process::Signal;

use super::bench::{IMAGE, project};
use super::pty::Pty;
use crate::support::Scratch;
use crate::support::model::{Model, Reply};

const PIPELINE: &str = r#"
name = "p"
start = "first"
[phases.first]
role = "worker"
next = "second"
[phases.second]
role = "worker"
next = "approve"
[phases.approve]
ask = "Ship it?"
choices = ["ship", "hold"]
next = [{ to = "done", when = "answer == 'ship'" }, { to = "held" }]
[phases.done]
end = "success"
[phases.held]
end = "failure"
"#;

fn start(scratch: &Scratch, args: &[&str]) -> Pty {
    Pty::start(scratch.pipe_command(&[args, &["--image", IMAGE]].concat()))
}

fn chat_id(pty: &mut Pty) -> String {
    let text = pty.expect("pipe chat --resume ").expect("\n").text();
    text.rsplit("--resume ").next().unwrap().split_whitespace().next().unwrap().to_owned()
}

#[test]
fn a_chat_streams_is_interrupted_commits_and_resumes_in_a_new_container() {
    let model = Model::script([
        Reply::bash("echo hi >made.txt"),
        Reply::text("Made it.\x1b]0;title\x07"),
        Reply::Stall("Once upon".into()),
        Reply::text("Still here."),
        Reply::text("I remember."),
    ]);
    let scratch = project(model.keyed(Scratch::new()), &[]);
    let mut pty = start(&scratch, &["chat", "--model", "claude-sonnet-4-5"]);
    pty.expect("> ").send("make a flie\x7f\x7f\x7file\r").expect("Bash: echo hi >made.txt").expect("Made it.");
    pty.expect("$0.0090 this turn").expect("> ").send("\x1b[200~tell a story\rin two lines\x1b[201~\r");
    pty.expect("Once upon").send("\x1b").expect("interrupted").expect("$0.0030 this turn").expect("> ");
    // Two steps up the history, through the two lines of the last message.
    pty.send("\x10\x10").expect("make a file").send(" again\r").expect("Still here.").expect("$0.0165 in all");
    let id = chat_id(pty.expect("> ").send("\x04").exits(0));
    assert!(!pty.raw().contains("]0;title"));
    assert_eq!(scratch.git(".", &["show", "release/dev:made.txt"]), "hi");
    assert_eq!(scratch.git(".", &["status", "--porcelain"]), "");
    assert!(scratch.git(".", &["ls-tree", "-r", "pipe/runs"]).contains(&format!("chats/{id}/0003-transcript")));

    let mut pty = start(&scratch, &["chat", "--resume", &id]);
    pty.expect("> ")
        .send("and now?\r")
        .expect("I remember.")
        .expect("$0.0210 in all")
        .expect("> ")
        .send("/exit\r")
        .exits(0);
    let prompt = model.requests().pop().unwrap().prompt();
    for said in ["make a file\n", "tell a story\nin two lines", "Once upon", "make a file again", "and now?"] {
        assert!(prompt.contains(said), "{said:?} is not in {prompt}");
    }
}

#[test]
fn a_signal_restores_the_terminal_and_keeps_the_work_but_no_secret() {
    let model =
        Model::script([Reply::bash("echo hi >kept.txt; echo $APP_SECRET >key.txt"), Reply::Stall("Working".into())]);
    let pipeline = format!("secrets = ['APP_SECRET']\n{PIPELINE}");
    let files =
        [("p.toml", &*pipeline), ("roles/worker.md", "You tend {{ knowledge.context.current | length }} gardens.")];
    let scratch = project(model.keyed(Scratch::new()).with_env("APP_SECRET", "app-secret-5521"), &files);
    let mut pty = start(&scratch, &["chat", "--pipeline", "p.toml", "--role", "worker"]);
    pty.expect("> ").send("begin\r").expect("Working").signal(Signal::TERM).expect("restored key.txt").exits(130);
    let prompt = model.requests()[0].prompt();
    assert!(prompt.contains("You tend ") && prompt.contains("begin"), "{prompt}");
    assert_eq!(scratch.git(".", &["show", "release/dev:kept.txt"]), "hi");
    assert!(!scratch.git(".", &["log", "--all", "-p"]).contains("app-secret"));

    let mut pty = start(&scratch, &["chat"]);
    pty.expect("> ").send("half a li").expect("half a li").signal(Signal::HUP).exits(130);
    assert!(pty.raw().rfind("\x1b[?2004l") > pty.raw().rfind("\x1b[?2004h"));
}

#[test]
fn a_chat_with_codex_resumes_too_and_reads_a_pipe() {
    let model = Model::script([Reply::text("First answer."), Reply::text("Second answer."), Reply::key_refused()]);
    let scratch = project(model.keyed(Scratch::new()), &[]);
    let mut pty = start(&scratch, &["chat", "--agent", "codex", "--role", "planner"]);
    let id = chat_id(pty.expect("> ").send("one\r").expect("First answer.").send("\x04").exits(0));
    let mut command = scratch.pipe_command(&["chat", "--resume", &id, "--image", IMAGE]);
    scratch.write("../messages", "two\r\n\r\nthree\n");
    let ran = crate::support::Ran::from(
        command.stdin(std::fs::File::open(scratch.path("../messages")).unwrap()).output().unwrap(),
    );
    ran.exits(5).says("Second answer.").says("OPENAI_API_KEY was refused");
    assert!(model.requests()[1].body.to_string().contains("First answer."));
    scratch.pipe(&["chat", "--resume", "../nonesuch"]).exits(2).says(&id);
}

#[test]
fn confirm_asks_before_each_step_and_ask_takes_a_choice() {
    let model =
        Model::start(
            |asked| if asked.turn() == 0 { Reply::bash("echo a line >>work.txt") } else { Reply::text("Done.") },
        );
    let scratch =
        project(model.keyed(Scratch::new()), &[("p.toml", PIPELINE), ("roles/worker.md", "Do the {{ phase }} part.")]);
    let mut pty = start(&scratch, &["run", "p.toml", "--confirm"]);
    pty.expect("[y]es").send("y\r").expect("work.txt").expect("[y]es").send("d\r").expect("+a line");
    pty.expect("[y]es").send("p\r").expect("Do the second part.").expect("[y]es").send("n\r").exits(130);
    assert_eq!(scratch.read("work.txt"), "a line\n");

    let mut pty = Pty::start(scratch.pipe_command(&["resume"]));
    pty.expect("1) ship").send("perhaps\r").expect("1) ship").send("ship\r").exits(0);
    assert_eq!(scratch.read("work.txt"), "a line\na line\n");
}
