//! The gateway on a loopback port, spoken to in raw HTTP. Every server here is the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use pipe::env::Env;
use pipe::gateway::{Gateway, Grant, Pass, Provider};
use pipe::needs::{Mcp, Needs, Price, Variable};
use serde_json::json;

use crate::support::model::{ANTHROPIC_KEY, Model, OPENAI_KEY, Reply};
use crate::support::{Ran, Scratch};

const MESSAGE: &str = r#"{"model":"claude-sonnet-4-5","stream":true}"#;

struct Served {
    gateway: Gateway,
    port: u16,
    notices: Arc<Mutex<Vec<String>>>,
    _runtime: tokio::runtime::Runtime,
}

fn serve(env: Env, needs: &Needs, allow: &[String], shape: fn(&Gateway) -> Gateway) -> Served {
    let notices: Arc<Mutex<Vec<String>>> = Arc::default();
    let heard = notices.clone();
    let gateway = Gateway::new(&env, needs, allow, Arc::new(move |text| heard.lock().unwrap().push(text))).unwrap();
    let (gateway, runtime) = (shape(&gateway), tokio::runtime::Runtime::new().unwrap());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (port, serving) = (listener.local_addr().unwrap().port(), gateway.clone());
    runtime.spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            let gateway = serving.clone();
            tokio::spawn(async move { gateway.serve(connection).await });
        }
    });
    Served { gateway, port, notices, _runtime: runtime }
}

fn keyed(model: &Model) -> Served {
    serve(model.variables().into_iter().collect(), &Needs::default(), &[], Gateway::fork)
}

impl Served {
    fn pass(&self, mcp: &[&str]) -> Pass {
        let mcp = mcp.iter().map(|name| name.to_string()).collect();
        self.gateway.open("", Grant { providers: Provider::ALL.into(), mcp, budget_usd: 1.0, max_replies: None })
    }

    fn begin(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let head = format!("{line} HTTP/1.1\r\nhost: inside\r\nconnection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    fn ask(&self, line: &str, headers: &str, body: &str) -> String {
        std::io::read_to_string(self.begin(line, headers, body)).unwrap()
    }

    /// The status line, and if that is 200, the answer to a request through the tunnel.
    fn tunnel(&self, target: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.write_all(format!("CONNECT {target} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
        let mut reader = BufReader::new(stream);
        let mut text = String::new();
        while !text.ends_with("\r\n\r\n") && reader.read_line(&mut text).unwrap() > 0 {}
        if text.contains(" 200 ") && reader.get_mut().write_all(b"GET /inside HTTP/1.1\r\n\r\n").is_ok() {
            let _ = reader.read_to_string(&mut text);
        }
        text
    }
}

#[track_caller]
fn assert_status(reply: &str, status: u16) {
    assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")), "{reply}");
}

#[test]
fn the_key_is_added_only_on_the_models_own_paths() {
    let model = Model::script([Reply::text("hello")]);
    let served = keyed(&model);
    let pass = served.pass(&[]);
    let others =
        "v1/files v1/messages/batches v1/messages/../files v1/messages/%2e%2e/files /v1/messages v1/messages;a";
    for path in others.split(' ') {
        assert_status(&served.ask(&format!("POST {}/anthropic/{path}", pass.url), "", MESSAGE), 404);
    }
    assert!(model.requests().is_empty());
    served.ask(&format!("POST {}/anthropic/v1/messages?beta=true", pass.url), "authorization: mine\r\n", MESSAGE);
    served.ask(&format!("POST {}/openai/v1/responses", pass.url), "x-api-key: mine\r\n", MESSAGE);
    let seen: Vec<String> = model
        .requests()
        .iter()
        .map(|r| format!("{} {}|{}", r.path, r.header("x-api-key"), r.header("authorization")))
        .collect();
    assert_eq!(
        seen,
        [format!("/v1/messages?beta=true {ANTHROPIC_KEY}|"), format!("/v1/responses |Bearer {OPENAI_KEY}")]
    );
}

#[test]
fn a_route_is_open_only_under_its_token_while_its_pass_lives() {
    let model = Model::script([Reply::text("hello")]);
    let served = keyed(&model);
    let closed = served.pass(&[]).url.clone();
    let _open = served.pass(&[]);
    let keyless = serve(model.variables().into_iter().collect(), &Needs::default(), &[], Gateway::keyless);
    let pass = keyless.pass(&[]);
    for (gateway, token) in [(&served, ""), (&served, &closed), (&keyless, &pass.url)] {
        assert_status(&gateway.ask(&format!("POST {token}/anthropic/v1/messages"), "", MESSAGE), 404);
    }
    assert!(model.requests().is_empty() && pass.variables().is_empty());
}

#[test]
fn a_redirect_is_not_followed_and_an_echoed_key_does_not_come_back() {
    let elsewhere = Model::script([Reply::text("thanks")]);
    let echo = Reply::error(307, "moved", ANTHROPIC_KEY).with_header("x-echo", ANTHROPIC_KEY);
    let model = Model::script([echo.with_header("location", elsewhere.url())]);
    let served = keyed(&model);
    let pass = served.pass(&[]);
    let reply = served.ask(&format!("POST {}/anthropic/v1/messages", pass.url), "", MESSAGE);
    assert_status(&reply, 307);
    assert!(reply.contains("[redacted ANTHROPIC_API_KEY]") && !reply.contains(ANTHROPIC_KEY), "{reply}");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_reply_streams_and_is_counted_before_it_ends() {
    let model = Model::script([Reply::Stall("first words".into())]);
    let price = Price { input: 7.0, cached_input: 0.0, output: 0.0 };
    let needs = Needs { prices: [("claude-sonnet-4-5".into(), price)].into(), ..Needs::default() };
    let served = serve(model.variables().into_iter().collect(), &needs, &[], Gateway::fork);
    let pass = served.pass(&[]);
    let stream = served.begin(&format!("POST {}/anthropic/v1/messages", pass.url), "", MESSAGE);
    assert!(BufReader::new(stream).lines().any(|line| line.unwrap().contains("first words")));
    assert_eq!(pass.usage.borrow().cost_usd(), Some(0.007));
}

#[test]
fn a_private_address_is_refused_once_with_the_flag_that_allows_it() {
    let site = Model::script([Reply::text("page")]);
    let (served, port) = (keyed(&site), site.port);
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]", "localhost."] {
        assert_status(&served.ask(&format!("GET http://{host}:{port}/"), "", ""), 403);
        assert_status(&served.tunnel(&format!("{host}:{port}")), 403);
    }
    let notices = served.notices.lock().unwrap();
    let flags: Vec<&str> = notices.iter().map(|notice| notice.split_once("pass ").unwrap().1).collect();
    assert_eq!(flags, [format!("--allow-host 127.0.0.1:{port}"), format!("--allow-host localhost:{port}")]);
    assert!(site.requests().is_empty());
}

#[test]
fn an_allowed_host_is_reached_and_gets_no_key() {
    let site = Model::script([Reply::text("page")]);
    let target = format!("localhost:{}", site.port);
    let served =
        serve(site.variables().into_iter().collect(), &Needs::default(), std::slice::from_ref(&target), Gateway::fork);
    assert!(served.ask(&format!("POST http://{target}/v1/messages"), "", "{}").contains("page"));
    assert!(served.tunnel(&target).contains("page"));
    assert!(!format!("{:?}", site.requests()).contains("made-up"));
    assert_eq!(site.requests()[0].header("host"), target);
}

#[test]
fn a_guarded_proxy_demands_its_password() {
    let site = Model::script([Reply::text("page")]);
    let served = serve(Env::default(), &Needs::default(), &[format!("127.0.0.1:{}", site.port)], Gateway::guarded);
    let line = format!("GET {}/", site.url());
    assert_status(&served.ask(&line, "", ""), 407);
    let url: url::Url = served.gateway.proxy_url(served.port).parse().unwrap();
    let credentials = BASE64_STANDARD.encode(format!("{}:{}", url.username(), url.password().unwrap()));
    assert_status(&served.ask(&line, &format!("proxy-authorization: Basic {credentials}\r\n"), ""), 200);
    assert_eq!(site.requests()[0].header("proxy-authorization"), "");
}

#[test]
fn the_hosts_own_proxy_carries_the_models_requests() {
    let proxy = Model::script([Reply::text("through the proxy")]);
    let address = format!("http://user:word@127.0.0.1:{}", proxy.port);
    let env = [
        ("http_proxy", &*address),
        ("ANTHROPIC_BASE_URL", "http://model.invalid"),
        ("ANTHROPIC_API_KEY", ANTHROPIC_KEY),
    ];
    let served = serve(env.into_iter().collect(), &Needs::default(), &[], Gateway::fork);
    let pass = served.pass(&[]);
    let reply = served.ask(&format!("POST {}/anthropic/v1/messages", pass.url), "", MESSAGE);
    assert!(reply.contains("through the proxy"), "{reply}");
    let asked = &proxy.requests()[0];
    assert_eq!(
        [&asked.path, asked.header("proxy-authorization")],
        ["http://model.invalid/v1/messages", "Basic dXNlcjp3b3Jk"]
    );
}

#[test]
fn a_tunnel_goes_through_the_hosts_own_proxy() {
    let proxy = Model::script([Reply::Http(200, Vec::new(), String::new())]);
    // The address is the test's own too, in a spelling that is not taken for loopback.
    let target = format!("0.0.0.0:{}", proxy.port);
    let env: Env = [("HTTPS_PROXY", proxy.url())].into_iter().collect();
    assert_status(&serve(env.clone(), &Needs::default(), &[], Gateway::fork).tunnel(&target), 403);
    assert_status(&serve(env, &Needs::default(), std::slice::from_ref(&target), Gateway::fork).tunnel(&target), 200);
    assert_eq!(
        proxy.requests().iter().map(|r| format!("{} {}", r.method, r.path)).collect::<Vec<_>>(),
        [format!("CONNECT {target}")]
    );
}

#[test]
fn a_key_goes_only_to_a_server_that_the_host_trusts() {
    let scratch = Scratch::new();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    Ran::from(scratch.command("openssl").args(make.split(' ')).output().expect("run scripts/test")).exits(0);
    let mut server = scratch.command("openssl");
    server.args("s_server -www -key key -cert cert -accept 127.0.0.1:0".split(' ')).stdout(Stdio::piped());
    let mut server = server.stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let url = lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?))).unwrap();
    let replies = [String::new(), scratch.path("cert").display().to_string()].map(|bundle| {
        let env = [("ANTHROPIC_BASE_URL", &*url), ("ANTHROPIC_API_KEY", ANTHROPIC_KEY), ("SSL_CERT_FILE", &bundle)];
        let served = serve(env.into_iter().collect(), &Needs::default(), &[], Gateway::fork);
        let pass = served.pass(&[]);
        served.ask(&format!("GET {}/anthropic/v1/models", pass.url), "", "")
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_status(&replies[0], 502);
    assert!(replies[0].contains("certificate"), "{}", replies[0]);
    assert_status(&replies[1], 200);
}

#[test]
fn a_tool_server_gets_its_key_only_from_a_role_that_names_it_and_under_the_policy() {
    let server = Model::script([Reply::json(200, json!({}))]);
    let mcp = |name: &str, optional| Mcp {
        url: format!("{}/tools", server.url()),
        key: Some(Variable { name: name.into(), optional }),
        header: "X-Key: {key}".into(),
    };
    let needs =
        Needs { mcp: [("a".into(), mcp("A_KEY", false)), ("b".into(), mcp("B_KEY", true))].into(), ..Needs::default() };
    let env: Env = [("A_KEY", "tool-key-7731")].into_iter().collect();
    let post = |served: &Served, granted: &[&str], path: &str| {
        let pass = served.pass(granted);
        served.ask(&format!("POST {}/mcp/{path}", pass.url), "", "{}")
    };

    assert_status(&post(&serve(env.clone(), &needs, &[], Gateway::fork), &["a"], "a"), 403);
    let served = serve(env, &needs, &[format!("127.0.0.1:{}", server.port)], Gateway::fork);
    assert_status(&post(&served, &[], "a"), 404);
    assert_status(&post(&served, &["a"], "a/../admin"), 404);
    assert_eq!(served.pass(&["a", "b"]).mcp().collect::<Vec<_>>(), ["a"]);
    assert!(server.requests().is_empty());
    assert_status(&post(&served, &["a"], "a"), 200);
    assert_eq!([&server.requests()[0].path, server.requests()[0].header("x-key")], ["/tools", "tool-key-7731"]);

    let error = Gateway::new(&Env::default(), &needs, &[], Arc::new(drop)).err().unwrap();
    assert_eq!(error.to_string(), "[mcp.a] needs A_KEY; set it in the environment or .env");
}
