//! A local socket in a private folder.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use crate::Dir;
use crate::process::wait_for_any;

/// One end of a connection.
pub type Connection = UnixStream;

/// Accepts connections from whoever may enter its folder.
#[derive(Debug)]
pub struct Listener(UnixListener);

impl Listener {
    /// Listens on `name` in `dir`, in place of any socket left there. The caller holds the lock
    /// that makes it the only listener.
    pub fn bind(dir: &Dir, name: &str) -> io::Result<Self> {
        dir.remove_file(name.as_bytes())?;
        UnixListener::bind(dir.short_path(name.as_bytes())).map(Self)
    }

    /// Connects to the listener on `name` in `dir`, if there is one.
    pub fn connect(dir: &Dir, name: &str) -> io::Result<Option<Connection>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match UnixStream::connect(dir.short_path(name.as_bytes())) {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The next connection. Gives none after `timeout`, or as soon as one of `children` ends.
    pub fn accept<'a>(
        &'a self,
        children: impl IntoIterator<Item = &'a crate::Child>,
        timeout: Duration,
    ) -> io::Result<Option<Connection>> {
        let mut watched = vec![PollFd::new(&self.0, PollFlags::IN)];
        watched.extend(children.into_iter().map(crate::Child::ending));
        wait_for_any(&mut watched, timeout)?;
        if watched[0].revents().is_empty() {
            return Ok(None);
        }
        self.0.accept().map(|(connection, _)| Some(connection))
    }
}
