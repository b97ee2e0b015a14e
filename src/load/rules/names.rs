//! Looks up every name, attribute, filter and test in a template's expressions.

use minijinja::ErrorKind;
use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, UnaryOpKind};
use serde_json::Value;

use super::context::ANY;
use super::walk::Walk;
use crate::condition::parse::{dotted, range};
use crate::diagnostic::{Diagnostic, suggest};
use crate::text;

/// For suggestions only: whether a filter or test exists is asked of minijinja.
const COMMON: &str = "default dictsort first format indent items join last length list lower map pprint reject \
    rejectattr replace reverse round select selectattr sort split title tojson trim unique upper defined undefined none";

/// What a condition has shown about a dotted name.
#[derive(PartialEq)]
pub enum Guard {
    Defined(String),
    NotNone(String),
}

impl<'a> Walk<'a> {
    pub fn read(&mut self, exprs: impl IntoIterator<Item = &'a Expr<'a>>) {
        for expr in exprs {
            self.expr(expr);
        }
    }

    /// Checks an expression, and returns its schema as far as that is known.
    pub fn expr(&mut self, expr: &'a Expr<'a>) -> &'a Value {
        match expr {
            Expr::Var(name) => return self.variable(name.id, expr),
            Expr::GetAttr(get) => {
                let owner = self.expr(&get.expr);
                return self.field(owner, Some(&get.expr), get.name, expr);
            }
            Expr::GetItem(get) => {
                let owner = self.expr(&get.expr);
                self.expr(&get.subscript_expr);
                return match get.subscript_expr.as_const().as_ref().and_then(|key| key.as_str()) {
                    Some(key) => self.field(owner, Some(&get.expr), key, expr),
                    None => &owner["items"],
                };
            }
            Expr::Slice(slice) => {
                self.read([&slice.start, &slice.stop, &slice.step].into_iter().flatten());
                return self.expr(&slice.expr);
            }
            Expr::Const(_) => {}
            Expr::UnaryOp(unary) => self.read([&unary.expr]),
            Expr::BinOp(both) if matches!(both.op, BinOpKind::ScAnd | BinOpKind::ScOr) => {
                self.read([&both.left]);
                self.given(&both.left, matches!(both.op, BinOpKind::ScAnd), |walk| walk.read([&both.right]));
            }
            Expr::BinOp(both) => self.read([&both.left, &both.right]),
            Expr::Compare(chain) => self.read([&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr))),
            Expr::IfExpr(choice) => {
                self.read([&choice.test_expr]);
                self.given(&choice.test_expr, true, |walk| walk.read([&choice.true_expr]));
                self.given(&choice.test_expr, false, |walk| walk.read(&choice.false_expr));
            }
            Expr::Filter(filter) => {
                let tried = self.environment.empty_state().apply_filter(filter.name, &[]).map(drop);
                self.applied(expr, "filter", filter.name, tried);
                filter.expr.iter().for_each(|value| self.subject(value, matches!(filter.name, "default" | "d")));
                self.arguments(&filter.args);
            }
            Expr::Test(test) => {
                let tried = self.environment.empty_state().perform_test(test.name, &[]).map(drop);
                self.applied(expr, "test", test.name, tried);
                self.subject(&test.expr, matches!(test.name, "defined" | "undefined"));
                self.arguments(&test.args);
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.read(&list.items),
            Expr::Tuple(tuple) => self.read(&tuple.items),
            Expr::Map(map) => self.read(map.keys.iter().chain(&map.values)),
        }
        &ANY
    }

    /// Walks `inner` knowing that `test` came out as `holds`.
    pub fn given(&mut self, test: &Expr<'_>, holds: bool, inner: impl FnOnce(&mut Self)) {
        let outer = self.guards.len();
        implied(test, holds, &mut self.guards);
        inner(self);
        self.guards.truncate(outer);
    }

    pub fn call(&mut self, call: &'a Call<'a>) {
        match &call.expr {
            // Only `loop` and imported modules have methods, and both are bound by the template.
            Expr::GetAttr(get) => {
                let bound = matches!(&get.expr, Expr::Var(name) if self.locals.iter().any(|(own, _)| *own == name.id));
                if !self.expr(&get.expr).is_null() || !bound {
                    let help = "use a filter, as in `checks | items` or `phase | upper`";
                    self.error(
                        "unknown-filter",
                        &call.expr,
                        format!("values have no methods, such as `{}()`", get.name),
                        help,
                    );
                }
            }
            Expr::Var(name) if name.id == "super" => {}
            function => self.read([function]),
        }
        self.arguments(&call.args);
    }

    fn arguments(&mut self, arguments: &'a [CallArg<'a>]) {
        use CallArg::{Kwarg, KwargSplat, Pos, PosSplat};
        self.read(arguments.iter().map(|(Pos(expr) | Kwarg(_, expr) | PosSplat(expr) | KwargSplat(expr))| expr));
    }

    /// `default` and `is defined` allow the last part of a name to be missing, and no earlier one.
    fn subject(&mut self, expr: &'a Expr<'a>, may_be_missing: bool) {
        match expr {
            Expr::Var(_) if may_be_missing => {}
            Expr::GetAttr(get) if may_be_missing => self.read([&get.expr]),
            Expr::GetItem(get) if may_be_missing => self.read([&get.expr, &get.subscript_expr]),
            _ => self.read([expr]),
        }
    }

    fn applied(&mut self, at: &Expr<'_>, kind: &str, name: &str, tried: Result<(), minijinja::Error>) {
        if tried.is_err_and(|error| matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest)) {
            let help =
                suggest(name, COMMON.split_whitespace(), "templates have minijinja's built-in filters and tests");
            self.error("unknown-filter", at, format!("there is no {kind} `{name}`"), &help);
        }
    }

    fn variable(&mut self, name: &str, at: &Expr<'_>) -> &'a Value {
        if let Some((_, schema)) = self.locals.iter().rfind(|(own, _)| *own == name) {
            return schema;
        }
        if self.environment.globals().any(|(global, _)| global == name) {
            return &ANY;
        }
        self.field(self.context, None, name, at)
    }

    fn field(&mut self, schema: &'a Value, owner: Option<&Expr<'_>>, name: &str, at: &Expr<'_>) -> &'a Value {
        let Some(fields) = schema["properties"].as_object() else { return &ANY };
        let (found, whole) = (fields.get(name), dotted(at).unwrap_or_else(|| name.to_owned()));
        if self.guards.contains(&Guard::Defined(whole.clone())) {
            return found.unwrap_or(&ANY);
        }
        if let (Some(when), Some(owner)) = (schema["none"].as_str(), owner.and_then(dotted))
            && !self.guards.contains(&Guard::NotNone(owner.clone()))
        {
            let help = format!("put this inside {{% if {owner} %}} … {{% endif %}}");
            self.error("undefined-name", at, format!("`{whole}` is undefined, as `{owner}` is none {when}"), &help);
            return &ANY;
        }
        if schema["required"].as_array().is_some_and(|required| required.iter().any(|own| own == name)) {
            return found.unwrap_or(&ANY);
        }
        let known = || {
            fields.keys().map(String::as_str).chain(self.locals.iter().filter(|_| owner.is_none()).map(|(own, _)| *own))
        };
        let guard = format!("write `{whole} | default(\"\")`");
        // Agents may add fields to a knowledge file, so there only a near miss is sure to be a mistake.
        if found.is_none() && (schema["additionalProperties"] == false || known().any(|own| text::is_slip(name, own))) {
            let help = suggest(name, known(), &guard);
            self.error("undefined-name", at, format!("`{whole}` is undefined"), &help);
        } else {
            let message = format!("`{whole}` may be missing, which would end the run");
            self.faults.push(Diagnostic::warning("optional-name", self.span.part(range(at)), message, guard));
        }
        found.unwrap_or(&ANY)
    }
}

/// Adds what follows from `test` coming out as `holds`.
fn implied(test: &Expr<'_>, holds: bool, guards: &mut Vec<Guard>) {
    match test {
        Expr::UnaryOp(not) if matches!(not.op, UnaryOpKind::Not) => implied(&not.expr, !holds, guards),
        Expr::BinOp(both) => match (both.op, holds) {
            (BinOpKind::ScAnd, true) | (BinOpKind::ScOr, false) => {
                implied(&both.left, holds, guards);
                implied(&both.right, holds, guards);
            }
            (BinOpKind::In, true) => {
                let found = dotted(&both.right).zip(both.left.as_const());
                guards.extend(found.map(|(owner, key)| Guard::Defined(format!("{owner}.{key}"))));
            }
            (BinOpKind::Ne, true) | (BinOpKind::Eq, false)
                if both.right.as_const().is_some_and(|value| value.is_none()) =>
            {
                guards.extend(dotted(&both.left).map(Guard::NotNone));
            }
            _ => {}
        },
        Expr::Test(is) => match (is.name, holds) {
            ("defined", true) | ("undefined", false) => present(&is.expr, guards),
            ("none", false) | ("mapping", true) => guards.extend(dotted(&is.expr).map(Guard::NotNone)),
            _ => {}
        },
        Expr::Filter(filter) if holds && matches!(filter.name, "default" | "d") => {
            filter.expr.iter().for_each(|value| implied(value, true, guards));
        }
        _ if holds => {
            present(test, guards);
            guards.extend(dotted(test).map(Guard::NotNone));
        }
        _ => {}
    }
}

/// What has a field is not none.
fn present(expr: &Expr<'_>, guards: &mut Vec<Guard>) {
    let Some(name) = dotted(expr) else { return };
    guards.extend(name.rsplit_once('.').map(|(owner, _)| Guard::NotNone(owner.to_owned())));
    guards.push(Guard::Defined(name));
}
