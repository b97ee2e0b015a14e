//! Every template renders in every phase that uses it, down the branches that no run has taken too.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::ast::Stmt;
use minijinja::machinery::{Token, parse, tokenize};

use super::walk::{Parsed, Walk};
use super::{context, nesting};
use crate::diagnostic::{Diagnostic, Span};
use crate::load::loader::Loader;
use crate::load::phase::is_template;
use crate::pipeline::{ROOT, Work};

/// The parser and the renderer recurse once for each operator of a tag, and for each `elif`.
const MAX_TAG_TOKENS: usize = 500;
const MAX_ELIFS: usize = 100;

pub fn check(loader: &Loader<'_>, faults: &mut Vec<Diagnostic>) {
    let program = &loader.program;
    let environment = crate::load::templates(program);
    let partials: BTreeMap<&str, Parsed<'_>> = program
        .partials
        .iter()
        .map(|(name, text)| (name.as_str(), read(text, loader.partials[name], faults)))
        .collect();
    let roles: Vec<Parsed<'_>> = program.roles.iter().map(|role| read(&role.template, role.span, faults)).collect();
    let under_each = nesting::under_each(program);
    let mut names = context::of_roles();
    for (&id, document) in &loader.documents {
        let pipeline = &program[id];
        let mut seen = BTreeSet::new();
        for (index, (phase, (_, written))) in pipeline.phases.iter().zip(document["phases"].entries()).enumerate() {
            let has_task = phase.each || under_each.contains(&id);
            let is_first = id == ROOT && index == pipeline.start.phase.0;
            if let Work::Role(role) = phase.work
                && seen.insert((role, has_task, is_first))
            {
                context::enter(&mut names, pipeline, has_task, is_first);
                faults.append(&mut Walk::new(&environment, &partials, &names).run(&roles[role.0]));
            }
            for (_, value) in written["with"].entries() {
                let Some(text) = value.text().filter(|text| is_template(text)) else { continue };
                context::enter(&mut names, pipeline, has_task, is_first);
                let (mut found, arguments) = (Vec::new(), context::of_arguments(&names));
                let template = read(text, Span::default(), &mut found);
                found.append(&mut Walk::new(&environment, &BTreeMap::new(), &arguments).run(&template));
                faults.extend(
                    found
                        .into_iter()
                        .map(|fault| Diagnostic { span: value.within(fault.span.start..fault.span.end), ..fault }),
                );
            }
        }
    }
}

/// A template that cannot be parsed is reported, and reads as empty.
fn read<'a>(text: &'a str, span: Span, faults: &mut Vec<Diagnostic>) -> Parsed<'a> {
    let body = bounded(text, span).and_then(|()| {
        parse(text, "", Default::default()).map_err(|error| {
            let message = format!("this template cannot be read: {}", error.detail().unwrap_or("bad syntax"));
            let help = "text that is meant as it stands goes between {% raw %} and {% endraw %}";
            Diagnostic::error("template-syntax", span.part(error.range().unwrap_or_default()), message, help)
        })
    });
    let body: Option<Stmt<'a>> = body.map_err(|fault| faults.push(fault)).ok();
    Parsed { body, span }
}

fn bounded(text: &str, span: Span) -> Result<(), Diagnostic> {
    let (mut tokens, mut elifs) = (0, 0);
    for (token, at) in tokenize(text, false, Default::default()).map_while(Result::ok) {
        tokens = if matches!(token, Token::BlockStart | Token::VariableStart) { 0 } else { tokens + 1 };
        elifs += usize::from(matches!(token, Token::Ident("elif")));
        if tokens > MAX_TAG_TOKENS || elifs > MAX_ELIFS {
            let message = format!(
                "a template may have at most {MAX_TAG_TOKENS} words and signs in a tag, and {MAX_ELIFS} `elif`s"
            );
            return Err(Diagnostic::error(
                "too-large",
                span.part(at.start_offset as usize..at.end_offset as usize),
                message,
                "",
            ));
        }
    }
    Ok(())
}
