//! Collecting what a child writes.

use std::io;
use std::process::Command;
use std::time::Duration;

use crate::{Activity, Cancel, Child, Exit, Session};

const MOST_ANSWER_BYTES: usize = 1 << 10;
/// More than two pipes of the largest default size hold, so that only an endless writer is cut.
const MOST_CHUNKS_LEFT: usize = 64;

impl Child {
    /// Runs a short `command` until it ends or `cancel` says so. Gives how it ended by itself, and
    /// the start of each of its outputs.
    pub fn ask(command: Command, cancel: &Cancel) -> io::Result<(Option<Exit>, String, String)> {
        let mut child = Self::spawn(command, Session::Own, &[])?;
        child.close_input();
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let mut receive = |activity: Activity<'_>| {
            let (kept, bytes): (&mut Vec<u8>, _) = match activity {
                Activity::Stdout(bytes) => (&mut stdout, bytes),
                Activity::Stderr(bytes) => (&mut stderr, bytes),
                Activity::Quiet => return Ok(()),
            };
            kept.extend(bytes.iter().take(MOST_ANSWER_BYTES - kept.len()));
            Ok(())
        };
        while child.exit().is_none()
            && cancel.check().is_ok()
            && child.next(Duration::from_millis(100)).and_then(&mut receive).is_ok()
        {}
        let exit = child.exit();
        child.end(Duration::ZERO).and_then(|()| child.drain(receive))?;
        Ok((exit, String::from_utf8_lossy(&stdout).into(), String::from_utf8_lossy(&stderr).into()))
    }

    /// Passes on what is still in the pipes. It does not wait for them to close: a process that
    /// the child left behind may hold them for ever.
    pub fn drain(
        &mut self,
        mut receive: impl FnMut(Activity<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        for _ in 0..MOST_CHUNKS_LEFT {
            match self.read()? {
                Activity::Quiet => break,
                output => receive(output)?,
            }
        }
        Ok(())
    }
}
