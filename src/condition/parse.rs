//! Turns a condition's text into a typed tree, with minijinja's parser.

use std::collections::BTreeMap;
use std::ops::Range;

use minijinja::machinery::ast::{self, BinOpKind, CompareOpKind, UnaryOpKind};
use minijinja::machinery::parse_expr;
use serde_json::Value;

use super::{Condition, Expr, Name, Operator};
use crate::diagnostic::{Diagnostic, Span, suggest};
use crate::pipeline::{CheckId, Entry};
use crate::{schema, text};

const MAX_BYTES: usize = 1000;

/// The names that every pipeline has.
const FIXED: [(&str, Name); 9] = [
    ("claim", Name::Claim),
    ("said_done", Name::SaidDone),
    ("ok", Name::Ok),
    ("checks.passed", Name::ChecksPassed),
    ("changed", Name::Changed),
    ("answer", Name::Answer),
    ("backlog.open", Name::BacklogOpen),
    ("plan.open", Name::PlanOpen),
    ("last_phase", Name::LastPhase),
];

/// The names that one pipeline declares.
#[derive(Default)]
pub struct Names {
    /// Aliases too.
    pub phases: BTreeMap<String, Entry>,
    pub checks: BTreeMap<String, CheckId>,
    pub inputs: Vec<String>,
    /// The choices of all its questions.
    pub answers: Vec<String>,
}

impl Names {
    pub fn phase(&self, name: &str, span: Span) -> Result<Entry, Diagnostic> {
        self.phases.get(name).copied().ok_or_else(|| {
            let help = suggest(name, self.phases.keys(), &format!("add [phases.{name}]"));
            Diagnostic::error("unknown-phase", span, format!("there is no phase `{name}`"), help)
        })
    }

    pub fn check(&self, name: &str, span: Span) -> Result<CheckId, Diagnostic> {
        self.checks.get(name).copied().ok_or_else(|| {
            let help = suggest(name, self.checks.keys(), &format!("add `{name} = \"COMMAND\"` under [checks]"));
            Diagnostic::error("unknown-check", span, format!("there is no check `{name}`"), help)
        })
    }

    fn resolve(&self, dotted: &str, span: Span) -> Result<Name, Diagnostic> {
        if let Some((_, name)) = FIXED.into_iter().find(|(own, _)| *own == dotted) {
            return Ok(name);
        }
        let unknown =
            |help: String| Diagnostic::error("unknown-name", span, format!("a condition cannot use `{dotted}`"), help);
        match dotted.split_once('.') {
            Some(("checks", name)) if text::closest(name, ["passed"]).is_some() && !self.checks.contains_key(name) => {
                Err(unknown("did you mean `checks.passed`?".into()))
            }
            Some(("checks", name)) => self.check(name, span).map(Name::Check),
            Some(("cycles", name)) => self.phase(name, span).map(|entry| Name::Cycles(entry.phase)),
            Some(("outputs", name)) if !name.contains('.') => Ok(Name::Output(name.to_owned())),
            Some(("inputs", name)) if self.inputs.iter().any(|input| input == name) => Ok(Name::Input(name.to_owned())),
            Some(("inputs", name)) => {
                let help = suggest(name, &self.inputs, &format!("add [inputs.{name}]"));
                Err(Diagnostic::error("unknown-input", span, format!("the pipeline has no input `{name}`"), help))
            }
            Some(("knowledge", path)) => match mended(path) {
                Some(meant) => Err(unknown(format!("did you mean `knowledge.{meant}`?"))),
                None => Ok(Name::Knowledge(path.to_owned())),
            },
            _ => {
                let families = ["checks.NAME", "cycles.PHASE", "inputs.NAME", "knowledge.PATH", "outputs.NAME"];
                let otherwise =
                    if dotted.contains('.') { String::new() } else { format!("write '{dotted}' if it is text") };
                Err(unknown(suggest(dotted, FIXED.iter().map(|(name, _)| *name).chain(families), &otherwise)))
            }
        }
    }
}

/// What a path under `knowledge` was meant to be, if it has a slip in the name of one of our files or their fields.
fn mended(path: &str) -> Option<String> {
    let parts: Vec<&str> = path.split('.').collect();
    schema::KNOWLEDGE_FILES.iter().find_map(|file| {
        let name = schema::knowledge_name(file);
        let (head, rest) = parts.split_at_checked(name.split('.').count())?;
        if head.join(".") != name {
            return text::is_slip(&head.join("."), &name).then(|| [&[&*name], rest].concat().join("."));
        }
        let (field, schema) = (rest.first()?, schema::knowledge(file));
        let meant = schema["properties"].as_object()?.keys().find(|own| text::is_slip(field, own))?;
        Some([head, &[meant], &rest[1..]].concat().join("."))
    })
}

/// `place` gives the span of a range of `text`.
pub fn condition(
    text: &str,
    place: &dyn Fn(Range<usize>) -> Span,
    names: &Names,
) -> Result<Condition, Vec<Diagnostic>> {
    if text.len() > MAX_BYTES {
        let message = format!("a condition may be at most {MAX_BYTES} bytes long");
        return Err(vec![Diagnostic::error("too-large", place(0..text.len()), message, "split it over several edges")]);
    }
    let tree = parse_expr(text).map_err(|error| {
        let message = format!("this condition cannot be read: {}", error.detail().unwrap_or("it is not an expression"));
        vec![Diagnostic::error("condition-syntax", place(error.range().unwrap_or(0..text.len())), message, SYNTAX)]
    })?;
    let mut reader = Reader { place, names, faults: Vec::new() };
    match reader.expr(&tree) {
        Some(expr) if reader.faults.is_empty() => Ok(Condition { text: text.to_owned(), expr }),
        _ => Err(reader.faults),
    }
}

const SYNTAX: &str = "compare names with ==, !=, <, <=, >, >=, in or not in, and join the results with and, or and not";

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Flag,
    Number,
    Text,
    List,
    /// Known only when the pipeline runs.
    Any,
}

impl Type {
    fn of(expr: &Expr) -> Self {
        match expr {
            Expr::Literal(Value::Number(_)) | Expr::Name(Name::BacklogOpen | Name::PlanOpen | Name::Cycles(_)) => {
                Self::Number
            }
            Expr::Literal(Value::String(_)) | Expr::Name(Name::Claim | Name::Answer | Name::LastPhase) => Self::Text,
            Expr::Literal(Value::Array(_)) => Self::List,
            Expr::Literal(Value::Null) | Expr::Name(Name::Input(_) | Name::Knowledge(_) | Name::Output(_)) => Self::Any,
            _ => Self::Flag,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Flag => "true or false",
            Self::Number => "a number",
            Self::Text => "text",
            Self::List => "a list",
            Self::Any => "a value",
        }
    }
}

struct Reader<'a> {
    place: &'a dyn Fn(Range<usize>) -> Span,
    names: &'a Names,
    faults: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn span(&self, tree: &ast::Expr<'_>) -> Span {
        (self.place)(range(tree))
    }

    /// Reads both sides of everything, so that one fault hides no other.
    fn expr(&mut self, tree: &ast::Expr<'_>) -> Option<Expr> {
        if let Some(dotted) = dotted(tree) {
            return self
                .names
                .resolve(&dotted, self.span(tree))
                .map(Expr::Name)
                .map_err(|fault| self.faults.push(fault))
                .ok();
        }
        match tree {
            ast::Expr::UnaryOp(not) if matches!(not.op, UnaryOpKind::Not) => {
                Some(Expr::Not(self.expr(&not.expr)?.into()))
            }
            ast::Expr::BinOp(both) => {
                let operator = match both.op {
                    BinOpKind::ScAnd | BinOpKind::ScOr => {
                        let join = if matches!(both.op, BinOpKind::ScAnd) { Expr::And } else { Expr::Or };
                        let (left, right) = (self.test(&both.left), self.test(&both.right));
                        return Some(join(left?.into(), right?.into()));
                    }
                    BinOpKind::Eq => CompareOpKind::Eq,
                    BinOpKind::Ne => CompareOpKind::Ne,
                    BinOpKind::Lt => CompareOpKind::Lt,
                    BinOpKind::Lte => CompareOpKind::Lte,
                    BinOpKind::Gt => CompareOpKind::Gt,
                    BinOpKind::Gte => CompareOpKind::Gte,
                    BinOpKind::In => CompareOpKind::In,
                    BinOpKind::Sub => {
                        return self.refuse(tree, "a name that holds `-` is written like checks['type-check']");
                    }
                    _ => return self.refuse(tree, SYNTAX),
                };
                self.compare(&both.left, operator, &both.right)
            }
            ast::Expr::Compare(chain) => {
                let lefts = [&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr));
                let links: Vec<_> =
                    lefts.zip(&chain.ops).map(|(left, link)| self.compare(left, link.op, &link.expr)).collect();
                links.into_iter().reduce(|left, right| Some(Expr::And(left?.into(), right?.into())))?
            }
            _ => literal(tree).map(Expr::Literal).or_else(|| self.refuse(tree, SYNTAX)),
        }
    }

    /// One side of `and` or `or`. A bare text there is the slip `claim == 'a' or 'b'`.
    fn test(&mut self, tree: &ast::Expr<'_>) -> Option<Expr> {
        let expr = self.expr(tree)?;
        if matches!(expr, Expr::Literal(Value::String(_))) {
            let help = "to compare a name with several values, write claim in ['a', 'b']";
            self.faults.push(Diagnostic::error(
                "condition-type",
                self.span(tree),
                "this text is compared with nothing",
                help,
            ));
        }
        Some(expr)
    }

    fn refuse(&mut self, tree: &ast::Expr<'_>, help: &str) -> Option<Expr> {
        let message = "a condition has no arithmetic, filters, tests or calls";
        self.faults.push(Diagnostic::error("condition-syntax", self.span(tree), message, help));
        None
    }

    fn compare(&mut self, left: &ast::Expr<'_>, kind: CompareOpKind, right: &ast::Expr<'_>) -> Option<Expr> {
        let span = (self.place)(range(left).start..range(right).end);
        let (left, right) = (self.expr(left), self.expr(right));
        let (left, right) = (left?, right?);
        let operator = match kind {
            CompareOpKind::Eq => Operator::Eq,
            CompareOpKind::Ne => Operator::Ne,
            CompareOpKind::Lt => Operator::Lt,
            CompareOpKind::Lte => Operator::Le,
            CompareOpKind::Gt => Operator::Gt,
            CompareOpKind::Gte => Operator::Ge,
            CompareOpKind::In | CompareOpKind::NotIn => Operator::In,
        };
        let fault = match (operator, &right) {
            (Operator::In, Expr::Literal(Value::Array(items))) => {
                items.iter().find_map(|item| self.mismatch(&left, Operator::Eq, &Expr::Literal(item.clone()), span))
            }
            _ => self.mismatch(&left, operator, &right, span),
        };
        self.faults.extend(fault);
        let compare = Expr::Compare(left.into(), operator, right.into());
        Some(if matches!(kind, CompareOpKind::NotIn) { Expr::Not(compare.into()) } else { compare })
    }

    /// Why a comparison could never come out both ways.
    fn mismatch(&self, left: &Expr, operator: Operator, right: &Expr, span: Span) -> Option<Diagnostic> {
        let refuse = |message: String, help: String| Some(Diagnostic::error("condition-type", span, message, help));
        let (one, other) = (Type::of(left), Type::of(right));
        let equality = matches!(operator, Operator::Eq | Operator::Ne);
        if operator == Operator::In && !matches!(other, Type::Text | Type::Any) {
            return refuse(format!("`in` looks in a list or a text, not in {}", other.name()), String::new());
        }
        if one != other && one != Type::Any && other != Type::Any {
            let help = if one == Type::Text || other == Type::Text {
                "text has quotes; numbers, true and false have none"
            } else {
                ""
            };
            return refuse(format!("this compares {} with {}", one.name(), other.name()), help.into());
        }
        if !equality && operator != Operator::In && (one == Type::Flag || other == Type::Flag) {
            return refuse("true and false have no order".into(), "use the name alone, or with `not`".into());
        }
        let ((Expr::Name(name), Expr::Literal(Value::String(value)))
        | (Expr::Literal(Value::String(value)), Expr::Name(name))) = (left, right)
        else {
            return None;
        };
        match name {
            _ if !equality || value.is_empty() => None,
            Name::Answer if !self.names.answers.contains(value) => {
                refuse(format!("no question has the choice `{value}`"), suggest(value, &self.names.answers, ""))
            }
            Name::LastPhase => match self.names.phase(value, span) {
                Ok(Entry { alias: 0, .. }) => None,
                Ok(_) => refuse(
                    format!("`last_phase` is never an alias, as `{value}` is"),
                    "use the phase's own name".into(),
                ),
                Err(fault) => Some(fault),
            },
            _ => None,
        }
    }
}

fn literal(tree: &ast::Expr<'_>) -> Option<Value> {
    match tree {
        ast::Expr::List(list) => list.items.iter().map(literal).collect(),
        ast::Expr::Tuple(tuple) => tuple.items.iter().map(literal).collect(),
        ast::Expr::Const(_) | ast::Expr::UnaryOp(_) => serde_json::to_value(tree.as_const()?).ok(),
        _ => None,
    }
}

/// `a.b['c']` as `a.b.c`, if the expression is such a path.
pub fn dotted(tree: &ast::Expr<'_>) -> Option<String> {
    match tree {
        ast::Expr::Var(name) => Some(name.id.to_owned()),
        ast::Expr::GetAttr(get) => Some(format!("{}.{}", dotted(&get.expr)?, get.name)),
        ast::Expr::GetItem(get) => Some(format!("{}.{}", dotted(&get.expr)?, get.subscript_expr.as_const()?)),
        _ => None,
    }
}

/// All of an expression. The parser's own span for a path leaves out its first parts.
pub fn range(tree: &ast::Expr<'_>) -> Range<usize> {
    let span = tree.span();
    let start = match tree {
        ast::Expr::GetAttr(get) => range(&get.expr).start,
        ast::Expr::GetItem(get) => range(&get.expr).start,
        _ => span.start_offset as usize,
    };
    start..span.end_offset as usize
}
