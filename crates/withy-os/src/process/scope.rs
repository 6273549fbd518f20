//! Keeping hold of every process that this one starts, and ending them all.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions};

use super::table::{Process, Row, families};
use super::{Activity, Child};

/// How long processes get to end by themselves after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long SIGKILL may take before shutdown counts as unproven.
const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const PAUSE: Duration = Duration::from_millis(10);

/// Processes that could not be ended. The list is empty if they could not even be seen.
#[derive(Debug)]
pub struct Survivors(pub Vec<Process>);

/// All descendants of this process.
///
/// This process is their subreaper: whatever they do, orphans become its children. So the kernel's
/// "no children left" proves that they are all gone. It reaps every child, so nothing else in the
/// process may wait for one at the same time.
#[derive(Debug, Clone, Copy)]
pub struct Scope(());

impl Scope {
    pub fn enter() -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self(()))
    }

    /// Reaps the children that have ended, and says whether any remain.
    pub fn reap(&self, mut leader: Option<&mut Child>) -> io::Result<bool> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(leader) = &mut leader {
                        leader.notice(pid, status.as_raw());
                    }
                }
                Ok(None) => return Ok(true),
                Err(Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Ends every descendant and proves it. The output of `leader` is passed on meanwhile, so that
    /// nothing hangs on a full pipe while it tidies up.
    pub fn end(
        &self,
        mut leader: Option<&mut Child>,
        mut receive: impl FnMut(Activity<'_>),
    ) -> Result<(), Survivors> {
        let own = rustix::process::getpid().as_raw_pid();
        let mut ending = Ending::new();
        // An error here leaves the proof out, which the caller treats like any survivor.
        while self.reap(leader.as_deref_mut()).unwrap_or(true) {
            ending.press(Row::all().map(|rows| families(rows, HashSet::from([own]))))?;
            let until = Instant::now() + PAUSE;
            while let Some(left) = until.checked_duration_since(Instant::now()) {
                match leader.as_deref_mut().map(|leader| leader.next(left)) {
                    Some(Ok(activity)) => receive(activity),
                    _ => std::thread::sleep(left),
                }
            }
        }
        Ok(())
    }
}

/// Asks processes to end, and then insists.
pub(super) struct Ending {
    start: Instant,
    asked: HashSet<i32>,
}

impl Ending {
    pub(super) fn new() -> Self {
        Self { start: Instant::now(), asked: HashSet::new() }
    }

    /// Sends each of `living` the signal that is due. Gives up once patience has run out.
    pub(super) fn press(&mut self, living: io::Result<Vec<Process>>) -> Result<(), Survivors> {
        let living = living.unwrap_or_default();
        let elapsed = self.start.elapsed();
        if elapsed > GRACE + PATIENCE {
            return Err(Survivors(living));
        }
        // A process that refuses the signal is still there at the end, and is reported then.
        for process in living {
            if elapsed > GRACE {
                let _ = process.signal(Signal::KILL);
            } else if self.asked.insert(process.pid()) {
                let _ = process.signal(Signal::TERM).and_then(|()| process.signal(Signal::CONT));
            }
        }
        Ok(())
    }
}
