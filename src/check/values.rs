//! Stands a few values in for all that a name can hold: one for each way in which the conditions can see it.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::condition::{Expr, Name, Operator};
use crate::pipeline::Edge;

/// Up to this many texts that are sought with `in`, every combination of them is tried.
const MAX_SOUGHT: usize = 8;

/// By name, the comparisons and bare uses in which it stands.
#[derive(Default)]
pub struct Tests<'a>(pub BTreeMap<&'a Name, Vec<&'a Expr>>);

pub fn names(expr: &Expr) -> Vec<&Name> {
    let mut names = Vec::new();
    expr.walk(&mut |part| names.extend(if let Expr::Name(name) = part { Some(name) } else { None }));
    names
}

impl<'a> Tests<'a> {
    pub fn of(edges: impl IntoIterator<Item = &'a Edge>) -> Self {
        let mut tests = Self::default();
        edges.into_iter().flat_map(|edge| &edge.when).for_each(|when| tests.add(&when.expr));
        tests
    }

    fn add(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Not(inner) => self.add(inner),
            Expr::And(left, right) | Expr::Or(left, right) => [left, right].into_iter().for_each(|part| self.add(part)),
            _ => names(expr).into_iter().for_each(|name| self.0.entry(name).or_default().push(expr)),
        }
    }

    fn on(&self, name: &Name) -> &[&'a Expr] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The names that this one is compared with.
    fn partners(&self, name: &Name) -> Vec<&'a Name> {
        self.on(name).iter().flat_map(|test| names(test)).filter(|other| *other != name).collect()
    }

    fn literals(&self, name: &Name) -> Vec<&'a Value> {
        let mut found = Vec::new();
        for test in self.partners(name).into_iter().chain([name]).flat_map(|name| self.on(name)) {
            test.walk(&mut |part| match part {
                Expr::Literal(Value::Array(items)) => found.extend(items),
                Expr::Literal(value) => found.push(value),
                _ => {}
            });
        }
        let mut seen = HashSet::new();
        found.retain(|value| seen.insert(*value));
        found
    }

    /// The count from which on no condition can tell one value of a counter from the next.
    pub fn ceiling(&self, name: &Name, most_cycles: u32) -> u32 {
        let highest = self.literals(name).into_iter().filter_map(number).fold(0.0, f64::max) as u32;
        let compared = if self.partners(name).is_empty() { 0 } else { most_cycles };
        highest.max(compared).saturating_add(1)
    }

    /// The plainest come first. Each of `special` is kept apart from all the rest.
    pub fn values(&self, name: &Name, special: &[Value], most_cycles: u32) -> Vec<Value> {
        let related = !self.partners(name).is_empty();
        let mut numbers: Vec<f64> = self.literals(name).into_iter().filter_map(number).collect();
        numbers.extend(if related { vec![1.0, f64::from(most_cycles) + 1.0] } else { vec![] });
        let candidates = match name {
            Name::SaidDone => return vec![false.into(), true.into()],
            Name::Ok | Name::Changed | Name::Check(_) | Name::ChecksPassed => return vec![true.into(), false.into()],
            Name::Input(_) if special.first().is_some_and(Value::is_boolean) => return vec![true.into(), false.into()],
            Name::BacklogOpen | Name::PlanOpen => {
                let mut counts: Vec<u32> = around(numbers).into_iter().map(|near| near as u32).chain([0, 1]).collect();
                counts.sort_unstable();
                counts.into_iter().map(Value::from).collect()
            }
            Name::Input(_) | Name::Knowledge(_) => {
                let numbers = around(numbers).into_iter().map(|near| near.to_string().parse().unwrap_or_default());
                let given = special.iter().chain(self.literals(name)).cloned();
                let absent = matches!(name, Name::Knowledge(_)).then_some(Value::Null);
                given.chain(numbers).chain(self.texts(name).into_iter().map(Value::from)).chain(absent).collect()
            }
            _ => {
                let numbers = around(numbers).into_iter().map(|near| near.to_string());
                self.texts(name).into_iter().chain(numbers).map(Value::from).chain(special.to_vec()).collect::<Vec<_>>()
            }
        };
        let mut seen = HashSet::new();
        let is_new = |value: &Value| {
            let results = self.on(name).iter().map(|test| test.holds(&mut |_| value.clone()));
            let results: Vec<bool> = results.chain(special.iter().map(|one| one == value)).collect();
            seen.insert((related.then(|| value.clone()), results))
        };
        candidates.into_iter().filter(is_new).collect()
    }

    /// Each literal, a text just after it in order, and texts that hold what is sought in them.
    fn texts(&self, name: &Name) -> Vec<String> {
        let literals: Vec<&str> = self.literals(name).into_iter().filter_map(Value::as_str).collect();
        let mut texts = vec![String::new()];
        texts.extend(literals.iter().map(|text| text.to_string()));
        texts.extend(["other", " "].map(str::to_owned));
        texts.extend(literals.iter().map(|text| format!("{text} ")));
        let mut sought = Vec::new();
        for test in self.on(name) {
            let Expr::Compare(left, Operator::In, right) = test else { continue };
            match (&**left, &**right) {
                (Expr::Literal(Value::String(part)), _) if !sought.contains(&part) => sought.push(part),
                (_, Expr::Literal(Value::String(whole))) => texts.extend(whole.chars().map(String::from)),
                _ => {}
            }
        }
        let mut combined = vec![String::new()];
        for part in sought.iter().take(MAX_SOUGHT) {
            combined.extend(combined.iter().map(|text| format!("{text} {part}")).collect::<Vec<_>>());
        }
        texts.extend(combined);
        texts.push(sought.iter().map(|part| format!(" {part}")).collect());
        texts
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// The numbers, their neighbours, and a number between each two.
fn around(mut numbers: Vec<f64>) -> Vec<f64> {
    numbers.sort_by(f64::total_cmp);
    let near = numbers.iter().flat_map(|number| [*number, number - 1.0, number + 1.0]);
    near.chain(numbers.array_windows().map(|[low, high]| low.midpoint(*high))).collect()
}
