//! TOML as it was written, with the place of every key and value.

use std::ops::Range;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Diagnostic, Span};

#[derive(Clone, Debug)]
pub struct Node {
    pub data: Data,
    pub span: Span,
    /// The key that names it; in a list, the value itself.
    pub key: Span,
}

#[derive(Clone, Debug)]
pub enum Data {
    Absent,
    /// Present, but already reported as wrong. It reads as empty, so that one fault gives one error.
    Broken,
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

const NOWHERE: Span = Span { file: 0, start: 0, end: 0 };
static ABSENT: Node = Node { data: Data::Absent, span: NOWHERE, key: NOWHERE };

impl Node {
    pub fn new(data: Data, span: Span) -> Self {
        Self { data, span, key: span }
    }

    /// Parses a document that starts at `at`.
    pub fn parse(text: &str, at: Span) -> Result<Self, Diagnostic> {
        match DeTable::parse(text) {
            Ok(table) => Ok(Self::from_toml(Spanned::new(0..0, DeValue::Table(table.into_inner())), at)),
            Err(error) => {
                let range = error.span().unwrap_or_default();
                // Pasted text brings quotes and spaces that look like TOML's own.
                let odd = text.get(range.start..).and_then(|rest| rest.chars().next()).filter(|c| !c.is_ascii());
                let help = odd.map(|c| format!("the character here is U+{:04X}; retype it", u32::from(c)));
                let message = format!("this is not valid TOML: {}", error.message());
                Err(Diagnostic::error("syntax", at.part(range), message, help.unwrap_or_default()))
            }
        }
    }

    pub fn parse_value(text: &str, at: Span) -> Option<Self> {
        DeValue::parse(text).ok().map(|value| Self::from_toml(value, at))
    }

    fn from_toml(value: Spanned<DeValue<'_>>, at: Span) -> Self {
        let span = at.part(value.span());
        let data = match value.into_inner() {
            DeValue::String(text) => Data::Scalar(text.into()),
            DeValue::Boolean(flag) => Data::Scalar(flag.into()),
            DeValue::Integer(number) => Data::Scalar(i64::from_str_radix(number.as_str(), number.radix()).ok().into()),
            DeValue::Float(number) => Data::Scalar(number.as_str().parse::<f64>().ok().into()),
            DeValue::Datetime(time) => Data::Scalar(time.to_string().into()),
            DeValue::Array(items) => Data::List(items.into_iter().map(|item| Self::from_toml(item, at)).collect()),
            DeValue::Table(table) => {
                let entry = |(key, value): (Spanned<toml::de::DeString<'_>>, _)| {
                    let node = Self { key: at.part(key.span()), ..Self::from_toml(value, at) };
                    (key.into_inner().into_owned(), node)
                };
                Data::Table(table.into_iter().map(entry).collect())
            }
        };
        Self::new(data, span)
    }

    pub fn is_present(&self) -> bool {
        !matches!(self.data, Data::Absent)
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.data, Data::Broken)
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Data::Table(entries) = &self.data { entries } else { &[] }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().map(|(key, _)| key.as_str())
    }

    pub fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    pub fn scalar(&self) -> Option<&Value> {
        if let Data::Scalar(value) = &self.data { Some(value) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    pub fn owned(&self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::owned).collect()
    }

    pub fn count(&self) -> Option<u32> {
        self.scalar()?.as_u64()?.try_into().ok()
    }

    pub fn number(&self) -> Option<f64> {
        self.scalar()?.as_f64()
    }

    pub fn json(&self) -> Value {
        match &self.data {
            Data::Absent | Data::Broken => Value::Null,
            Data::Scalar(value) => value.clone(),
            Data::List(items) => items.iter().map(Self::json).collect(),
            Data::Table(entries) => entries.iter().map(|(key, node)| (key.clone(), node.json())).collect(),
        }
    }

    /// The place of a part of this text. Where escapes hide that, the place of the whole.
    pub fn within(&self, range: Range<usize>) -> Span {
        let quotes = (self.span.end - self.span.start).checked_sub(self.text().unwrap_or_default().len());
        match quotes {
            Some(0) => self.span.part(range),
            Some(2) => self.span.part(range.start + 1..range.end + 1),
            _ => self.span,
        }
    }
}

/// A key that is not there gives an absent node.
impl std::ops::Index<&str> for Node {
    type Output = Self;

    fn index(&self, wanted: &str) -> &Self {
        self.entries().iter().find(|(key, _)| key == wanted).map_or(&ABSENT, |(_, node)| node)
    }
}
