//! The kernel's table of processes.

use std::collections::HashSet;
use std::{fs, io};

use bstr::ByteSlice;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::process::{Process, Row, own_pid};

impl Process {
    /// Sends `signal` if this exact process still exists.
    pub(crate) fn signal(&self, signal: Signal) -> io::Result<()> {
        let Some(pid) = Pid::from_raw(self.pid) else { return Ok(()) };
        let handle = match rustix::process::pidfd_open(pid, PidfdFlags::empty()) {
            Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => return Ok(()),
            other => other?,
        };
        // Checked after the handle is open, so that the pid cannot have been reused.
        if Row::read(self.pid)?.is_none_or(|row| !self.is(&row.process)) {
            return Ok(());
        }
        match rustix::process::pidfd_send_signal(&handle, signal) {
            Err(Errno::SRCH) => Ok(()),
            other => Ok(other?),
        }
    }
}

impl Row {
    /// Every process that this user can see.
    pub(crate) fn all() -> io::Result<Vec<Self>> {
        let mut rows = Vec::new();
        for entry in fs::read_dir("/proc")? {
            if let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
                rows.extend(Self::read(pid)?);
            }
        }
        Ok(rows)
    }

    pub(crate) fn read(pid: i32) -> io::Result<Option<Self>> {
        let Some(stat) = read_entry(pid, "stat")? else { return Ok(None) };
        let unreadable = || io::Error::other(format!("/proc/{pid}/stat has an unknown format"));
        Self::parse(pid, &stat).map(Some).ok_or_else(unreadable)
    }

    /// See proc_pid_stat(5). The name may hold spaces and brackets, so fields count from its end.
    fn parse(pid: i32, stat: &[u8]) -> Option<Self> {
        let (name, rest) = stat.split_once_str("(")?.1.rsplit_once_str(") ")?;
        let fields: Vec<_> = rest.to_str().ok()?.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            process: Process {
                pid,
                started: field(22)?.parse().ok()?,
                name: name.to_str_lossy().into_owned(),
            },
            parent: field(4)?.parse().ok()?,
            is_dead: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
        })
    }
}

/// Reads a file in `/proc/PID`, unless that process has gone or is hidden from this user.
pub(super) fn read_entry(pid: i32, name: &str) -> io::Result<Option<Vec<u8>>> {
    match fs::read(format!("/proc/{pid}/{name}")) {
        Ok(content) => Ok(Some(content).filter(|content| !content.is_empty())),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
            _ => Err(error),
        },
    }
}

/// The live processes among `roots` and their descendants, apart from this one.
pub(super) fn with_descendants(rows: Vec<Row>, mut roots: HashSet<i32>) -> Vec<Process> {
    loop {
        let known = roots.len();
        for row in &rows {
            if roots.contains(&row.parent) {
                roots.insert(row.process.pid);
            }
        }
        if roots.len() == known {
            break;
        }
    }
    roots.remove(&own_pid());
    let members = rows.into_iter().filter(|row| roots.contains(&row.process.pid) && !row.is_dead);
    members.map(|row| row.process).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_fields() {
        let stat = b"7 (a) Z 1 (b) S 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0";
        let row = Row::parse(7, stat).unwrap();
        assert_eq!((row.parent, row.is_dead, row.process.started), (42, false, 999));
        assert_eq!(row.process.name, "a) Z 1 (b");
    }

    #[test]
    fn a_reused_number_gets_no_signal() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let real = Row::read(child.id().try_into().unwrap()).unwrap().unwrap().process;
        Process { started: real.started - 1, ..real.clone() }.signal(Signal::KILL).unwrap();
        real.signal(Signal::TERM).unwrap();
        assert_eq!(crate::Exit::from(child.wait().unwrap()), crate::Exit::Signal(libc::SIGTERM));
    }
}
