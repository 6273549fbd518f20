//! Ending processes: by asking first.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::{Activity, Child, Mark, Process, Survivors};

/// How long processes get to end by themselves after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long SIGKILL may take before shutdown counts as unproven.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// Asks processes to end, and then insists.
pub(crate) struct Ending {
    start: Instant,
    asked: HashSet<i32>,
}

impl Ending {
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), asked: HashSet::new() }
    }

    /// Whether the time for asking is over.
    pub(crate) fn insists(&self) -> bool {
        self.start.elapsed() > GRACE
    }

    /// Sends each of `living` the signal that is due. Gives up once patience has run out.
    pub(crate) fn press(&mut self, living: io::Result<Vec<Process>>) -> Result<(), Survivors> {
        let living = living.unwrap_or_default();
        if self.start.elapsed() > GRACE + PATIENCE {
            return Err(Survivors(living));
        }
        // A process that refuses the signal is still there at the end, and is reported then.
        for process in living {
            if self.insists() {
                let _ = process.signal(Signal::KILL);
            } else if self.asked.insert(process.pid()) {
                let _ = process.signal(Signal::TERM).and_then(|()| process.signal(Signal::CONT));
            }
        }
        Ok(())
    }
}

/// Waits between two looks at the processes, and passes the output of `leader` on meanwhile.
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
    pub fn end_all(&self) -> Result<(), Survivors> {
        let mut ending = Ending::new();
        loop {
            match self.living() {
                Ok(living) if living.is_empty() => return Ok(()),
                Ok(living) => ending.press(Ok(living))?,
                Err(_) => return Err(Survivors(Vec::new())),
            }
            std::thread::sleep(PAUSE);
        }
    }
}
