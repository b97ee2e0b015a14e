//! The patterns of a `.gitignore` or `.gitattributes` file.
//!
//! libgit2 would open these files itself, links and named pipes too, and on one thread only.

use std::path::Path;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

pub const IGNORE: &str = ".gitignore";
pub const ATTRIBUTES: &str = ".gitattributes";

pub struct Patterns {
    pub text: String,
    ignore_case: bool,
    /// Most scans meet no new name, and never need this.
    compiled: OnceLock<(GlobSet, Vec<Line>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Ignored, or text.
    Yes,
    No,
    /// Text, if it looks like it.
    Auto,
}

struct Line {
    folders_only: bool,
    verdict: Verdict,
}

impl Patterns {
    pub fn new(bytes: &[u8], ignore_case: bool) -> Self {
        Self { text: String::from_utf8_lossy(bytes).into_owned(), ignore_case, compiled: OnceLock::new() }
    }

    /// What these lines, as a `.gitignore`, say of `path`.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> Option<Verdict> {
        self.last_match(path, is_folder, |line| {
            let trimmed = line.trim_end_matches(' ');
            let line = if trimmed.ends_with('\\') { line.get(..=trimmed.len())? } else { trimmed };
            Some(line.strip_prefix('!').map_or((line, Verdict::Yes), |pattern| (pattern, Verdict::No)))
        })
    }

    /// Whether these lines, as a `.gitattributes`, call `path` text.
    pub fn is_text(&self, path: &Path) -> Option<Verdict> {
        self.last_match(path, false, |line| {
            let mut words = line.split_whitespace();
            let pattern = words.next()?;
            let said = words.clone().rev().find_map(|word| match word {
                "text" => Some(Verdict::Yes),
                "text=auto" => Some(Verdict::Auto),
                "-text" | "binary" => Some(Verdict::No),
                _ => None,
            });
            Some((pattern, said.or(words.any(|word| word.starts_with("eol=")).then_some(Verdict::Auto))?))
        })
    }

    /// The filters that these lines, as a `.gitattributes`, name.
    pub fn filters(&self) -> impl Iterator<Item = &str> {
        self.lines().flat_map(|line| line.split_whitespace().skip(1)).filter_map(|word| word.strip_prefix("filter="))
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'))
    }

    fn last_match(&self, path: &Path, is_folder: bool, read: fn(&str) -> Option<(&str, Verdict)>) -> Option<Verdict> {
        let (globs, lines) = self.compiled.get_or_init(|| {
            let (mut globs, mut lines) = (GlobSetBuilder::new(), Vec::new());
            for (pattern, verdict) in self.lines().filter_map(read) {
                let bare = pattern.strip_suffix('/').unwrap_or(pattern);
                let glob = glob(bare);
                let glob = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(self.ignore_case).build();
                // Git, too, lets a pattern that it cannot read match nothing.
                if let Some(glob) = glob.ok().filter(|_| !bare.is_empty()) {
                    globs.add(glob);
                    lines.push(Line { folders_only: bare != pattern, verdict });
                }
            }
            (globs.build().unwrap_or_default(), lines)
        });
        let mut matching = globs.matches(path).into_iter().rev().map(|index| &lines[index]);
        matching.find(|line| is_folder || !line.folders_only).map(|line| line.verdict)
    }
}

/// A pattern with no slash matches at any depth, and braces mean nothing to git.
fn glob(pattern: &str) -> String {
    let mut glob = String::from(if pattern.contains('/') { "" } else { "**/" });
    let mut escaped = false;
    for c in pattern.strip_prefix('/').unwrap_or(pattern).chars() {
        if matches!(c, '{' | '}') && !escaped {
            glob.push('\\');
        }
        escaped = c == '\\' && !escaped;
        glob.push(c);
    }
    if glob.ends_with("/**") { glob + "/*" } else { glob }
}
