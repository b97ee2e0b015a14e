//! What a sound pipeline resolves to.

use std::time::Duration;

use pipe::condition::Name;
use pipe::env::Env;
use pipe::load::{Overrides, Pinned};
use pipe::pipeline::{Program, ROOT, Starter};
use serde_json::{Value, json};

use super::{ROLE, RUN, faults, load, load_with, pipeline};
use crate::support::Scratch;

#[track_caller]
fn program(scratch: &Scratch, file: &str) -> Program {
    let loaded = load(scratch, file);
    assert_eq!(faults(&loaded), [""; 0]);
    loaded.program.unwrap()
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[test]
fn conditions_mean_what_they_mean_in_minijinja() {
    let facts = json!({"claim": "b", "ok": true, "changed": false, "backlog": {"open": 2}});
    let mut lookup = |name: &Name| match name {
        Name::Claim => facts["claim"].clone(),
        Name::Ok => facts["ok"].clone(),
        Name::BacklogOpen => facts["backlog"]["open"].clone(),
        _ => facts["changed"].clone(),
    };
    for when in [
        "claim not in ['a', 'b']",
        "claim in ('a', 'b') and not changed",
        "not claim == 'a'",
        "ok or changed and backlog.open == 0",
        "(ok or changed) and backlog.open == 0",
        "1 < backlog.open <= 2",
        "-1 < backlog['open'] < 2.0",
        "claim in 'abc' and ok == true and claim != none",
    ] {
        let phase = format!("role = 'developer'\nnext = [{{ to = 'a', when = \"{when}\" }}, {{ to = 'done' }}]");
        let program = program(Scratch::new().write("p.toml", pipeline("", &phase)), "p.toml");
        let templates = minijinja::Environment::new();
        let wanted = templates.compile_expression(when).unwrap().eval(minijinja::value::Serde(&facts)).unwrap();
        assert_eq!(
            program[ROOT].phases[0].next[0].when.as_ref().unwrap().expr.holds(&mut lookup),
            wanted.is_true(),
            "{when}"
        );
    }
}

#[test]
fn a_role_is_found_beside_the_pipeline_then_above_then_built_in() {
    let scratch = Scratch::new();
    scratch.write("pipelines/p.toml", pipeline("", "role = 'planner'\nnext = 'done'"));
    let template = || program(&scratch, "pipelines/p.toml").roles[0].template.clone();
    assert!(template().contains("You are the planner"));
    for file in ["roles/planner.md", "pipelines/roles/planner.md"] {
        scratch.write(file, file);
        assert_eq!(template(), file);
    }
}

#[test]
fn a_strategy_and_its_slots_merge_under_the_root_pipeline() {
    let strategy = r#"
        starter = "starter"
        setup = "first"
        secrets = ["A?", "B?"]
        sandbox = { image = "theirs", memory = "1.5g", env = { X = "1", Y = "1" }, allow_hosts = ["a.test"] }
        app = { start = "serve", build = "make" }
        checks = { lint = "theirs", build = { run = "make", after = ["lint"], needs = "probe" } }
        slots.prepare = "slots/prepare.toml"
    "#;
    let top = r#"
        strategy = "s"
        setup = "second"
        secrets = ["A"]
        sandbox = { image = "ours", env.Y = "2", allow_hosts = ["b.test"] }
        app.health = "/up"
        checks.lint = "ours"
        prices."gpt-5.1" = { input = 2, output = 8 }
    "#;
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline(top, "pipeline = 'strategy.prepare'\nwith.spare = 1\nnext = 'done'"));
    scratch.write("strategies/s/strategy.toml", strategy).write("strategies/s/starter/README", "");
    scratch.write("strategies/s/roles/r.md", "Prepare.").write("strategies/s/guides/r.md", "{{ not rendered");
    let slot = pipeline("limits.cycles = 1\nsetup = 'third'", &format!("{ROLE}\nchecks = ['lint', 'build']"));
    scratch.write("strategies/s/slots/prepare.toml", slot);

    let program = program(&scratch, "p.toml");
    let (needs, strategy) = (&program.needs, program.strategy.as_ref().unwrap());
    assert_eq!(needs.setup, ["first", "second", "third"]);
    assert_eq!(needs.secrets.iter().map(|secret| secret.optional).collect::<Vec<_>>(), [false, true]);
    assert_eq!((needs.sandbox.image.as_deref(), needs.sandbox.memory_bytes), (Some("ours"), Some(3 << 29)));
    assert_eq!(
        json!([needs.sandbox.env, needs.sandbox.allow_hosts]),
        json!([{"X": "1", "Y": "2"}, ["a.test", "b.test"]])
    );
    assert_eq!(needs.app.as_ref().map(|app| (&*app.start, &*app.health)), Some(("serve", "/up")));
    assert_eq!(needs.prices["gpt-5.1"].cached_input, 2.0);
    assert_eq!(strategy.starter, Some(Starter::Folder(scratch.path("strategies/s/starter"))));
    assert_eq!((&*strategy.name, &*strategy.guides["r"]), ("s", "{{ not rendered"));
    assert_eq!(program.limits.cycles, 25);
    assert!(program[ROOT].phases[0].with.is_empty());
    let [lint, build] = program.pipelines[1].phases[0].checks[..] else { panic!("two checks") };
    assert_eq!(program[lint].command, "ours");
    assert!(program[build].after.contains(&lint));
}

#[test]
fn overrides_are_typed_by_their_keys_and_flags_beat_variables() {
    let top = "inputs = { task = {}, n.default = 1, note.default = '' }\nchecks.test = 'make'\n\
        from_env = { CYCLES = 'limits.cycles', STALLS = 'limits.stalls', TASK = 'inputs.task' }";
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline(top, "action = 'pull-request'\naliases = ['b']\nnext = 'done'"));
    let set = [
        ("limits.cycles", "7"),
        ("limits.time", "1h 30m"),
        ("phases.b.max_cycles", "2"),
        ("phases.a.checks", "['test']"),
        ("phases.a.with.draft", "true"),
        ("phases.a.with.title", "2027"),
        ("checks.test.needs", "true"),
    ];
    let overrides = Overrides { strategy: None, inputs: pairs(&[("n", "3"), ("note", "[1]")]), set: pairs(&set) };
    let env = Env::from_iter([("CYCLES", "many"), ("STALLS", "4"), ("TASK", "true")]);
    let program = load_with(&scratch, "p.toml", &overrides, &env).program.unwrap();
    let (limits, phase) = (&program.limits, &program[ROOT].phases[0]);
    assert_eq!((limits.cycles, limits.stalls, limits.time), (7, 4, Some(Duration::from_mins(90))));
    assert_eq!((phase.max_cycles, json!(phase.with)), (Some(2), json!({"draft": true, "title": "2027"})));
    assert_eq!((&*program[phase.checks[0]].command, program[phase.checks[0]].needs.as_deref()), ("make", Some("true")));
    let inputs: Value = program[ROOT].inputs.iter().map(|input| input.value.clone()).collect();
    assert_eq!(inputs, json!(["true", 3, "[1]"]));

    let set = pairs(&[("inputs.n", "three"), ("phases.c.run", "x"), ("start.x", "1")]);
    assert_eq!(
        faults(&load_with(&scratch, "p.toml", &Overrides { set, ..Overrides::default() }, &Env::default())),
        [
            "wrong-type: `inputs.n` must be of the same type as its default, 1",
            "unknown-phase: cannot set `phases.c.run`: there is no phase `c`",
            "unknown-key: cannot set `start.x`: `start` is not a table",
        ]
    );
}

#[test]
fn a_pinned_program_loads_again_with_no_disk_or_environment() {
    let scratch = Scratch::new();
    let top = "strategy = 'test-first'\nfrom_env.N = 'limits.stalls'";
    scratch.write("p.toml", pipeline(top, "pipeline = 'parts/q.toml'\nnext = 'done'"));
    scratch.write("parts/q.toml", pipeline("", ROLE)).write("roles/r.md", "{% include 'partials/rules.md' %}");
    let first = load_with(&scratch, "p.toml", &Overrides::default(), &Env::from_iter([("N", "9"), ("OTHER", "x")]));
    let stored = serde_json::to_string(&first.pinned).unwrap();
    drop(scratch);

    let mut pinned: Pinned = serde_json::from_str(&stored).unwrap();
    assert_eq!(json!(pinned.variables), json!({"N": "9"}));
    assert_eq!(format!("{:?}", pinned.load().program.unwrap()), format!("{:?}", first.program.unwrap()));
    pinned.set(&pairs(&[("limits.stalls", "2")]));
    assert_eq!(pinned.load().program.unwrap().limits.stalls, 2);
}

#[test]
fn windows_files_under_an_accented_path_load_like_clean_ones() {
    let files = [
        ("p.toml", pipeline("setup = '''\na\nb'''", ROLE)),
        ("roles/r.md", "\n+++\nmodel = 'm'\n+++\nOne\n{{ cycle }}\n".into()),
    ];
    let scratch = Scratch::new();
    for (name, text) in &files {
        scratch.write(&format!("clean/{name}"), text);
        scratch.write(&format!("Café d'été/{name}"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let [clean, windows] =
        ["clean/p.toml", "Café d'été/p"].map(|file| Program { sources: Vec::new(), ..program(&scratch, file) });
    assert_eq!((clean.roles[0].model.as_deref(), &*clean.roles[0].template), (Some("m"), "One\n{{ cycle }}\n"));
    assert_eq!(format!("{windows:?}"), format!("{clean:?}"));
}

#[test]
fn a_broken_scenario_does_not_stop_loading() {
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline("", RUN)).write("scenarios/p/x.toml", "not toml");
    assert_eq!(program(&scratch, "p.toml")[ROOT].name, "p");
}
