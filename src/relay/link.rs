//! The relay's end of the channel. The thread that reads it never waits on a stream, so none can block another.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::wire::{self, Kind};

pub struct Link {
    output: Mutex<File>,
    streams: Mutex<HashMap<u32, Arc<Stream>>>,
    next_id: AtomicU32,
}

pub struct Stream {
    pub link: Arc<Link>,
    pub id: u32,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    inbound: VecDeque<io::Cursor<Vec<u8>>>,
    /// What has been read and not yet credited to the engine.
    owed: usize,
    /// What has been sent and not yet credited by the engine.
    in_flight: usize,
    eof: bool,
    closed: bool,
    stopped: bool,
    on_stop: Option<Box<dyn FnOnce() + Send>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives each request a thread, until the channel closes.
pub fn serve(answer: impl Fn(&Stream, &[u8]) -> io::Result<Vec<u8>> + Copy + Send + 'static) -> io::Result<()> {
    let output = Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let link = Arc::new(Link { output, streams: Mutex::default(), next_id: AtomicU32::new(2) });
    let mut input = BufReader::with_capacity(2 * wire::CHUNK, io::stdin().lock());
    let mut header = [0; wire::HEADER];
    while input.read_exact(&mut header).is_ok() {
        let (kind, id, length) = wire::header(header).ok_or_else(|| io::Error::other("unknown frame"))?;
        let mut payload = vec![0; length];
        input.read_exact(&mut payload)?;
        if kind == Kind::Open {
            link.start(id, move |stream| answer(stream, &payload));
        } else if let Some(stream) = lock(&link.streams).get(&id) {
            stream.receive(kind, payload);
        }
    }
    Ok(())
}

impl Link {
    fn send(&self, kind: Kind, id: u32, payload: &[u8]) -> io::Result<()> {
        let frame = wire::frame(kind, id, payload);
        lock(&self.output).write_all(&frame)
    }

    /// Opens a stream towards the engine.
    pub fn open(self: &Arc<Self>, tag: u16, work: impl FnOnce(&Stream) -> io::Result<()> + Send + 'static) {
        self.start(self.next_id.fetch_add(2, Ordering::Relaxed), move |stream| {
            stream.link.send(Kind::Open, stream.id, &tag.to_le_bytes())?;
            work(stream).map(|()| Vec::new())
        });
    }

    fn start(self: &Arc<Self>, id: u32, work: impl FnOnce(&Stream) -> io::Result<Vec<u8>> + Send + 'static) {
        let stream = Arc::new(Stream { link: self.clone(), id, state: Mutex::default(), changed: Condvar::new() });
        lock(&self.streams).insert(id, stream.clone());
        if let Err(error) = thread::Builder::new().spawn(move || stream.link.finish(id, work(&stream))) {
            self.finish(id, Err(error));
        }
    }

    fn finish(&self, id: u32, result: io::Result<Vec<u8>>) {
        lock(&self.streams).remove(&id);
        let _ = match result {
            Ok(payload) => self.send(Kind::Done, id, &payload),
            Err(error) => self.send(Kind::Failed, id, error.to_string().as_bytes()),
        };
    }
}

impl Stream {
    fn receive(&self, kind: Kind, payload: Vec<u8>) {
        let mut state = lock(&self.state);
        match kind {
            Kind::Data => state.inbound.push_back(io::Cursor::new(payload)),
            Kind::Eof => state.eof = true,
            Kind::Credit => state.in_flight -= state.in_flight.min(wire::number(&payload).unwrap_or(0) as usize),
            _ => {
                state.closed |= kind != Kind::Stop;
                state.stopped = true;
                if let Some(stop) = state.on_stop.take() {
                    stop();
                }
            }
        }
        self.changed.notify_all();
    }

    fn wait_until(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(lock(&self.state), |state| !ready(state)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `stop`, which must not block, when the engine stops or closes this stream.
    pub fn on_stop(&self, stop: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.state);
        if state.stopped { stop() } else { state.on_stop = Some(Box::new(stop)) }
    }

    /// Makes a pending read return.
    pub fn stop_reading(&self) {
        self.receive(Kind::Eof, Vec::new());
    }

    /// Sends at most one chunk, once the window has room for it.
    pub fn send(&self, kind: Kind, data: &[u8]) -> io::Result<()> {
        let cost = wire::cost(data.len());
        let mut state = self.wait_until(|state| state.closed || state.in_flight + cost <= wire::WINDOW);
        if state.closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        state.in_flight += cost;
        drop(state);
        self.link.send(kind, self.id, data)
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.wait_until(|state| state.eof || state.closed || !state.inbound.is_empty());
        let Some(chunk) = state.inbound.front_mut() else {
            return if state.eof { Ok(0) } else { Err(io::ErrorKind::ConnectionReset.into()) };
        };
        let (count, length) = (chunk.read(buffer)?, chunk.get_ref().len());
        if chunk.position() == length as u64 {
            state.inbound.pop_front();
            state.owed += wire::cost(length);
        }
        if state.owed >= wire::CREDIT_BATCH {
            let owed = std::mem::take(&mut state.owed) as u32;
            drop(state);
            self.link.send(Kind::Credit, self.id, &owed.to_le_bytes())?;
        }
        Ok(count)
    }
}

impl Write for &Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let chunk = &data[..data.len().min(wire::CHUNK)];
        self.send(Kind::Data, chunk).map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `io::copy`, a whole chunk at a time.
pub fn copy(from: impl Read, mut to: impl Write) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(wire::CHUNK, from), &mut to)
}
