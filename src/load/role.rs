//! Reads roles, and the partials that they include.

use minijinja::machinery::{Token, tokenize};

use super::grammar;
use super::loader::{File, Loader};
use super::node::{Data, Node};
use super::pipeline::Scope;
use super::place::Place;
use crate::diagnostic::{Diagnostic, Span, suggest};
use crate::pipeline::{Role, RoleId};

const MAX_PARTIALS: usize = 200;

impl Loader<'_> {
    /// A role that cannot be read gets an empty one in its place, so that the routes can still be proved.
    pub fn role(&mut self, name: &str, span: Span, scope: &Scope) -> RoleId {
        let folders = [scope.role_folders.clone(), vec![Place::built_in("roles")]].concat();
        let missing = || {
            let mut known: Vec<String> =
                folders.iter().flat_map(|folder| folder.files("md")).map(|file| file.stem()).collect();
            known.sort();
            known.dedup();
            let help = suggest(name, known, &format!("write its prompt in {}/{name}.md", folders[0].name()));
            Some(Diagnostic::error("unknown-role", span, format!("there is no role `{name}`"), help))
        };
        let file = self.find(folders.iter().map(|folder| folder.join(&format!("{name}.md"))), span, missing);
        let id = RoleId(self.program.roles.len());
        let (mut front, mut template, mut body) = (Node::new(Data::Absent, span), "", Span { end: span.start, ..span });
        if let Some(file) = &file {
            let known = *self.roles.entry(file.place.clone()).or_insert(id);
            if known != id {
                return known;
            }
            let start;
            (front, start) = self.front_matter(file);
            (template, body) = (&file.text[start..], file.span.part(start..file.text.len()));
            // The root pipeline's partials come first, so that a user's own reach every role.
            let folders = [self.open[0].parent().role_folders(), folders.clone()].concat();
            self.read_partials(template, body, &folders);
            self.read_guide(name, span);
        }
        self.program.roles.push(Role {
            name: name.to_owned(),
            description: front["description"].owned().unwrap_or_default(),
            agent: serde_json::from_value(front["agent"].json()).ok(),
            model: front["model"].owned(),
            max_turns: front["max_turns"].count(),
            mcp: front["mcp"].texts(),
            writes: front["writes"].is_present().then(|| front["writes"].texts()),
            template: template.to_owned(),
            span: body,
        });
        self.fronts.push(front);
        id
    }

    /// The front matter, and the offset at which the template starts.
    fn front_matter(&mut self, file: &File) -> (Node, usize) {
        let mut front = Node::new(Data::Table(Vec::new()), file.span);
        let start = match fences(&file.text) {
            Fences::None => 0,
            Fences::Open(at) => {
                let help = "end it with a line that holds only `+++`";
                self.error("syntax", file.span.part(at..at + 3), "this front matter never ends", help);
                file.text.len()
            }
            Fences::Closed { matter, body } => {
                front = self.parse(&file.text[matter.clone()], file.span.part(matter)).unwrap_or(front);
                body
            }
        };
        grammar::ROLE.conform(&mut front, "", &mut self.faults);
        (front, start)
    }

    /// Loads the templates that `template` names. The static rules report those that are missing.
    fn read_partials(&mut self, template: &str, span: Span, folders: &[Place]) {
        let tokens: Vec<_> = tokenize(template, false, Default::default()).map_while(Result::ok).collect();
        for window in tokens.windows(3) {
            let [
                (Token::BlockStart, _),
                (Token::Ident("include" | "import" | "from" | "extends"), _),
                (Token::Str(name), at),
            ] = window
            else {
                continue;
            };
            let at = span.part(at.start_offset as usize..at.end_offset as usize);
            if self.partials.contains_key(*name) || name.split('/').any(|part| matches!(part, "" | "..")) {
                continue;
            }
            if self.partials.len() >= MAX_PARTIALS {
                return self.error("too-large", at, format!("roles may include at most {MAX_PARTIALS} files"), "");
            }
            if let Some(file) = self.find(folders.iter().map(|folder| folder.join(name)), at, || None) {
                // A role that is included gives its template alone.
                let start = if let Fences::Closed { body, .. } = fences(&file.text) { body } else { 0 };
                let (template, span) = (&file.text[start..], file.span.part(start..file.text.len()));
                self.partials.insert((*name).to_owned(), span);
                self.program.partials.insert((*name).to_owned(), template.to_owned());
                self.read_partials(template, span, folders);
            }
        }
    }
}

pub enum Fences {
    None,
    Open(usize),
    Closed { matter: std::ops::Range<usize>, body: usize },
}

/// Finds front matter: `+++` on the first line that is not blank, and on a later one.
pub fn fences(text: &str) -> Fences {
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (line.trim(), end - line.len()..end)
    });
    let Some(("+++", open)) = lines.find(|(line, _)| !line.is_empty()) else { return Fences::None };
    match lines.find(|(line, _)| *line == "+++") {
        Some((_, close)) => Fences::Closed { matter: open.end..close.start, body: close.end },
        None => Fences::Open(open.start),
    }
}
