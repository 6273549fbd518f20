//! Starting, watching and ending processes.
//!
//! A stored pid is never enough to signal a process, because pids are reused.

mod limits;
mod output;
mod table;

pub use limits::ProcessLimits;
#[cfg(unix)]
pub(crate) use limits::ResourceLimit;
pub use table::{Process, self_and_ancestors};
pub(crate) use table::{Row, own_pid};

/// How a child relates to its parent's terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Session {
    /// In a session of its own: it cannot prompt, and Ctrl-C does not reach it.
    Own,
    /// Like `Own`, but only in its own process group if the parent has no terminal. Where the
    /// kernel schedules by session, a new one costs as much as a tenth of a short call.
    NoTerminal,
    /// In its parent's session, for programs that may prompt the user.
    Parent,
}

/// The result of one poll of a child.
#[derive(Debug, PartialEq, Eq)]
pub enum Activity<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    /// Nothing to read: time has passed, a signal has arrived, or the child has ended.
    Quiet,
}

/// Processes that could not be ended. The list is empty if they could not even be seen.
#[derive(Debug)]
pub struct Survivors(pub Vec<Process>);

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
