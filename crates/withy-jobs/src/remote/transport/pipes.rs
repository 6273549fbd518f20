//! The standard streams of a child process, for transports that run a program.

use std::io;
use std::process::Command;
use std::time::Duration;

use withy_os::{Activity, Child, Exit, LogFailure, Session};

use super::Closed;

const MAX_STDERR_BYTES: usize = 2 << 10;
/// How long the child gets to exit before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// A child whose input and output are the stream. It is ended when this is dropped.
#[derive(Debug)]
pub(super) struct Pipes {
    child: Child,
    received: Vec<u8>,
    /// The end of its standard error, which explains a closed stream.
    stderr: Vec<u8>,
}

impl Pipes {
    pub(super) fn spawn(command: Command) -> io::Result<Self> {
        let child = Child::spawn(command, Session::Own, &[])?;
        Ok(Self { child, received: Vec::new(), stderr: Vec::new() })
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.child.send(bytes);
    }

    pub(super) fn receive(&mut self, timeout: Duration) -> Result<&[u8], Closed> {
        self.received.clear();
        // Its pipes may still hold output after it has exited.
        let has_exited = self.child.exit().is_some();
        let activity = self.child.next(if has_exited { Duration::ZERO } else { timeout });
        match activity.map_err(|error| Closed(format!("cannot read from it: {error}")))? {
            Activity::Stdout(bytes) => self.received.extend_from_slice(bytes),
            Activity::Stderr(bytes) => {
                self.stderr.extend_from_slice(bytes);
                self.stderr.drain(..self.stderr.len().saturating_sub(MAX_STDERR_BYTES));
            }
            Activity::Quiet if has_exited => return Err(Closed(self.error_output())),
            Activity::Quiet => {}
        }
        Ok(&self.received)
    }

    pub(super) fn exit(&self) -> Option<Exit> {
        self.child.exit()
    }

    /// The end of the child's standard error, as one line.
    pub(super) fn error_output(&self) -> String {
        let text = String::from_utf8_lossy(&self.stderr);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if lines.is_empty() { "the connection has ended".into() } else { lines.join("; ") }
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        self.child.end(GRACE).or_warn("cannot end a connection's process");
    }
}
