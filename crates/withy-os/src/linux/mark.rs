//! Recognising a process's descendants after that process has died.
//!
//! The mark is a random value of the soft limit `RLIMIT_LOCKS`, which Linux has not enforced since
//! 2.4.25. Unlike a variable or an open file, it is inherited through `setsid`, `env -i` and the
//! closing of all descriptors, and anyone can read it in `/proc`.

use std::collections::HashSet;
use std::{fs, io};

use bstr::ByteSlice;
use rustix::process::{Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};

use super::table::{read_entry, with_descendants};
use crate::Survivors;
use crate::process::{Process, Row};

/// The namespace of the system's own `init`, which has this number on every Linux. All processes
/// of all containers can be seen from it.
const ROOT_NAMESPACE: &str = "pid:[4026531836]";

/// Identifies one process, its owner, and all of that process's descendants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Absent if a hard limit left no room for it.
    value: Option<u64>,
    #[serde(rename = "bearer")]
    owner: Process,
    /// Descendants that are known by identity, in case they have dropped the mark.
    known: Vec<Process>,
    boot: String,
    /// The pid namespace, outside which the pids mean nothing.
    namespace: String,
}

impl Mark {
    /// Marks this process.
    pub fn apply() -> io::Result<Self> {
        let value = getrandom::u64()? >> 2 | 1 << 62;
        let limit = Rlimit { current: Some(value), ..rustix::process::getrlimit(Resource::Locks) };
        Ok(Self {
            value: rustix::process::setrlimit(Resource::Locks, limit).ok().map(|()| value),
            owner: Process::current()?,
            known: Vec::new(),
            boot: boot()?,
            namespace: namespace()?,
        })
    }

    /// Adds `survivors` to the mark, whether or not they carry it.
    pub fn include(&mut self, survivors: &Survivors) {
        self.known.extend(survivors.0.iter().cloned());
    }

    pub fn owner_is_alive(&self) -> bool {
        let row = || Row::read(self.owner.pid()).ok().flatten();
        self.is_of_this_boot().unwrap_or(false)
            && row().is_some_and(|row| row.process.is(&self.owner) && !row.is_dead)
    }

    /// Whether the calling process carries any mark at all.
    pub fn is_any_on_caller() -> bool {
        rustix::process::getrlimit(Resource::Locks).current.is_some_and(|value| value >> 62 == 1)
    }

    /// Whether the process at the other end of `connection` carries this mark.
    pub fn is_on_peer(&self, connection: &crate::Connection) -> bool {
        let peer = rustix::net::sockopt::socket_peercred(connection).ok().zip(self.value);
        peer.is_some_and(|(peer, value)| carries(peer.pid.as_raw_pid(), value).unwrap_or(false))
    }

    /// Whether the calling process carries this mark.
    pub fn is_on_caller(&self) -> bool {
        self.value.is_some() && rustix::process::getrlimit(Resource::Locks).current == self.value
    }

    /// Sends SIGTERM to the owner, if it is still alive.
    pub fn terminate_owner(&self) -> io::Result<()> {
        if self.is_of_this_boot()? {
            self.owner.signal(Signal::TERM)?;
            self.owner.signal(Signal::CONT)?;
        }
        Ok(())
    }

    /// The live processes with this mark, and their descendants. An error means "unknown"; it is
    /// [`io::ErrorKind::Unsupported`] if they were started where this process can never see.
    pub fn live_processes(&self) -> io::Result<Vec<Process>> {
        if boot()? != self.boot {
            return Ok(Vec::new());
        }
        let unseen = |why: &str| io::Error::new(io::ErrorKind::Unsupported, why);
        let value = self.value.ok_or_else(|| unseen("the processes carry no mark"))?;
        let namespace = namespace()?;
        // Their pids differ in this namespace, but the mark is the same wherever it is visible.
        let known = if namespace == self.namespace { &self.known[..] } else { &[] };
        // A process that forks and exits during one pass can be missed; its child is in the next.
        let mut found = marked_processes(value, known)?;
        if found.is_empty() {
            found = marked_processes(value, known)?;
        }
        let sees_all =
            namespace == self.namespace || namespace == ROOT_NAMESPACE && self.known.is_empty();
        if found.is_empty() && !sees_all {
            return Err(unseen("the processes were started in another container"));
        }
        Ok(found)
    }

    fn is_of_this_boot(&self) -> io::Result<bool> {
        let is_same = boot()? == self.boot;
        if is_same && namespace()? != self.namespace {
            return Err(io::Error::other("the processes are in another container"));
        }
        Ok(is_same)
    }
}

fn marked_processes(value: u64, known: &[Process]) -> io::Result<Vec<Process>> {
    let rows = Row::all()?;
    let mut marked = HashSet::new();
    for row in &rows {
        if known.iter().any(|process| process.is(&row.process)) {
            marked.insert(row.process.pid());
        }
        if carries(row.process.pid(), value)? {
            marked.insert(row.process.pid());
        }
    }
    Ok(with_descendants(rows, marked))
}

fn carries(pid: i32, value: u64) -> io::Result<bool> {
    let limits = read_entry(pid, "limits")?.unwrap_or_default();
    let value = format!(" {value} ");
    Ok(limits.lines().any(|line| line.starts_with(b"Max file locks") && line.contains_str(&value)))
}

fn boot() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

fn namespace() -> io::Result<String> {
    Ok(fs::read_link("/proc/self/ns/pid")?.to_string_lossy().into_owned())
}
