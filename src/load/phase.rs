//! Resolves one phase: its work, its arguments and its edges.

use std::collections::BTreeMap;

use serde_json::Value;

use super::grammar;
use super::loader::Loader;
use super::node::{Data, Node};
use super::pipeline::Scope;
use crate::condition::parse;
use crate::diagnostic::suggest;
use crate::pipeline::{CheckId, Edge, Phase, Review, Work};
use crate::text;

const KINDS: [&str; 6] = ["role", "run", "action", "ask", "pipeline", "end"];
const STEPS: &[&str] = &["role", "run", "action", "ask", "pipeline"];

/// The kinds of phase that each key suits.
const SUITS: [(&str, &[&str]); 8] = [
    ("choices", &["ask"]),
    ("with", &["action", "pipeline"]),
    ("each", &["role", "pipeline"]),
    ("checks", STEPS),
    ("max_cycles", STEPS),
    ("review", STEPS),
    ("next", STEPS),
    ("on_limit", STEPS),
];

impl Loader<'_> {
    pub fn phase(&mut self, name: &str, node: &Node, scope: &Scope) -> Phase {
        let kind = self.kind(name, node);
        // What stands in for work that cannot be resolved is never run.
        let work = self.work(kind, node, scope).unwrap_or_else(|| Work::Command(String::new()));
        let review = self.entry(&node["review"]["by"], scope).zip(node["review"]["every"].count());
        Phase {
            names: [vec![name.to_owned()], node["aliases"].texts()].concat(),
            each: node["each"].is_present(),
            with: self.with(name, node, &work),
            work,
            checks: self.phase_checks(&node["checks"], scope),
            max_cycles: node["max_cycles"].count(),
            review: review.map(|(by, every)| Review { every, by }),
            next: self.edges(&node["next"], scope),
            on_limit: self.edges(&node["on_limit"], scope),
            span: node.key,
        }
    }

    /// The key that says what the phase does. Reports the keys that do not go with it, and those that it lacks.
    fn kind<'a>(&mut self, name: &str, node: &'a Node) -> &'a str {
        let mut kinds = node.entries().iter().filter(|(key, _)| KINDS.contains(&key.as_str()));
        let Some((kind, first)) = kinds.next() else {
            if !node.is_broken() {
                let help = format!("give it one of {}", text::list(KINDS, "or"));
                self.error("phase-kind", node.key, format!("the phase `{name}` does nothing"), help);
            }
            return "";
        };
        if let Some((other, second)) = kinds.next() {
            let message = format!("the phase `{name}` has both `{kind}` and `{other}`");
            self.error("phase-kind", second.key, message, "a phase does one thing: split it in two");
            return kind;
        }
        for (key, suited) in SUITS {
            if node[key].is_present() && !suited.contains(&kind.as_str()) {
                let message = format!("`{key}` has no meaning in a phase with `{kind}`");
                self.error(
                    "misplaced-key",
                    node[key].key,
                    message,
                    format!("it goes with {}", text::list(suited, "or")),
                );
            }
        }
        let lacks = |key: &str| !node[key].is_broken() && node[key].text().is_none() && node[key].items().is_empty();
        if kind != "end" && lacks("next") {
            let help = r#"add `next = "PHASE"`; a run ends at a phase with `end = "success"`"#;
            self.error("missing-key", node.key, format!("the phase `{name}` has no `next`"), help);
        }
        if kind == "ask" && lacks("choices") {
            self.error("missing-key", first.key, "this question has no `choices`", r#"add `choices = ["yes", "no"]`"#);
        }
        if kind != "end" && node["on_limit"].is_present() && !node["max_cycles"].is_present() {
            let message = "`on_limit` has no meaning without `max_cycles`";
            self.error("misplaced-key", node["on_limit"].key, message, "add `max_cycles` to this phase");
        }
        kind
    }

    fn work(&mut self, kind: &str, node: &Node, scope: &Scope) -> Option<Work> {
        let (value, span) = (node[kind].text()?, node[kind].span);
        Some(match kind {
            "role" => Work::Role(self.role(value, span, scope)),
            "run" => Work::Command(value.to_owned()),
            "action" => Work::Action(serde_json::from_value(value.into()).ok()?),
            "ask" => Work::Ask { question: value.to_owned(), choices: node["choices"].texts() },
            "pipeline" => self.include(value, span, scope),
            _ => Work::End { success: value == "success" },
        })
    }

    fn with(&mut self, name: &str, phase: &Node, work: &Work) -> BTreeMap<String, Value> {
        let mut given = phase["with"].entries().to_vec();
        match work {
            Work::Action(action) => {
                // A template's value is known only when the action runs, so only its key is checked here.
                let mut known = given.clone();
                known
                    .iter_mut()
                    .filter(|(_, node)| node.text().is_some_and(is_template))
                    .for_each(|(_, node)| node.data = Data::Broken);
                let mut known = Node::new(Data::Table(known), phase["with"].span);
                grammar::arguments(*action).conform(&mut known, &format!("phases.{name}.with"), &mut self.faults);
            }
            Work::Pipeline { name: included, id: Some(id) } => {
                let inputs = self.program[*id].inputs.clone();
                let unknown = given.extract_if(.., |(key, _)| inputs.iter().all(|input| input.name != *key));
                // A slot takes the inputs that it declares, so that one pipeline fits every strategy.
                for (key, node) in unknown.filter(|_| !included.starts_with("strategy.")) {
                    let help = suggest(&key, inputs.iter().map(|input| &input.name), "declare it there");
                    self.error("unknown-input", node.key, format!("`{included}` has no input `{key}`"), help);
                }
                for input in
                    inputs.iter().filter(|input| input.value.is_none() && !phase["with"][&input.name].is_present())
                {
                    let message = format!("`{included}` needs the input `{}`", input.name);
                    let help =
                        format!(r#"add `with = {{ {0} = "{{{{ inputs.{0} }}}}" }}`, or give it a default"#, input.name);
                    self.error("missing-input", phase["pipeline"].span, message, help);
                }
            }
            _ => given.clear(),
        }
        given.into_iter().map(|(key, node)| (key, node.json())).collect()
    }

    fn phase_checks(&mut self, node: &Node, scope: &Scope) -> Vec<CheckId> {
        let mut checks = Vec::new();
        for (name, span) in node.items().iter().filter_map(|item| Some((item.text()?, item.span))) {
            match scope.names.check(name, span) {
                Ok(id) if checks.contains(&id) => {}
                Ok(id) => checks.push(id),
                Err(fault) => self.faults.push(fault),
            }
        }
        checks
    }

    /// An edge with a fault is left out.
    pub fn edges(&mut self, node: &Node, scope: &Scope) -> Vec<Edge> {
        if let Some(to) = self.entry(node, scope) {
            return vec![Edge { to, when: None, reset: false, span: node.span }];
        }
        let edge = |edge: &Node| {
            let (to, when) = (self.entry(&edge["to"], scope), &edge["when"]);
            let parsed = when.text().map(|text| parse::condition(text, &|range| when.within(range), &scope.names));
            let when = parsed.transpose().map_err(|faults| self.faults.extend(faults)).ok()?;
            let edge = Edge { to: to?, when, reset: edge["reset"].json() == true, span: edge.span };
            Some(edge)
        };
        node.items().iter().filter(|edge| !edge["when"].is_broken()).filter_map(edge).collect()
    }
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}
