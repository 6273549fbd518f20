//! A handle to a child process: it stays unreaped, and a kqueue reports its exit.

use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, OwnedFd};
use std::{io, ptr};

use rustix::process::Pid;

use crate::unix::leader::Leader;

#[derive(Debug)]
pub(crate) struct ChildHandle {
    leader: Leader,
    queue: OwnedFd,
}

impl ChildHandle {
    pub(crate) fn new(pid: Pid, leads_group: bool) -> io::Result<Self> {
        let queue = rustix::event::kqueue::kqueue()?;
        rustix::io::fcntl_setfd(&queue, rustix::io::FdFlags::CLOEXEC)?;
        let add = |filter, fflags| {
            let (ident, flags) = (pid.as_raw_pid() as usize, libc::EV_ADD);
            let change =
                libc::kevent { ident, filter, flags, fflags, data: 0, udata: ptr::null_mut() };
            // SAFETY: this passes one change, and asks for no event.
            let code = unsafe {
                libc::kevent(
                    queue.as_raw_fd(),
                    &raw const change,
                    1,
                    ptr::null_mut(),
                    0,
                    ptr::null(),
                )
            };
            if code < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        match add(libc::EVFILT_PROC, libc::NOTE_EXIT) {
            // It has exited already, and a zero-length timer fires at once.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => add(libc::EVFILT_TIMER, 0)?,
            other => other?,
        }
        Ok(Self { leader: Leader::new(pid, leads_group), queue })
    }

    /// A descriptor that becomes readable once the child has exited, and stays so: nothing reads
    /// its event.
    pub(crate) fn exit_fd(&self) -> &OwnedFd {
        &self.queue
    }
}

impl Deref for ChildHandle {
    type Target = Leader;

    fn deref(&self) -> &Leader {
        &self.leader
    }
}

impl DerefMut for ChildHandle {
    fn deref_mut(&mut self) -> &mut Leader {
        &mut self.leader
    }
}
