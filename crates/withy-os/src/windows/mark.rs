//! Recognising a process's descendants from another process.
//!
//! The mark is a job that is named after its bearer. When the bearer dies, the job's last handle
//! closes, and the kernel ends every member.

use std::os::windows::io::{AsHandle, AsRawHandle};
use std::time::Duration;
use std::{io, thread};

use serde::{Deserialize, Serialize};
use windows_sys::Win32::Foundation::ERROR_FILE_NOT_FOUND;
use windows_sys::Win32::System::Threading::{
    CreateEventW, EVENT_MODIFY_STATE, OpenEventW, SetEvent,
};

use super::call::{check, is, own, wait_for_any, wide};
use super::job::{self, Job, PAUSE};
use super::security::privately;
use super::{Connection, table};
use crate::Survivors;
use crate::process::{Process, Row};

/// As a shell reports SIGTERM.
const TERMINATED: i32 = 143;

/// Identifies one process, its bearer, and all that it starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    bearer: Process,
    /// Descendants that would not end, and so may outlast the job's name.
    known: Vec<Process>,
}

impl Mark {
    /// Marks this process.
    pub fn apply() -> io::Result<Self> {
        let bearer = Process::current()?;
        Job::enter(Some(&name(&bearer, "job")))?;
        let stop = wide(name(&bearer, "stop"));
        // SAFETY: the name ends in null, and the attributes outlive the call.
        let stop = privately(|private| unsafe { own(CreateEventW(private, 0, 0, stop.as_ptr())) })?;
        thread::Builder::new().spawn(move || {
            while wait_for_any(&[stop.as_handle()], Duration::MAX).is_ok() {
                if !super::signals::deliver() {
                    std::process::exit(TERMINATED);
                }
            }
        })?;
        Ok(Self { bearer, known: Vec::new() })
    }

    /// Also covers `survivors`.
    pub fn include(&mut self, survivors: &Survivors) {
        self.known.extend(survivors.0.iter().cloned());
    }

    pub fn bearer_lives(&self) -> bool {
        self.bearer.lives()
    }

    /// Whether the calling process carries any mark at all.
    pub fn is_any_on_caller() -> bool {
        // Terminals and build tools use jobs too.
        let bears = |row: Row| Self { bearer: row.process, known: Vec::new() }.is_on_caller();
        job::is_caller_in(None) && table::all().is_ok_and(|rows| rows.into_iter().any(bears))
    }

    /// Whether the process at the other end of `connection` carries this mark.
    pub fn is_on_peer(&self, connection: &Connection) -> bool {
        let Ok((peer, Some(job))) = connection.client().and_then(|peer| Ok((peer, self.job()?)))
        else {
            return false;
        };
        job.others().is_ok_and(|members| members.contains(&peer))
    }

    /// Whether the calling process carries this mark.
    pub fn is_on_caller(&self) -> bool {
        matches!(self.job(), Ok(Some(job)) if job.has_caller())
    }

    /// Does to the bearer what SIGTERM would, if it still lives.
    pub fn ask_bearer_to_end(&self) -> io::Result<()> {
        let stop = wide(name(&self.bearer, "stop"));
        // SAFETY: the name ends in null.
        match unsafe { own(OpenEventW(EVENT_MODIFY_STATE, 0, stop.as_ptr())) } {
            Err(error) if is(&error, &[ERROR_FILE_NOT_FOUND]) => Ok(()),
            // SAFETY: the handle is open.
            stop => check(unsafe { SetEvent(stop?.as_raw_handle()) }),
        }
    }

    /// The living processes with this mark. An error means "unknown".
    pub fn living(&self) -> io::Result<Vec<Process>> {
        let mut living = self.job()?.map_or(Ok(Vec::new()), |job| job.living())?;
        let known = self.known.iter().filter(|it| it.lives() && !living.contains(it));
        living.extend(known.cloned().collect::<Vec<_>>());
        Ok(living)
    }

    /// Ends every process with this mark.
    pub fn end_all(&self) -> Result<(), Survivors> {
        if let Ok(Some(job)) = self.job() {
            job.end_others(|| thread::sleep(PAUSE))?;
        }
        match self.living() {
            Ok(living) if living.is_empty() => Ok(()),
            living => Err(Survivors(living.unwrap_or_default())),
        }
    }

    fn job(&self) -> io::Result<Option<Job>> {
        Job::open(&name(&self.bearer, "job"))
    }
}

/// The same from the desktop as over ssh.
fn name(bearer: &Process, what: &str) -> String {
    format!(r"Global\withy-{}-{}-{what}", bearer.pid, bearer.started)
}
