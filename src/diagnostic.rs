//! Faults in what users write, each with its place and its fix.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};

use crate::pipeline::Source;
use crate::text;

/// A range of bytes in one of a program's sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub span: Span,
    pub help: String,
    /// The phases of a shortest run that shows the fault.
    pub path: Vec<String>,
}

impl Diagnostic {
    pub fn error(code: &'static str, span: Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, message: message.into(), span, help: help.into(), path: Vec::new() }
    }

    pub fn warning(code: &'static str, span: Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, span, message, help) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// As `pipe check --json` prints it. Lines and columns count characters, from 1.
    pub fn to_json(&self, sources: &[Source]) -> Value {
        let source = sources.get(self.span.file);
        let before = source.map_or("", |source| &source.text[..self.span.range(&source.text).start]);
        json!({
            "severity": if self.is_error() { "error" } else { "warning" },
            "code": self.code,
            "message": self.message,
            "help": self.help,
            "file": source.map(label),
            "line": before.matches('\n').count() + 1,
            "column": before.chars().rev().take_while(|c| *c != '\n').count() + 1,
            "path": self.path,
        })
    }
}

impl Span {
    /// A range that counts from this span's start.
    pub fn part(self, range: Range<usize>) -> Self {
        Self { file: self.file, start: self.start + range.start, end: self.start + range.end }
    }

    fn range(self, text: &str) -> Range<usize> {
        text.floor_char_boundary(self.start)..text.ceil_char_boundary(self.end.max(self.start))
    }
}

/// Help for a name that is not among `known`: the nearest, else the few there are, else `otherwise`.
pub fn suggest(typed: &str, known: impl IntoIterator<Item = impl AsRef<str>>, otherwise: &str) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match text::closest(typed, &known) {
        Some(name) => format!("did you mean `{}`?", name.as_ref()),
        None if known.is_empty() || known.len() > 24 => otherwise.to_owned(),
        None if otherwise.is_empty() => format!("use {}", text::list(known, "or")),
        None => format!("use {}; or {otherwise}", text::list(known, "or")),
    }
}

/// Each diagnostic with its excerpt, and a blank line after it.
pub fn render(diagnostics: &[Diagnostic], sources: &[Source], colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let one = |diagnostic: &Diagnostic| {
        let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
        let title = level.primary_title(text::clip(&text::plain(&diagnostic.message), 400)).id(diagnostic.code);
        let excerpt = sources.get(diagnostic.span.file).map(|source| {
            let mark = AnnotationKind::Primary.span(diagnostic.span.range(&source.text));
            Snippet::source(&*source.text).path(text::plain(&label(source))).annotation(mark)
        });
        let run = (!diagnostic.path.is_empty()).then(|| format!("shortest run: {}", diagnostic.path.join(" → ")));
        let help = (!diagnostic.help.is_empty()).then(|| text::plain(&diagnostic.help));
        let group = Group::with_title(title)
            .elements(excerpt)
            .elements(run.map(|run| Level::NOTE.message(text::plain(&run))))
            .elements(help.map(|help| Level::HELP.message(help)));
        renderer.render(&[group]) + "\n\n"
    };
    diagnostics.iter().map(one).collect()
}

fn label(source: &Source) -> String {
    let built_in = source.path.is_none() && source.name.contains('/');
    if built_in { format!("<built-in>/{}", source.name) } else { source.name.clone() }
}
