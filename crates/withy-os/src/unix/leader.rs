//! Ending a process group where there is no pidfd and no subreaper.
//!
//! The leader stays unreaped until its group has been killed, because after that the group's id may
//! be reused. This is plain POSIX, so it is tested on Linux too.

use std::io;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus};

use crate::Exit;

/// A child, with the group that it may lead.
#[derive(Debug)]
pub(crate) struct Leader {
    pid: Pid,
    leads_group: bool,
    exit: Option<Exit>,
    is_reaped: bool,
}

impl Leader {
    pub(crate) fn new(pid: Pid, leads_group: bool) -> Self {
        Self { pid, leads_group, exit: None, is_reaped: false }
    }

    pub(crate) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub(crate) fn is_reaped(&self) -> bool {
        self.is_reaped
    }

    /// The id of its group, as long as that cannot have been reused.
    pub(crate) fn group(&self) -> Option<i32> {
        (self.leads_group && !self.is_reaped).then(|| self.pid.as_raw_pid())
    }

    /// Signals the child or its group. Does nothing once it is reaped.
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = match (self.is_reaped, self.leads_group) {
            (true, _) => Ok(()),
            (false, true) => rustix::process::kill_process_group(self.pid, signal),
            (false, false) => rustix::process::kill_process(self.pid, signal),
        };
    }

    /// Records the child's exit, if it has exited, and leaves it unreaped.
    pub(crate) fn poll_exit(&mut self) -> io::Result<()> {
        self.wait(WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).map(drop)
    }

    pub(crate) fn reap(&mut self) -> io::Result<()> {
        while !self.is_reaped {
            self.is_reaped = self.wait(WaitIdOptions::empty())?;
        }
        Ok(())
    }

    /// Whether it is proven that nothing of its group is left.
    pub(crate) fn is_all_gone(&self) -> bool {
        // `EPERM` is no proof: macOS says that of zombies, but also of another user's process.
        let is_empty = || rustix::process::test_kill_process_group(self.pid) == Err(Errno::SRCH);
        self.is_reaped && (!self.leads_group || is_empty())
    }

    /// Returns whether it has exited.
    fn wait(&mut self, options: WaitIdOptions) -> io::Result<bool> {
        // Rustix zeroes the buffer, which macOS leaves as it is when it has nothing to report.
        let wait =
            || rustix::process::waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED | options);
        let exit = retry_on_intr(wait)?.and_then(exit_of);
        self.exit = self.exit.or(exit);
        Ok(exit.is_some())
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if self.exit.is_some() {
            let _ = self.reap();
        }
    }
}

/// None for a stop or a continuation, which macOS reports even if it is asked only for exits.
fn exit_of(status: WaitIdStatus) -> Option<Exit> {
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::process::CommandExt;
    use std::process::{ChildStdout, Command, Stdio};
    use std::time::Duration;

    use super::*;
    use crate::{Cancel, Interrupted};

    /// Returns once `script` has written a line.
    #[expect(clippy::zombie_processes, reason = "the leader reaps it")]
    fn start(script: &str) -> (Leader, BufReader<ChildStdout>) {
        let mut command = Command::new("sh");
        command.args(["-c", script]).process_group(0).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        (Leader::new(Pid::from_child(&child), true), output)
    }

    fn until(mut holds: impl FnMut() -> bool) {
        let timeout = Cancel::default().within(Duration::from_secs(60));
        timeout.poll(|| Ok::<_, Interrupted>(holds().then_some(()))).unwrap();
    }

    #[test]
    fn an_ended_leader_keeps_its_group_within_reach() {
        let (mut leader, mut output) = start("sleep 600 & echo; exit 3");
        until(|| leader.poll_exit().is_ok() && leader.exit().is_some());
        assert_eq!((leader.exit(), leader.is_all_gone()), (Some(Exit::Code(3)), false));
        assert!(leader.group().is_some() && !leader.is_reaped());
        leader.signal(Signal::KILL);
        // The pipe closes when `sleep` has died.
        output.read_to_end(&mut Vec::new()).unwrap();
        leader.reap().unwrap();
        assert_eq!((leader.exit(), leader.group()), (Some(Exit::Code(3)), None));
    }

    #[test]
    fn a_reaped_leader_sends_no_signal_and_a_living_member_is_no_proof() {
        let (mut leader, _output) = start("echo; exec sleep 600");
        let mut command = Command::new("sleep");
        let mut member = command.arg("600").process_group(leader.group().unwrap()).spawn().unwrap();
        rustix::process::kill_process(leader.pid, Signal::KILL).unwrap();
        leader.reap().unwrap();
        assert!(!leader.is_all_gone());

        leader.signal(Signal::KILL);
        rustix::process::kill_process(Pid::from_child(&member), Signal::TERM).unwrap();
        assert_eq!(Exit::from(member.wait().unwrap()), Exit::Signal(libc::SIGTERM));
        assert!(leader.is_all_gone());
    }

    #[test]
    fn a_stop_is_not_an_exit() {
        let (mut leader, _output) = start("echo; exec sleep 600");
        leader.signal(Signal::STOP);
        // As macOS does unasked.
        assert!(!leader.wait(WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT).unwrap());
        assert_eq!(leader.exit(), None);
        leader.signal(Signal::KILL);
        leader.reap().unwrap();
        assert_eq!(leader.exit(), Some(Exit::Signal(libc::SIGKILL)));
    }
}
