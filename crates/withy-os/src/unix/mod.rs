//! What Linux and macOS have in common.

mod child;
pub(crate) mod dir;
#[cfg(any(test, target_os = "macos"))]
pub(crate) mod leader;
mod limits;
mod lock;
mod rights;
pub(crate) mod shutdown;
mod socket;
mod start;
#[cfg(any(test, target_os = "macos"))]
pub(crate) mod tracker;

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;

use crate::Exit;
pub use child::Child;
#[cfg(target_os = "linux")]
pub(crate) use child::Leads;
pub use dir::Dir;
pub use limits::{own_limits, raise_soft_limits, set_limits};
pub use lock::FileLock;
pub use rights::Rights;
pub use socket::{Connection, Listener, Streams, receive_streams, replace_input, send_streams};
pub(crate) use start::{catch_signals, release_signals};
pub use start::{detach, lower_priority, prepare_process, run_in_foreground};

/// Makes sure that `path` is a directory which only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if path.metadata()?.permissions().mode() & 0o777 != 0o700 {
        std::fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Makes `file` durable, also if it is open only for reading.
pub fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or_default()), Self::Code)
    }
}

/// Waits until one of `watched` is ready, `timeout` has passed, or a signal has arrived.
pub(crate) fn wait_for_any(watched: &mut [PollFd<'_>], timeout: Duration) -> io::Result<()> {
    match rustix::event::poll(watched, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
