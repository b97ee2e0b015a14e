//! The engine's end of the channel to a relay. Whatever arrives on it is untrusted, and bounded.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::relay::wire::{self, Kind, Request};

/// Connections from inside, at one time.
const MOST_STREAMS: usize = 1024;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Channel {
    frames: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once the channel is lost.
    streams: Mutex<Option<HashMap<u32, Slot>>>,
    next_id: AtomicU32,
    /// Bytes moved, both ways.
    pub traffic: AtomicU64,
    pub closed: CancellationToken,
}

struct Slot {
    inbound: mpsc::UnboundedSender<(Kind, Bytes)>,
    window: Arc<Window>,
}

struct Window {
    credit: Semaphore,
    /// What the relay has sent and not yet been credited for.
    received: AtomicUsize,
}

/// The relay could not do what was asked, though the sandbox is sound.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(String);

impl Channel {
    /// `accept` gets each connection made inside, with its listener's tag.
    pub fn new(reader: Reader, writer: Writer, accept: impl Fn(u16, Stream) + Send + 'static) -> Arc<Self> {
        let (frames, queue) = mpsc::unbounded_channel();
        let streams = Mutex::new(Some(HashMap::new()));
        let closed = CancellationToken::new();
        let channel = Arc::new(Self { frames, streams, next_id: 1.into(), traffic: 0.into(), closed });
        let this = channel.clone();
        tokio::spawn(async move {
            let ending = tokio::select! {
                ending = this.read(reader, accept) => ending,
                ending = this.write(writer, queue) => ending,
                () = this.closed.cancelled() => Ok(()),
            };
            tracing::debug!(?ending, "the channel closed");
            this.closed.cancel();
            this.streams().take().into_iter().flatten().for_each(|(_, slot)| slot.window.credit.close());
        });
        channel
    }

    fn streams(&self) -> MutexGuard<'_, Option<HashMap<u32, Slot>>> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, kind: Kind, id: u32, payload: &[u8]) {
        let _ = self.frames.send(wire::frame(kind, id, payload));
    }

    async fn write(&self, writer: Writer, mut queue: mpsc::UnboundedReceiver<Vec<u8>>) -> io::Result<()> {
        let mut writer = BufWriter::with_capacity(wire::CHUNK, writer);
        while let Some(frame) = queue.recv().await {
            self.traffic.fetch_add(frame.len() as u64, Relaxed);
            writer.write_all(&frame).await?;
            if queue.is_empty() {
                writer.flush().await?;
            }
        }
        Ok(())
    }

    async fn read(self: &Arc<Self>, reader: Reader, accept: impl Fn(u16, Stream)) -> io::Result<()> {
        let broken = || io::Error::other("the relay broke the protocol");
        let mut reader = BufReader::with_capacity(wire::CHUNK, reader);
        let mut header = [0; wire::HEADER];
        loop {
            reader.read_exact(&mut header).await?;
            let (kind, id, length) = wire::header(header).filter(|frame| frame.2 <= wire::CHUNK).ok_or_else(broken)?;
            let mut payload = vec![0; length];
            reader.read_exact(&mut payload).await?;
            self.traffic.fetch_add((wire::HEADER + length) as u64, Relaxed);
            if kind == Kind::Open {
                let tag = wire::port(&payload).filter(|_| id % 2 == 0).ok_or_else(broken)?;
                let stream = self.register(id);
                if self.streams().as_ref().is_some_and(|streams| streams.len() <= MOST_STREAMS) {
                    accept(tag, stream);
                }
            } else {
                self.deliver(kind, id, payload).ok_or_else(broken)?;
            }
        }
    }

    fn deliver(&self, kind: Kind, id: u32, payload: Vec<u8>) -> Option<()> {
        let mut streams = self.streams();
        let streams = streams.as_mut()?;
        let Some(Slot { inbound, window }) = streams.get(&id) else { return Some(()) };
        match kind {
            Kind::Credit => {
                let credit = wire::number(&payload)? as usize;
                (window.credit.available_permits() + credit <= wire::WINDOW).then(|| window.credit.add_permits(credit))
            }
            Kind::Done | Kind::Failed => {
                window.credit.close();
                let _ = inbound.send((kind, payload.into()));
                streams.remove(&id).map(drop)
            }
            _ => {
                let cost = wire::cost(payload.len());
                let fits = window.received.fetch_add(cost, Relaxed) + cost <= wire::WINDOW;
                fits.then(|| drop(inbound.send((kind, payload.into()))))
            }
        }
    }

    fn register(self: &Arc<Self>, id: u32) -> Stream {
        let (inbound, queue) = mpsc::unbounded_channel();
        let window = Arc::new(Window { credit: Semaphore::new(wire::WINDOW), received: 0.into() });
        match self.streams().as_mut() {
            Some(streams) => drop(streams.insert(id, Slot { inbound, window: window.clone() })),
            None => window.credit.close(),
        }
        Stream { sender: Sender { channel: self.clone(), id, window }, queue, owed: 0 }
    }

    pub fn open(self: &Arc<Self>, request: &Request) -> Stream {
        let stream = self.register(self.next_id.fetch_add(2, Relaxed));
        stream.sender.signal(Kind::Open, &request.encode());
        stream
    }

    /// A request that has only a result.
    pub async fn call(self: &Arc<Self>, request: &Request<'_>) -> Result<Bytes> {
        self.open(request).result().await
    }
}

/// One request or connection. Dropping it ends it inside too.
pub struct Stream {
    pub sender: Sender,
    queue: mpsc::UnboundedReceiver<(Kind, Bytes)>,
    owed: usize,
}

#[derive(Clone)]
pub struct Sender {
    channel: Arc<Channel>,
    id: u32,
    window: Arc<Window>,
}

impl Sender {
    /// Sends a frame that takes nothing from the window.
    pub fn signal(&self, kind: Kind, payload: &[u8]) {
        self.channel.send(kind, self.id, payload);
    }

    /// Waits for room in the window. Fails once the stream has ended.
    pub async fn write(&self, data: &[u8]) -> io::Result<()> {
        for chunk in data.chunks(wire::CHUNK) {
            let credit = self.window.credit.acquire_many(wire::cost(chunk.len()) as u32).await;
            credit.map_err(|_| io::ErrorKind::BrokenPipe)?.forget();
            self.signal(Kind::Data, chunk);
        }
        Ok(())
    }
}

impl Stream {
    /// The next `Data`, `Aside`, `Eof` or `Done` frame. Safe to cancel.
    pub async fn next(&mut self) -> Result<(Kind, Bytes)> {
        let (kind, payload) = self.queue.recv().await.ok_or_else(|| anyhow!("the sandbox was lost"))?;
        match kind {
            Kind::Failed => return Err(Refused(crate::text::plain(&String::from_utf8_lossy(&payload))).into()),
            Kind::Done => {}
            _ => self.owed += wire::cost(payload.len()),
        }
        if self.owed >= wire::CREDIT_BATCH {
            let owed = std::mem::take(&mut self.owed);
            self.sender.window.received.fetch_sub(owed, Relaxed);
            self.sender.signal(Kind::Credit, &(owed as u32).to_le_bytes());
        }
        Ok((kind, payload))
    }

    pub async fn result(&mut self) -> Result<Bytes> {
        loop {
            if let (Kind::Done, payload) = self.next().await? {
                return Ok(payload);
            }
        }
    }

    /// Carries bytes both ways between this stream and a connection, until both directions have ended.
    pub async fn join(mut self, connection: impl AsyncRead + AsyncWrite) {
        let (mut reader, mut writer) = tokio::io::split(connection);
        let sender = self.sender.clone();
        let inward = async {
            let mut buffer = Vec::with_capacity(wire::CHUNK);
            while reader.read_buf(&mut buffer).await? > 0 {
                sender.write(&buffer).await?;
                buffer.clear();
            }
            sender.signal(Kind::Eof, &[]);
            io::Result::Ok(())
        };
        let outward = async {
            loop {
                match self.next().await? {
                    (Kind::Data, data) => writer.write_all(&data).await?,
                    (Kind::Eof, _) => writer.shutdown().await?,
                    _ => return anyhow::Ok(()),
                }
            }
        };
        let inward = async {
            if inward.await.is_err() {
                sender.signal(Kind::Stop, &[]);
                sender.signal(Kind::Eof, &[]);
            }
            std::future::pending().await
        };
        let _ = tokio::select! { ending = outward => ending, never = inward => never };
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Sender { channel, id, window } = &self.sender;
        window.credit.close();
        if channel.streams().as_mut().and_then(|streams| streams.remove(id)).is_some() {
            self.sender.signal(Kind::Done, &[]);
        }
    }
}
