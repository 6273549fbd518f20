//! Named pipes, with reads and writes that can be awaited together and cancelled.

use std::fs::{File, OpenOptions};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::sync::Arc;
use std::{fmt, io, mem, ptr};

use windows_sys::Win32::Foundation::{ERROR_IO_INCOMPLETE, ERROR_IO_PENDING, HANDLE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile,
    SECURITY_IDENTIFICATION, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
};
use windows_sys::Win32::System::Threading::CreateEventW;

use super::call::{check, is, own, wide};
use super::security::with_private_attributes;

pub(super) const CHUNK: usize = 64 << 10;

/// One end of a pipe, which is open for overlapped use.
pub(super) type End = Arc<OwnedHandle>;

/// A read, a write or a wait for a client that is in progress. Dropping it cancels it.
pub(super) struct Operation {
    end: End,
    event: OwnedHandle,
    /// The system writes to these until it is over, so they stay where they are.
    state: *mut OVERLAPPED,
    buffer: Vec<u8>,
    is_pending: bool,
}

// SAFETY: it owns what `state` points to, and reaches that only through `&mut self`.
unsafe impl Send for Operation {}
// SAFETY: as above.
unsafe impl Sync for Operation {}

pub(super) fn new_name() -> io::Result<String> {
    Ok(format!(r"\\.\pipe\withy-{}", crate::random_name(26)?))
}

/// Creates the serving end of one more pipe called `name`, for this user on this machine.
pub(super) fn serve(name: &str, is_first: bool) -> io::Result<End> {
    let first = if is_first { FILE_FLAG_FIRST_PIPE_INSTANCE } else { 0 };
    let (name, mode, size) =
        (wide(name), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | first, CHUNK as u32);
    let (kind, max) = (PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES);
    // SAFETY: the name is null-terminated, and the attributes outlive the call.
    let create = |private| unsafe {
        own(CreateNamedPipeW(name.as_ptr(), mode, kind, max, size, size, 0, private))
    };
    with_private_attributes(create).map(Arc::new)
}

/// Opens the other end. Its server cannot act as this user.
pub(super) fn open(name: &str, flags: u32) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).custom_flags(flags);
    options.security_qos_flags(SECURITY_IDENTIFICATION).open(name)
}

/// A pipe with an end for this process, and a plain one for a child.
pub(super) fn pair() -> io::Result<(End, File)> {
    let name = new_name()?;
    Ok((serve(&name, true)?, open(&name, 0)?))
}

impl Operation {
    pub(super) fn read(end: &End, max: usize) -> io::Result<Self> {
        // SAFETY: `start` keeps the buffer and the state until the operation is over.
        Self::start(end, vec![0; max.min(CHUNK)], |pipe, buffer, size, state| unsafe {
            ReadFile(pipe, buffer, size, ptr::null_mut(), state)
        })
    }

    /// Writes the first chunk of `bytes`.
    pub(super) fn write(end: &End, bytes: &[u8]) -> io::Result<Self> {
        // SAFETY: as above.
        Self::start(
            end,
            bytes[..bytes.len().min(CHUNK)].into(),
            |pipe, buffer, size, state| unsafe {
                WriteFile(pipe, buffer, size, ptr::null_mut(), state)
            },
        )
    }

    pub(super) fn accept(end: &End) -> io::Result<Self> {
        // SAFETY: as above.
        Self::start(end, Vec::new(), |pipe, _, _, state| unsafe { ConnectNamedPipe(pipe, state) })
    }

    /// An event that is signalled once the operation is complete.
    pub(super) fn event(&self) -> BorrowedHandle<'_> {
        self.event.as_handle()
    }

    /// The bytes that were read or written, once the operation is complete.
    pub(super) fn outcome(&mut self) -> Option<io::Result<Vec<u8>>> {
        Some(self.collect(false))
            .filter(|it| !it.as_ref().is_err_and(|error| is(error, &[ERROR_IO_INCOMPLETE])))
    }

    /// Cancels the operation. It may still have succeeded.
    pub(super) fn cancel(&mut self) -> io::Result<Vec<u8>> {
        // SAFETY: the state is this operation's own.
        unsafe { CancelIoEx(self.end.as_raw_handle(), self.state) };
        self.collect(true)
    }

    fn start(
        end: &End,
        buffer: Vec<u8>,
        call: impl FnOnce(HANDLE, *mut u8, u32, *mut OVERLAPPED) -> i32,
    ) -> io::Result<Self> {
        // SAFETY: it takes no pointer but null.
        let event = unsafe { own(CreateEventW(ptr::null(), 1, 0, ptr::null())) }?;
        let state = Box::new(OVERLAPPED { hEvent: event.as_raw_handle(), ..Default::default() });
        let (end, state) = (Arc::clone(end), Box::into_raw(state));
        let mut new = Self { end, event, state, buffer, is_pending: false };
        let size = new.buffer.len() as u32;
        match check(call(new.end.as_raw_handle(), new.buffer.as_mut_ptr(), size, state)) {
            Err(error) if !is(&error, &[ERROR_IO_PENDING]) => return Err(error),
            _ => new.is_pending = true,
        }
        Ok(new)
    }

    fn collect(&mut self, waits: bool) -> io::Result<Vec<u8>> {
        let (pipe, mut count) = (self.end.as_raw_handle(), 0);
        // SAFETY: the state is this operation's own.
        let result =
            check(unsafe { GetOverlappedResult(pipe, self.state, &raw mut count, waits.into()) });
        self.is_pending = result.as_ref().is_err_and(|error| is(error, &[ERROR_IO_INCOMPLETE]));
        result?;
        self.buffer.truncate(count as usize);
        Ok(mem::take(&mut self.buffer))
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if self.is_pending {
            let _ = self.cancel();
        }
        // SAFETY: it is from a box, and the system is done with it.
        drop(unsafe { Box::from_raw(self.state) });
    }
}

/// Leaves the buffer out, which the system may be writing to.
impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").field("end", &self.end).finish_non_exhaustive()
    }
}
