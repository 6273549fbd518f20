//! The Linux implementation.
//!
//! A signal goes only to a process that is held by a pidfd, or to the group of an unreaped child.

mod bubblewrap;
mod copy;
mod dir;
mod handle;
mod in_use;
mod mark;
mod namespaces;
pub(crate) mod scheduling;
mod scope;
mod spawn;
mod stat;
mod subvolume;
mod table;

use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::Mode;
use rustix::net::{RecvFlags, SendFlags};

use crate::Connection;
use crate::unix::wait_for_any;
pub use copy::Copier;
pub use dir::begin_sync;
pub(crate) use handle::ChildHandle;
pub use in_use::processes_using;
pub use mark::Mark;
pub use namespaces::{fence_advice, nesting_advice, probe_nesting};
pub use scope::Scope;
pub(crate) use spawn::spawn;

pub(crate) const OWN_DESCRIPTORS: &str = "/proc/self/fd";
pub(crate) const SENDING: SendFlags = SendFlags::NOSIGNAL;
pub(crate) const RECEIVING: RecvFlags = RecvFlags::CMSG_CLOEXEC;

/// A child inherits the mark by itself.
pub(crate) fn pass_marks_on(_: &mut Command) {}

/// Sets the file creation mask of this whole process.
pub fn set_umask(mask: u32) {
    rustix::process::umask(Mode::from_raw_mode(mask));
}

/// This process's file creation mask.
pub fn umask() -> io::Result<u32> {
    // The system call can only read it by changing it, which would affect other threads.
    let status = fs::read_to_string("/proc/self/status")?;
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    u32::from_str_radix(mask.unwrap_or_default().trim(), 8).map_err(io::Error::other)
}

/// Whether the other end of `connection` has closed it.
pub fn has_hung_up(connection: &Connection) -> bool {
    let mut watched = [PollFd::new(connection, PollFlags::RDHUP)];
    wait_for_any(&mut watched, Duration::ZERO).is_ok() && !watched[0].revents().is_empty()
}
