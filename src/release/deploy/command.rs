//! Deploys by any command, which gets its tokens in a container that no agent is in.

use std::net::Ipv4Addr;

use anyhow::Result;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::workshop::Workshop;
use super::{Host, Job, health};
use crate::release::args::is_address;
use crate::release::setback::{failed, needs_person};
use crate::release::store::Store;
use crate::sandbox::Kind;

#[derive(Default)]
pub struct Command {
    url: Option<String>,
}

impl Host for Command {
    async fn build(&mut self, job: &mut Job<'_>) -> Result<String> {
        let mark = job.mark(&job.config.sandbox.name);
        if let Some((_, url)) = job.store()?.command.filter(|(done, _)| *done == mark) {
            job.say("This run has run the command on this commit already");
            self.url = url;
            return Ok(mark);
        }
        let mut env = [job.variables.to_vec(), job.secrets(), job.values(&job.args.tokens)].concat();
        env.push(("PIPE_TARGET".into(), job.target.name().into()));
        env.push(("PIPE_COMMIT".into(), job.source.commit.to_string()));
        // A crash may have left the last one, with whatever the command wrote of its tokens.
        let scratch = job.state_dir().join("deploy-command");
        std::fs::remove_dir_all(&scratch).ok();
        std::fs::create_dir_all(&scratch)?;
        let workshop = Workshop::apart(job, &scratch).await?;
        let outputs = workshop.run(job, &job.args.command.clone(), env).await;
        workshop.sandbox.stop().await;
        std::fs::remove_dir_all(&scratch).ok();
        self.url = outputs?.remove("url").map(|url| job.config.redactor.text(&url).into_owned());
        if let Some(url) = self.url.as_ref().filter(|url| !is_address(url)) {
            return Err(failed(format!("the command set `url` to {url:?}, which is no http or https address")));
        }
        Store::update(job.state_dir(), |store| store.command = Some((mark.clone(), self.url.clone())))?;
        Ok(mark)
    }

    async fn check(&mut self, job: &mut Job<'_>) -> Result<()> {
        let checked = self.ask(job).await;
        if checked.is_err() {
            Store::update(job.state_dir(), |store| store.command = None)?;
        }
        checked
    }

    async fn publish(self, _: &mut Job<'_>) -> Result<Option<String>> {
        Ok(self.url)
    }
}

impl Command {
    async fn ask(&self, job: &mut Job<'_>) -> Result<()> {
        let url = match (&self.url, job.health()) {
            (_, health) if is_address(health) => health.to_owned(),
            (Some(url), health) => health::join(url, health),
            (None, _) if job.args.health.is_none() => {
                job.say("The command set no `url`, so nothing checks the deployment's health");
                return Ok(());
            }
            (None, _) => {
                return Err(needs_person(
                    "`with.health` is a path, but the command wrote no `url=ADDRESS` to $PIPE_OUTPUT",
                ));
            }
        };
        let client = reqwest::Client::builder();
        if job.config.sandbox.kind == Kind::Local {
            return health::check(client, &url, None).await;
        }
        // The address came out of a container, so it is asked under a container's rules: no private ones.
        let (listener, gateway) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, job.config.sandbox.gateway.keyless());
        let proxy = reqwest::Proxy::all(format!("http://{}", listener.local_addr()?))?;
        let _serving = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let gateway = gateway.clone();
                tokio::spawn(async move { gateway.serve(connection).await });
            }
        }));
        health::check(client.proxy(proxy), &url, None).await
    }
}
