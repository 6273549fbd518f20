//! Starting, watching and ending processes.
//!
//! A remembered number is never enough to end a process by, because numbers are reused.

mod output;
mod table;

pub use table::{Process, lineage};
pub(crate) use table::{Row, own_pid};

/// Where a child stands in relation to the terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Session {
    /// In a session of its own: it cannot prompt, and Ctrl-C does not reach it.
    Own,
    /// The same, but only in a group of its own where its parent has no terminal. Where the kernel
    /// shares the processor out by session, a new one costs as much as a tenth of a short call.
    Aside,
    /// Beside its parent, for programs that may ask the user something.
    Parent,
}

/// What a child did.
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
