//! Messages over a socket pair: a 32-bit length, then MessagePack.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use futures_util::StreamExt;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

const HEADER: usize = size_of::<u32>();

/// A buffer that one large message grew past this size is not kept.
const KEPT_BUFFER: usize = 1 << 20;

fn encode<T: Serialize>(buffer: &mut Vec<u8>, message: &T) -> io::Result<()> {
    let start = buffer.len();
    buffer.extend([0; HEADER]);
    rmp_serde::encode::write(buffer, message).map_err(io::Error::other)?;
    let length = u32::try_from(buffer.len() - start - HEADER).map_err(io::Error::other)?;
    buffer[start..start + HEADER].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn decode<T: DeserializeOwned>(frame: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(frame).map_err(io::Error::other)
}

/// Sends one message, from a process with no runtime.
pub fn write<T: Serialize>(mut socket: &UnixStream, message: &T) -> io::Result<()> {
    let mut buffer = Vec::new();
    encode(&mut buffer, message)?;
    socket.write_all(&buffer)
}

/// Waits for one message, in a process with no runtime.
pub fn read<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<T> {
    Ok(read_with_descriptors(socket)?.0)
}

pub fn read_with_descriptors<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; HEADER];
    let mut parts = [IoSliceMut::new(&mut header)];
    let mut space = nix::cmsg_space!([RawFd; 2]);
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let received = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), flags)?;
    let mut descriptors = Vec::new();
    for control in received.cmsgs()? {
        if let ControlMessageOwned::ScmRights(raw) = control {
            // SAFETY: the kernel has just made these for us, and nothing else holds them.
            descriptors.extend(raw.iter().map(|fd| unsafe { OwnedFd::from_raw_fd(*fd) }));
        }
    }
    let filled = received.bytes;
    socket.read_exact(&mut header[filled..])?;
    let mut frame = vec![0; u32::from_be_bytes(header) as usize];
    socket.read_exact(&mut frame)?;
    Ok((decode(&frame)?, descriptors))
}

/// The two directions of a socket, for use on a runtime.
///
/// The runtime watches it for reading only. Watched for writing too, as tokio's own `UnixStream`
/// is, it would wake this process each time the other one reads a message.
pub fn open<T>(socket: UnixStream) -> io::Result<(Inbox<T>, Outbox)> {
    socket.set_nonblocking(true)?;
    let reader = pipe::Receiver::from_owned_fd_unchecked(socket.try_clone()?.into())?;
    let frames = LengthDelimitedCodec::builder()
        .max_frame_length(u32::MAX as usize)
        .new_read(reader);
    let outbox = Outbox {
        socket,
        buffer: Vec::new(),
    };
    Ok((Inbox(frames, PhantomData), outbox))
}

pub struct Inbox<T>(
    FramedRead<pipe::Receiver, LengthDelimitedCodec>,
    PhantomData<fn() -> T>,
);

impl<T: DeserializeOwned> Inbox<T> {
    /// The next message; `None` once the other side is gone or makes no sense. Cancel-safe.
    pub async fn next(&mut self) -> Option<T> {
        decode(&self.0.next().await?.ok()?).ok()
    }
}

impl<T> Inbox<T> {
    /// The same inbox, for a conversation that goes on with another kind of message.
    pub fn expecting<U>(self) -> Inbox<U> {
        Inbox(self.0, PhantomData)
    }
}

pub struct Outbox {
    socket: UnixStream,
    buffer: Vec<u8>,
}

impl Outbox {
    pub async fn send<T: Serialize>(&mut self, message: &T) -> io::Result<()> {
        self.queue(message)?;
        self.flush().await
    }

    /// Adds a message to the next write.
    pub fn queue<T: Serialize>(&mut self, message: &T) -> io::Result<()> {
        encode(&mut self.buffer, message)
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.flush_with(&[]).await
    }

    /// Writes what is queued, passing `descriptors` along with its first byte.
    pub async fn flush_with(&mut self, mut descriptors: &[RawFd]) -> io::Result<()> {
        let mut rest = &self.buffer[..];
        while !rest.is_empty() {
            match send_part(&self.socket, rest, descriptors) {
                Ok(sent) => (rest, descriptors) = (&rest[sent..], &[]),
                Err(nix::Error::EAGAIN) => {
                    let watched =
                        pipe::Sender::from_owned_fd_unchecked(self.socket.try_clone()?.into());
                    watched?.writable().await?;
                }
                Err(cause) => return Err(cause.into()),
            }
        }
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_BUFFER);
        Ok(())
    }
}

fn send_part(socket: &UnixStream, bytes: &[u8], descriptors: &[RawFd]) -> nix::Result<usize> {
    let rights = (!descriptors.is_empty()).then_some(ControlMessage::ScmRights(descriptors));
    let (parts, flags) = ([IoSlice::new(bytes)], MsgFlags::MSG_NOSIGNAL);
    sendmsg::<()>(socket.as_raw_fd(), &parts, rights.as_slice(), flags, None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use bytes::Bytes;

    #[tokio::test]
    async fn messages_larger_than_the_socket_holds_arrive_whole_and_in_order() {
        let (here, there) = UnixStream::pair().unwrap();
        let (_, mut outbox) = open::<()>(here).unwrap();
        let (mut inbox, _) = open::<Bytes>(there).unwrap();
        let messages = [1, 20 << 20, 0, 3].map(|size| Bytes::from(vec![7; size]));
        let sent = messages.clone();
        tokio::spawn(async move {
            sent.iter().try_for_each(|one| outbox.queue(one)).unwrap();
            outbox.flush().await.unwrap();
        });
        for message in messages {
            assert!(inbox.next().await == Some(message));
        }
        assert!(inbox.next().await.is_none());
    }
}
