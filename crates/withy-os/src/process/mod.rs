//! Starting, watching and ending processes.
//!
//! A signal goes only to a process that is held by a pidfd, or to the group of an unreaped child.
//! A remembered number is never enough, because numbers are reused.

mod child;
mod mark;
mod occupants;
mod scope;
mod spawn;
mod start;
mod table;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;

pub use child::{Activity, Child, Session};
pub use mark::Mark;
pub use occupants::{lineage, occupants};
pub use scope::{Scope, Survivors};
pub(crate) use start::reset_signal;
pub use start::{detach, lower_priority, reset_child_signal, run_in_foreground, set_umask, umask};
pub use table::Process;

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// The number that a shell would report.
    pub fn shell_code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or_default()), Self::Code)
    }
}

/// Waits until one of `watched` is ready, `timeout` has passed, or a signal has arrived.
pub(crate) fn wait_for_any(watched: &mut [PollFd<'_>], timeout: Duration) -> io::Result<()> {
    match rustix::event::poll(watched, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
