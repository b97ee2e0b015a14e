//! The repository as a sandbox may see it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Spec;

/// Stands in for a configuration that the sandbox must not read.
pub const PLAIN_CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n";

/// The folder that holds the repository's objects.
pub fn common_folder(spec: &Spec) -> Result<Option<PathBuf>> {
    let Some(folder) = spec.git_dir.clone().or(Some(spec.root.join(".git")).filter(|found| found.is_dir())) else {
        return Ok(None);
    };
    let common = std::fs::read_to_string(folder.join("commondir")).unwrap_or_default();
    folder.join(common.trim()).canonicalize().map(Some).with_context(|| format!("cannot open {}", folder.display()))
}

/// A token in a remote's address, or in a header as CI checkouts leave it.
pub fn holds_credentials(config: &str) -> bool {
    let names_a_branch = |line: &&str| line.starts_with("[branch") || line.contains("refs/");
    let config = config.lines().filter(|line| !names_a_branch(line)).collect::<Vec<&str>>().join("\n").to_lowercase();
    let names_a_user = |rest: &str| rest.split(['/', '\n']).next().is_some_and(|host| host.contains('@'));
    ["extraheader", "password", "token"].iter().any(|word| config.contains(word))
        || ["http://", "https://"].iter().any(|scheme| config.split(scheme).skip(1).any(names_a_user))
}
