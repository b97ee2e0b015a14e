//! `pipe new`: a small pipeline to start from, or a copy of another.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};

use super::Context;
use super::check::{checked, print};
use crate::env::Env;
use crate::load::{Overrides, builtin};
use crate::pipeline::Source;

#[derive(clap::Args)]
pub struct Args {
    /// The new pipeline's name; it is written to pipelines/NAME.toml
    name: String,
    /// Copy this pipeline, with its roles and scenarios
    #[arg(long, value_name = "PIPELINE")]
    from: Option<String>,
}

/// The pipeline's own file comes first.
type Files = Vec<(PathBuf, Vec<u8>)>;

pub fn run(args: Args, _context: &Context) -> Result<ExitCode> {
    let name = args.name.strip_suffix(".toml").unwrap_or(&args.name);
    let plain =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(plain && name.len() <= 50, "{name:?} cannot name a pipeline: use at most 50 letters, digits, `-` and `_`");
    for taken in [format!("pipelines/{name}.toml"), format!("{name}.toml")] {
        ensure!(!Path::new(&taken).exists(), "{taken} already exists: choose another name");
    }
    let files = match &args.from {
        Some(from) => copy(name, from)?,
        None => fresh(name),
    };
    for (path, content) in files {
        let verb = if path.exists() { "kept" } else { "wrote" };
        if !path.exists() {
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, content));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        print(&format!("{verb} {}\n", path.display()))?;
    }
    print(&format!("\nNext: `pipe check {name}`, `pipe graph {name}` and `pipe test {name}`\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn fresh(name: &str) -> Files {
    let files = [
        ("pipelines/NAME.toml", include_str!("new/pipeline.toml")),
        ("roles/NAME-worker.md", include_str!("new/role.md")),
        ("pipelines/scenarios/NAME/finishes.toml", include_str!("new/scenario.toml")),
    ];
    files.map(|(path, text)| (path.replace("NAME", name).into(), text.replace("NAME", name).into())).into()
}

/// The strategy stays where it is: the copy names it as the original does.
fn copy(name: &str, from: &str) -> Result<Files> {
    let (program, _) = checked(from, &Overrides::default(), &Env::default())?;
    let root = &program.sources[0];
    let folder = Path::new(&root.name).parent().unwrap_or(Path::new(""));
    let strategy = program.sources.iter().find_map(|source| source.name.strip_suffix("/strategy.toml"));
    let mut files: Files = vec![(format!("pipelines/{name}.toml").into(), renamed(&root.text, name).into())];
    for source in &program.sources[1..] {
        let path = Path::new(&source.name);
        let target = match source.name.rsplit_once("roles/") {
            _ if strategy.is_some_and(|strategy| path.starts_with(strategy)) => None,
            Some((_, role)) => Some(Path::new("roles").join(role)),
            None if source.path.is_some() != root.path.is_some() => None,
            None => path.strip_prefix(folder).ok().map(|part| Path::new("pipelines").join(part)),
        };
        files.extend(target.map(|target| (target, source.text.as_bytes().to_vec())));
    }
    let target = Path::new("pipelines/scenarios").join(name);
    files.extend(scenarios(root, folder)?.into_iter().map(|(path, content)| (target.join(path), content)));
    Ok(files)
}

fn renamed(text: &str, name: &str) -> String {
    let table = toml::de::DeTable::parse(text).ok();
    let mut text = text.to_owned();
    if let Some(old) = table.as_ref().and_then(|table| table.get_ref().get("name")) {
        text.replace_range(old.span(), &format!("\"{name}\""));
    }
    text
}

fn scenarios(pipeline: &Source, folder: &Path) -> Result<Files> {
    let folder = folder.join("scenarios").join(Path::new(&pipeline.name).file_stem().unwrap_or_default());
    if pipeline.path.is_none() {
        return Ok(builtin::files(&folder.to_string_lossy())
            .map(|(path, content)| (path.into(), content.into()))
            .collect());
    }
    let (mut files, mut waiting) = (Files::new(), Vec::from_iter(folder.is_dir().then(PathBuf::new)));
    while let Some(inner) = waiting.pop() {
        for entry in std::fs::read_dir(folder.join(&inner))? {
            let entry = entry?;
            let path = inner.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                waiting.push(path);
            } else {
                files.push((
                    path,
                    std::fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?,
                ));
            }
        }
    }
    files.sort();
    Ok(files)
}
