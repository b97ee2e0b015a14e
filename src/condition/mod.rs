//! Conditions on edges, as a small typed tree that the machine evaluates and the prover can read.

pub mod parse;

use std::cmp::Ordering;

use serde_json::Value;

use crate::pipeline::{CheckId, PhaseId};

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// As the user wrote it.
    pub text: String,
    pub expr: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Value),
    Name(Name),
    Compare(Box<Expr>, Operator, Box<Expr>),
    Not(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    In,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Claim,
    SaidDone,
    Ok,
    ChecksPassed,
    Check(CheckId),
    Changed,
    Answer,
    BacklogOpen,
    PlanOpen,
    LastPhase,
    Cycles(PhaseId),
    Input(String),
    /// A dotted path, such as `context.project.name`.
    Knowledge(String),
    Output(String),
}

impl Expr {
    /// Asks `facts` only for the names that decide the result.
    pub fn holds(&self, facts: &mut dyn FnMut(&Name) -> Value) -> bool {
        match self {
            Self::Not(inner) => !inner.holds(facts),
            Self::And(left, right) => left.holds(facts) && right.holds(facts),
            Self::Or(left, right) => left.holds(facts) || right.holds(facts),
            Self::Compare(left, operator, right) => operator.holds(&left.value(facts), &right.value(facts)),
            Self::Literal(_) | Self::Name(_) => truthy(&self.value(facts)),
        }
    }

    fn value(&self, facts: &mut dyn FnMut(&Name) -> Value) -> Value {
        match self {
            Self::Literal(value) => value.clone(),
            Self::Name(name) => facts(name),
            _ => self.holds(facts).into(),
        }
    }

    /// Visits this expression and all within it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::Literal(_) | Self::Name(_) => {}
            Self::Not(inner) => inner.walk(visit),
            Self::Compare(left, _, right) | Self::And(left, right) | Self::Or(left, right) => {
                left.walk(visit);
                right.walk(visit);
            }
        }
    }

    pub fn mentions(&self, wanted: &Name) -> bool {
        let mut found = false;
        self.walk(&mut |expr| found |= matches!(expr, Self::Name(name) if name == wanted));
        found
    }
}

impl Operator {
    pub fn holds(self, left: &Value, right: &Value) -> bool {
        let ordered = |test: fn(Ordering) -> bool| order(left, right).is_some_and(test);
        match self {
            Self::Eq => equal(left, right),
            Self::Ne => !equal(left, right),
            Self::Lt => ordered(Ordering::is_lt),
            Self::Le => ordered(Ordering::is_le),
            Self::Gt => ordered(Ordering::is_gt),
            Self::Ge => ordered(Ordering::is_ge),
            Self::In => match (left, right) {
                (_, Value::Array(items)) => items.iter().any(|item| equal(left, item)),
                (Value::String(part), Value::String(whole)) => whole.contains(part.as_str()),
                (Value::String(key), Value::Object(map)) => map.contains_key(key),
                _ => false,
            },
        }
    }
}

fn equal(left: &Value, right: &Value) -> bool {
    left == right || order(left, right) == Some(Ordering::Equal)
}

/// Outputs and command-line inputs are text, so text that spells a number compares with numbers.
fn order(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => number(left)?.partial_cmp(&number(right)?),
    }
}

fn truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}
