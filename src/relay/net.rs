//! Carries TCP connections between the sandbox's localhost and the channel.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use super::link::{self, Stream};
use super::wire::Kind;

pub fn listen(request: &Stream, port: u16, tag: u16) -> io::Result<Vec<u8>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let port = port_of(&listener);
    let link = request.link.clone();
    thread::Builder::new().spawn(move || {
        for connection in listener.incoming() {
            match connection {
                Ok(socket) => link.open(tag, move |stream| join(stream, socket)),
                // Out of descriptors: the connection waits in the backlog until another closes.
                Err(_) => thread::sleep(Duration::from_millis(50)),
            }
        }
    })?;
    port
}

pub fn free_port() -> io::Result<Vec<u8>> {
    port_of(&TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)
}

fn port_of(listener: &TcpListener) -> io::Result<Vec<u8>> {
    Ok(listener.local_addr()?.port().to_le_bytes().into())
}

fn parse(address: &[u8]) -> io::Result<SocketAddr> {
    String::from_utf8_lossy(address).parse().map_err(io::Error::other)
}

/// A port that takes connections and says nothing, for as long as the relay lives.
pub fn door(address: &[u8]) -> io::Result<Vec<u8>> {
    let listener = Box::leak(Box::new(TcpListener::bind(parse(address)?)?));
    Ok(listener.local_addr()?.to_string().into())
}

pub fn knock(address: &[u8]) -> io::Result<Vec<u8>> {
    Ok(vec![TcpStream::connect_timeout(&parse(address)?, Duration::from_secs(2)).is_ok().into()])
}

pub fn dial(stream: &Stream, port: u16) -> io::Result<()> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
    join(stream, socket.or_else(|_| TcpStream::connect((Ipv6Addr::LOCALHOST, port)))?)
}

fn join(stream: &Stream, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let reader = socket.try_clone()?;
    stream.on_stop(move || drop(reader.shutdown(Shutdown::Read)));
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            let sent = link::copy(stream, &socket);
            socket.shutdown(if sent.is_ok() { Shutdown::Write } else { Shutdown::Both })
        })?;
        match link::copy(&socket, stream) {
            Ok(_) => _ = stream.send(Kind::Eof, &[]),
            Err(_) => stream.stop_reading(),
        }
        Ok(())
    })
}
