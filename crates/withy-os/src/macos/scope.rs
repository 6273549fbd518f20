//! Keeping track of every process that this one starts, and ending them all.

use std::io;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::table;
use crate::unix::ending::{Ending, pause};
use crate::unix::tracker::{Sighting, Tracker};
use crate::{Activity, Child, Process, Survivors};

const VARIABLE: &str = "WITHY_SCOPE";
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

static TOKEN: OnceLock<String> = OnceLock::new();
static WATCH: Mutex<Watch> =
    Mutex::new(Watch { tracker: Tracker(Vec::new()), labels: Vec::new(), last: None });

struct Watch {
    tracker: Tracker,
    /// The variables that only this process's descendants have.
    labels: Vec<String>,
    /// When it last looked, and whether it saw any.
    last: Option<(Instant, bool)>,
}

/// All descendants of this process, as far as they can be followed.
///
/// Only the leader's group is proven gone. One that has left it is found if it has been seen as a
/// descendant, shares a group with such a one, or still shows a variable that this process has set.
#[derive(Debug, Clone, Copy)]
pub struct Scope {
    /// No descendant is older.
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

    /// Takes note of new descendants, and says whether there are any.
    pub fn reap(&self, leader: Option<&mut Child>) -> io::Result<bool> {
        let (mut watch, group) = (watch(), leader.and_then(|leader| leader.held.group()));
        if let Some((_, has_any)) = watch.last.filter(|last| last.0.elapsed() < BETWEEN_LOOKS) {
            return Ok(has_any);
        }
        let has_any = !watch
            .tracker
            .look(table::all()?, self.started, |seen| Some(seen.1) == group)
            .is_empty();
        watch.last = Some((Instant::now(), has_any));
        Ok(has_any)
    }

    /// Ends every descendant. The output of `leader` is passed on meanwhile, so that nothing hangs
    /// on a full pipe while it tidies up.
    pub fn end(
        &self,
        mut leader: Option<&mut Child>,
        mut receive: impl FnMut(Activity<'_>),
    ) -> Result<(), Survivors> {
        let mut ending = Ending::new();
        loop {
            let living = self.living(leader.as_ref().and_then(|leader| leader.held.group()));
            let is_quiet = living.as_ref().is_ok_and(Vec::is_empty);
            if let Some(leader) = leader.as_deref_mut().filter(|_| is_quiet || ending.insists()) {
                // This also reaches a member that was born after the look.
                leader.held.signal(Signal::KILL);
                if leader.exit().is_some() {
                    // If it fails, the proof stays out.
                    let _ = leader.held.reap();
                }
            }
            // A process that forks and exits during one look can be missed; its child is in the next.
            if is_quiet
                && leader.as_ref().is_none_or(|leader| leader.held.is_all_gone())
                && self.living(None).is_ok_and(|living| living.is_empty())
            {
                return Ok(());
            }
            ending.press(living)?;
            pause(leader.as_deref_mut(), &mut receive);
        }
    }

    fn living(&self, group: Option<i32>) -> io::Result<Vec<Process>> {
        let Watch { tracker, labels, .. } = &mut *watch();
        let is_ours = |(row, its_group): &Sighting| {
            Some(*its_group) == group
                || row.process.started >= self.started
                    && labels.iter().any(|label| row.process.has_label(label))
        };
        Ok(tracker.look(table::all()?, self.started, is_ours))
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
