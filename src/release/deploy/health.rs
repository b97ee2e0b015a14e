//! Whether a deployment answers.

use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, StatusCode};

use crate::release::setback::{failed, needs_person};

/// How long each kind of bad answer is put down to an app that is still starting.
const SILENT: Duration = Duration::from_secs(120);
const UNAVAILABLE: Duration = Duration::from_secs(30);
const WRONG: Duration = Duration::from_secs(2);

/// Passes once `url` answers 2xx. Redirects are followed within its origin only.
/// `wall` says what to do if the host's own login stands in the way.
pub async fn check(client: ClientBuilder, url: &str, wall: Option<&str>) -> Result<()> {
    let within = Policy::custom(|next| match next.previous() {
        [first, rest @ ..] if first.origin() == next.url().origin() && rest.len() < 10 => next.follow(),
        _ => next.stop(),
    });
    let client: Client = client.redirect(within).timeout(Duration::from_secs(30)).build()?;
    let (started, mut first_answer) = (Instant::now(), None);
    loop {
        match client.get(url).send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(mut response) => {
                let status = response.status();
                let patience = if matches!(status.as_u16(), 502..=504) { UNAVAILABLE } else { WRONG };
                if first_answer.get_or_insert_with(Instant::now).elapsed() > patience {
                    let to = response.headers().get("location").and_then(|to| to.to_str().ok()).map(str::to_owned);
                    let is_login =
                        status == StatusCode::UNAUTHORIZED || to.as_ref().is_some_and(|to| to.contains("/sso-api"));
                    if let Some(fix) = wall.filter(|_| is_login) {
                        return Err(needs_person(format!("{url} is behind a login ({status}); {fix}")));
                    }
                    let start = response.chunk().await.ok().flatten().unwrap_or_default();
                    let said = to.map_or_else(|| String::from_utf8_lossy(&start).into_owned(), |to| format!("to {to}"));
                    return Err(failed(format!("the health check failed: {url} answered {status}\n{said}")));
                }
            }
            Err(error) if error.is_builder() || started.elapsed() > SILENT => {
                let cause = anyhow::Error::from(error.without_url());
                return Err(failed(format!("the health check failed: {url} did not answer ({cause:#})")));
            }
            Err(_) => {}
        }
        tokio::time::sleep((started.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_secs(1))).await;
    }
}

pub fn join(origin: &str, path: &str) -> String {
    format!("{}/{}", origin.trim_end_matches('/'), path.trim_start_matches('/'))
}
