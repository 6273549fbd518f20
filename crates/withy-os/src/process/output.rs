//! Collecting a child's output.

use std::io;
use std::process::Command;
use std::time::Duration;

use crate::{Activity, Cancel, Child, Exit, Interrupted, Session};

const TICK: Duration = Duration::from_millis(50);
const MAX_OUTPUT_BYTES: usize = 1 << 10;
/// More than two pipes of the largest default size hold, so that only an endless writer is cut.
const MAX_DRAINED_CHUNKS: usize = 64;

/// How a child ended, and its standard output and error.
type Output = (Result<Exit, Interrupted>, Vec<u8>, Vec<u8>);

impl Child {
    /// Runs a short `command` until it exits or is cancelled. Returns its exit, unless it was
    /// cancelled, and the start of each of its outputs.
    pub fn ask(command: Command, cancel: &Cancel) -> io::Result<(Option<Exit>, String, String)> {
        let child = Self::spawn(command, Session::Own, &[])?;
        let (exit, stdout, stderr) = child.wait_with_output(MAX_OUTPUT_BYTES, cancel)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok((exit.ok(), text(&stdout), text(&stderr)))
    }

    /// Closes the child's input and waits for it to exit, or ends it on cancellation. Keeps the
    /// first `max_bytes` of each of its outputs.
    pub fn wait_with_output(mut self, max_bytes: usize, cancel: &Cancel) -> io::Result<Output> {
        self.close_input();
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut receive = |activity: Activity<'_>| {
            let (kept, bytes): (&mut Vec<u8>, _) = match activity {
                Activity::Stdout(bytes) => (&mut stdout, bytes),
                Activity::Stderr(bytes) => (&mut stderr, bytes),
                Activity::Quiet => return Ok(()),
            };
            kept.extend(bytes.iter().take(max_bytes - kept.len()));
            Ok(())
        };
        let mut wait = || loop {
            self.next(TICK).and_then(&mut receive)?;
            if let Some(end) = self.exit().map(Ok).or(cancel.check().err().map(Err)) {
                return io::Result::Ok(end);
            }
        };
        let end = wait();
        self.end(Duration::ZERO).and_then(|()| self.drain(receive))?;
        Ok((end?, stdout, stderr))
    }

    /// Forwards the output that is still in the pipes. It does not wait for them to close: a
    /// process that the child left behind may hold them forever.
    pub fn drain(
        &mut self,
        mut receive: impl FnMut(Activity<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        for _ in 0..MAX_DRAINED_CHUNKS {
            match self.read()? {
                Activity::Quiet => break,
                output => receive(output)?,
            }
        }
        Ok(())
    }
}
