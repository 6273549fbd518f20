//! Recognising a process's descendants from another process.
//!
//! The mark is a job object that is named after its owner. When the owner dies, the job's last
//! handle closes, and the kernel ends every member.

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
use super::security::with_private_attributes;
use super::{Connection, table};
use crate::Survivors;
use crate::process::{Process, Row};

/// As a shell reports SIGTERM.
const TERMINATED: i32 = 143;

/// Identifies one process, its owner, and all of that process's descendants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(rename = "bearer")]
    owner: Process,
    /// Descendants that would not end, and so may outlast the job's name.
    known: Vec<Process>,
}

impl Mark {
    /// Marks this process.
    pub fn apply() -> io::Result<Self> {
        let owner = Process::current()?;
        Job::enter(Some(&name(&owner, "job")))?;
        let stop = wide(name(&owner, "stop"));
        // SAFETY: the name is null-terminated, and the attributes outlive the call.
        let stop = with_private_attributes(|private| unsafe {
            own(CreateEventW(private, 0, 0, stop.as_ptr()))
        })?;
        thread::Builder::new().spawn(move || {
            while wait_for_any(&[stop.as_handle()], Duration::MAX).is_ok() {
                if !super::signals::deliver() {
                    std::process::exit(TERMINATED);
                }
            }
        })?;
        Ok(Self { owner, known: Vec::new() })
    }

    /// Adds `survivors` to the mark.
    pub fn include(&mut self, survivors: &Survivors) {
        self.known.extend(survivors.0.iter().cloned());
    }

    pub fn owner_is_alive(&self) -> bool {
        self.owner.is_alive()
    }

    /// Whether the calling process carries any mark at all.
    pub fn is_any_on_caller() -> bool {
        // Terminals and build tools use jobs too.
        let bears = |row: Row| Self { owner: row.process, known: Vec::new() }.is_on_caller();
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

    /// Sends the owner the equivalent of SIGTERM, if it is still alive.
    pub fn terminate_owner(&self) -> io::Result<()> {
        let stop = wide(name(&self.owner, "stop"));
        // SAFETY: the name is null-terminated.
        match unsafe { own(OpenEventW(EVENT_MODIFY_STATE, 0, stop.as_ptr())) } {
            Err(error) if is(&error, &[ERROR_FILE_NOT_FOUND]) => Ok(()),
            // SAFETY: the handle is open.
            stop => check(unsafe { SetEvent(stop?.as_raw_handle()) }),
        }
    }

    /// The live processes with this mark. An error means "unknown".
    pub fn live_processes(&self) -> io::Result<Vec<Process>> {
        let mut living = self.job()?.map_or(Ok(Vec::new()), |job| job.live_processes())?;
        let known = self.known.iter().filter(|it| it.is_alive() && !living.contains(it));
        living.extend(known.cloned().collect::<Vec<_>>());
        Ok(living)
    }

    /// Ends every process with this mark.
    pub fn end_all(&self) -> Result<(), Survivors> {
        if let Ok(Some(job)) = self.job() {
            job.end_others(|| thread::sleep(PAUSE))?;
        }
        match self.live_processes() {
            Ok(living) if living.is_empty() => Ok(()),
            living => Err(Survivors(living.unwrap_or_default())),
        }
    }

    fn job(&self) -> io::Result<Option<Job>> {
        Job::open(&name(&self.owner, "job"))
    }
}

/// The name of a kernel object of `owner`. It is global, so it is the same on the desktop and over
/// ssh.
fn name(owner: &Process, what: &str) -> String {
    format!(r"Global\withy-{}-{}-{what}", owner.pid, owner.started)
}
