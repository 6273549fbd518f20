//! Starting processes that are not piped: detached ones, and ones that take over the terminal.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io};

use rustix::fs::Mode;
use rustix::process::Signal;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};

use super::{Child, Exit, Session};

/// Whether [`lower_priority`] has been called.
pub(super) static IS_LOWERED: AtomicBool = AtomicBool::new(false);

/// Undoes an inherited `SIGCHLD=SIG_IGN`, under which the kernel discards every exit status.
pub fn reset_child_signal() {
    reset_signal(libc::SIGCHLD);
}

pub(crate) fn reset_signal(signal: i32) {
    // SAFETY: the default disposition involves no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Lets this detached process, and all that it starts, give way to other work.
pub fn lower_priority() {
    IS_LOWERED.store(true, Ordering::Relaxed);
    let _ = rustix::process::nice(19);
    // Where the kernel shares the processor out by session, the above counts only within ours.
    if rustix::process::getsid(None) == Ok(rustix::process::getpid()) {
        let _ = fs::write("/proc/self/autogroup", "19");
    }
}

/// Sets the file creation mask of this whole process.
pub fn set_umask(mask: u32) {
    rustix::process::umask(Mode::from_raw_mode(mask));
}

/// This process's file creation mask.
pub fn umask() -> io::Result<u32> {
    // The system call can only read it by changing it, under the feet of other threads.
    let status = fs::read_to_string("/proc/self/status")?;
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    u32::from_str_radix(mask.unwrap_or_default().trim(), 8).map_err(io::Error::other)
}

/// Starts `command` so that it outlives this process and its terminal, and keeps nothing of them:
/// no open file, no ignored or blocked signal. The caller sets its three standard streams.
pub fn detach(mut command: Command, umask: u32) -> io::Result<Child> {
    for entry in fs::read_dir("/proc/self/fd")? {
        let descriptor = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some(descriptor @ 3..) = descriptor {
            // SAFETY: this only sets a flag, and fails harmlessly on a closed descriptor.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    let prepare = move || {
        rustix::process::setsid()?;
        rustix::process::umask(Mode::from_raw_mode(umask));
        (1..32).for_each(reset_signal);
        // SAFETY: these calls are async-signal-safe, and `none` is a valid set once emptied.
        unsafe {
            let mut none = std::mem::zeroed();
            libc::sigemptyset(&raw mut none);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    Child::adopt(command.spawn()?, Session::Own)
}

/// Runs `command` on this terminal until it ends. From then on Ctrl-C is the command's business,
/// and SIGTERM is passed on to it.
pub fn run_in_foreground(mut command: Command) -> io::Result<Exit> {
    let terminated = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, Arc::clone(&terminated))?;
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut child = Child::adopt(command.spawn()?, Session::Parent)?;
    loop {
        child.next(Duration::from_secs(1))?;
        if let Some(exit) = child.exit() {
            return Ok(exit);
        }
        if terminated.swap(false, Ordering::Relaxed) {
            child.signal(Signal::TERM);
        }
    }
}
