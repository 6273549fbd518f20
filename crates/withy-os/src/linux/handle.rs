//! A handle to a child process, based on a pidfd.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

use crate::Exit;

/// A child that is reaped as soon as it is seen to have ended.
#[derive(Debug)]
pub(crate) struct ChildHandle {
    pid: Pid,
    handle: OwnedFd,
    leads_group: bool,
    exit: Option<Exit>,
}

impl ChildHandle {
    pub(crate) fn new(pid: Pid, leads_group: bool) -> io::Result<Self> {
        let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;
        Ok(Self { pid, handle, leads_group, exit: None })
    }

    /// A descriptor that becomes readable once the child has exited.
    pub(crate) fn exit_fd(&self) -> &OwnedFd {
        &self.handle
    }

    pub(crate) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub(crate) fn is_reaped(&self) -> bool {
        self.exit.is_some()
    }

    /// Signals the child or its group. It must be unreaped, so that its pid cannot have been
    /// reused.
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = if self.leads_group {
            rustix::process::kill_process_group(self.pid, signal)
        } else {
            rustix::process::pidfd_send_signal(&self.handle, signal)
        };
    }

    /// Records the child's exit, if it has exited.
    pub(crate) fn poll_exit(&mut self) -> io::Result<()> {
        self.wait(WaitOptions::NOHANG)
    }

    pub(crate) fn reap(&mut self) -> io::Result<()> {
        self.wait(WaitOptions::empty())
    }

    /// Records a status that was reaped elsewhere, if it is this child's.
    pub(super) fn record_status(&mut self, pid: Pid, status: i32) {
        if pid == self.pid && self.exit.is_none() {
            self.exit = Some(ExitStatus::from_raw(status).into());
        }
    }

    fn wait(&mut self, options: WaitOptions) -> io::Result<()> {
        let wait = || rustix::process::waitpid(Some(self.pid), options);
        if let Some((pid, status)) = rustix::io::retry_on_intr(wait)? {
            self.record_status(pid, status.as_raw());
        }
        Ok(())
    }
}
