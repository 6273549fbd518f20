//! Starting processes that are not piped: detached ones, and ones that take over the console.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::Command;
use std::sync::Arc;

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, GetCurrentProcess, IDLE_PRIORITY_CLASS, SetPriorityClass,
};

use super::Child;
use crate::{Exit, ProcessLimits, Session};

/// Resets inherited state that this process cannot work with. Call it before starting any thread.
pub fn prepare_process() {
    // Every child would get these, whatever its own streams are: a lock, or a pipe that someone
    // reads to its end.
    for stream in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: this only clears a flag, and fails harmlessly without a stream.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Lowers the priority of this detached process and of all its descendants.
pub fn lower_priority() {
    // SAFETY: it takes no pointer.
    unsafe { SetPriorityClass(GetCurrentProcess(), IDLE_PRIORITY_CLASS) };
}

/// A process has no limits of its own here.
pub fn own_limits() -> ProcessLimits {
    ProcessLimits::default()
}

/// There are no limits to set.
pub fn set_limits(_: &mut Command, _: &ProcessLimits) {}

/// There are no limits to raise.
pub fn raise_soft_limits() {}

/// Starts `command` so that it outlives this process and its console, and also a job of the
/// terminal or of sshd, if that allows it. The caller sets its three standard streams.
pub fn detach(mut command: Command, _umask: u32) -> io::Result<Child> {
    match Child::start(&mut command, Session::Own, CREATE_BREAKAWAY_FROM_JOB) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Child::start(&mut command, Session::Own, 0)
        }
        other => other,
    }
}

/// Runs `command` on this console until it exits. From then on the command handles Ctrl-C.
pub fn run_in_foreground(mut command: Command) -> io::Result<Exit> {
    super::catch_signals(&Arc::default())?;
    Ok(Exit::Code(command.status()?.code().unwrap_or(1)))
}
