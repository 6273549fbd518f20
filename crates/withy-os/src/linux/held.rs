//! Holding a child by a pidfd.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

use crate::Exit;

/// A child that is reaped as soon as it is seen to have ended.
#[derive(Debug)]
pub(crate) struct Held {
    pid: Pid,
    handle: OwnedFd,
    leads_group: bool,
    exit: Option<Exit>,
}

impl Held {
    pub(crate) fn new(pid: Pid, leads_group: bool) -> io::Result<Self> {
        let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;
        Ok(Self { pid, handle, leads_group, exit: None })
    }

    /// Is readable once the child has ended.
    pub(crate) fn handle(&self) -> &OwnedFd {
        &self.handle
    }

    pub(crate) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub(crate) fn is_reaped(&self) -> bool {
        self.exit.is_some()
    }

    /// Only for an unreaped child, whose number and group are therefore still its own.
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = match self.leads_group {
            true => rustix::process::kill_process_group(self.pid, signal),
            false => rustix::process::pidfd_send_signal(&self.handle, signal),
        };
    }

    /// Takes note of its end, if that has come.
    pub(crate) fn look(&mut self) -> io::Result<()> {
        self.wait(WaitOptions::NOHANG)
    }

    pub(crate) fn reap(&mut self) -> io::Result<()> {
        self.wait(WaitOptions::empty())
    }

    /// Takes note of a status that was reaped elsewhere, if it is this child's.
    pub(super) fn notice(&mut self, pid: Pid, status: i32) {
        if pid == self.pid && self.exit.is_none() {
            self.exit = Some(ExitStatus::from_raw(status).into());
        }
    }

    fn wait(&mut self, options: WaitOptions) -> io::Result<()> {
        let wait = || rustix::process::waitpid(Some(self.pid), options);
        if let Some((pid, status)) = rustix::io::retry_on_intr(wait)? {
            self.notice(pid, status.as_raw());
        }
        Ok(())
    }
}
