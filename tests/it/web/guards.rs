//! What the server refuses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::support::Scratch;

const PIPELINE: &str =
    "name = 'p'\nstart = 'a'\n[phases.a]\nrun = 'echo hi'\nnext = 'z'\n[phases.z]\nend = 'success'\n";

struct Server {
    child: Child,
    host: String,
    token: String,
}

impl Server {
    fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.pipe_command(&["ui", "--project", "app"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ["http:", "", host, token, ""] = address.split('/').collect::<Vec<_>>()[..] else { panic!("{address}") };
        Self { child, host: host.to_owned(), token: token.to_owned() }
    }

    /// `TOKEN` and `HOST` in the request's head stand for the server's own.
    fn send(&self, head: &str, body: &str) -> String {
        let head = head.replace("TOKEN", &self.token).replace("HOST", &self.host).replace('\n', "\r\n");
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), String::new());
        let request = format!("{head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn get(&self, path: &str) -> String {
        self.send(&format!("GET {path} HTTP/1.1\nHost: HOST"), "")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn status(reply: &str) -> &str {
    &reply[9..12]
}

fn with_a_run() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("p.toml", PIPELINE);
    let ran = scratch.pipe(&["run", "p.toml", "--project", "app", "--sandbox", "local", "--json"]).exits(0);
    let id = ran.events("run_started")[0]["run"].as_str().unwrap().to_owned();
    (scratch, id)
}

#[test]
fn every_request_needs_the_token_the_host_and_no_other_origin() {
    let (scratch, id) = with_a_run();
    let (server, other) = (Server::start(&scratch), Server::start(&scratch));
    assert!(server.host.starts_with("127.0.0.1:") && server.token.len() == 32 && server.token != other.token);
    let page = server.get("/TOKEN/");
    assert!(status(&page) == "200" && page.contains("content-security-policy: default-src 'none'"), "{page}");
    assert!(!page.contains("unsafe-") && !page.contains("set-cookie"), "{page}");
    assert_eq!(status(&server.get("/TOKEN")), "303");

    let (short, foreign) = (format!("/{}/", &server.token[..31]), format!("/{}/", other.token));
    for path in ["/", "/main.js", "/api/runs", "/TOKENx/", "/?token=TOKEN", &short, &foreign] {
        let reply = server.get(path);
        assert!(status(&reply) == "403" && !reply.contains(&server.token), "{path}: {reply}");
    }

    let say = |headers: &str| {
        let head = format!("POST /TOKEN/api/runs/{id}/control HTTP/1.1\nContent-Type: application/json\n{headers}");
        server.send(&head, r#"{"command":"say","text":"hello"}"#)
    };
    let port = server.host.split(':').nth(1).unwrap();
    let (rebound, next_door) =
        (format!("Host: site.test:{port}"), format!("Host: HOST\nOrigin: http://{}", other.host));
    for headers in [&rebound, &next_door, "Host: 127.0.0.1", "Host: HOST\nOrigin: null", "Origin: http://HOST"] {
        assert_eq!(status(&say(headers)), "403", "{headers}");
    }
    assert!(scratch.path("app/.git/pipe/inbox").read_dir().into_iter().flatten().next().is_none());
    assert_eq!(status(&say(&format!("Host: localhost:{port}\nOrigin: http://localhost:{port}"))), "200");
    assert_eq!(scratch.path("app/.git/pipe/inbox").read_dir().unwrap().count(), 1);
}

#[test]
fn only_a_step_s_own_files_are_read() {
    let (scratch, id) = with_a_run();
    let server = Server::start(&scratch);
    let step = format!("/TOKEN/api/runs/{id}/steps/1");
    assert!(server.get(&format!("{step}/files/1-output.log.gz")).contains(r#""text":"hi\n""#));
    let outside = scratch.path("p.toml").display().to_string().replace('/', "%2F");
    for path in [format!("{step}/files/{outside}"), format!("{step}9"), "/TOKEN/api/runs/..%2F../steps/1".to_owned()] {
        assert_eq!(status(&server.get(&path)), "400", "{path}");
    }
    assert_eq!(status(&server.get("/TOKEN/..%2Fmod.rs")), "404");
}

#[test]
fn bad_usage_says_what_is_wrong() {
    let scratch = Scratch::new();
    scratch.pipe(&["ui", "saaz"]).exits(2).says("did you mean `saas`");
    scratch.pipe(&["ui", "--report", "r.html"]).exits(2).says("holds no project");
    let server = Server::start(&scratch);
    scratch.pipe(&["ui", "--port", server.host.split(':').nth(1).unwrap()]).exits(2).says("cannot listen on port");
}
