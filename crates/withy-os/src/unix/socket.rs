//! A local socket in a private directory.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};

use super::wait_for_any;
use crate::Dir;
use crate::system::{RECEIVING, SENDING};

/// One end of a connection.
pub type Connection = UnixStream;

/// Accepts connections from any user who can enter its directory.
#[derive(Debug)]
pub struct Listener(UnixListener);

impl Listener {
    /// Listens on `name` in `dir`, in place of any socket left there. The caller holds the lock
    /// that makes it the only listener.
    pub fn bind(dir: &Dir, name: &str) -> io::Result<Self> {
        dir.remove_file(name.as_bytes())?;
        dir.with_short_path(name, |path| UnixListener::bind(path)).map(Self)
    }

    /// Connects to the listener on `name` in `dir`, if there is one.
    pub fn connect(dir: &Dir, name: &str) -> io::Result<Option<Connection>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match dir.with_short_path(name, |path| UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Accepts the next connection. Returns `None` after `timeout`, or as soon as one of `children`
    /// exits.
    pub fn accept<'a>(
        &'a self,
        children: impl IntoIterator<Item = &'a crate::Child>,
        timeout: Duration,
    ) -> io::Result<Option<Connection>> {
        let mut watched = vec![PollFd::new(&self.0, PollFlags::IN)];
        watched.extend(children.into_iter().map(crate::Child::exit_event));
        wait_for_any(&mut watched, timeout)?;
        if watched[0].revents().is_empty() {
            return Ok(None);
        }
        self.0.accept().map(|(connection, _)| Some(connection))
    }
}

/// A process's standard input, output and error.
pub type Streams = [OwnedFd; 3];

/// Sends this process's standard streams, with one byte.
pub fn send_streams(connection: &Connection) -> io::Result<()> {
    let stdin = io::stdin();
    let stdout = io::stdout();
    let stderr = io::stderr();
    let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&streams));
    rustix::net::sendmsg(connection, &[IoSlice::new(b"\n")], &mut extra, SENDING)?;
    Ok(())
}

/// Receives what [`send_streams`] has sent.
pub fn receive_streams(connection: &Connection) -> io::Result<Streams> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(connection, &mut [IoSliceMut::new(&mut [0])], &mut extra, RECEIVING)?;
    let streams: Vec<_> = match extra.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
        _ => Vec::new(),
    };
    #[cfg(target_os = "macos")]
    for stream in &streams {
        rustix::io::fcntl_setfd(stream, rustix::io::FdFlags::CLOEXEC)?;
    }
    streams.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
}

/// Replaces this process's standard input by the one in `streams`, or else by an empty one.
pub fn replace_input(streams: Option<&Streams>) -> io::Result<()> {
    let empty = std::fs::File::open("/dev/null")?;
    let input = streams.map_or(empty.as_raw_fd(), |[input, ..]| input.as_raw_fd());
    // SAFETY: `input` is open, and the standard input stays so.
    if unsafe { libc::dup2(input, libc::STDIN_FILENO) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
