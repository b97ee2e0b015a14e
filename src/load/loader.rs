//! The state of one load: what has been read, what has been resolved, and what is wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::Pinned;
use super::node::Node;
use super::place::Place;
use crate::diagnostic::{Diagnostic, Span};
use crate::env::Env;
use crate::pipeline::{CheckId, PipelineId, Program, RoleId, Source};

#[derive(Default)]
pub struct Loader<'a> {
    /// `None` while a pinned program loads, when neither the disk nor the environment is read.
    pub env: Option<&'a Env>,
    pub pinned: Pinned,
    pub program: Program,
    pub faults: Vec<Diagnostic>,
    /// Each pipeline as written.
    pub documents: BTreeMap<PipelineId, Node>,
    pub pipelines: BTreeMap<Place, PipelineId>,
    /// The pipelines being resolved, the root first.
    pub open: Vec<Place>,
    pub roles: BTreeMap<Place, RoleId>,
    /// Each role's front matter.
    pub fronts: Vec<Node>,
    pub partials: BTreeMap<String, Span>,
    /// The strategy's folder and its file as written.
    pub strategy: Option<(Place, Node)>,
    /// The checks of the strategy and the root pipeline, which every pipeline may name.
    pub shared_checks: BTreeMap<String, CheckId>,
    /// Each check's `after`.
    pub afters: Vec<Node>,
    /// A file that could have declared names was not understood, so an unknown name proves nothing.
    pub blind: bool,
}

/// A file that was read.
pub struct File {
    pub place: Place,
    pub text: Arc<str>,
    pub span: Span,
}

impl Loader<'_> {
    pub fn error(&mut self, code: &'static str, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.faults.push(Diagnostic::error(code, span, message, help));
    }

    /// Reads and pins the first of `places` that exists.
    pub fn first(&mut self, places: impl IntoIterator<Item = Place>) -> Result<Option<File>> {
        for place in places {
            let name = place.name();
            let pinned = if place.built_in { &mut self.pinned.built_in } else { &mut self.pinned.files };
            if self.env.is_some() && !pinned.contains_key(&name) {
                pinned.extend(place.read()?.map(|text| (name.clone(), text.into())));
            }
            if let Some(text) = pinned.get(&name).cloned() {
                let path = (!place.built_in).then(|| self.pinned.folder.join(&place.path));
                let span = self.source(Source { name, path, text: text.clone() });
                return Ok(Some(File { place, text, span }));
            }
        }
        Ok(None)
    }

    /// Like `first`, for a file that is named at `span`. `missing` gives the error if there is none, or no error.
    pub fn find(
        &mut self,
        places: impl IntoIterator<Item = Place>,
        span: Span,
        missing: impl FnOnce() -> Option<Diagnostic>,
    ) -> Option<File> {
        let found = self.first(places);
        match &found {
            Ok(Some(_)) => {}
            Ok(None) => self.faults.extend(missing()),
            Err(error) => self.error("unreadable", span, format!("{error:#}"), ""),
        }
        found.ok().flatten()
    }

    /// The span of all of `source`, which is added if it is new.
    pub fn source(&mut self, source: Source) -> Span {
        let sources = &mut self.program.sources;
        let end = source.text.len();
        let file = sources.iter().position(|known| *known == source).unwrap_or_else(|| {
            sources.push(source);
            sources.len() - 1
        });
        Span { file, start: 0, end }
    }

    pub fn parse(&mut self, text: &str, at: Span) -> Option<Node> {
        Node::parse(text, at).map_err(|fault| self.faults.push(fault)).ok()
    }
}
