//! The macOS implementation, which must do without pidfds, subreapers and `/proc`.

mod copy;
mod dir;
mod handle;
mod in_use;
mod mark;
mod scope;
mod table;
mod volume;

use std::ffi::OsStr;
use std::io;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use crate::fence::Tool;
use crate::unix::dir::mode_of;
use crate::{Connection, Environment, Fence};
pub use copy::Copier;
pub(crate) use handle::ChildHandle;
pub use in_use::processes_using;
pub use mark::Mark;
pub(crate) use mark::pass_marks_on;
pub use scope::Scope;

pub(crate) const OWN_DESCRIPTORS: &str = "/dev/fd";
pub(crate) const SENDING: SendFlags = SendFlags::empty();
pub(crate) const RECEIVING: RecvFlags = RecvFlags::empty();
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// The umask can only be read by changing it, so that is done once, before there are other threads.
static UMASK: LazyLock<AtomicU32> = LazyLock::new(|| {
    let mask = rustix::process::umask(mode_of(0o077));
    rustix::process::umask(mask);
    AtomicU32::new(mask.as_raw_mode().into())
});

impl Fence {
    pub(crate) const TOOL: Option<Tool> =
        Some(Tool { name: "sandbox-exec", program: SANDBOX_EXEC });
    /// Advice for the user when the fence is unavailable.
    pub const SETUP_HINT: &str = "start Withy outside any sandbox, since macOS cannot nest them";

    /// A command that runs `program` inside the fence, with `environment`.
    pub fn command(&self, environment: &Environment, program: impl AsRef<OsStr>) -> Command {
        let mut command = environment.command(SANDBOX_EXEC);
        command.args(crate::seatbelt::options(self)).arg(program);
        command
    }
}

/// A sandboxed process cannot enter another sandbox.
pub fn probe_nesting(_: &Fence, _: &Environment) -> Result<(), String> {
    Err("macOS cannot nest sandboxes".into())
}

/// What to do if the fence does not work.
pub fn fence_advice(_: &Environment) -> String {
    Fence::SETUP_HINT.into()
}

/// No setting makes sandboxes nest here.
pub fn nesting_advice() -> Option<&'static str> {
    None
}

/// Sets the file creation mask of this whole process.
pub fn set_umask(mask: u32) {
    UMASK.store(mask, Ordering::Relaxed);
    rustix::process::umask(mode_of(mask));
}

/// This process's file creation mask.
pub fn umask() -> io::Result<u32> {
    Ok(UMASK.load(Ordering::Relaxed))
}

/// There is no way to begin a sync without waiting for it.
pub fn begin_sync(_: &std::fs::File) {}

/// Whether the other end of `connection` has closed it.
pub fn has_hung_up(connection: &Connection) -> bool {
    match rustix::net::recv(connection, &mut [0_u8], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
        Ok((_, count)) => count == 0,
        Err(error) => !matches!(error, Errno::AGAIN | Errno::INTR),
    }
}
