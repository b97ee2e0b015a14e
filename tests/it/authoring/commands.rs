//! `pipe check`, `new`, `list` and `completions`, as typed.

use serde_json::{Value, json};

use super::{ROLE, RUN, pipeline};
use crate::support::Scratch;

fn report(scratch: &Scratch, args: &[&str], code: i32) -> Value {
    let ran = scratch.pipe(&[&["check", "--json"], args].concat()).exits(code);
    assert_eq!(ran.stderr, "");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn json_places_each_fault_by_line_and_character() {
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline("", ROLE)).write("roles/r.md", "\u{feff}+++\r\n+++\r\né {{ cycel }}");
    let fault = json!({
        "severity": "error", "code": "undefined-name", "message": "`cycel` is undefined",
        "help": "did you mean `cycle`?", "file": "roles/r.md", "line": 3, "column": 6, "path": [],
    });
    let report = report(&scratch, &["p"], 2);
    assert_eq!((&report["ok"], &report["diagnostics"]), (&json!(false), &json!([fault])));
}

#[test]
fn the_proof_joins_the_same_pass_when_the_routes_are_whole() {
    let scratch = Scratch::new();
    let top = "nmae = 'x'\nguarantees = [{ from = 'a', to = 'done', through = 'b' }]";
    scratch.write("p.toml", pipeline(top, &format!("{ROLE}\n[phases.b]\n{RUN}")));
    let report = report(&scratch, &["p"], 2);
    let mut codes: Vec<&str> =
        report["diagnostics"].as_array().unwrap().iter().filter_map(|fault| fault["code"].as_str()).collect();
    codes.sort_unstable();
    assert_eq!(codes, ["guarantee-broken", "unknown-key", "unknown-role", "unreachable-phase"]);
}

#[test]
fn a_missing_pipeline_is_named_with_the_nearest() {
    let scratch = Scratch::new();
    let message = "there is no pipeline `sass.toml`: did you mean `saas.toml`?";
    assert_eq!(scratch.pipe(&["check", "sass.toml"]).exits(2).stderr, format!("error: {message}\n"));
    assert_eq!(report(&scratch, &["sass.toml"], 2)["diagnostics"][0]["message"], message);
    scratch.pipe(&["check", "./saas.toml"]).exits(2);
}

#[test]
fn a_pipeline_is_found_as_a_path_then_under_pipelines_then_built_in() {
    let scratch = Scratch::new();
    scratch.pipe(&["check", "saas.toml"]).exits(0).says("saas is sound\n");
    for (file, name) in [("pipelines/saas.toml", "shelved"), ("saas.toml", "here")] {
        scratch.write(file, pipeline(&format!("name = '{name}'"), RUN));
        scratch.pipe(&["check", "saas"]).exits(0).says(&format!("{name} is sound\n"));
    }
}

#[test]
fn an_input_is_read_from_a_file() {
    let scratch = Scratch::new();
    scratch.write("my spec.md", "\u{feff}One\r\nTwo");
    let given = [format!("@{}", scratch.path("my spec.md").display()), "@@me".into(), "a=b".into()];
    let input = given.map(|value| ("spec".to_owned(), value)).into();
    let overrides = pipe::cli::check::OverrideArgs { input, ..Default::default() }.overrides().unwrap();
    assert_eq!(overrides.inputs.iter().map(|(_, value)| value).collect::<Vec<_>>(), ["One\nTwo", "@me", "a=b"]);
    let message = "--input spec names a file (write @@ for a plain @): cannot read absent.md";
    scratch.pipe(&["check", "saas", "--input", "spec=@absent.md"]).exits(2).says(message);
}

#[test]
fn new_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.write("roles/café-worker.md", "Mine.");
    scratch.pipe(&["new", "café"]).exits(0).says("kept roles/café-worker.md");
    scratch.pipe(&["test", "café"]).exits(0);
    assert_eq!(scratch.read("roles/café-worker.md"), "Mine.");
    scratch.pipe(&["new", "café"]).exits(2).says("pipelines/café.toml already exists: choose another name");
    scratch.pipe(&["new", "../up"]).exits(2).says("\"../up\" cannot name a pipeline");
}

#[test]
fn a_copy_has_its_own_parts_roles_and_scenarios() {
    let scratch = Scratch::new();
    scratch.pipe(&["new", "mine", "--from", "saas-parallel"]).exits(0);
    scratch.pipe(&["new", "again", "--from", "mine"]).exits(0);
    scratch.pipe(&["test", "again"]).exits(0).says("again: playing");
    let copied = super::load(&scratch, "pipelines/again.toml").pinned;
    let outside: Vec<&String> = copied.built_in.keys().filter(|path| !path.starts_with("strategies/")).collect();
    assert_eq!(outside, [""; 0]);
}

#[test]
fn list_says_where_each_comes_from() {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[package]").write("pipelines/saas.toml", pipeline("description = 'Ours'", RUN));
    scratch.write("roles/r.md", "+++\ndescription = 'Works'\n+++\n").write("strategies/s/strategy.toml", "");
    let listed = scratch.pipe(&["list"]).exits(0).stdout;
    let lines: Vec<String> = listed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "saas pipelines/saas.toml Ours",
        "saas built in (hidden by pipelines/saas.toml)",
        "r roles/r.md Works",
        "s strategies/s/strategy.toml",
    ] {
        assert!(lines.iter().any(|own| own == line), "no {line:?} in:\n{listed}");
    }
    assert!(!listed.contains("Cargo"));
}

#[test]
fn bash_completes_a_command() {
    let scratch = Scratch::new();
    scratch.write("pipe.bash", scratch.pipe(&["completions", "bash"]).exits(0).stdout);
    let script = ". ./pipe.bash; COMP_WORDS=(pipe gra); COMP_CWORD=1; _pipe pipe gra pipe; echo ${COMPREPLY[@]}";
    assert_eq!(scratch.command("bash").args(["-c", script]).output().unwrap().stdout, b"graph\n");
}
