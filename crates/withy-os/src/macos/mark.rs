//! Recognising a process's descendants after that process has died.
//!
//! The mark is a random number in two places. As the soft limit on the size of files, far beyond
//! any disk, it survives `env -i`, but only its carrier can read it. As a variable, others can.

use std::io;
use std::os::fd::AsRawFd;
use std::process::Command;

use rustix::process::{Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};

use super::table;
use crate::process::{Process, Row};
use crate::unix::tracker::{GroupedRow, Tracker};
use crate::{Connection, Survivors};

const VARIABLE: &str = "WITHY_MARK";

/// Identifies one process, its owner, and all of that process's descendants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Absent if there was a real limit, which stays.
    value: Option<u64>,
    #[serde(rename = "bearer")]
    owner: Process,
    /// Descendants that are known by identity, in case they have dropped the mark.
    known: Vec<Process>,
}

impl Mark {
    /// Marks this process.
    pub fn apply() -> io::Result<Self> {
        let (value, old) =
            (getrandom::u64()? >> 3 | 1 << 62, rustix::process::getrlimit(Resource::Fsize));
        let is_applied = (old.current.is_none() || own().is_some())
            && rustix::process::setrlimit(Resource::Fsize, Rlimit { current: Some(value), ..old })
                .is_ok();
        let value = is_applied.then_some(value);
        super::scope::add_label(value.map(label));
        Ok(Self { value, owner: Process::current()?, known: Vec::new() })
    }

    /// Adds `survivors` to the mark, whether or not they carry it.
    pub fn include(&mut self, survivors: &Survivors) {
        self.known.extend(survivors.0.iter().cloned());
    }

    pub fn owner_is_alive(&self) -> bool {
        let row = Row::read(self.owner.pid()).ok().flatten();
        row.is_some_and(|row| row.process.is(&self.owner) && !row.is_dead)
    }

    /// Whether the calling process carries any mark at all.
    pub fn is_any_on_caller() -> bool {
        own().is_some()
    }

    /// Whether the process at the other end of `connection` carries this mark.
    pub fn is_on_peer(&self, connection: &Connection) -> bool {
        let (mut pid, mut size) = (0, size_of::<libc::pid_t>() as libc::socklen_t);
        let (socket, place) = (connection.as_raw_fd(), (&raw mut pid).cast());
        // SAFETY: the option is one `pid_t`.
        let code = unsafe {
            libc::getsockopt(socket, libc::SOL_LOCAL, libc::LOCAL_PEERPID, place, &raw mut size)
        };
        code == 0
            && self.live_processes().is_ok_and(|living| living.iter().any(|it| it.pid() == pid))
    }

    /// Whether the calling process carries this mark.
    pub fn is_on_caller(&self) -> bool {
        self.value.is_some() && own() == self.value
    }

    /// Sends SIGTERM to the owner, if it is still alive.
    pub fn terminate_owner(&self) -> io::Result<()> {
        self.owner.signal(Signal::TERM)?;
        self.owner.signal(Signal::CONT)
    }

    /// The live processes with this mark, and their descendants. An error means "unknown".
    pub fn live_processes(&self) -> io::Result<Vec<Process>> {
        let label =
            label(self.value.ok_or_else(|| io::Error::other("the processes carry no mark"))?);
        let is_marked = |(row, _): &GroupedRow| {
            row.process.started >= self.owner.started && row.process.has_label(&label)
        };
        let known = || Tracker(self.known.iter().chain([&self.owner]).cloned().collect());
        let scan = || table::all().map(|table| known().scan(table, self.owner.started, is_marked));
        // A process that forks and exits during one pass can be missed; its child is in the next.
        let found = scan()?;
        if found.is_empty() { scan() } else { Ok(found) }
    }
}

/// Sets this process's own labels on `command`, replacing any that came with its environment.
pub(crate) fn pass_marks_on(command: &mut Command) {
    match own() {
        Some(value) => command.env(VARIABLE, value.to_string()),
        None => command.env_remove(VARIABLE),
    };
    super::scope::pass_on(command);
}

fn own() -> Option<u64> {
    rustix::process::getrlimit(Resource::Fsize).current.filter(|value| value >> 61 == 0b010)
}

fn label(value: u64) -> String {
    format!("{VARIABLE}={value}")
}
