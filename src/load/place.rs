//! Where files lie, on disk or in the binary, and where a name is looked for.

use std::io::{ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::builtin;
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub built_in: bool,
    pub path: PathBuf,
}

impl Place {
    pub fn disk(path: &str) -> Self {
        Self { built_in: false, path: PathBuf::new() }.join(path)
    }

    pub fn built_in(path: &str) -> Self {
        Self { built_in: true, ..Self::disk(path) }
    }

    /// Folds `.` and `..` away, so that a file has one name.
    pub fn join(&self, relative: &str) -> Self {
        let mut path = self.path.clone();
        for part in Path::new(relative).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
                part => path.push(part),
            }
        }
        Self { built_in: self.built_in, path }
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The cleaned text, or `None` if no such file is there.
    pub fn read(&self) -> Result<Option<String>> {
        if self.built_in {
            return Ok(builtin::file(&self.name()).map(|bytes| text::clean(&String::from_utf8_lossy(&bytes)).into()));
        }
        let real = match self.path.canonicalize() {
            Ok(real) if real.is_file() => real,
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Err(error).with_context(|| format!("cannot read {}", self.name()));
            }
            _ => return Ok(None),
        };
        // Otherwise a link in a cloned repository could put any of the host's files into a prompt.
        ensure!(real.extension() == self.path.extension(), "{} is a link to another kind of file", self.name());
        read_text(&self.path).map(Some)
    }

    /// What lies directly in this folder, in order.
    pub fn children(&self) -> Vec<Self> {
        let mut names: Vec<String> = if self.built_in {
            builtin::files(&self.name()).filter_map(|(path, _)| path.split('/').next().map(str::to_owned)).collect()
        } else {
            let entries = std::fs::read_dir(Path::new(".").join(&self.path)).into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
        };
        names.sort();
        names.dedup();
        names.iter().map(|name| self.join(name)).collect()
    }

    /// The files in this folder that have an extension.
    pub fn files(&self, extension: &str) -> impl Iterator<Item = Self> {
        self.children().into_iter().filter(move |child| child.path.extension().is_some_and(|own| own == extension))
    }

    /// Where a pipeline that is named from this folder may be, in order.
    pub fn pipelines(&self, name: &str) -> Vec<Self> {
        let file = if name.ends_with(".toml") { name.to_owned() } else { format!("{name}.toml") };
        let mut places = vec![self.join(&file)];
        if !name.starts_with(['.', '/']) {
            let built_in = Self::built_in("pipelines").join(file.strip_prefix("pipelines/").unwrap_or(&file));
            places.extend([self.join("pipelines").join(&file), built_in]);
        }
        if Path::new(name).extension().is_some() || name.contains('/') {
            places.push(self.join(name));
        }
        places
    }

    /// The folders that hold the roles of a pipeline in this folder, but for the built-in ones.
    pub fn role_folders(&self) -> Vec<Self> {
        vec![self.join("roles"), self.parent().join("roles")]
    }
}

/// A file of at most 1 MiB, without a byte-order mark or CRLF.
pub fn read_text(path: &Path) -> Result<String> {
    const MAX_BYTES: u64 = 1 << 20;
    let (mut bytes, name) = (Vec::new(), path.display());
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(size as u64 <= MAX_BYTES, "{name} is larger than 1 MiB, the limit for one file");
    let text = str::from_utf8(&bytes).ok().with_context(|| format!("{name} is not UTF-8 text: save it as UTF-8"))?;
    Ok(text::clean(text).into_owned())
}
