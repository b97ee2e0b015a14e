//! Declares checks, and orders them by `after`.

use std::collections::BTreeMap;

use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;

use super::loader::Loader;
use super::node::Node;
use crate::diagnostic::suggest;
use crate::pipeline::{Check, CheckId};

impl Loader<'_> {
    /// Every check that the file of `table` can name.
    pub fn declare_checks(&mut self, table: &Node) -> BTreeMap<String, CheckId> {
        let mut visible = self.shared_checks.clone();
        for (name, node) in table.entries() {
            if name == "passed" {
                self.error(
                    "bad-name",
                    node.key,
                    "`checks.passed` already means that every check passed",
                    "choose another name",
                );
            }
            visible.insert(name.clone(), CheckId(self.program.checks.len()));
            let command = node.owned().or_else(|| node["run"].owned()).unwrap_or_default();
            self.program.checks.push(Check {
                name: name.clone(),
                command,
                after: Vec::new(),
                needs: node["needs"].owned(),
            });
            self.afters.push(node["after"].clone());
        }
        visible
    }

    /// `after` goes by name, so it still holds when a pipeline replaces one of the strategy's checks.
    pub fn order_checks(&mut self) {
        let mut named: BTreeMap<String, Vec<CheckId>> = BTreeMap::new();
        for (index, check) in self.program.checks.iter().enumerate() {
            named.entry(check.name.clone()).or_default().push(CheckId(index));
        }
        let afters = std::mem::take(&mut self.afters);
        let mut order = DiGraphMap::<usize, ()>::new();
        for (index, after) in afters.iter().enumerate() {
            for (name, span) in after.items().iter().filter_map(|item| Some((item.text()?, item.span))) {
                let Some(earlier) = named.get(name) else {
                    self.error(
                        "unknown-check",
                        span,
                        format!("there is no check `{name}`"),
                        suggest(name, named.keys(), ""),
                    );
                    continue;
                };
                self.program.checks[index].after.extend(earlier);
                order.extend(earlier.iter().map(|earlier| (earlier.0, index)));
            }
        }
        if let Err(cycle) = toposort(&order, None) {
            let message = format!("the check `{}` waits for itself", self.program.checks[cycle.node_id()].name);
            self.error("recursion", afters[cycle.node_id()].span, message, "`after` may form no loop");
        }
    }
}
