//! Renders a role's template, and appends what only the engine knows.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, anyhow};
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::condition::{Expr, Name, Operator};
use crate::machine::{Lane, State};
use crate::pipeline::{Directive, Edge, Program, Role};

/// What a prompt takes from the project.
#[derive(Default)]
pub struct Surroundings {
    pub knowledge: Value,
    /// The whole task, inside an `each` phase.
    pub task: Value,
    pub directives: Vec<Directive>,
    pub base_commit: String,
}

/// Whether rendering the role may need this name, which spares reading what it does not.
pub fn may_use(program: &Program, role: &Role, name: &str) -> bool {
    role.template.contains(name) || program.partials.values().any(|partial| partial.contains(name))
}

/// The prompt for the step that `task`'s lane is at.
pub fn render(
    program: &Program,
    state: &State,
    task: Option<&str>,
    role: &Role,
    around: Surroundings,
) -> Result<String> {
    let lane = state.lane(task);
    let level = lane.top();
    let strategy = program.strategy.as_ref();
    let mut directives: Vec<&Directive> = Vec::new();
    for directive in strategy.iter().flat_map(|strategy| &strategy.directives).chain(&around.directives) {
        let binds = directive.roles.is_empty() || directive.roles.contains(&role.name);
        if binds && directives.iter().all(|known| known.rule != directive.rule) {
            directives.push(directive);
        }
    }
    let checks: BTreeMap<_, _> =
        level.phase(program).checks.iter().map(|check| (&program[*check].name, &program[*check].command)).collect();
    let limits = &program.limits;
    let mut context = json!({
        "inputs": level.inputs,
        "outputs": lane.outputs,
        "phase": level.name(program),
        "cycle": level.step.as_ref().map_or(state.cycles + 1, |step| step.cycle),
        "limits": {
            "cycles": limits.cycles,
            "cost_usd": limits.cost_usd,
            "time": limits.time.map(duration),
            "stalls": limits.stalls,
            "retries": limits.retries,
            "retry_wait": duration(limits.retry_wait),
            "step_timeout": duration(limits.step_timeout),
            "idle_timeout": duration(limits.idle_timeout),
        },
        "strategy": {
            "name": strategy.map_or("", |strategy| &strategy.name),
            "description": strategy.map_or("", |strategy| &strategy.description),
            "guide": strategy.and_then(|strategy| strategy.guides.get(&role.name)).map_or("", String::as_str),
            "protected": strategy.map_or(&[][..], |strategy| &strategy.protected),
        },
        "directives": directives,
        "checks": checks,
        "previous": lane.previous.as_ref().map(|previous| json!({ "phase": previous.phase, "message": previous.message })),
        "base_commit": around.base_commit,
    });
    (context["knowledge"], context["task"]) = (around.knowledge, around.task);
    let text = crate::load::templates(program)
        .render_named_str(&role.name, &role.template, minijinja::value::Serde(&context))
        .map_err(|error| {
            let file = &program.sources[role.span.file].name;
            anyhow!("cannot render the role {file}: {error}; guard what may be missing with `| default(\"\")`")
        })?;
    Ok(format!("{}\n{}", text.trim_end(), appendix(program, state, lane)))
}

/// A phase's `with`, its strings rendered.
pub fn arguments(with: &BTreeMap<String, Value>, lane: &Lane, task: &Value) -> Result<BTreeMap<String, Value>> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    let context = json!({ "inputs": lane.top().inputs, "outputs": lane.outputs, "task": task });
    let truth = |text: &str| {
        let expression =
            templates.compile_expression_owned(text.trim().strip_prefix("{{")?.strip_suffix("}}")?.to_owned());
        bool::try_from(expression.ok()?.eval(minijinja::value::Serde(&context)).ok()?).ok()
    };
    let render = |(name, value): (&String, &Value)| match value {
        Value::String(text) => match templates.render_str(text, minijinja::value::Serde(&context)) {
            // As text, a lone `{{ inputs.careful }}` that is false would hold in a condition.
            Ok(rendered) => Ok((name.clone(), truth(text).map_or(rendered.into(), Value::Bool))),
            Err(error) => Err(anyhow!("cannot render `with.{name}`: {error}")),
        },
        other => Ok((name.clone(), other.clone())),
    };
    with.iter().map(render).collect()
}

pub fn duration(duration: std::time::Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX))
}

fn appendix(program: &Program, state: &State, lane: &Lane) -> String {
    let level = lane.top();
    let mut text = String::new();
    if let Some(feedback) = &lane.feedback {
        let _ = write!(text, "\n## What went wrong in the last step (`{}`)\n\n{}\n", feedback.phase, feedback.text);
    }
    if let Some(step) = level.step.as_ref().filter(|step| step.attempts > 1) {
        let _ = write!(
            text,
            "\n## This is attempt {}\n\nThe last one was cut short. Its partial work is in place: look at it, and go on from there.\n",
            step.attempts
        );
    }
    let notes: Vec<&String> = level.step.iter().flat_map(|step| &step.notes).chain(&state.notes).collect();
    if !notes.is_empty() {
        text.push_str("\n## From the person who runs this pipeline\n");
        for note in notes {
            let _ = write!(text, "\n{note}\n");
        }
    }
    text + &claims(program, state, lane)
}

/// The claims that this phase routes on, read from its edges.
fn claims(program: &Program, state: &State, lane: &Lane) -> String {
    let level = lane.top();
    let (pipeline, phase) = (&program[level.pipeline], level.phase(program));
    // The `next` of an `each` phase is for the whole batch.
    let edges: Vec<&Edge> = pipeline.always.iter().chain(phase.next.iter().filter(|_| !phase.each)).collect();
    let mut claims: Vec<&str> = Vec::new();
    let mut routes = String::new();
    for (edge, when) in edges.iter().filter_map(|edge| Some((edge, edge.when.as_ref()?))) {
        when.expr.walk(&mut |expr| {
            let Expr::Compare(left, operator, right) = expr else { return };
            if let (Expr::Name(Name::Claim), Expr::Literal(value)) | (Expr::Literal(value), Expr::Name(Name::Claim)) =
                (&**left, &**right)
            {
                let named = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice)
                    .iter()
                    .filter_map(Value::as_str);
                // Where `claim != 'x'` leads is the natural name for the other verdict.
                for claim in
                    named.chain((*operator == Operator::Ne && *expr == when.expr).then(|| pipeline.name_of(edge.to)))
                {
                    if !claim.is_empty() && !claims.contains(&claim) {
                        claims.push(claim);
                    }
                }
            }
        });
        if when.expr.mentions(&Name::Claim) {
            let _ = writeln!(routes, "- if {}, the run goes to `{}`", when.text, pipeline.name_of(edge.to));
        }
    }
    let mut text = String::new();
    if !routes.is_empty() {
        let _ = write!(
            text,
            "\n## Claims\n\nYou make a claim by changing `phase` in `.knowledge/context/current.json`, which is now `{}`. \
             The claims that count in this step: {}. Any other counts as none, and the engine sets the true phase.\n\n{routes}",
            state.phase(program),
            crate::text::list(&claims, "and"),
        );
    } else if !lane.claim.is_empty()
        && lane.previous.as_ref().is_some_and(|previous| {
            pipeline.entry(&previous.phase).is_some_and(|entry| entry.phase == level.frame.at.phase)
        })
    {
        text.push_str("\n## Claims\n\nNo claim counts in this step: the engine decides which phase comes next.\n");
    }
    if edges.iter().flat_map(|edge| &edge.when).any(|when| when.expr.mentions(&Name::SaidDone)) {
        text.push_str("\nEnd your final message with `<DONE/>` only if all the work is done.\n");
    }
    text
}
