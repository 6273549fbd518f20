//! Keeping track of every process that this one starts, and ending them all.

use std::io;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::table;
use crate::unix::shutdown::{Shutdown, pause};
use crate::unix::tracker::{GroupedRow, Tracker};
use crate::{Activity, Child, Process, Survivors};

const VARIABLE: &str = "WITHY_SCOPE";
const SCAN_INTERVAL: Duration = Duration::from_millis(100);

static TOKEN: OnceLock<String> = OnceLock::new();
static WATCH: Mutex<Watch> =
    Mutex::new(Watch { tracker: Tracker(Vec::new()), labels: Vec::new(), last: None });

struct Watch {
    tracker: Tracker,
    /// The variables that only this process's descendants have.
    labels: Vec<String>,
    /// The time of the last scan, and whether it found any descendant.
    last: Option<(Instant, bool)>,
}

/// All descendants of this process, as far as they can be followed.
///
/// Only the leader's group is proven gone. A process that has left the group is found if it was
/// seen as a descendant, shares a group with one, or still has a variable that this process set.
#[derive(Debug, Clone, Copy)]
pub struct Scope {
    /// The start time of this process; no descendant is older.
    started: u64,
}

impl Scope {
    pub fn enter() -> io::Result<Self> {
        let (own, token) = (Process::current()?, crate::random_name(16)?);
        add_label(Some(format!("{VARIABLE}={}", TOKEN.get_or_init(|| token))));
        let scope = Self { started: own.started };
        watch().tracker.0.push(own);
        Ok(scope)
    }

    /// Records new descendants, and returns whether there are any.
    pub fn reap(&self, leader: Option<&mut Child>) -> io::Result<bool> {
        let (mut watch, group) = (watch(), leader.and_then(|leader| leader.handle.group()));
        if let Some((_, has_any)) = watch.last.filter(|last| last.0.elapsed() < SCAN_INTERVAL) {
            return Ok(has_any);
        }
        let has_any = !watch
            .tracker
            .scan(table::all()?, self.started, |seen| Some(seen.1) == group)
            .is_empty();
        watch.last = Some((Instant::now(), has_any));
        Ok(has_any)
    }

    /// Ends every descendant. The output of `leader` is forwarded meanwhile, so that nothing blocks
    /// on a full pipe while it cleans up.
    pub fn end(
        &self,
        mut leader: Option<&mut Child>,
        mut receive: impl FnMut(Activity<'_>),
    ) -> Result<(), Survivors> {
        let mut shutdown = Shutdown::new();
        loop {
            let living =
                self.live_processes(leader.as_ref().and_then(|leader| leader.handle.group()));
            let is_quiet = living.as_ref().is_ok_and(Vec::is_empty);
            if let Some(leader) = leader.as_deref_mut()
                && (is_quiet || shutdown.is_grace_over())
            {
                // This also reaches a member that started after the scan.
                leader.handle.signal(Signal::KILL);
                if leader.exit().is_some() {
                    // If this fails, there is no proof.
                    let _ = leader.handle.reap();
                }
            }
            // A process that forks and exits during one scan can be missed; its child is in the
            // next.
            if is_quiet
                && leader.as_ref().is_none_or(|leader| leader.handle.is_all_gone())
                && self.live_processes(None).is_ok_and(|living| living.is_empty())
            {
                return Ok(());
            }
            shutdown.send_signals(living)?;
            pause(leader.as_deref_mut(), &mut receive);
        }
    }

    fn live_processes(&self, group: Option<i32>) -> io::Result<Vec<Process>> {
        let Watch { tracker, labels, .. } = &mut *watch();
        let is_ours = |(row, its_group): &GroupedRow| {
            Some(*its_group) == group
                || row.process.started >= self.started
                    && labels.iter().any(|label| row.process.has_label(label))
        };
        Ok(tracker.scan(table::all()?, self.started, is_ours))
    }
}

pub(super) fn add_label(label: Option<String>) {
    watch().labels.extend(label);
}

pub(super) fn pass_on(command: &mut Command) {
    match TOKEN.get() {
        Some(token) => command.env(VARIABLE, token),
        None => command.env_remove(VARIABLE),
    };
}

fn watch() -> MutexGuard<'static, Watch> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}
