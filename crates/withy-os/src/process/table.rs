//! Processes as the system lists them.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// One process of this boot. Its start time distinguishes it from a later one with the same pid.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub(crate) pid: i32,
    pub(crate) started: u64,
    pub(crate) name: String,
}

/// A process as the table shows it now.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) process: Process,
    pub(crate) parent: i32,
    /// All its threads have ended, and it only waits to be reaped.
    pub(crate) is_dead: bool,
}

impl Process {
    pub fn current() -> io::Result<Self> {
        let unlisted = || io::Error::other("the system does not list this process");
        Row::read(own_pid())?.map(|row| row.process).ok_or_else(unlisted)
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name.escape_debug(), self.pid)
    }
}

pub(crate) fn own_pid() -> i32 {
    std::process::id().cast_signed()
}

/// This process and its ancestors.
pub fn self_and_ancestors() -> io::Result<Vec<Process>> {
    let mut lineage: Vec<Process> = Vec::new();
    let mut next = Row::read(own_pid())?;
    while let Some(row) = next.filter(|row| !lineage.contains(&row.process)) {
        // Windows keeps the pid of a parent that has exited, which a newer process may have reused.
        let is_older = |parent: &Row| cfg!(unix) || parent.process.started <= row.process.started;
        next = Row::read(row.parent)?.filter(is_older);
        lineage.push(row.process);
    }
    Ok(lineage)
}
