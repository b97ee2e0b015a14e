//! Wires up the parts that one session's lanes share.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::Result;

use super::ledger::{Ledger, Observer};
use super::notify::Notifier;
use super::open::{self, Options};
use super::{Archiver, Recording, Runner, commits};
use crate::condition::{Expr, Name};
use crate::event::Event;
use crate::gateway::Gateway;
use crate::journal::Run;
use crate::pipeline::{Program, ROOT};
use crate::project::{Branches, Own, Project, Tree};
use crate::release::{self, Release};
use crate::sandbox::{Notice, Spec};

/// A project on its work branch, with the run that will work in it.
pub struct Opening {
    pub run: Run,
    pub project: Project,
    pub tree: Tree,
    pub branches: Branches,
    pub own: Own,
}

impl Runner {
    pub(super) fn assemble(
        opening: Opening,
        mut options: Options,
        mut observer: Observer,
    ) -> Result<(Arc<Self>, Archiver)> {
        let Opening { run, project, tree, branches, own } = opening;
        options.env = release::with_bypass(options.env, project.root());
        let (id, program, settings, host, store) =
            (run.id.clone(), run.program.clone(), run.settings.clone(), run.host.clone(), run.store.clone());
        let redactor = open::redactor(&program, &options.env);
        let subject =
            format!("`{}` in {}", program[ROOT].name, project.root().file_name().unwrap_or_default().display());
        let notifier = Notifier::new(host.notify.as_deref(), &subject, redactor.clone())?;

        // What the archiver commits is pushed by a part that is made after it.
        let this = Arc::new(OnceLock::<Weak<Runner>>::new());
        let archiver = Archiver::start(store.clone(), id.clone(), project.archive()?, redactor.clone(), {
            // What the archiver commits is pushed by a part that is made after it.
            let this = this.clone();
            move || drop(this.get().and_then(Weak::upgrade).inspect(|runner| runner.release.push_soon()))
        });
        let (wake, news) = (archiver.waker(), notifier.clone());
        let ledger = Arc::new(Ledger::new(
            run,
            redactor.clone(),
            Box::new(move |record, run| {
                if matches!(
                    record.event,
                    Event::RunStarted { .. }
                        | Event::Routed { .. }
                        | Event::Waiting { .. }
                        | Event::TaskFinished { .. }
                ) {
                    wake();
                }
                news.observe(record);
                observer(record, run);
            }),
        ));
        let notice: Notice = Arc::new({
            let ledger = ledger.clone();
            move |message| ledger.notice(None, true, message)
        });
        let spec = Spec {
            kind: host.sandbox.unwrap_or_default(),
            name: id.clone(),
            root: tree.root().to_owned(),
            git_dir: Some(tree.git_dir().to_owned()),
            state_dir: store.dir.clone(),
            image: settings.image.clone(),
            needs: program.needs.clone(),
            env: options.env.clone(),
            hidden: own.env_file.into_iter().collect(),
            read_only: own.pipeline_files,
            gateway: Gateway::new(&options.env, &program.needs, &host.allow_hosts, notice.clone())?,
            notice,
        };
        let folder = project.root().to_owned();
        let runner = Arc::new(Self {
            commits: commits::Commits::open(&folder)?,
            release: Release::new(release::Config {
                folder,
                branches,
                sandbox: spec.clone(),
                allow_production: host.allow_production,
                redactor: redactor.clone(),
            })?,
            recording: host.scenario.as_deref().map(Recording::open).transpose()?,
            secrets: open::secrets(&program.needs, &options.env)?,
            watched: watched(&program),
            protected: open::protected(&program, project.root()),
            tree: Arc::new(tree.into()),
            merge_turn: Default::default(),
            person: Default::default(),
            stop: Default::default(),
            stop_after_step: Default::default(),
            id,
            program,
            settings,
            store,
            options,
            ledger,
            redactor,
            spec,
            notifier,
        });
        let _ = this.set(Arc::downgrade(&runner));
        Ok((runner, archiver))
    }
}

fn watched(program: &Program) -> Vec<String> {
    let mut paths = BTreeSet::new();
    for pipeline in &program.pipelines {
        let edges =
            pipeline.phases.iter().flat_map(|phase| phase.next.iter().chain(&phase.on_limit)).chain(&pipeline.always);
        for when in edges.flat_map(|edge| &edge.when) {
            when.expr.walk(&mut |expr| {
                if let Expr::Name(Name::Knowledge(path)) = expr {
                    paths.insert(path.clone());
                }
            });
        }
    }
    paths.into_iter().collect()
}
