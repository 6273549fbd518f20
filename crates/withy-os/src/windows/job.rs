//! Job objects: sets of processes that the kernel adds every descendant to.

use std::os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use windows_sys::Win32::Foundation::{ERROR_FILE_NOT_FOUND, ERROR_MORE_DATA};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, OpenJobObjectW,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, PROCESS_TERMINATE, TerminateProcess,
};

use super::call::{check, is, own, wide};
use super::security::with_private_attributes;
use super::{Child, table};
use crate::process::{Process, Row, own_pid};
use crate::{Activity, Survivors};

const JOB_OBJECT_QUERY: u32 = 4;
/// As a shell reports SIGKILL.
const KILLED: u32 = 137;
/// How long ending may take before shutdown counts as unproven.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Job(OwnedHandle);

/// All descendants of this process.
///
/// They are in a job that none can leave, so its list proves that they are all gone. They also end
/// with this process.
#[derive(Debug, Clone, Copy)]
pub struct Scope(&'static Job);

impl Scope {
    pub fn enter() -> io::Result<Self> {
        Job::enter(None).map(Self)
    }

    /// Returns whether any descendant remains. Nothing needs reaping here.
    pub fn reap(&self, _leader: Option<&mut Child>) -> io::Result<bool> {
        Ok(!self.0.others()?.is_empty())
    }

    /// Ends every descendant at once, and proves it. The output of `leader` is passed on meanwhile.
    pub fn end(
        &self,
        mut leader: Option<&mut Child>,
        mut receive: impl FnMut(Activity<'_>),
    ) -> Result<(), Survivors> {
        self.0.end_others(|| match leader.as_deref_mut().map(|leader| leader.next(PAUSE)) {
            Some(Ok(activity)) => receive(activity),
            _ => thread::sleep(PAUSE),
        })?;
        // It leaves the list a moment before its end can be seen.
        leader.map_or(Ok(()), |leader| leader.end(KILL_TIMEOUT)).map_err(|_| Survivors(Vec::new()))
    }
}

impl Job {
    /// Puts this process into a new job, whose members end when this process does.
    pub(super) fn enter(name: Option<&str>) -> io::Result<&'static Self> {
        let job = Self::create(name, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        job.add(table::own_handle())?;
        // Closing it would end this process too.
        Ok(Box::leak(Box::new(job)))
    }

    /// A job whose members outlive this process. One that detaches leaves it, but no [`Scope`].
    pub(super) fn for_child() -> io::Result<Self> {
        Self::create(None, JOB_OBJECT_LIMIT_BREAKAWAY_OK)
    }

    pub(super) fn open(name: &str) -> io::Result<Option<Self>> {
        let name = wide(name);
        // SAFETY: the name is null-terminated.
        match unsafe { own(OpenJobObjectW(JOB_OBJECT_QUERY, 0, name.as_ptr())) } {
            Err(error) if is(&error, &[ERROR_FILE_NOT_FOUND]) => Ok(None),
            other => Ok(Some(Self(other?))),
        }
    }

    pub(super) fn add(&self, process: BorrowedHandle<'_>) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process.as_raw_handle()) })
    }

    pub(super) fn has_caller(&self) -> bool {
        is_caller_in(Some(self))
    }

    pub(super) fn end(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED) })
    }

    /// The job's members, apart from this process.
    pub(super) fn live_processes(&self) -> io::Result<Vec<Process>> {
        let describe = |pid| match Row::read(pid) {
            Ok(Some(row)) => row.process,
            _ => Process { pid, started: 0, name: "unknown".into() },
        };
        Ok(self.others()?.into_iter().map(describe).collect())
    }

    /// Ends its members apart from this process, with a `pause` between the rounds.
    pub(super) fn end_others(&self, mut pause: impl FnMut()) -> Result<(), Survivors> {
        let start = Instant::now();
        loop {
            let others = self.others().map_err(|_| Survivors(Vec::new()))?;
            if others.is_empty() {
                return Ok(());
            }
            if start.elapsed() > KILL_TIMEOUT {
                return Err(Survivors(self.live_processes().unwrap_or_default()));
            }
            let hold = |pid| Some((pid, table::open(pid, PROCESS_TERMINATE).ok()?));
            let held: Vec<_> = others.into_iter().filter_map(hold).collect();
            // Listed again after the handles are open, so that no pid can have been reused.
            let members = self.others().unwrap_or_default();
            for (_, process) in held.iter().filter(|(pid, _)| members.contains(pid)) {
                // SAFETY: the handle is open. One that refuses is reported in the end.
                unsafe { TerminateProcess(process.as_raw_handle(), KILLED) };
            }
            pause();
        }
    }

    /// The pids of the job's members apart from this process, up to the first 2,048.
    pub(super) fn others(&self) -> io::Result<Vec<i32>> {
        /// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room.
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            pids: [usize; 2048],
        }
        let (mut list, size) =
            (List { assigned: 0, listed: 0, pids: [0; _] }, size_of::<List>() as u32);
        let (job, class) = (self.0.as_raw_handle(), JobObjectBasicProcessIdList);
        // SAFETY: it writes at most `size` bytes.
        match check(unsafe {
            QueryInformationJobObject(job, class, (&raw mut list).cast(), size, ptr::null_mut())
        }) {
            Err(error) if !is(&error, &[ERROR_MORE_DATA]) => return Err(error),
            _ => {}
        }
        let pids = list.pids.iter().take(list.listed as usize).map(|&pid| pid as i32);
        Ok(pids.filter(|&pid| pid != own_pid()).collect())
    }

    fn create(name: Option<&str>, limits: u32) -> io::Result<Self> {
        let name = name.map(wide);
        let name = name.as_ref().map_or(ptr::null(), Vec::as_ptr);
        // SAFETY: the name is null or is null-terminated, and the attributes outlive the call.
        let job =
            with_private_attributes(|private| unsafe { own(CreateJobObjectW(private, name)) })?;
        let mut settings = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        settings.BasicLimitInformation.LimitFlags = limits;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&settings) as u32);
        // SAFETY: it reads exactly this structure.
        check(unsafe {
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const settings).cast(), size)
        })?;
        Ok(Self(job))
    }
}

/// Whether this process is in `job`, or with none, in any.
pub(super) fn is_caller_in(job: Option<&Job>) -> bool {
    let (job, mut answer) = (job.map_or(ptr::null_mut(), |job| job.0.as_raw_handle()), 0);
    // SAFETY: the handles are open or null.
    unsafe { IsProcessInJob(GetCurrentProcess(), job, &raw mut answer) != 0 && answer != 0 }
}
