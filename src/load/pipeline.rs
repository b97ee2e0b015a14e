//! Resolves one pipeline file, and through its phases all that it includes.

use std::collections::BTreeMap;

use super::loader::{File, Loader};
use super::node::Node;
use super::place::Place;
use super::{format, grammar};
use crate::condition::parse::Names;
use crate::diagnostic::{Diagnostic, Span, suggest};
use crate::pipeline::{Entry, Guarantee, Input, Limits, PhaseId, Pipeline, PipelineId, ROOT, Work};

const MAX_DEPTH: usize = 8;
const MAX_PHASES: usize = 2000;

/// What the phases of one pipeline can name.
pub struct Scope {
    pub folder: Place,
    /// Where its roles are looked for, before the built-in ones.
    pub role_folders: Vec<Place>,
    pub names: Names,
}

impl Loader<'_> {
    /// `outer` holds the role folders of the pipeline that includes this one.
    pub fn pipeline(&mut self, file: &File, outer: &[Place]) -> Option<PipelineId> {
        let id = PipelineId(self.program.pipelines.len());
        let mut document = self.parse(&file.text, file.span)?;
        if let Some((_, phase)) = document["phases"].entries().get(MAX_PHASES) {
            let message = format!("a pipeline may have at most {MAX_PHASES} phases");
            self.error("too-large", phase.key, message, "move some into a sub-pipeline");
            return None;
        }
        self.apply_variables(&mut document);
        if id == ROOT {
            self.apply_flags(&mut document);
        }
        grammar::PIPELINE.conform(&mut document, "", &mut self.faults);

        let folder = file.place.parent();
        if id == ROOT {
            self.program.limits = limits(&document["limits"]);
            self.read_strategy(&document["strategy"], &folder);
        }
        let checks = self.declare_checks(&document["checks"]);
        if id == ROOT {
            self.shared_checks = checks.clone();
        }
        let inputs: Vec<Input> = document["inputs"].entries().iter().map(|(name, node)| input(name, node)).collect();
        let phases = document["phases"].entries();
        let names = Names {
            phases: self.phase_names(phases),
            checks,
            inputs: inputs.iter().map(|input| input.name.clone()).collect(),
            answers: phases.iter().flat_map(|(_, phase)| phase["choices"].texts()).collect(),
        };
        let scope = Scope { role_folders: [&folder.role_folders(), outer].concat(), folder, names };

        self.program.pipelines.push(Pipeline::default());
        self.pipelines.insert(file.place.clone(), id);
        self.open.push(file.place.clone());
        let start = self.entry(&document["start"], &scope).unwrap_or_default();
        let pipeline = Pipeline {
            name: document["name"].owned().unwrap_or_else(|| file.place.stem()),
            description: document["description"].owned().unwrap_or_default(),
            start,
            restart: self.entry(&document["restart"], &scope).unwrap_or(start),
            inputs,
            phases: phases.iter().map(|(name, node)| self.phase(name, node, &scope)).collect(),
            always: self.edges(&document["always"], &scope),
            guarantees: document["guarantees"].items().iter().filter_map(|node| self.guarantee(node, &scope)).collect(),
            span: if document["start"].is_present() { document["start"].span } else { document.span },
        };
        self.open.pop();
        self.program.pipelines[id.0] = pipeline;
        self.documents.insert(id, document);
        Some(id)
    }

    fn phase_names(&mut self, phases: &[(String, Node)]) -> BTreeMap<String, Entry> {
        let own = phases.iter().enumerate().map(|(index, (name, _))| (name.clone(), PhaseId(index).into()));
        let mut names: BTreeMap<String, Entry> = own.collect();
        for (index, (_, phase)) in phases.iter().enumerate() {
            let aliases = phase["aliases"].items().iter().filter_map(|node| Some((node.text()?, node.span)));
            for (alias, (name, span)) in (1..).zip(aliases) {
                if let Some(taken) = names.get(name) {
                    let message = format!("`{name}` already names the phase `{}`", phases[taken.phase.0].0);
                    self.error("duplicate-name", span, message, "choose another alias");
                } else {
                    names.insert(name.to_owned(), Entry { phase: PhaseId(index), alias });
                }
            }
        }
        names
    }

    pub fn entry(&mut self, node: &Node, scope: &Scope) -> Option<Entry> {
        scope.names.phase(node.text()?, node.span).map_err(|fault| self.faults.push(fault)).ok()
    }

    fn guarantee(&mut self, node: &Node, scope: &Scope) -> Option<Guarantee> {
        let [from, to, through] = ["from", "to", "through"].map(|key| self.entry(&node[key], scope));
        let claim = node["claim"].owned();
        Some(Guarantee { from: from?.phase, to: to?.phase, through: through?.phase, claim, span: node.span })
    }

    /// The work of a phase with `pipeline = NAME`.
    pub fn include(&mut self, name: &str, span: Span, scope: &Scope) -> Work {
        let id = match name.strip_prefix("strategy.").filter(|slot| *slot != "toml") {
            Some(slot) => self.slot(slot, span).and_then(|file| self.include_file(&file, span, &[])),
            None => {
                let missing = || {
                    let help =
                        suggest(name, known_pipelines(&scope.folder, name), "give a path from this file's folder");
                    Some(Diagnostic::error("unknown-pipeline", span, format!("there is no pipeline `{name}`"), help))
                };
                let file = self.find(scope.folder.pipelines(name), span, missing);
                file.and_then(|file| self.include_file(&file, span, &scope.role_folders))
            }
        };
        Work::Pipeline { name: name.to_owned(), id }
    }

    fn include_file(&mut self, file: &File, span: Span, outer: &[Place]) -> Option<PipelineId> {
        if let Some(first) = self.open.iter().position(|open| *open == file.place) {
            let chain: Vec<String> = self.open[first..].iter().chain([&file.place]).map(Place::name).collect();
            let message = format!("a pipeline includes itself: {}", chain.join(" → "));
            self.error("recursion", span, message, "to repeat work, use an edge back to an earlier phase");
            return None;
        }
        if self.open.len() >= MAX_DEPTH {
            self.error("too-large", span, format!("pipelines may nest at most {MAX_DEPTH} deep"), "");
            return None;
        }
        let id = self.pipelines.get(&file.place).copied().or_else(|| self.pipeline(file, outer));
        self.blind |= id.is_none();
        id
    }
}

/// The pipelines that `typed` might have meant, spelt as it is.
pub fn known_pipelines(folder: &Place, typed: &str) -> Vec<String> {
    let prefix = &typed[..typed.rfind('/').map_or(0, |slash| slash + 1)];
    let suffix = if typed.ends_with(".toml") { ".toml" } else { "" };
    let folders = folder.pipelines(typed).into_iter().map(|place| place.parent());
    let files = folders.flat_map(|folder| folder.files("toml").collect::<Vec<_>>()).filter(super::catalog::is_pipeline);
    let mut names: Vec<String> = files.map(|file| format!("{prefix}{}{suffix}", file.stem())).collect();
    names.sort();
    names.dedup();
    names
}

fn input(name: &str, node: &Node) -> Input {
    Input {
        name: name.to_owned(),
        description: node["description"].owned().unwrap_or_default(),
        value: node["default"].is_present().then(|| node["default"].json()),
        span: node.key,
    }
}

fn limits(node: &Node) -> Limits {
    let default = Limits::default();
    let duration = |key: &str| node[key].text().and_then(format::duration);
    Limits {
        cycles: node["cycles"].count().unwrap_or(default.cycles),
        cost_usd: node["cost_usd"].number().unwrap_or(default.cost_usd),
        time: duration("time"),
        stalls: node["stalls"].count().unwrap_or(default.stalls),
        retries: node["retries"].count().unwrap_or(default.retries),
        retry_wait: duration("retry_wait").unwrap_or(default.retry_wait),
        step_timeout: duration("step_timeout").unwrap_or(default.step_timeout),
        idle_timeout: duration("idle_timeout").unwrap_or(default.idle_timeout),
    }
}
