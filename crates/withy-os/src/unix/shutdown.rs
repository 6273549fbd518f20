//! Ending processes: SIGTERM first, then SIGKILL.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::{Activity, Child, LogFailure, Mark, Process, Survivors};

/// How long processes get to end by themselves after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long SIGKILL may take before shutdown counts as unproven.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// The state of one shutdown: when it began, and which processes have had SIGTERM.
pub(crate) struct Shutdown {
    start: Instant,
    asked: HashSet<i32>,
}

impl Shutdown {
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), asked: HashSet::new() }
    }

    /// Whether the grace period is over.
    pub(crate) fn is_grace_over(&self) -> bool {
        self.start.elapsed() > GRACE
    }

    /// Sends each of `living` the signal that is due. Fails once the kill timeout has passed.
    pub(crate) fn send_signals(
        &mut self,
        living: io::Result<Vec<Process>>,
    ) -> Result<(), Survivors> {
        let living = living.or_debug("cannot list the processes to end").unwrap_or_default();
        if self.start.elapsed() > GRACE + KILL_TIMEOUT {
            return Err(Survivors(living));
        }
        // A process that refuses the signal is still there at the end, and is reported then.
        for process in living {
            if self.is_grace_over() {
                process.signal(Signal::KILL).or_debug(format_args!("cannot kill {process}"));
            } else if self.asked.insert(process.pid()) {
                tracing::debug!("terminating {process}");
                let sent = process.signal(Signal::TERM).and_then(|()| process.signal(Signal::CONT));
                sent.or_debug(format_args!("cannot terminate {process}"));
            }
        }
        Ok(())
    }
}

/// Waits between two scans of the processes, and forwards the output of `leader` meanwhile.
pub(crate) fn pause(mut leader: Option<&mut Child>, receive: &mut impl FnMut(Activity<'_>)) {
    let until = Instant::now() + PAUSE;
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        match leader.as_deref_mut().map(|leader| leader.next(left)) {
            Some(Ok(activity)) => receive(activity),
            _ => std::thread::sleep(left),
        }
    }
}

impl Mark {
    /// Ends every process with this mark.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn end_all(&self) -> Result<(), Survivors> {
        let mut shutdown = Shutdown::new();
        loop {
            match self.live_processes() {
                Ok(living) if living.is_empty() => return Ok(()),
                Ok(living) => shutdown.send_signals(Ok(living))?,
                Err(error) => {
                    tracing::debug!("cannot list the processes to end: {error}");
                    return Err(Survivors(Vec::new()));
                }
            }
            std::thread::sleep(PAUSE);
        }
    }
}
