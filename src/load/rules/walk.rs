//! Walks a template's statements, keeping track of the names that they bind and the templates that they include.

use std::collections::BTreeMap;

use minijinja::Environment;
use minijinja::machinery::ast::{Expr, Macro, Stmt};
use serde_json::Value;

use super::context::ANY;
use super::names::Guard;
use crate::condition::parse::range;
use crate::diagnostic::{Diagnostic, Span};

const MAX_INCLUDES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 16;

pub struct Parsed<'a> {
    pub body: Option<Stmt<'a>>,
    pub span: Span,
}

pub struct Walk<'a> {
    pub environment: &'a Environment<'a>,
    pub context: &'a Value,
    /// The names that the template has bound, each with its schema, the latest last.
    pub locals: Vec<(&'a str, &'a Value)>,
    /// What the conditions around this point have established.
    pub guards: Vec<Guard>,
    pub faults: Vec<Diagnostic>,
    /// Of the template being walked.
    pub span: Span,
    partials: &'a BTreeMap<&'a str, Parsed<'a>>,
    open: Vec<&'a str>,
    includes: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        environment: &'a Environment<'a>,
        partials: &'a BTreeMap<&'a str, Parsed<'a>>,
        context: &'a Value,
    ) -> Self {
        let (locals, guards, faults, open) = Default::default();
        Self { environment, context, locals, guards, faults, span: Span::default(), partials, open, includes: 0 }
    }

    pub fn run(mut self, template: &'a Parsed<'a>) -> Vec<Diagnostic> {
        self.template(template);
        self.faults
    }

    pub fn error(&mut self, code: &'static str, at: &Expr<'_>, message: String, help: &str) {
        self.faults.push(Diagnostic::error(code, self.span.part(range(at)), message, help));
    }

    fn template(&mut self, template: &'a Parsed<'a>) {
        let outer = std::mem::replace(&mut self.span, template.span);
        self.block(template.body.as_slice());
        self.span = outer;
    }

    fn block(&mut self, body: &'a [Stmt<'a>]) {
        // Macros may call each other in any order.
        let macros =
            body.iter().filter_map(|statement| if let Stmt::Macro(own) = statement { Some(own.name) } else { None });
        self.locals.extend(macros.map(|name| (name, &ANY)));
        body.iter().for_each(|statement| self.statement(statement));
    }

    /// Names that are bound in `inner` end with it.
    fn scoped(&mut self, inner: impl FnOnce(&mut Self)) {
        let outer = self.locals.len();
        inner(self);
        self.locals.truncate(outer);
    }

    fn statement(&mut self, statement: &'a Stmt<'a>) {
        match statement {
            Stmt::Template(template) => self.block(&template.children),
            Stmt::Block(block) => self.block(&block.body),
            Stmt::AutoEscape(block) => self.block(&block.body),
            Stmt::EmitExpr(emit) => self.read([&emit.expr]),
            Stmt::Do(call) => self.call(&call.call),
            Stmt::IfCond(branch) => {
                self.read([&branch.expr]);
                self.given(&branch.expr, true, |walk| walk.block(&branch.true_body));
                self.given(&branch.expr, false, |walk| walk.block(&branch.false_body));
            }
            Stmt::ForLoop(each) => {
                let items = self.expr(&each.iter);
                self.scoped(|walk| {
                    walk.bind(&each.target, &items["items"]);
                    walk.locals.push(("loop", &ANY));
                    walk.read(&each.filter_expr);
                    match &each.filter_expr {
                        Some(filter) => walk.given(filter, true, |walk| walk.block(&each.body)),
                        None => walk.block(&each.body),
                    }
                });
                self.block(&each.else_body);
            }
            Stmt::WithBlock(with) => self.scoped(|walk| {
                with.assignments.iter().for_each(|(target, value)| walk.assign(target, value));
                walk.block(&with.body);
            }),
            Stmt::Set(set) => self.assign(&set.target, &set.expr),
            Stmt::SetBlock(set) => {
                self.read(&set.filter);
                self.block(&set.body);
                self.bind(&set.target, &ANY);
            }
            Stmt::FilterBlock(block) => {
                self.read([&block.filter]);
                self.block(&block.body);
            }
            Stmt::Macro(own) => self.macro_body(own),
            Stmt::CallBlock(block) => {
                self.call(&block.call);
                self.macro_body(&block.macro_decl);
            }
            Stmt::Include(include) => self.include(&include.name, include.ignore_missing),
            Stmt::Extends(extends) => self.include(&extends.name, false),
            Stmt::Import(import) => {
                self.scoped(|walk| walk.include(&import.expr, false));
                self.bind(&import.name, &ANY);
            }
            Stmt::FromImport(import) => {
                self.scoped(|walk| walk.include(&import.expr, false));
                import.names.iter().for_each(|(name, alias)| self.bind(alias.as_ref().unwrap_or(name), &ANY));
            }
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
        }
    }

    fn macro_body(&mut self, own: &'a Macro<'a>) {
        self.read(&own.defaults);
        self.scoped(|walk| {
            own.args.iter().for_each(|argument| walk.bind(argument, &ANY));
            walk.locals.push(("caller", &ANY));
            walk.block(&own.body);
        });
    }

    fn assign(&mut self, target: &'a Expr<'a>, value: &'a Expr<'a>) {
        let schema = self.expr(value);
        // A name that is set twice may hold either value.
        let again = matches!(target, Expr::Var(name) if self.locals.iter().any(|(own, _)| *own == name.id));
        self.bind(target, if again { &ANY } else { schema });
    }

    fn bind(&mut self, target: &'a Expr<'a>, schema: &'a Value) {
        match target {
            Expr::Var(name) => self.locals.push((name.id, schema)),
            Expr::List(list) => list.items.iter().for_each(|item| self.bind(item, &ANY)),
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.bind(item, &ANY)),
            _ => {}
        }
    }

    fn include(&mut self, named: &'a Expr<'a>, optional: bool) {
        let Some(name) = named.as_const().and_then(|name| name.as_str().map(str::to_owned)) else {
            let help = "a run keeps a copy of every template, so it must know them before it starts";
            return self.error("missing-include", named, "a template is included by its name, in quotes".into(), help);
        };
        self.includes += 1;
        match self.partials.get_key_value(name.as_str()) {
            None if optional => {}
            None => {
                let help = crate::text::closest(&name, crate::load::builtin::files("roles").map(|(path, _)| path))
                    .map_or("the name is a path within roles/".into(), |meant| format!("did you mean `{meant}`?"));
                self.error("missing-include", named, format!("there is no template `{name}`"), &help);
            }
            Some((name, _)) if self.open.contains(name) => {
                self.error("recursion", named, format!("`{name}` includes itself"), "")
            }
            Some(_) if self.includes > MAX_INCLUDES || self.open.len() >= MAX_INCLUDE_DEPTH => {
                let message = format!("a role may include at most {MAX_INCLUDES} times, and {MAX_INCLUDE_DEPTH} deep");
                self.error("too-large", named, message, "");
            }
            Some((name, partial)) => {
                self.open.push(name);
                self.template(partial);
                self.open.pop();
            }
        }
    }
}
