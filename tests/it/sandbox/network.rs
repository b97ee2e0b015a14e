//! Connections through the channel, to servers of the tests' own on loopback.

use std::net::SocketAddr;

use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

async fn web_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let routes = axum::Router::new().route("/large", get(async || vec![b'x'; 20_000_000])).fallback(async || "served");
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_port_answers_only_once_it_is_reached() {
    let (site, server) = (Site::new(Kind::Docker), web_server().await);
    let sandbox = site.start().await;
    fails(&sandbox, &format!("wget -Y off -qO- http://{server}/")).await;
    for _ in 0..2 {
        sandbox.reach(server.port()).await.unwrap();
    }
    // The first download is never read.
    let mut stalled = sandbox.spawn(launch(&format!("wget -Y off -qO- http://{server}/large"))).await.unwrap();
    stalled.next().await.unwrap();
    let many = format!("for n in 1 2 3 4; do wget -Y off -qO- http://{server}/large | wc -c & done; wait");
    assert_eq!(sh(&sandbox, &many).await, ["20000000"; 4].join("\n"));
    sandbox.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_published_port_carries_each_direction_to_its_end() {
    let site = Site::with_image("pipe-test-base");
    let sandbox = site.start().await;
    let inner = sandbox.free_port().await.unwrap();
    let outer = sandbox.publish(inner).await.unwrap();
    let mut early = TcpStream::connect(("127.0.0.1", outer)).await.unwrap();
    assert_eq!(early.read(&mut [0]).await.unwrap_or(0), 0);

    let echo = format!(
        "node -e 'net.createServer({{allowHalfOpen: true}}, s => s.pipe(s)).listen({inner}, () => console.log(1))'"
    );
    let mut server = sandbox.spawn(launch(&echo)).await.unwrap();
    first_line(&mut server).await;
    let (mut reader, mut writer) = TcpStream::connect(("127.0.0.1", outer)).await.unwrap().into_split();
    let (sent, mut echoed): (Vec<u8>, Vec<u8>) = ((0..5_000_000u32).map(|n| (n % 251) as u8).collect(), Vec::new());
    let sending = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
    tokio::try_join!(sending, reader.read_to_end(&mut echoed)).unwrap();
    assert!(echoed == sent);
    sandbox.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn ordinary_tools_use_the_gateway() {
    let (mut site, server) = (Site::with_image("pipe-test"), web_server().await);
    site.scratch.write("company.pem", "a company's certificate");
    site.spec.env = [("NODE_EXTRA_CA_CERTS", site.scratch.path("company.pem").to_str().unwrap())].into_iter().collect();
    // Tools keep loopback addresses from their proxy, so they are told not to here.
    site.spec.needs.sandbox.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), String::new())));
    let allowed = [server.to_string()];
    site.spec.gateway = Gateway::new(&Env::default(), &site.spec.needs, &allowed, site.spec.notice.clone()).unwrap();
    let sandbox = site.start().await;
    let tools = [
        "curl -s $url",
        "python3 -c \"import urllib.request as r; print(r.urlopen('$url').read().decode())\"",
        "node --no-warnings -e \"fetch('$url').then(r => r.text()).then(console.log)\" 2>/dev/null",
    ];
    for tool in tools {
        assert_eq!(sh(&sandbox, &format!("url=http://{server}/; {tool}")).await, "served", "{tool}");
    }
    assert_eq!(
        sh(&sandbox, "head -1 $GIT_SSL_CAINFO; grep -m1 BEGIN $SSL_CERT_FILE").await,
        "a company's certificate\n-----BEGIN CERTIFICATE-----"
    );

    let other = web_server().await;
    fails(&sandbox, &format!("curl -s http://{other}/ | grep served")).await;
    assert!(site.notices().contains("--allow-host 127.0.0.1"), "{}", site.notices());
    sandbox.stop().await;
}
