//! Finding the processes that work in a directory.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use withy_os::Process;

use crate::base::{Code, Error, IoContext, Result, crash};

/// How long to wait for short-lived processes, such as the git of `withy ls` or of a shell prompt.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Returns the processes that use `dir`, except `exempt`, after giving them a moment to exit.
pub(super) fn wait_for_processes_to_exit(dir: &Path, exempt: &[Process]) -> Result<Vec<Process>> {
    let start = Instant::now();
    loop {
        let is_last_try = start.elapsed() > EXIT_TIMEOUT;
        let occupants = withy_os::processes_using(dir, exempt).cannot("read the process table")?;
        if occupants.is_empty() || is_last_try {
            return Ok(occupants);
        }
        crash::point("remove.occupied");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Fails if any process but `exempt` uses `dir` for longer than a moment.
pub(crate) fn require_unoccupied(dir: &Path, exempt: &[Process]) -> Result<()> {
    let occupants = wait_for_processes_to_exit(dir, exempt)?;
    if occupants.is_empty() {
        return Ok(());
    }
    Err(Error::failed(Code::InUse, "processes are working in it").listing(occupants))
}
