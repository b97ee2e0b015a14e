//! Writes the inputs' values into the conditions, so that the search sees the very runs that this invocation can make.

use std::collections::BTreeMap;

use minijinja::Environment;
use serde_json::Value;

use super::model::edges;
use super::values::names;
use crate::condition::{Expr, Name};
use crate::machine::{Lane, Level};
use crate::pipeline::{Phase, Pipeline, PipelineId, Program, ROOT, Work};
use crate::prompt;

/// Past this many copies, a sub-pipeline's inputs stay open.
const MAX_COPIES: usize = 256;

type Values = BTreeMap<String, Value>;

pub fn are_read(program: &Program) -> bool {
    let conditions = program.pipelines.iter().flat_map(edges).flat_map(|edge| &edge.when);
    conditions.flat_map(|when| names(&when.expr)).any(|name| matches!(name, Name::Input(_)))
}

/// The program with a copy of each pipeline for each set of values that it is given. An input of the root that has no
/// value takes `missing`, or stays open.
pub fn settle(program: &Program, missing: Option<&Value>) -> Program {
    let inputs = program[ROOT].inputs.iter();
    let values = inputs.filter_map(|input| Some((input.name.clone(), input.value.as_ref().or(missing)?.clone())));
    let mut copier = Copier { program, keys: Vec::new(), copies: Vec::new() };
    copier.copy(ROOT, values.collect());
    Program { pipelines: copier.copies, ..program.clone() }
}

struct Copier<'a> {
    program: &'a Program,
    /// By copy.
    keys: Vec<(PipelineId, Values)>,
    copies: Vec<Pipeline>,
}

impl Copier<'_> {
    fn copy(&mut self, id: PipelineId, values: Values) -> PipelineId {
        let key = (id, if self.keys.len() < MAX_COPIES { values } else { Values::new() });
        if let Some(known) = self.keys.iter().position(|old| *old == key) {
            return PipelineId(known);
        }
        let (index, values, mut pipeline) = (self.keys.len(), key.1.clone(), self.program[id].clone());
        self.keys.push(key);
        self.copies.push(pipeline.clone());
        for phase in &mut pipeline.phases {
            if let Work::Pipeline { id: Some(inner), .. } = phase.work {
                let copy = self.copy(inner, self.handed_on(id, &values, phase, inner));
                if let Work::Pipeline { id, .. } = &mut phase.work {
                    *id = Some(copy);
                }
            }
        }
        let own = pipeline.phases.iter_mut().flat_map(|phase| phase.next.iter_mut().chain(&mut phase.on_limit));
        for when in own.chain(&mut pipeline.always).flat_map(|edge| &mut edge.when) {
            fill(&mut when.expr, &values);
        }
        self.copies[index] = pipeline;
        PipelineId(index)
    }

    /// Those inputs of the phase's sub-pipeline that follow from `values` alone.
    fn handed_on(&self, parent: PipelineId, values: &Values, phase: &Phase, inner: PipelineId) -> Values {
        let mut lane = Lane::default();
        lane.stack.push(Level::new(self.program, parent, self.program[parent].start, values));
        let is_known = |path: &String| path.strip_prefix("inputs.").is_some_and(|name| values.contains_key(name));
        let is_fixed = |text: &str| {
            Environment::new()
                .template_from_str(text)
                .is_ok_and(|one| one.undeclared_variables(true).iter().all(is_known))
        };
        let given = self.program[inner].inputs.iter().filter_map(|input| match phase.with.get(&input.name) {
            None => Some((input.name.clone(), input.value.clone()?)),
            Some(value) if value.as_str().is_none_or(is_fixed) => {
                prompt::arguments(&[(input.name.clone(), value.clone())].into(), &lane, &Value::Null).ok()?.pop_first()
            }
            Some(_) => None,
        });
        given.collect()
    }
}

fn fill(expr: &mut Expr, values: &Values) {
    match expr {
        Expr::Name(Name::Input(name)) if values.contains_key(name) => *expr = Expr::Literal(values[name].clone()),
        Expr::Literal(_) | Expr::Name(_) => {}
        Expr::Not(inner) => fill(inner, values),
        Expr::Compare(left, _, right) | Expr::And(left, right) | Expr::Or(left, right) => {
            fill(left, values);
            fill(right, values);
        }
    }
}
