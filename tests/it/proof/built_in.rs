//! Every pipeline that the binary carries is sound and fully tested.

use pipe::event::{Event, Outcome};
use pipe::load::builtin;
use pipe::{check, scenario};

use super::built_in;
use crate::support::Scratch;

fn names(folder: &str, keep: impl Fn(&str) -> bool) -> Vec<String> {
    let files = builtin::files(folder).map(|(name, _)| name);
    let names: Vec<String> = files.filter(|name| name.ends_with(".toml") && keep(name)).collect();
    assert!(!names.is_empty());
    names
}

fn pipelines() -> Vec<String> {
    names("pipelines", |name| !name.contains('/'))
}

#[test]
fn each_checks_with_no_warning_and_can_be_walked_under_every_strategy() {
    let strategies = names("strategies", |name| name.ends_with("/strategy.toml"));
    let scratch = Scratch::new();
    for name in pipelines() {
        let choices = strategies.iter().map(|path| path.split('/').next());
        let choices: Vec<_> = if built_in(&name, None).strategy.is_some() { choices.collect() } else { vec![None] };
        for strategy in choices {
            let flags = strategy.map(|strategy| vec!["--strategy", strategy]).unwrap_or_default();
            let ran = scratch.pipe(&[&["check", &name], &flags[..]].concat()).exits(0).says("is sound\n");
            assert_eq!(ran.stderr, "", "{name} {flags:?}");

            let program = built_in(&name, strategy);
            let played = scenario::play(&program, &check::shortest_success(&program).unwrap(), "", 1);
            let last = &played.records.last().unwrap().event;
            assert!(
                matches!(last, Event::RunFinished { outcome: Outcome::Success, .. }),
                "{name}: {:?}",
                played.mismatch
            );
        }
    }
}

#[test]
fn their_scenarios_pass_and_take_every_edge() {
    let on_disk = |folder: &'static str, part: &'static str| {
        let names = names(folder, |name| {
            name.contains(part) && !["scenarios/", "recordings/", "starter/"].iter().any(|other| name.contains(other))
        });
        names.into_iter().map(move |name| format!("{}/{folder}/{name}", env!("CARGO_MANIFEST_DIR")))
    };
    let scratch = Scratch::new();
    for name in pipelines().into_iter().chain(on_disk("pipelines", "/")).chain(on_disk("strategies", "/slots/")) {
        let ran = scratch.pipe(&["test", &name]).exits(0);
        assert!(!ran.stdout.contains("no scenario took") && ran.stderr.is_empty(), "{}", ran.all());
    }
}
