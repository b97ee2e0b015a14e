//! Reads a strategy's folder: its file, starter, slots, guides and directives.

use std::path::Path;

use super::loader::{File, Loader};
use super::node::Node;
use super::place::Place;
use super::{catalog, grammar};
use crate::diagnostic::{Diagnostic, Span, suggest};
use crate::pipeline::{Directive, Starter, Strategy};
use crate::schema::{self, Directives};
use crate::text;

impl Loader<'_> {
    /// `beside` is the root pipeline's folder.
    pub fn read_strategy(&mut self, node: &Node, beside: &Place) {
        self.blind |= node.is_broken();
        let Some(name) = node.text() else { return };
        let mut bases = vec![Place::disk("")];
        if !beside.built_in {
            // A path starts where it was written: in the file, or on the command line.
            let at = if node.span.file == 0 { 0 } else { 1 };
            bases.splice(at..at, [beside.clone(), beside.parent()]);
        }
        let shelves: Vec<Place> =
            bases.iter().map(|base| base.join("strategies")).chain([Place::built_in("strategies")]).collect();
        let folder = name.strip_suffix("strategy.toml").unwrap_or(name);
        let places = bases
            .iter()
            .chain(&shelves)
            .chain([&Place::built_in("")])
            .map(|base| base.join(folder).join("strategy.toml"))
            .collect::<Vec<_>>();
        let missing = || {
            let mut known: Vec<String> =
                shelves.iter().flat_map(catalog::strategies_in).map(|item| item.name).collect();
            known.sort();
            known.dedup();
            let help = suggest(name, known, "name a folder that holds a strategy.toml");
            Some(Diagnostic::error("unknown-strategy", node.span, format!("there is no strategy `{name}`"), help))
        };
        let file = self.find(places, node.span, missing);
        let Some((mut document, file)) = file.and_then(|file| Some((self.parse(&file.text, file.span)?, file))) else {
            self.blind = true;
            return;
        };
        grammar::STRATEGY.conform(&mut document, "", &mut self.faults);

        let folder = file.place.parent();
        let whole = Place::disk(&self.pinned.folder.to_string_lossy()).join(&folder.name());
        self.shared_checks = self.declare_checks(&document["checks"]);
        let directives = self.find([folder.join("directives.json")], node.span, || None);
        self.program.strategy = Some(Strategy {
            name: whole.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            description: document["description"].owned().unwrap_or_default(),
            starter: self.starter(&document["starter"], &folder),
            protected: document["protected"].texts(),
            guides: Default::default(),
            directives: directives.map(|file| self.directives(&file)).unwrap_or_default(),
        });
        self.strategy = Some((folder, document));
    }

    fn starter(&mut self, node: &Node, folder: &Place) -> Option<Starter> {
        let name = node.text()?;
        if name.contains("://") || name.starts_with("git@") {
            return Some(Starter::Git(name.to_owned()));
        }
        let place = folder.join(name);
        if place.built_in {
            return Some(Starter::BuiltIn(place.name()));
        }
        if self.env.is_some() && !Path::new(".").join(&place.path).is_dir() {
            let help = "name a folder, from this file's own, or a git URL";
            self.error("unreadable", node.span, format!("there is no folder {}", place.name()), help);
        }
        Some(Starter::Folder(self.pinned.folder.join(place.path)))
    }

    fn directives(&mut self, file: &File) -> Vec<Directive> {
        let help = r#"write {"directives": [{"id": "…", "rule": "…", "evidence": "…"}]}"#;
        let directives = match serde_json::from_str::<Directives>(&file.text) {
            Ok(read) => read.directives,
            Err(error) => {
                let line: usize =
                    file.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
                let at = line + error.column().saturating_sub(1);
                self.error("bad-directive", file.span.part(at..at), error.to_string(), help);
                return Vec::new();
            }
        };
        if let Some((id, fault)) = schema::directive_fault(&directives) {
            let at = file.text.rfind(&format!("\"{id}\"")).map_or(0..0, |at| at..at + id.len() + 2);
            self.error("bad-directive", file.span.part(at), fault, "");
        }
        directives
    }

    pub fn read_guide(&mut self, role: &str, span: Span) {
        let Some((folder, _)) = &self.strategy else { return };
        let guide = self.find([folder.join(&format!("guides/{role}.md"))], span, || None);
        if let (Some(guide), Some(strategy)) = (guide, &mut self.program.strategy) {
            strategy.guides.insert(role.to_owned(), guide.text.to_string());
        }
    }

    /// The file that fills a slot, unless the strategy leaves it empty.
    pub fn slot(&mut self, slot: &str, span: Span) -> Option<File> {
        let (folder, document) = self.strategy.as_ref()?;
        let node = &document["slots"][slot];
        let Some(path) = node.text() else {
            if let Some(meant) = text::closest(slot, document["slots"].keys()).filter(|meant| *meant != slot) {
                let message = format!("the strategy has no slot `{slot}`, so this phase is skipped");
                self.faults.push(Diagnostic::warning(
                    "unknown-slot",
                    span,
                    message,
                    format!("did you mean `{meant}`?"),
                ));
            }
            return None;
        };
        let help = "give a path from this file's folder";
        let missing = Diagnostic::error("unknown-pipeline", node.span, format!("there is no pipeline `{path}`"), help);
        self.find(folder.pipelines(path), node.span, || Some(missing))
    }
}
