//! The channel's format: frames that belong to streams, each stream with a window of its own.

/// A frame begins with its kind (1 byte), its stream (4) and its payload's length (4).
pub const HEADER: usize = 9;
/// The most data in one frame.
pub const CHUNK: usize = 64 << 10;
/// What a stream's sender may have on its way before the receiver has used any of it.
pub const WINDOW: usize = 512 << 10;
/// A receiver returns credit once it owes this much.
pub const CREDIT_BATCH: usize = WINDOW / 4;

/// What a data frame takes from the window. The surcharge bounds a queue of tiny frames too.
pub fn cost(length: usize) -> usize {
    length + 128
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Begins a stream: an odd one with the engine's `Request`, or an even one with a listener's tag.
    Open,
    Data,
    /// A process's standard error.
    Aside,
    /// No more data in this direction.
    Eof,
    Credit,
    /// Asks a process to end. Its stream goes on until it has.
    Stop,
    /// Ends a stream, with its result.
    Done,
    /// Ends a stream, with the reason.
    Failed,
}

pub fn frame(kind: Kind, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&[kind as u8][..], &stream.to_le_bytes(), &(payload.len() as u32).to_le_bytes(), payload].concat()
}

/// The kind, the stream and the payload's length.
pub fn header(bytes: [u8; HEADER]) -> Option<(Kind, u32, usize)> {
    use Kind::*;
    let kind = *[Open, Data, Aside, Eof, Credit, Stop, Done, Failed].get(usize::from(bytes[0]))?;
    Some((kind, number(&bytes[1..])?, number(&bytes[5..])? as usize))
}

pub fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

#[derive(Debug, PartialEq)]
pub enum Request<'a> {
    /// `env` alternates names and values. The result is the exit code, then the content of `$PIPE_OUTPUT`.
    Spawn {
        argv: Vec<&'a [u8]>,
        env: Vec<&'a [u8]>,
    },
    /// Each connection to the port becomes a stream that bears the tag. The result is the port.
    Listen {
        port: u16,
        tag: u16,
    },
    Dial {
        port: u16,
    },
    FreePort,
    Read {
        path: &'a [u8],
    },
    Write {
        path: &'a [u8],
    },
    Sweep,
    /// The stream's data are a mirror's entries, to be made beneath the root.
    Apply {
        root: &'a [u8],
    },
    /// The answer's data are a mirror's entries.
    Fetch {
        root: &'a [u8],
        paths: Vec<&'a [u8]>,
    },
    /// Listens on an address of the sandbox's own, for a `Knock`. The result is the address with its port.
    Door {
        address: &'a [u8],
    },
    /// The result is 1 if the address answers.
    Knock {
        address: &'a [u8],
    },
}

impl<'a> Request<'a> {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Spawn { argv, env } => pack(&[b"spawn", &pack(argv), &pack(env)]),
            Self::Listen { port, tag } => pack(&[b"listen", &port.to_le_bytes(), &tag.to_le_bytes()]),
            Self::Dial { port } => pack(&[b"dial", &port.to_le_bytes()]),
            Self::FreePort => pack(&[b"port"]),
            Self::Read { path } => pack(&[b"read", path]),
            Self::Write { path } => pack(&[b"write", path]),
            Self::Sweep => pack(&[b"sweep"]),
            Self::Apply { root } => pack(&[b"apply", root]),
            Self::Fetch { root, paths } => pack(&[b"fetch", root, &pack(paths)]),
            Self::Door { address } => pack(&[b"door", address]),
            Self::Knock { address } => pack(&[b"knock", address]),
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        Some(match unpack(bytes)?[..] {
            [b"spawn", argv, env] => Self::Spawn { argv: unpack(argv)?, env: unpack(env)? },
            [b"listen", at, tag] => Self::Listen { port: port(at)?, tag: port(tag)? },
            [b"dial", at] => Self::Dial { port: port(at)? },
            [b"port"] => Self::FreePort,
            [b"read", path] => Self::Read { path },
            [b"write", path] => Self::Write { path },
            [b"sweep"] => Self::Sweep,
            [b"apply", root] => Self::Apply { root },
            [b"fetch", root, paths] => Self::Fetch { root, paths: unpack(paths)? },
            [b"door", address] => Self::Door { address },
            [b"knock", address] => Self::Knock { address },
            _ => return None,
        })
    }
}

pub fn port(bytes: &[u8]) -> Option<u16> {
    bytes.try_into().ok().map(u16::from_le_bytes)
}

pub fn pack(fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend((field.len() as u32).to_le_bytes());
        bytes.extend(*field);
    }
    bytes
}

pub fn unpack(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let length = number(bytes)? as usize;
        let (field, rest) = bytes[4..].split_at_checked(length)?;
        fields.push(field);
        bytes = rest;
    }
    Some(fields)
}
