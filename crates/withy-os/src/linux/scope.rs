//! Keeping hold of every process that this one starts, and ending them all.

use std::collections::HashSet;
use std::io;

use rustix::io::Errno;
use rustix::process::WaitOptions;

use super::table::families;
use crate::process::Row;
use crate::unix::ending::{Ending, pause};
use crate::{Activity, Child, Survivors};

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
                        leader.held.notice(pid, status.as_raw());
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
            pause(leader.as_deref_mut(), &mut receive);
        }
        Ok(())
    }
}
