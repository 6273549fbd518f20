//! Helpers for Windows API calls.

use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;
use std::{io, thread};

use windows_sys::Win32::Foundation::{
    HANDLE, INVALID_HANDLE_VALUE, NTSTATUS, RtlNtStatusToDosError, WAIT_FAILED, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForMultipleObjects};

/// The longest path, in UTF-16 units.
pub(super) const MAX_PATH_UNITS: usize = 1 << 15;
const MAX_WAIT_HANDLES: usize = 64;

/// `text` in UTF-16, with a null at its end.
pub(super) fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub(super) fn check(is_done: i32) -> io::Result<()> {
    if is_done == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn check_status(status: NTSTATUS) -> io::Result<()> {
    // SAFETY: this only looks a number up.
    if status < 0 { Err(error(unsafe { RtlNtStatusToDosError(status) })) } else { Ok(()) }
}

pub(super) fn error(code: u32) -> io::Error {
    io::Error::from_raw_os_error(code.cast_signed())
}

pub(super) fn is(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// # Safety
///
/// `handle` is what the last call has returned, and nothing else owns it.
pub(super) unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Waits until one of the first 64 `handles` is ready, or `timeout` passes. Returns whether one is
/// ready.
pub(super) fn wait_for_any(handles: &[BorrowedHandle<'_>], timeout: Duration) -> io::Result<bool> {
    let handles: Vec<_> =
        handles.iter().take(MAX_WAIT_HANDLES).map(|it| it.as_raw_handle()).collect();
    if handles.is_empty() {
        thread::sleep(timeout);
        return Ok(false);
    }
    let millis = u32::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(INFINITE);
    // SAFETY: the list has the given length, and its handles are borrowed.
    match unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr(), 0, millis) } {
        WAIT_FAILED => Err(io::Error::last_os_error()),
        outcome => Ok(outcome != WAIT_TIMEOUT),
    }
}
