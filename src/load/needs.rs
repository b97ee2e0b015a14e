//! Merges what the strategy and the pipelines ask of the sandbox. The root pipeline has the last word.

use std::collections::BTreeMap;

use super::format;
use super::loader::Loader;
use super::node::Node;
use crate::diagnostic::{Span, suggest};
use crate::needs::{App, ENGINE_KEYS, Mcp, Needs, Price, Service, Variable};

impl Loader<'_> {
    pub fn merge_needs(&mut self) {
        let (strategy, pipelines) = (self.strategy.take(), std::mem::take(&mut self.documents));
        let strategy = strategy.iter().map(|(_, document)| document);
        let mut needs = Needs::default();
        for setup in strategy.clone().chain(pipelines.values()).filter_map(|document| command(&document["setup"])) {
            if !needs.setup.contains(&setup) {
                needs.setup.push(setup);
            }
        }
        let documents: Vec<&Node> = strategy.chain(pipelines.values().rev()).collect();
        for document in &documents {
            self.merge(&mut needs, document);
        }
        needs.app = self.app(&documents);
        for server in std::mem::take(&mut self.fronts).iter().flat_map(|front| front["mcp"].items()) {
            if let Some(name) = server.text().filter(|name| !needs.mcp.contains_key(*name)) {
                let help =
                    suggest(name, needs.mcp.keys(), &format!("add [mcp.{name}] to the pipeline or its strategy"));
                self.error("unknown-mcp", server.span, format!("there is no tool server `{name}`"), help);
            }
        }
        self.program.needs = needs;
        self.documents = pipelines;
    }

    fn merge(&mut self, needs: &mut Needs, document: &Node) {
        for secret in document["secrets"].items().iter().filter_map(|node| self.variable(node)) {
            match needs.secrets.iter_mut().find(|known| known.name == secret.name) {
                Some(known) => known.optional &= secret.optional,
                None => needs.secrets.push(secret),
            }
        }
        let (written, sandbox) = (&document["sandbox"], &mut needs.sandbox);
        sandbox.image = written["image"].owned().or(sandbox.image.take());
        sandbox.env.extend(variables(&written["env"]));
        sandbox.memory_bytes = written["memory"].text().and_then(format::bytes).or(sandbox.memory_bytes);
        sandbox.cpus = written["cpus"].number().or(sandbox.cpus);
        if written["allow_hosts"].is_present() {
            sandbox.allow_hosts.get_or_insert_default().extend(written["allow_hosts"].texts());
        }
        for (name, node) in document["services"].entries() {
            let image = node["image"].owned().unwrap_or_default();
            needs
                .services
                .insert(name.clone(), Service { image, env: variables(&node["env"]), ready: node["ready"].owned() });
        }
        for (name, node) in document["mcp"].entries() {
            let header = node["header"].text().unwrap_or("Authorization: Bearer {key}").to_owned();
            let url = node["url"].owned().unwrap_or_default();
            needs.mcp.insert(name.clone(), Mcp { url, key: self.variable(&node["key"]), header });
        }
        for (model, node) in document["prices"].entries() {
            let [input, output] = ["input", "output"].map(|key| node[key].number().unwrap_or_default());
            let cached_input = node["cached_input"].number().unwrap_or(input);
            needs.prices.insert(model.clone(), Price { input, cached_input, output });
        }
    }

    fn app(&mut self, documents: &[&Node]) -> Option<App> {
        let tables = || documents.iter().rev().map(|document| &document["app"]);
        let place = tables().find(|table| !table.entries().is_empty())?.key;
        let last = |key: &str| tables().map(|table| &table[key]).find(|node| node.is_present());
        if last("start").is_none() && !self.blind {
            self.error(
                "missing-key",
                place,
                "missing key `start` in `app`",
                "add `start`, a command that serves the app on $PORT",
            );
        }
        Some(App {
            install: last("install").and_then(command),
            build: last("build").and_then(command),
            start: last("start")?.owned()?,
            health: last("health").and_then(Node::text).unwrap_or("/").to_owned(),
        })
    }

    fn variable(&mut self, node: &Node) -> Option<Variable> {
        let written = node.text()?;
        let name = written.trim_end_matches('?');
        self.may_read(name, node.span).then(|| Variable { name: name.to_owned(), optional: name != written })
    }

    /// Whether a file may ask for this host variable. If not, that is an error.
    pub fn may_read(&mut self, variable: &str, span: Span) -> bool {
        let refused = ENGINE_KEYS.contains(&variable);
        if refused {
            let message = format!("`{variable}` is one of the engine's own keys, which never enter a sandbox");
            self.error("engine-key", span, message, "give the app a key of its own, under another name");
        }
        !refused
    }
}

fn command(node: &Node) -> Option<String> {
    node.owned().filter(|command| !command.trim().is_empty())
}

fn variables(table: &Node) -> BTreeMap<String, String> {
    table.entries().iter().filter_map(|(name, node)| Some((name.clone(), node.owned()?))).collect()
}
