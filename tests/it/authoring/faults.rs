//! One mistake gives one error, in these words.

use pipe::diagnostic::render;

use super::{ROLE, RUN, faults, load, pipeline};
use crate::support::Scratch;

fn check(text: impl AsRef<[u8]>) -> Vec<String> {
    faults(&load(Scratch::new().write("p.toml", text).write("roles/r.md", "Work."), "p.toml"))
}

#[test]
fn top_level_mistakes() {
    let engine = "engine-key: `OPENAI_API_KEY` is one of the engine's own keys, which never enter a sandbox";
    for (top, fault) in [
        ("name = \"x", "syntax: this is not valid TOML: invalid basic string, expected `\"`"),
        ("restart = 'b'", "unknown-phase: there is no phase `b`"),
        ("strategy = 'nope'", "unknown-strategy: there is no strategy `nope`"),
        ("secrets = 'KEY'", "wrong-type: `secrets` must be a list, not \"KEY\""),
        ("secrets = ['OPENAI_API_KEY?']", engine),
        ("from_env.OPENAI_API_KEY = 'setup'", engine),
        ("mcp.x = { url = 'https://example.com', key = 'OPENAI_API_KEY' }", engine),
        ("from_env.N = 'limits.cycle'", "unknown-key: cannot set `limits.cycle`: there is no key `cycle`"),
        ("sandbox.kind = 'local'", "unknown-key: unknown key `kind` in `sandbox`"),
        ("sandbox.memory = '4'", "bad-value: `sandbox.memory` must be a size, such as \"512m\" or \"4g\", not \"4\""),
        ("limits.stalls = 0", "bad-value: `limits.stalls` must be a whole number, 1 or more, not 0"),
        ("limits.cycles = 2.5", "bad-value: `limits.cycles` must be a whole number, 1 or more, not 2.5"),
        (
            "limits.cost_usd = nan",
            "wrong-type: `limits.cost_usd` must be a number, 0 or more, not a number out of range",
        ),
        ("services.db = {}", "missing-key: missing key `image` in `services.db`"),
        ("app.build = 'make'", "missing-key: missing key `start` in `app`"),
        ("checks.passed = 'true'", "bad-name: `checks.passed` already means that every check passed"),
        ("checks.x = { run = 'true', after = ['x'] }", "recursion: the check `x` waits for itself"),
        ("checks.x = { run = 'true', after = ['y'] }", "unknown-check: there is no check `y`"),
        ("[[always]]\nto = 'a'\nwhen = 'changed'", "always-target: an `always` edge cannot lead to `a`"),
    ] {
        assert_eq!(check(pipeline(top, RUN)), [fault], "{top}");
    }
}

#[test]
fn mistakes_in_a_phase() {
    for (phase, fault) in [
        ("rol = 'r'", "unknown-key: unknown key `rol` in `phases.a`"),
        ("role = 'r'\nrun = 'true'", "phase-kind: the phase `a` has both `role` and `run`"),
        ("run = 3", "wrong-type: `phases.a.run` must be text that is not empty, not 3"),
        ("ask = 'Go?'", "missing-key: this question has no `choices`"),
        ("role = 'r'\non_limit = 'done'", "misplaced-key: `on_limit` has no meaning without `max_cycles`"),
        (
            "role = 'r'\nreview = { every = 0, by = 'a' }",
            "bad-value: `phases.a.review.every` must be a whole number, 1 or more, not 0",
        ),
        ("pipeline = 'absent.toml'", "unknown-pipeline: there is no pipeline `absent.toml`"),
        ("action = 'promote'\nwith.to = 'x'", "unknown-key: unknown key `to` in `phases.a.with`"),
        (
            "action = 'pull-request'\nwith.draft = 'yes'",
            "wrong-type: `phases.a.with.draft` must be true or false, not \"yes\"",
        ),
        ("action = 'deploy'\nwith.target = '{{ cycle }}'", "undefined-name: `cycle` is undefined"),
    ] {
        assert_eq!(check(pipeline("", &format!("{phase}\nnext = 'done'"))), [fault], "{phase}");
    }
}

#[test]
fn mistakes_in_a_condition() {
    for (when, fault) in [
        ("claim == reviewed", "unknown-name: a condition cannot use `reviewed`"),
        ("knowledge.wrok.backlog.tasks", "unknown-name: a condition cannot use `knowledge.wrok.backlog.tasks`"),
        ("knowledge.context.project.nmae", "unknown-name: a condition cannot use `knowledge.context.project.nmae`"),
        ("inputs.x", "unknown-input: the pipeline has no input `x`"),
        ("cycles.b > 1", "unknown-phase: there is no phase `b`"),
        ("last_phase in ['a', 'b']", "unknown-phase: there is no phase `b`"),
        ("checks.lint", "unknown-check: the phase `a` does not run the check `lint`"),
        ("answer == 'yes'", "condition-type: no question has the choice `yes`"),
        ("said_done == 'true'", "condition-type: this compares true or false with text"),
        ("ok < changed", "condition-type: true and false have no order"),
        ("1 in backlog.open", "condition-type: `in` looks in a list or a text, not in a number"),
        ("claim == 'a' or 'b'", "condition-type: this text is compared with nothing"),
        ("claim | length", "condition-syntax: a condition has no arithmetic, filters, tests or calls"),
        ("ok && changed", "condition-syntax: this condition cannot be read: unexpected character"),
        (&"ok or ".repeat(9999), "too-large: a condition may be at most 1000 bytes long"),
    ] {
        let phase =
            format!("role = 'r'\nchecks = ['test']\nnext = [{{ to = 'a', when = \"{when}\" }}, {{ to = 'done' }}]");
        assert_eq!(check(pipeline("checks = { test = 'true', lint = 'true' }", &phase)), [fault], "{when}");
    }
}

#[test]
fn mistakes_in_a_strategy() {
    let twice = r#"{"directives": [{"id": "a", "rule": "Be  brief", "evidence": "x"}, {"id": "b", "rule": "be brief", "evidence": "x"}]}"#;
    let scratch = Scratch::new();
    let phase = "pipeline = 'strategy.prepar'\nnext = 'b'\n[phases.b]\npipeline = 'strategy.prepare'\nnext = 'done'";
    scratch.write("p.toml", pipeline("strategy = 's'", phase)).write("strategies/s/directives.json", twice);
    scratch.write("strategies/s/strategy.toml", "protected = ['[']\nslots.prepare = 'absent.toml'");
    assert_eq!(
        faults(&load(&scratch, "p.toml")),
        [
            "unknown-slot: the strategy has no slot `prepar`, so this phase is skipped",
            "bad-value: `protected[0]` must be a glob from the project's root, such as \"docs/**\", not \"[\"",
            "unknown-pipeline: there is no pipeline `absent.toml`",
            "bad-directive: the directive `b` repeats the id or the rule of `a`",
        ]
    );
}

#[test]
fn a_project_may_have_knowledge_of_its_own() {
    let scratch = Scratch::new();
    let phase = "role = 'r'\nnext = [{ to = 'a', when = 'knowledge.context.product.name' }, { to = 'done' }]";
    scratch.write("p.toml", pipeline("", phase)).write("roles/r.md", "{{ knowledge.context.product.name }}");
    let loaded = load(&scratch, "p.toml");
    assert_eq!(faults(&loaded), ["optional-name: `knowledge.context.product` may be missing, which would end the run"]);
    assert!(loaded.program.is_some());
}

#[test]
fn a_pasted_character_is_named() {
    let loaded = load(Scratch::new().write("p.toml", "start =\u{a0}\"a\""), "p.toml");
    assert_eq!(loaded.diagnostics[0].help, "the character here is U+00A0; retype it");
}

#[test]
fn sizes_and_depths_are_bounded() {
    let phases: String = (0..2000).map(|number| format!("[phases.p{number}]\nend = 'failure'\n")).collect();
    assert_eq!(check(pipeline("", RUN) + &phases), ["too-large: a pipeline may have at most 2000 phases"]);
    assert_eq!(check(format!("x = {}", "[".repeat(100_000))).len(), 1);

    let scratch = Scratch::new();
    for depth in 0..9 {
        scratch.write(&format!("{depth}.toml"), pipeline("", &format!("pipeline = '{}'\nnext = 'done'", depth + 1)));
    }
    assert_eq!(faults(&load(&scratch, "0.toml")), ["too-large: pipelines may nest at most 8 deep"]);

    scratch.write("p.toml", pipeline("", ROLE)).write("roles/r.md", "x".repeat((1 << 20) + 1));
    scratch
        .pipe(&["check", "p"])
        .exits(2)
        .says("error[unreadable]: roles/r.md is larger than 1 MiB, the limit for one file");
    scratch.write("roles/r.md", b"caf\xe9");
    scratch.pipe(&["check", "p"]).exits(2).says("error[unreadable]: roles/r.md is not UTF-8 text: save it as UTF-8");
}

#[test]
fn a_role_may_link_only_to_another_markdown_file() {
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline("", ROLE)).write("roles/other.md", "Work.").write("private.key", "made-up");
    for (target, code) in [("other.md", 0), ("../private.key", 2)] {
        std::os::unix::fs::symlink(target, scratch.path("roles/r.md")).unwrap();
        scratch.pipe(&["check", "p"]).exits(code);
        std::fs::remove_file(scratch.path("roles/r.md")).unwrap();
    }
}

#[test]
fn text_from_a_file_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline("\"\\u001b[2J\" = 1", ROLE)).write("roles/r.md", "\x1b[2J {{ nope }}");
    let loaded = load(&scratch, "p.toml");
    assert_eq!(loaded.diagnostics.len(), 2);
    assert!(!render(&loaded.diagnostics, &loaded.sources, false).contains('\x1b'));
}

/// Every way of cutting a line from a real pipeline, or of cutting the line short, ends in a verdict.
#[test]
fn a_damaged_pipeline_never_panics() {
    let (scratch, text) = (Scratch::new(), pipe::load::builtin::file("pipelines/saas.toml").unwrap());
    let lines: Vec<&str> = str::from_utf8(&text).unwrap().lines().collect();
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        let wrong_type = line.split_once('=').map_or(String::new(), |(key, _)| format!("{key}= [1]"));
        for replacement in ["", &wrong_type] {
            scratch.write("p.toml", [&lines[..index], &[replacement], &lines[index + 1..]].concat().join("\n"));
            let loaded = load(&scratch, "p.toml");
            assert_eq!(
                loaded.program.is_none(),
                render(&loaded.diagnostics, &loaded.sources, false).contains("error[")
            );
            loaded.draft.as_ref().map(pipe::check::prove);
        }
    }
}
