//! Keeps other sites and other users of this machine out.
//!
//! The token is the first part of every path. It is no cookie, since a browser sends those to every port of
//! localhost, where the app that agents wrote may be running.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

/// What the page and the report have in common.
pub const POLICY: &str = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; \
                          require-trusted-types-for 'script'; trusted-types graph";

#[derive(Clone)]
pub struct Guard {
    port: u16,
    pub token: String,
}

impl Guard {
    pub fn new(port: u16) -> Self {
        Self { port, token: crate::gateway::token() }
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    fn refusal(&self, request: &Request) -> Option<&'static str> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let own = ["127.0.0.1", "localhost"].map(|name| format!("{name}:{}", self.port));
        let Some(host) = own.iter().find(|host| header(header::HOST) == Some(host)) else {
            return Some("This page answers only to 127.0.0.1 and localhost, on its own port.");
        };
        if header(header::ORIGIN).is_some_and(|origin| origin != format!("http://{host}")) {
            return Some("This page takes no requests from other sites.");
        }
        let given = request.uri().path().split('/').nth(1).unwrap_or_default();
        // Every byte is compared, so the time taken says nothing of the token.
        let difference = given.bytes().zip(self.token.bytes()).fold(0, |sum, (one, other)| sum | (one ^ other));
        (given.len() != self.token.len() || difference != 0)
            .then_some("Open the whole address that `pipe ui` printed. Its token is new each time.")
    }
}

pub async fn admit(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None if request.uri().path()[1..] == guard.token => Redirect::to(&format!("/{}/", guard.token)).into_response(),
        None => next.run(request).await,
    };
    let policy = format!("{POLICY}; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'");
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, policy.parse().expect("the policy is ASCII"));
    for (name, value) in [
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
