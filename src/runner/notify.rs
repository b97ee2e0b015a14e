//! Posts a Slack-compatible message when a run needs someone to look.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio_util::task::TaskTracker;

use crate::event::{Event, Record};
use crate::redact::Redactor;
use crate::text::{clip, plain};

const LONG_WAIT: jiff::SignedDuration = jiff::SignedDuration::from_mins(1);

#[derive(Clone)]
pub struct Notifier {
    url: Option<url::Url>,
    /// Names the run at the start of each message.
    subject: Arc<str>,
    redactor: Redactor,
    posts: TaskTracker,
}

impl Notifier {
    pub fn new(url: Option<&str>, subject: &str, redactor: Redactor) -> Result<Self> {
        let url = url.map(url::Url::parse).transpose().context("--notify takes an http or https address")?;
        ensure!(
            url.as_ref().is_none_or(|url| matches!(url.scheme(), "http" | "https")),
            "--notify takes an http or https address"
        );
        Ok(Self { url, subject: subject.into(), redactor, posts: TaskTracker::new() })
    }

    pub fn observe(&self, record: &Record) {
        match &record.event {
            Event::Waiting { until, usage_limit, reason }
                if *usage_limit || until.duration_since(record.at) >= LONG_WAIT =>
            {
                self.send(&format!("is waiting until {}: {reason}", until.strftime("%F %T UTC")));
            }
            Event::RunFinished { outcome, phase, cycles, cost_usd, reason, url, .. } => {
                let cost = cost_usd.map_or_else(|| "an unknown cost".to_owned(), |usd| format!("${usd:.2}"));
                self.send(&format!(
                    "ended: {outcome} at `{phase}`, after {cycles} cycles and {cost}\n{}\n{reason}",
                    url.as_deref().unwrap_or_default()
                ));
            }
            _ => {}
        }
    }

    pub fn send(&self, news: &str) {
        let Some(url) = self.url.clone() else { return };
        let text = plain(&self.redactor.text(&format!("{} {news}", self.subject))).replace("\n\n", "\n");
        // Escaped as Slack asks, so that an agent's words can mention nobody.
        let text = clip(text.trim_end(), 2000).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        self.posts.spawn(async move {
            let post = async {
                reqwest::Client::builder()
                    .timeout(Duration::from_secs(10))
                    .build()?
                    .post(url)
                    .json(&serde_json::json!({ "text": text }))
                    .send()
                    .await?
                    .error_for_status()
            };
            // The address of a webhook is its key.
            if let Err(error) = post.await {
                anstream::eprintln!("warning: the notification was not delivered: {}", error.without_url());
            }
        });
    }

    pub async fn finish(&self) {
        self.posts.close();
        self.posts.wait().await;
    }
}
