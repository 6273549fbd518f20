//! Holding a child by leaving it unreaped, and hearing of its end through a kqueue.

use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, OwnedFd};
use std::{io, ptr};

use rustix::process::Pid;

use crate::unix::leader::Leader;

#[derive(Debug)]
pub(crate) struct Held {
    leader: Leader,
    queue: OwnedFd,
}

impl Held {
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
            // It has ended already, and a timer of no length is due at once.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => add(libc::EVFILT_TIMER, 0)?,
            other => other?,
        }
        Ok(Self { leader: Leader::new(pid, leads_group), queue })
    }

    /// Is readable once the child has ended, and stays so: nothing takes its event.
    pub(crate) fn handle(&self) -> &OwnedFd {
        &self.queue
    }
}

impl Deref for Held {
    type Target = Leader;

    fn deref(&self) -> &Leader {
        &self.leader
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Leader {
        &mut self.leader
    }
}
