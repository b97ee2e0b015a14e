//! `pipe ui`: one more view of the journal and the machine. The server works out every fact; `page/` only shows them.

mod author;
mod control;
mod costs;
mod guard;
mod knowledge;
mod live;
mod page;
mod position;
mod report;
mod routes;
mod step;
mod timeline;
mod transcript;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

pub use self::author::Author;
use self::guard::Guard;
pub use self::report::report;
use crate::env::Env;
use crate::journal::{Run, Store};
use crate::redact::Redactor;
use crate::{runner, text};

pub struct Site {
    /// The project's folder, which a run that starts later may yet create.
    pub project: Box<dyn Fn() -> PathBuf + Send + Sync>,
    /// Projects whose runs can be compared with this one's.
    pub others: Vec<PathBuf>,
    pub env: Env,
    pub author: Option<Author>,
}

impl Site {
    fn store(&self) -> Result<Store> {
        Store::find(&(self.project)())
    }

    fn run(&self, id: &str) -> Result<Run> {
        self.store()?.run(Some(id))
    }

    /// For what is read from the project itself. The journal and the logs were redacted when they were written.
    fn redactor(&self, run: &Run) -> Redactor {
        runner::redactor(&run.program, &self.env)
    }
}

/// Serves until the process ends. `announce` is given the page's address.
pub async fn serve(site: Site, port: u16, announce: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {port}; leave --port out for a free one"))?;
    let guard = Guard::new(listener.local_addr()?.port());
    announce(&guard.address())?;
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, routes::router(Arc::new(site), guard)).await?)
}

/// All data leaves through here, so no text can hide or reorder other text.
fn encode(mut value: Value) -> String {
    rewrite(&mut value, &text::plain);
    value.to_string()
}

fn rewrite(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rewrite(field, change)),
        _ => {}
    }
}

fn folder_name(folder: &std::path::Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
