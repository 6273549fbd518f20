//! The processes that this user can see.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::{io, ptr};

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_PARAMETER, FILETIME, STILL_ACTIVE,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcesses;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    QueryFullProcessImageNameW,
};

use super::call::{MAX_PATH_UNITS, check, check_status, is, own};
use crate::process::{Process, Row};

/// `PROCESS_BASIC_INFORMATION`
#[repr(C)]
#[derive(Default)]
struct Basics {
    exit_status: i32,
    _block_affinity_priority_and_pid: [usize; 4],
    parent: usize,
}

impl Process {
    pub(super) fn is_alive(&self) -> bool {
        matches!(Row::read(self.pid), Ok(Some(row)) if row.process.is(self) && !row.is_dead)
    }
}

impl Row {
    pub(crate) fn read(pid: i32) -> io::Result<Option<Self>> {
        let process = match open(pid, 0) {
            Err(error) if is(&error, &[ERROR_INVALID_PARAMETER, ERROR_ACCESS_DENIED]) => {
                return Ok(None);
            }
            other => other?,
        };
        let (mut basics, mut times) = (Basics::default(), [FILETIME::default(); 4]);
        let (handle, [start, end, kernel, user]) = (process.as_raw_handle(), &mut times);
        // SAFETY: each pointer is to a local of the right size.
        unsafe {
            let (place, size) = ((&raw mut basics).cast(), size_of::<Basics>() as u32);
            check_status(NtQueryInformationProcess(
                handle,
                ProcessBasicInformation,
                place,
                size,
                ptr::null_mut(),
            ))?;
            check(GetProcessTimes(handle, start, end, kernel, user))?;
        }
        let started = u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime);
        let name = program(&process)
            .unwrap_or_default()
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        Ok(Some(Self {
            process: Process { pid, started, name },
            parent: basics.parent as i32,
            is_dead: basics.exit_status != STILL_ACTIVE,
        }))
    }
}

/// The processes, apart from `excluded`, whose program is in `dir`. Windows itself refuses to move
/// a directory while a process works in it or has a file in it open.
pub fn processes_using(dir: &Path, excluded: &[Process]) -> io::Result<Vec<Process>> {
    let uses_dir = |process: &Process| {
        let program =
            open(process.pid, 0).and_then(|process| crate::real_path(&program(&process)?));
        !excluded.iter().any(|one| one.is(process)) && program.is_ok_and(|it| it.starts_with(dir))
    };
    Ok(all()?
        .into_iter()
        .filter(|row| !row.is_dead)
        .map(|row| row.process)
        .filter(uses_dir)
        .collect())
}

pub(super) fn all() -> io::Result<Vec<Row>> {
    let (mut pids, mut size) = (vec![0_u32; 1 << 16], 0);
    // SAFETY: the buffer has the given size.
    check(unsafe {
        K32EnumProcesses(pids.as_mut_ptr(), size_of_val(&pids[..]) as u32, &raw mut size)
    })?;
    let pids = pids.iter().take(size as usize / size_of::<u32>());
    Ok(pids.filter_map(|pid| Row::read(pid.cast_signed()).ok().flatten()).collect())
}

/// Opens the process `pid` for queries, and for `access`.
pub(super) fn open(pid: i32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: it takes no pointer.
    unsafe { own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | access, 0, pid.cast_unsigned())) }
}

pub(super) fn own_handle() -> BorrowedHandle<'static> {
    // SAFETY: this constant always means the calling process.
    unsafe { BorrowedHandle::borrow_raw(GetCurrentProcess()) }
}

fn program(process: &OwnedHandle) -> io::Result<PathBuf> {
    let (mut path, mut length) = (vec![0; MAX_PATH_UNITS], MAX_PATH_UNITS as u32 - 1);
    // SAFETY: the buffer has at least the given length.
    check(unsafe {
        QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &raw mut length)
    })?;
    Ok(OsString::from_wide(&path[..length as usize]).into())
}
