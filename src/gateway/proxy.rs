//! The HTTP proxy that package managers and browsers use. It never adds a key.

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderMap};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use reqwest::{Body, Client};
use url::Url;

use super::egress::Egress;
use super::policy::Target;

const TUNNEL_BUFFER: usize = 32 << 10;

pub async fn pass(egress: &Egress, request: Request<Incoming>) -> Result<Response<Body>> {
    if request.method() != Method::CONNECT {
        let mut url: Url = request.uri().to_string().parse()?;
        if let Some(name) = url.domain().and_then(|name| name.strip_suffix('.')).map(str::to_owned) {
            url.set_host(Some(&name))?;
        }
        return send(&egress.client(&url).await?, url, request).await;
    }
    let target = request.uri().host().zip(request.uri().port_u16()).and_then(|(host, port)| Target::new(host, port));
    let mut outside = egress.tunnel(&target.context("CONNECT needs a host and a port")?).await?;
    tokio::spawn(async move {
        let mut inside = TokioIo::new(hyper::upgrade::on(request).await?);
        tokio::io::copy_bidirectional_with_sizes(&mut inside, &mut outside, TUNNEL_BUFFER, TUNNEL_BUFFER).await?;
        anyhow::Ok(())
    });
    Ok(Response::new(Body::default()))
}

/// Sends `request` on to `url`. Both bodies stream.
pub async fn send(client: &Client, url: Url, request: Request<Incoming>) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    drop_hop_headers(&mut head.headers);
    head.headers.remove(HOST);
    let sent = client.request(head.method, url).headers(head.headers).body(Body::wrap(body)).send().await;
    let mut reply: Response<Body> = sent.map_err(reqwest::Error::without_url)?.into();
    drop_hop_headers(reply.headers_mut());
    *reply.version_mut() = head.version;
    Ok(reply)
}

/// Headers that describe one connection, not the message.
fn drop_hop_headers(headers: &mut HeaderMap) {
    headers.remove(CONNECTION);
    for name in ["keep-alive", "proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade"] {
        headers.remove(name);
    }
}
