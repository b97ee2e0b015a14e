//! Connections into and out of a sandbox. All of them cross the channel.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};

use super::channel::Stream;
use super::{Backend, Sandbox};
use crate::gateway::Gateway;
use crate::relay::wire::{self, Request};

/// The tag of the gateway's listener. Any other is a port of the host.
pub const GATEWAY: u16 = 0;

/// The host's loopback ports that the sandbox may reach.
pub type Reachable = Arc<Mutex<HashSet<u16>>>;

pub fn acceptor(gateway: Gateway, reachable: Reachable) -> impl Fn(u16, Stream) + Send {
    move |tag, stream| {
        if tag == GATEWAY {
            let (ours, theirs) = tokio::io::duplex(wire::CHUNK);
            let gateway = gateway.clone();
            tokio::spawn(async move { gateway.serve(theirs).await });
            tokio::spawn(stream.join(ours));
        } else if reachable.lock().is_ok_and(|ports| ports.contains(&tag)) {
            tokio::spawn(async move {
                if let Ok(socket) = TcpStream::connect((Ipv4Addr::LOCALHOST, tag)).await {
                    join(stream, socket).await;
                }
            });
        }
    }
}

async fn join(stream: Stream, socket: TcpStream) {
    let _ = socket.set_nodelay(true);
    stream.join(socket).await;
}

impl Sandbox {
    /// A loopback port of the host that leads to `port` inside, for as long as the sandbox lasts.
    pub async fn publish(&self, port: u16) -> Result<u16> {
        if let Backend::Local(_) = self.backend {
            return Ok(port);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on localhost")?;
        let published = listener.local_addr()?.port();
        let channel = self.channel.clone();
        tokio::spawn(async move {
            while let Some(accepted) = channel.closed.run_until_cancelled(listener.accept()).await {
                if let Ok((socket, _)) = accepted {
                    tokio::spawn(join(channel.open(&Request::Dial { port }), socket));
                }
            }
        });
        Ok(published)
    }

    /// Makes a loopback port of the host answer on localhost inside, under the same number.
    pub async fn reach(&self, port: u16) -> Result<()> {
        if matches!(self.backend, Backend::Local(_)) || !self.reachable.lock().is_ok_and(|mut ports| ports.insert(port))
        {
            return Ok(());
        }
        self.listen(port, port).await.map(drop).with_context(|| format!("cannot open port {port} in the sandbox"))
    }

    /// A port inside that nothing listens on.
    pub async fn free_port(&self) -> Result<u16> {
        self.ask_port(Request::FreePort).await
    }

    pub(super) async fn listen(&self, port: u16, tag: u16) -> Result<u16> {
        self.ask_port(Request::Listen { port, tag }).await
    }

    async fn ask_port(&self, request: Request<'_>) -> Result<u16> {
        wire::port(&self.channel.call(&request).await?).context("the sandbox named no port")
    }
}
