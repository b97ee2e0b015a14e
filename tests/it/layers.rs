//! Imports point one way, and the engine knows no built-in by name.

use std::path::{Path, PathBuf};

const LAYERS: [&[&str]; 5] = [
    &["condition", "diagnostic", "env", "load", "needs", "pipeline", "schema", "text"],
    &["check", "diagram", "event", "machine", "prompt", "redact", "scenario"],
    &["agent", "gateway", "journal", "knowledge", "project", "relay", "release", "sandbox"],
    &["runner"],
    &["cli", "report", "web", "lib", "main"],
];

/// Each source file with its module and its text, unit tests left out.
fn sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().replace(".rs", "");
            let text = std::fs::read_to_string(&path).unwrap().split("#[cfg(test)]").next().unwrap().to_owned();
            found.push((path, module, text));
        }
    }
    assert!(found.len() > 50);
    found
}

#[test]
fn imports_point_down() {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    for (path, module, text) in sources() {
        let own = layer(&module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for after in text.split("crate::").skip(1) {
            let names = after.strip_prefix('{').map_or(after, |group| group.split('}').next().unwrap());
            let mut words = names.split(|c: char| !c.is_alphanumeric() && c != '_');
            let used: Vec<_> =
                if after.starts_with('{') { words.collect() } else { words.next().into_iter().collect() };
            for name in used {
                assert!(layer(name).is_none_or(|other| other <= own), "{} uses {name}", path.display());
            }
        }
        for library in ["tokio::", "git2::", "bollard::", "kube::"] {
            assert!(own > 1 || !text.contains(library), "{} uses {library}", path.display());
        }
    }
}

#[test]
fn the_engine_names_no_built_in_role_or_strategy() {
    for (path, _, text) in sources() {
        for name in
            ["initiator", "planner", "developer", "reviewer", "marketer", "deployer", "boilerplate", "test-first"]
        {
            assert!(!text.contains(&format!("\"{name}\"")), "{} names {name}", path.display());
        }
    }
}
