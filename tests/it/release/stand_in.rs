//! A loopback server that plays an outside service, and can fail or hang on cue.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::{RUN, Running};
use crate::support::{Scratch, wait_for};

pub struct Request {
    /// Such as `GET /user`.
    pub line: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The server's own `host:port`.
    pub host: String,
}

impl Request {
    /// The method, then the parts of the path.
    pub fn parts(&self) -> Vec<&str> {
        self.line.split([' ', '/']).filter(|part| !part.is_empty()).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn asks(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }
}

pub fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

pub trait Service: Send + 'static {
    fn answer(&mut self, request: &Request) -> Response;
}

pub struct Shared<S> {
    pub service: S,
    pub seen: Vec<String>,
    /// Answers given once each, in place of the service's, to a request whose line starts so.
    pub cues: Vec<(&'static str, Response)>,
    /// After this many more successes of such a request, it takes effect and is never answered.
    hang: Option<(&'static str, usize)>,
}

pub struct StandIn<S> {
    pub url: String,
    shared: Arc<Mutex<Shared<S>>>,
    _runtime: tokio::runtime::Runtime,
}

impl<S: Service> StandIn<S> {
    pub fn start(service: S) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let shared = Arc::new(Mutex::new(Shared { service, seen: Vec::new(), cues: Vec::new(), hang: None }));
        let (url, state) = (format!("http://{host}"), shared.clone());
        let handle = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
            let answer = state.lock().unwrap().answer(&Request {
                line: format!("{method} {}", uri.path()),
                query,
                headers,
                body,
                host,
            });
            match answer {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(handle)).await });
        Self { url, shared, _runtime: runtime }
    }

    pub fn state(&self) -> MutexGuard<'_, Shared<S>> {
        self.shared.lock().unwrap()
    }

    pub fn count(&self, line: &str) -> usize {
        self.state().seen.iter().filter(|seen| seen.starts_with(line)).count()
    }

    /// Starts a run, and kills it between the effect of such a request and its answer.
    pub fn crash_at(&self, scratch: &Scratch, line: &'static str) {
        self.crash_in(scratch.pipe_command(&RUN), line, 0);
    }

    pub fn crash_in(&self, mut command: Command, line: &'static str, skip: usize) {
        self.state().hang = Some((line, skip));
        let mut running = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
        wait_for(line, || {
            assert!(running.0.try_wait().unwrap().is_none(), "the run ended before {line}");
            self.state().hang.is_none()
        });
    }
}

impl<S: Service> Shared<S> {
    fn answer(&mut self, request: &Request) -> Option<Response> {
        self.seen.push(request.line.clone());
        if let Some(index) = self.cues.iter().position(|(line, _)| request.line.starts_with(line)) {
            return Some(self.cues.remove(index).1);
        }
        let response = self.service.answer(request);
        match self.hang {
            Some((line, skip)) if request.line.starts_with(line) && response.status().is_success() => {
                self.hang = skip.checked_sub(1).map(|skip| (line, skip));
                self.hang.map(|_| response)
            }
            _ => Some(response),
        }
    }
}
