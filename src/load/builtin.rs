//! The pipelines, roles and strategies that the binary carries, by paths such as `roles/developer.md`.

use std::borrow::Cow;

use rust_embed::Embed;

#[derive(Embed)]
#[folder = "pipelines"]
#[prefix = "pipelines/"]
struct Pipelines;

#[derive(Embed)]
#[folder = "roles"]
#[prefix = "roles/"]
struct Roles;

#[derive(Embed)]
#[folder = "strategies"]
#[prefix = "strategies/"]
#[allow_missing = true]
struct Strategies;

pub fn file(path: &str) -> Option<Cow<'static, [u8]>> {
    Pipelines::get(path).or_else(|| Roles::get(path)).or_else(|| Strategies::get(path)).map(|file| file.data)
}

/// Every file beneath `folder`, by its path from there.
pub fn files(folder: &str) -> impl Iterator<Item = (String, Cow<'static, [u8]>)> + use<> {
    let prefix = format!("{}/", folder.trim_end_matches('/'));
    let paths = Pipelines::iter().chain(Roles::iter()).chain(Strategies::iter());
    paths.filter_map(move |path| Some((path.strip_prefix(&prefix)?.to_owned(), file(&path)?)))
}
