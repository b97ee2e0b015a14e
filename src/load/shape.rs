//! What a value may be. One shape checks a file, types `--set`, and is written out as a JSON Schema.

use serde_json::{Value, json};

use super::node::{Data, Node};
use crate::diagnostic::{Diagnostic, suggest};
use crate::text;

#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Flag,
    /// A whole number, and its least value.
    Count(u32),
    /// A number that is not negative.
    Amount,
    Text(Format),
    Word(&'static [&'static str]),
    List(&'static Shape),
    /// A table whose keys the user chooses.
    Map(Format, &'static Shape),
    Table(&'static [Key]),
    /// The second, unless the value has the type of the first.
    Either(&'static Shape, &'static Shape),
}

#[derive(Clone, Copy)]
pub struct Format {
    pub expected: &'static str,
    pub accepts: fn(&str) -> bool,
}

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub about: &'static str,
}

impl Shape {
    /// Reports all that does not fit, and marks it broken. `path` is the dotted name of `node`.
    pub fn conform(self, node: &mut Node, path: &str, faults: &mut Vec<Diagnostic>) {
        let shape = match self {
            Self::Either(first, _) if first.has_type_of(node) => *first,
            Self::Either(_, second) => *second,
            shape => shape,
        };
        let beneath = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        let (typed, place) = (shape.has_type_of(node), node.key);
        match (shape, &mut node.data) {
            (Self::Any, _) | (_, Data::Broken) => {}
            (Self::List(shape), Data::List(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    shape.conform(item, &format!("{path}[{index}]"), faults);
                }
            }
            (Self::Map(format, shape), Data::Table(entries)) => {
                for (key, value) in entries {
                    if !(format.accepts)(key) {
                        let message = format!("`{key}` cannot be a name in `{path}`");
                        faults.push(Diagnostic::error(
                            "bad-name",
                            value.key,
                            message,
                            format!("use {}", format.expected),
                        ));
                    }
                    shape.conform(value, &beneath(key), faults);
                }
            }
            (Self::Table(keys), Data::Table(entries)) => {
                let location = if path.is_empty() { String::new() } else { format!(" in `{path}`") };
                let mut absent: Vec<&Key> =
                    keys.iter().filter(|key| entries.iter().all(|(name, _)| name != key.name)).collect();
                for (name, value) in entries {
                    if keys.iter().all(|key| key.name != name) {
                        let help = suggest(name, keys.iter().map(|key| key.name), "remove it");
                        faults.push(Diagnostic::error(
                            "unknown-key",
                            value.key,
                            format!("unknown key `{name}`{location}"),
                            help,
                        ));
                        // Read as the key that was meant, so that its absence causes no further errors.
                        let Some(meant) = text::closest(name, absent.iter().map(|key| key.name)) else { continue };
                        absent.retain(|key| key.name != meant);
                        meant.clone_into(name);
                    }
                    if let Some(key) = keys.iter().find(|key| key.name == name) {
                        key.shape.conform(value, &beneath(name), faults);
                    }
                }
                for key in absent.into_iter().filter(|key| key.required) {
                    let message = format!("missing key `{}`{location}", key.name);
                    faults.push(Diagnostic::error(
                        "missing-key",
                        place,
                        message,
                        format!("add `{}`. {}", key.name, key.about),
                    ));
                }
            }
            (_, Data::Scalar(value)) if shape.accepts(value) => {}
            _ => {
                let help = match (shape, node.text()) {
                    (Self::Word(words), Some(word)) if text::closest(word, words).is_some() => suggest(word, words, ""),
                    (Self::List(Self::Text(_)), Some(item)) => format!("write [{:?}]", text::clip(item, 40)),
                    (Self::Count(_), _) if node.number() > Some(MAX_COUNT as f64) => format!("the most is {MAX_COUNT}"),
                    _ => String::new(),
                };
                let message =
                    format!("`{path}` must be {}, not {}", if typed { shape } else { self }.expected(), found(node));
                faults.push(Diagnostic::error(
                    if typed { "bad-value" } else { "wrong-type" },
                    node.span,
                    message,
                    help,
                ));
                node.data = Data::Broken;
            }
        }
    }

    fn has_type_of(self, node: &Node) -> bool {
        matches!(
            (self, &node.data),
            (Self::Flag, Data::Scalar(Value::Bool(_)))
                | (Self::Count(_) | Self::Amount, Data::Scalar(Value::Number(_)))
                | (Self::Text(_) | Self::Word(_), Data::Scalar(Value::String(_)))
                | (Self::List(_), Data::List(_))
                | (Self::Map(..) | Self::Table(_), Data::Table(_))
        )
    }

    fn accepts(self, value: &Value) -> bool {
        match self {
            Self::Flag => value.is_boolean(),
            Self::Count(least) => value.as_u64().is_some_and(|count| (least.into()..=MAX_COUNT).contains(&count)),
            Self::Amount => value.as_f64().is_some_and(|amount| amount >= 0.0),
            Self::Text(format) => value.as_str().is_some_and(format.accepts),
            Self::Word(words) => value.as_str().is_some_and(|word| words.contains(&word)),
            _ => false,
        }
    }

    fn expected(self) -> String {
        match self {
            Self::Any => "any value".into(),
            Self::Flag => "true or false".into(),
            Self::Count(least) => format!("a whole number, {least} or more"),
            Self::Amount => "a number, 0 or more".into(),
            Self::Text(format) => format.expected.into(),
            Self::Word(words) => text::list(words, "or"),
            Self::List(_) => "a list".into(),
            Self::Map(..) | Self::Table(_) => "a table".into(),
            Self::Either(first, second) => format!("{} or {}", first.expected(), second.expected()),
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Self::Any => json!({}),
            Self::Flag => json!({"type": "boolean"}),
            Self::Count(least) => json!({"type": "integer", "minimum": least, "maximum": MAX_COUNT}),
            Self::Amount => json!({"type": "number", "minimum": 0}),
            Self::Text(_) => json!({"type": "string"}),
            Self::Word(words) => json!({"enum": words}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Map(_, value) => json!({"type": "object", "additionalProperties": value.schema()}),
            Self::Either(first, second) => json!({"anyOf": [first.schema(), second.schema()]}),
            Self::Table(keys) => {
                let property = |key: &Key| {
                    let mut schema = key.shape.schema();
                    schema["description"] = key.about.into();
                    (key.name, schema)
                };
                json!({
                    "type": "object",
                    "properties": keys.iter().map(property).collect::<Value>(),
                    "required": keys.iter().filter(|key| key.required).map(|key| key.name).collect::<Value>(),
                    "additionalProperties": false,
                })
            }
        }
    }
}

const MAX_COUNT: u64 = 1_000_000_000;

fn found(node: &Node) -> String {
    match &node.data {
        Data::Scalar(Value::String(text)) => format!("{:?}", text::clip(text, 40)),
        Data::Scalar(Value::Null) => "a number out of range".into(),
        Data::Scalar(value) => value.to_string(),
        Data::List(_) => "a list".into(),
        _ => "a table".into(),
    }
}
