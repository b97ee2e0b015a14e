//! Runs every example in the pages on authoring, and holds them to what `pipe` really prints.

use std::path::Path;

use super::assert_current;
use crate::support::{Ran, Scratch};

fn read(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap()
}

/// A `console` block is run. Any other is a file, whose name ends the paragraph before it.
fn play(page: &str) {
    let scratch = Scratch::new();
    scratch.program("pipe", &format!("exec '{}' \"$@\"", env!("CARGO_BIN_EXE_pipe")));
    let mut pieces: Vec<String> = read(page).split("```").map(str::to_owned).collect();
    for index in (1..pieces.len()).step_by(2) {
        let (language, body) = pieces[index].split_once('\n').unwrap();
        if language != "console" {
            let name = pieces[index - 1].strip_suffix("`:\n\n").and_then(|before| before.rsplit('`').next());
            scratch.write(name.unwrap_or_else(|| panic!("{page}: no file is named before\n{body}")), body);
            continue;
        }
        let session = body.lines().filter_map(|line| line.strip_prefix("$ ")).map(|command| {
            let ran = Ran::from(scratch.command("sh").args(["-c", &format!("exec 2>&1; {command}")]).output().unwrap());
            let refused = ran.stdout.lines().last().is_some_and(|line| line.starts_with("error: "));
            format!("$ {command}\n{}", ran.exits(if refused { 2 } else { 0 }).stdout)
        });
        pieces[index] = format!("console\n{}", session.collect::<String>());
    }
    assert_current(page, &pieces.join("```"));
}

#[test]
fn the_tutorial_works() {
    play("docs/tutorial.md");
}

#[test]
fn the_reference_works() {
    play("docs/language.md");
}

#[test]
fn the_diagnostics_read_as_shown() {
    play("docs/diagnostics.md");
}

#[test]
fn the_reference_names_every_key() {
    fn keys(schema: &serde_json::Value) -> Vec<String> {
        let own = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned());
        let inner =
            schema.as_object().into_iter().flat_map(|map| map.values()).chain(schema.as_array().into_iter().flatten());
        own.chain(inner.flat_map(keys)).collect()
    }
    let page = read("docs/language.md");
    let quoted = page.split('`').skip(1).step_by(2).filter(|quoted| !quoted.contains('\n'));
    let words: Vec<&str> = quoted.flat_map(|quoted| quoted.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    for key in pipe::load::schemas().iter().flat_map(|(_, schema)| keys(schema)) {
        assert!(words.contains(&key.as_str()), "docs/language.md lacks `{key}`");
    }
}

#[test]
fn every_code_is_explained() {
    let (page, mut codes) = (read("docs/diagnostics.md"), Vec::new());
    for folder in ["src/load", "src/load/rules", "src/condition", "src/check"] {
        let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        for file in files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
            let source: String = read(file).split_whitespace().collect();
            let calls = source.split("error(\"").skip(1).chain(source.split("warning(\"").skip(1));
            codes.extend(calls.map(|call| call.split('"').next().unwrap().to_owned()));
        }
    }
    assert!(codes.len() > 30, "{codes:?}");
    for code in codes {
        assert!(page.contains(&format!("| `{code}` |")), "docs/diagnostics.md lacks `{code}`");
    }
}
