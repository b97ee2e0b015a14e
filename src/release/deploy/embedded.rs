//! The embedded preview: the app in a sandbox of its own, behind one loopback port.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;

use super::workshop::{NO_APP, Recipe, Workshop};
use super::{Host, Job, health};
use crate::redact::Redactor;
use crate::release::setback::{self, failed};
use crate::sandbox::{Launch, Output, Process};
use crate::text;

/// The address that stays while the apps behind it change.
#[derive(Default)]
pub struct Preview {
    front: OnceCell<(u16, AbortOnDropHandle<()>)>,
    /// The live app's own port.
    back: watch::Sender<Option<u16>>,
    live: Mutex<Option<(Workshop, App)>>,
}

impl Preview {
    /// Takes `port` (0 for any), unless it has one. Connections wait until an app is healthy.
    pub async fn listen(&self, port: u16) -> Result<String> {
        let open = async || -> Result<_> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
            let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
            let port = listener.local_addr()?.port();
            let back = self.back.subscribe();
            let accept = async move {
                loop {
                    match listener.accept().await {
                        Ok((visitor, _)) => drop(tokio::spawn(forward(visitor, back.clone()))),
                        // Out of file descriptors, until some visitors leave.
                        Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
                    }
                }
            };
            Ok((port, AbortOnDropHandle::new(tokio::spawn(accept))))
        };
        Ok(format!("http://127.0.0.1:{}", self.front.get_or_try_init(open).await?.0))
    }

    /// No app is coming, so connections fail instead of waiting.
    pub fn turn_away(&self) {
        self.back.send_replace(Some(0));
    }

    pub fn port(&self) -> Option<u16> {
        self.front.get().map(|(port, _)| *port)
    }

    /// Waits for the live app to end, and says how it did.
    pub async fn ended(&self) -> String {
        let Some(mut state) = self.live.lock().await.as_ref().map(|(_, app)| app.state.clone()) else {
            return "no app is live".to_owned();
        };
        ended(&mut state).await
    }

    pub async fn stop(&self) {
        if let Some((workshop, _)) = self.live.lock().await.take() {
            workshop.sandbox.stop().await;
        }
    }
}

async fn forward(mut visitor: TcpStream, mut back: watch::Receiver<Option<u16>>) -> Result<()> {
    let port = back.wait_for(Option::is_some).await?.unwrap_or_default();
    let mut app = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    visitor.set_nodelay(true)?;
    app.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut visitor, &mut app).await?;
    Ok(())
}

/// A started app. Its output is read for as long as it runs, or it would block.
struct App {
    port: u16,
    state: watch::Receiver<AppState>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct AppState {
    tail: String,
    ending: Option<String>,
}

async fn read(mut process: Process, redactor: Redactor, state: watch::Sender<AppState>) {
    let mut redacted = redactor.stream();
    let add = |bytes: Vec<u8>| {
        state.send_modify(|state| text::push_tail(&mut state.tail, &String::from_utf8_lossy(&bytes), 8192))
    };
    let ending = loop {
        match process.next().await {
            Ok(Output::Stdout(bytes) | Output::Stderr(bytes)) => add(redacted.push(&bytes)),
            Ok(Output::Exit { code, .. }) => break format!("the app exited with {code}"),
            Err(error) => break format!("the app's sandbox was lost ({error:#})"),
        }
    };
    add(redacted.finish());
    state.send_modify(|state| state.ending = Some(ending));
}

async fn ended(state: &mut watch::Receiver<AppState>) -> String {
    state.wait_for(|state| state.ending.is_some()).await.ok();
    let state = state.borrow();
    format!("{}:\n{}", state.ending.as_deref().unwrap_or("the app was stopped"), state.tail)
}

pub struct Embedded<'a> {
    preview: &'a Preview,
    recipe: Recipe,
    workshop: Workshop,
    app: Option<App>,
}

impl<'a> Embedded<'a> {
    pub async fn start(job: &mut Job<'_>, preview: &'a Preview) -> Result<Self> {
        let recipe = Recipe::of(job)?;
        if recipe.start.is_none() {
            return Err(failed(NO_APP));
        }
        Ok(Self { preview, recipe, workshop: Workshop::for_app(job).await?, app: None })
    }
}

impl Host for Embedded<'_> {
    async fn build(&mut self, job: &mut Job<'_>) -> Result<String> {
        self.workshop.build(job, &self.recipe).await?;
        let (sandbox, start) = (&self.workshop.sandbox, self.recipe.start.clone().unwrap_or_default());
        job.say(format!("$ {start}"));
        let inner = sandbox.free_port().await?;
        let mut env = job.secrets();
        env.extend([("PORT".into(), inner.to_string()), ("HOST".into(), "127.0.0.1".into())]);
        let process = sandbox.spawn(Launch::shell(start, env)).await?;
        let (sender, state) = watch::channel(AppState::default());
        let _reader = AbortOnDropHandle::new(tokio::spawn(read(process, job.config.redactor.clone(), sender)));
        self.app = Some(App { port: sandbox.publish(inner).await?, state, _reader });
        Ok(sandbox.label())
    }

    async fn check(&mut self, job: &mut Job<'_>) -> Result<()> {
        let App { port, state, .. } = self.app.as_mut().context("the app was not started")?;
        let url = health::join(&format!("http://127.0.0.1:{port}"), job.health());
        let problem = tokio::select! {
            checked = health::check(reqwest::Client::builder().no_proxy(), &url, None) => match checked {
                Err(error) if setback::ending(&error) == crate::event::Ending::Failed => {
                    format!("{error}\nThe app printed:\n{}", state.borrow().tail)
                }
                other => return other,
            },
            ending = ended(state) => ending,
        };
        anyhow::ensure!(self.workshop.sandbox.is_alive(), "the app's sandbox was lost");
        Err(failed(problem))
    }

    async fn publish(self, _: &mut Job<'_>) -> Result<Option<String>> {
        let app = self.app.context("the app was not started")?;
        let url = self.preview.listen(0).await?;
        self.preview.back.send_replace(Some(app.port));
        self.preview.stop().await;
        *self.preview.live.lock().await = Some((self.workshop, app));
        Ok(Some(url))
    }
}
