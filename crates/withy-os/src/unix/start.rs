//! Starting processes that are not piped: detached ones, and ones that take over the terminal.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io};

use rustix::process::Signal;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use super::dir::mode_of;
use crate::system::OWN_DESCRIPTORS;
use crate::{Child, Exit, LogFailure, Session};

/// Linux's last real-time signal. A number that the system lacks is refused.
const MAX_SIGNAL: i32 = 64;

/// Whether [`lower_priority`] has been called.
pub(super) static IS_LOWERED: AtomicBool = AtomicBool::new(false);

/// Resets inherited state that this process cannot work with. Call it before starting any thread.
pub fn prepare_process() {
    // Under `SIG_IGN`, the kernel discards every exit status.
    reset_signal(libc::SIGCHLD);
    // Under `ulimit -f`, a write then fails instead of ending the process. Children would inherit
    // `SIG_IGN`, but not a handler.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    #[cfg(target_os = "macos")]
    let _ = crate::umask();
}

pub(crate) fn catch_signals(flag: &Arc<AtomicBool>) -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(flag))?;
    }
    Ok(())
}

pub(crate) fn release_signals() {
    [SIGINT, SIGTERM].into_iter().for_each(reset_signal);
}

fn reset_signal(signal: i32) {
    // SAFETY: the default disposition involves no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Lowers the priority of this detached process and of all its descendants.
pub fn lower_priority() {
    IS_LOWERED.store(true, Ordering::Relaxed);
    rustix::process::nice(19).or_debug("cannot lower the priority");
    // Where the kernel schedules by session, `nice` only applies within ours.
    #[cfg(target_os = "linux")]
    if rustix::process::getsid(None) == Ok(rustix::process::getpid()) {
        fs::write("/proc/self/autogroup", "19").or_debug("cannot lower the session's priority");
    }
}

/// Starts `command` so that it outlives this process and its terminal, and keeps nothing of them:
/// no open file, no ignored or blocked signal. The caller sets its three standard streams.
pub fn detach(mut command: Command, umask: u32) -> io::Result<Child> {
    for entry in fs::read_dir(OWN_DESCRIPTORS)? {
        let descriptor = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some(descriptor @ 3..) = descriptor {
            // SAFETY: this only sets a flag, and fails harmlessly on a closed descriptor.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    let prepare = move || {
        rustix::process::setsid()?;
        rustix::process::umask(mode_of(umask));
        (1..=MAX_SIGNAL).for_each(reset_signal);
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
    Child::start(command, Session::Own)
}

/// Runs `command` on this terminal until it exits. From then on the command handles Ctrl-C, and
/// SIGTERM is forwarded to it.
pub fn run_in_foreground(command: Command) -> io::Result<Exit> {
    let terminated = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, Arc::clone(&terminated))?;
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut child = Child::start(command, Session::Parent)?;
    loop {
        child.next(Duration::from_secs(1))?;
        if let Some(exit) = child.exit() {
            return Ok(exit);
        }
        if terminated.swap(false, Ordering::Relaxed) {
            child.handle.signal(Signal::TERM);
        }
    }
}
