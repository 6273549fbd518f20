//! Tracking every process that this one starts, and ending them all.

use std::collections::HashSet;
use std::io;

use rustix::io::Errno;
use rustix::process::WaitOptions;

use super::table::with_descendants;
use crate::process::Row;
use crate::unix::shutdown::{Shutdown, pause};
use crate::{Activity, Child, LogFailure, Survivors};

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

    /// Reaps the children that have ended, and returns whether any remain.
    pub fn reap(&self, mut leader: Option<&mut Child>) -> io::Result<bool> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(leader) = &mut leader {
                        leader.handle.record_status(pid, status.as_raw());
                    }
                }
                Ok(None) => return Ok(true),
                Err(Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Ends every descendant and proves it. The output of `leader` is forwarded meanwhile, so that
    /// nothing blocks on a full pipe while it cleans up.
    #[tracing::instrument(name = "end_descendants", level = "debug", skip_all)]
    pub fn end(
        &self,
        mut leader: Option<&mut Child>,
        mut receive: impl FnMut(Activity<'_>),
    ) -> Result<(), Survivors> {
        let own = rustix::process::getpid().as_raw_pid();
        let mut shutdown = Shutdown::new();
        // After an error there is no proof, which the caller treats like any survivor.
        while self.reap(leader.as_deref_mut()).or_debug("cannot reap children").unwrap_or(true) {
            shutdown.send_signals(
                Row::all().map(|rows| with_descendants(rows, HashSet::from([own]))),
            )?;
            pause(leader.as_deref_mut(), &mut receive);
        }
        Ok(())
    }
}
