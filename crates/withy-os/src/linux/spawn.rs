//! Starting a program without forking.
//!
//! `Command` forks as soon as a child needs a session or an inherited lock. For a call of git that
//! takes a millisecond, copying the page tables and then faulting them in again costs half as much.

use std::ffi::{CString, OsStr, c_char, c_int};
use std::os::fd::{AsRawFd, RawFd};
use std::process::Command;
use std::{io, iter, mem, ptr};

use rustix::process::Pid;

use crate::raw::bytes;
use crate::unix::Leads;

struct Actions(libc::posix_spawn_file_actions_t);
struct Attributes(libc::posix_spawnattr_t);

/// Starts the program at the path that `command` names, with no variables but those set on it.
/// Neither `streams` nor `inherited` may be among this process's own standard streams.
pub(crate) fn spawn(
    command: &Command,
    leads: Leads,
    streams: [&dyn AsRawFd; 3],
    inherited: &[RawFd],
) -> io::Result<Pid> {
    let text = |text: &OsStr| CString::new(bytes(text));
    let variable = |(name, value): (&OsStr, Option<&OsStr>)| {
        Some(CString::new([bytes(name), b"=", bytes(value?)].concat()))
    };
    let words = iter::once(command.get_program()).chain(command.get_args());
    let words = words.map(text).collect::<Result<Vec<_>, _>>()?;
    let variables = command.get_envs().filter_map(variable).collect::<Result<Vec<_>, _>>()?;
    let cwd = command.get_current_dir().map(|cwd| text(cwd.as_ref())).transpose()?;
    // Duplicating a descriptor onto itself keeps it open in the child.
    let streams = streams.iter().map(|stream| stream.as_raw_fd()).zip(0..);
    let descriptors = streams.chain(inherited.iter().map(|&lock| (lock, lock)));
    let flags = libc::POSIX_SPAWN_SETSIGDEF as libc::c_short
        | match leads {
            Leads::Nothing => 0,
            Leads::Group => libc::POSIX_SPAWN_SETPGROUP as libc::c_short,
            Leads::Session => libc::POSIX_SPAWN_SETSID as libc::c_short,
        };

    let mut pid = 0;
    // SAFETY: all zeros are an empty value of each of these structures, and each is initialised
    // before its use. The strings and the lists of them are null-terminated, and outlive the calls.
    unsafe {
        let (mut actions, mut attributes) = (Actions(mem::zeroed()), Attributes(mem::zeroed()));
        let (actions, attributes) = (&raw mut actions.0, &raw mut attributes.0);
        check(libc::posix_spawn_file_actions_init(actions))?;
        for (from, to) in descriptors {
            check(libc::posix_spawn_file_actions_adddup2(actions, from, to))?;
        }
        if let Some(cwd) = &cwd {
            check(libc::posix_spawn_file_actions_addchdir_np(actions, cwd.as_ptr()))?;
        }
        // Rust ignores this signal, and other programs expect to die of it.
        let mut defaults = mem::zeroed();
        libc::sigemptyset(&raw mut defaults);
        libc::sigaddset(&raw mut defaults, libc::SIGPIPE);
        check(libc::posix_spawnattr_init(attributes))?;
        check(libc::posix_spawnattr_setsigdefault(attributes, &raw const defaults))?;
        check(libc::posix_spawnattr_setflags(attributes, flags))?;
        let (argv, envp) = (pointers(&words), pointers(&variables));
        check(libc::posix_spawn(
            &raw mut pid,
            argv[0],
            actions,
            attributes,
            argv.as_ptr(),
            envp.as_ptr(),
        ))?;
    }
    Pid::from_raw(pid).ok_or_else(|| io::Error::other("the child has no id"))
}

impl Drop for Actions {
    fn drop(&mut self) {
        // SAFETY: it is initialised or empty, and not used again.
        unsafe { libc::posix_spawn_file_actions_destroy(&raw mut self.0) };
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: it is initialised or empty, and not used again.
        unsafe { libc::posix_spawnattr_destroy(&raw mut self.0) };
    }
}

fn pointers(texts: &[CString]) -> Vec<*mut c_char> {
    texts.iter().map(|text| text.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}
