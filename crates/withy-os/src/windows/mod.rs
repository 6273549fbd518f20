//! Windows: job objects hold processes, and calls relative to a handle keep to one directory.
//!
//! A process is ended only through a handle, and only if it is in the job after that was opened.

mod call;
mod child;
mod copy;
mod dir;
mod entry;
mod job;
pub(crate) mod launcher;
mod link;
mod lock;
mod mark;
mod pipe;
mod rights;
mod security;
mod signals;
mod socket;
mod start;
mod sync;
mod table;

use std::ffi::OsStr;
use std::io;
use std::process::Command;

use windows_sys::Win32::Storage::FileSystem::QueryDosDeviceW;

use crate::fence::Tool;
use crate::{Environment, Fence};
pub use child::Child;
pub use copy::Copier;
pub use dir::Dir;
pub use job::Scope;
pub use lock::FileLock;
pub use mark::Mark;
pub use rights::Rights;
pub use security::create_private_dir;
pub(crate) use signals::{catch_signals, release_signals};
pub use socket::{
    Connection, Listener, Streams, has_hung_up, receive_streams, replace_input, send_streams,
};
pub use start::{
    detach, lower_priority, own_limits, prepare_process, raise_soft_limits, run_in_foreground,
    set_limits,
};
pub use sync::{begin_sync, sync_file};
pub use table::processes_using;

impl Fence {
    pub(crate) const TOOL: Option<Tool> = None;
    /// Advice for the user when the fence is unavailable.
    pub const SETUP_HINT: &str =
        "run Withy in WSL, or do without `[fence] required` and read access";

    /// No fence passes its [probe](Self::probe) here. The command cannot be started, so that
    /// `program` never runs unfenced by mistake.
    pub fn command(&self, _: &Environment, _program: impl AsRef<OsStr>) -> Command {
        Command::new("<no fence>")
    }
}

/// There is no fence to start a sandbox in.
pub fn probe_nesting(_: &Fence, _: &Environment) -> Result<(), String> {
    Err("this system has no fence".into())
}

/// What to do if the fence does not work.
pub fn fence_advice(_: &Environment) -> String {
    Fence::SETUP_HINT.into()
}

/// No setting makes sandboxes nest here.
pub fn nesting_advice() -> Option<&'static str> {
    None
}

/// Windows has no such mask.
pub fn set_umask(_: u32) {}

/// The mask that fits the modes which a [`Stat`](crate::Stat) has here.
pub fn umask() -> io::Result<u32> {
    Ok(0o022)
}

/// The target of the drive `letter` in this logon session.
pub(crate) fn device_of(letter: char) -> Option<String> {
    let (name, mut targets) = (call::wide(format!("{letter}:")), vec![0; call::MAX_PATH_UNITS]);
    // SAFETY: the name is null-terminated, and the buffer has the given length.
    unsafe { QueryDosDeviceW(name.as_ptr(), targets.as_mut_ptr(), call::MAX_PATH_UNITS as u32) };
    // Earlier mappings follow the current one.
    String::from_utf16(targets.split(|&unit| unit == 0).next()?).ok()
}
