//! `[from_env]`, `--input` and `--set`. Each changes the file as written, before it is checked.

use serde_json::Value;

use super::grammar;
use super::loader::Loader;
use super::node::{Data, Node};
use super::shape::Shape;
use crate::diagnostic::{Diagnostic, Span, suggest};
use crate::pipeline::Source;

impl Loader<'_> {
    pub fn apply_variables(&mut self, document: &mut Node) {
        for (variable, target) in document["from_env"].entries().to_vec() {
            let Some(key) = target.text() else { continue };
            if !self.may_read(&variable, target.key) {
                continue;
            }
            // Tried on a copy, since a wrong key is an error whether or not the variable is set.
            if let Err(fault) = locate(&mut document.clone(), key, target.span) {
                self.faults.push(fault);
                continue;
            }
            if let Some(value) = self.env.and_then(|env| env.get(&variable)) {
                self.pinned.variables.insert(variable.clone(), value.to_owned());
            }
            if let Some(value) = self.pinned.variables.get(&variable).cloned() {
                self.apply(document, &variable, "", &variable, key, &value);
            }
        }
    }

    pub fn apply_flags(&mut self, document: &mut Node) {
        let overrides = self.pinned.overrides.clone();
        for (name, value) in &overrides.inputs {
            self.apply(document, "--input", "--input ", name, &format!("inputs.{name}"), value);
        }
        for (key, value) in &overrides.set {
            self.apply(document, "--set", "--set ", key, key, value);
        }
        if let Some(name) = &overrides.strategy {
            let text = format!("--strategy {name}");
            let whole = self.source(Source { name: "--strategy".into(), path: None, text: text.as_str().into() });
            let span = whole.part(text.len() - name.len()..text.len());
            self.faults.extend(assign(document, "strategy", span, name, span).err());
        }
    }

    /// What the user typed, `{flag}{name}={value}`, becomes a source, so that a fault in the value points at it.
    fn apply(&mut self, document: &mut Node, origin: &str, flag: &str, name: &str, key: &str, value: &str) {
        let text = format!("{flag}{name}={value}");
        let whole = self.source(Source { name: origin.into(), path: None, text: text.into() });
        let equals = flag.len() + name.len();
        let (key_span, value_span) = (whole.part(flag.len()..equals), whole.part(equals + 1..whole.end));
        self.faults.extend(assign(document, key, key_span, value, value_span).err());
    }
}

/// Finds a dotted key, making the tables that the file leaves out. It makes no phase and no input.
fn locate<'a>(document: &'a mut Node, key: &str, key_span: Span) -> Result<(&'a mut Node, Shape), Diagnostic> {
    let mut path: Vec<&str> = key.split('.').collect();
    if let ["inputs", _] = path[..] {
        path.push("default");
    }
    let (mut node, mut shape) = (document, grammar::PIPELINE);
    for (depth, &part) in path.iter().enumerate() {
        let parent = path[..depth].join(".");
        let unknown = |code: &'static str, what: &str, known: Vec<&str>| {
            let otherwise = if code == "unknown-key" { String::new() } else { format!("add [{parent}.{part}]") };
            Diagnostic::error(code, key_span, format!("cannot set `{key}`: {what}"), suggest(part, known, &otherwise))
        };
        let mut name = part.to_owned();
        match parent.as_str() {
            "phases" => {
                let names = |(own, phase): &&(String, Node)| own == part || phase["aliases"].texts().contains(&name);
                let missing =
                    || unknown("unknown-phase", &format!("there is no phase `{part}`"), node.keys().collect());
                name = node.entries().iter().find(names).ok_or_else(missing)?.0.clone();
            }
            "inputs" if !node[part].is_present() => {
                return Err(unknown(
                    "unknown-input",
                    &format!("the pipeline has no input `{part}`"),
                    node.keys().collect(),
                ));
            }
            _ => {}
        }
        if let (Shape::Either(..), Some(_)) = (shape, node.text()) {
            // The short form of a check is its `run`.
            node.data = Data::Table(vec![("run".to_owned(), node.clone())]);
        }
        shape = match shape {
            Shape::Table(keys) | Shape::Either(_, &Shape::Table(keys)) => {
                let missing = || {
                    unknown(
                        "unknown-key",
                        &format!("there is no key `{part}`"),
                        keys.iter().map(|key| key.name).collect(),
                    )
                };
                keys.iter().find(|key| key.name == part).ok_or_else(missing)?.shape
            }
            Shape::Map(_, value) => *value,
            _ => return Err(unknown("unknown-key", &format!("`{parent}` is not a table"), Vec::new())),
        };
        node = child(node, name, key_span);
    }
    Ok((node, shape))
}

fn assign(document: &mut Node, key: &str, key_span: Span, value: &str, span: Span) -> Result<(), Diagnostic> {
    // A wrong key must leave no half-made tables behind.
    locate(&mut document.clone(), key, key_span)?;
    let (node, shape) = locate(document, key, key_span)?;
    let mut new = typed(shape, node, value, span);
    if key.starts_with("inputs.") && matches!(shape, Shape::Any) {
        // An input has the type of its default, and is text if it has none.
        let kind = |node: &Node| std::mem::discriminant(&node.json());
        if !node.is_present() {
            new = Node::new(Data::Scalar(value.into()), span);
        } else if kind(&new) != kind(node) {
            let message = format!("`{key}` must be of the same type as its default, {}", node.json());
            return Err(Diagnostic::error("wrong-type", span, message, ""));
        }
    }
    *node = Node { key: key_span, ..new };
    Ok(())
}

fn child(node: &mut Node, name: String, span: Span) -> &mut Node {
    if !matches!(node.data, Data::Table(_)) {
        node.data = Data::Table(Vec::new());
    }
    let Data::Table(entries) = &mut node.data else { unreachable!("it was just made a table") };
    let index = entries.iter().position(|(key, _)| *key == name).unwrap_or_else(|| {
        entries.push((name, Node::new(Data::Absent, span)));
        entries.len() - 1
    });
    &mut entries[index].1
}

/// Text stays as typed wherever the key takes text. A value that does not parse stays text, and is then refused.
fn typed(shape: Shape, old: &Node, value: &str, span: Span) -> Node {
    let parsed = Node::parse_value(value.trim(), span).filter(|new| match shape {
        Shape::Text(_) | Shape::Word(_) => false,
        Shape::Either(..) => new.scalar().is_none(),
        Shape::Any if old.is_present() => old.text().is_none(),
        Shape::Any => !matches!(new.scalar(), Some(Value::Number(_) | Value::String(_) | Value::Null)),
        _ => true,
    });
    parsed.unwrap_or_else(|| Node::new(Data::Scalar(value.into()), span))
}
