//! The kernel's table of processes, through libproc.

use std::ffi::{c_char, c_int};
use std::{io, mem, ptr};

use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use crate::process::{Process, Row};
use crate::unix::tracker::GroupedRow;

impl Process {
    /// Sends `signal` if this exact process still exists. Nothing can hold it between the check and
    /// the signal, but pids are assigned in order, so they would have to wrap around in that time.
    pub(crate) fn signal(&self, signal: Signal) -> io::Result<()> {
        if Row::read(self.pid)?.is_none_or(|row| !self.is(&row.process)) {
            return Ok(());
        }
        let Some(pid) = Pid::from_raw(self.pid) else { return Ok(()) };
        match rustix::process::kill_process(pid, signal) {
            Err(Errno::SRCH) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Whether it was started with `label`, a `NAME=value`, in its environment. The system hides
    /// the environment of its own protected programs.
    pub(super) fn has_label(&self, label: &str) -> bool {
        let (mut name, mut size) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, self.pid], 0);
        let mut ask = |buffer: *mut u8, size: &mut usize| {
            // SAFETY: the name has three parts, and the buffer is null or has `size` bytes.
            unsafe {
                libc::sysctl(name.as_mut_ptr(), 3, buffer.cast(), size, ptr::null_mut(), 0) == 0
            }
        };
        if !ask(ptr::null_mut(), &mut size) {
            return false;
        }
        // If the buffer has no spare byte, the kernel returns the wrong end.
        size += 64;
        let mut words = vec![0; size];
        ask(words.as_mut_ptr(), &mut size)
            && words.split(|&byte| byte == 0).any(|word| word == label.as_bytes())
    }
}

impl Row {
    pub(crate) fn read(pid: i32) -> io::Result<Option<Self>> {
        Ok(read_grouped(pid)?.map(|(row, _)| row))
    }
}

/// Every process of this user.
pub(super) fn all() -> io::Result<Vec<GroupedRow>> {
    let mut pids = vec![0; 1024];
    loop {
        let size = size_of_val(&pids[..]) as c_int;
        // SAFETY: the buffer has `size` bytes.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
        match usize::try_from(count) {
            Ok(0) | Err(_) => return Err(io::Error::last_os_error()),
            Ok(count) if count >= pids.len() => pids.resize(count * 2, 0),
            Ok(count) => {
                return pids[..count]
                    .iter()
                    .filter_map(|&pid| read_grouped(pid).transpose())
                    .collect();
            }
        }
    }
}

fn read_grouped(pid: i32) -> io::Result<Option<GroupedRow>> {
    // SAFETY: that flavor fills this structure of plain numbers.
    let info: libc::proc_bsdinfo = match unsafe { info(pid, libc::PROC_PIDTBSDINFO) } {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EPERM)) => {
            return Ok(None);
        }
        other => other?,
    };
    let process = Process {
        pid,
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        name: String::from_utf8_lossy(&text(&info.pbi_comm)).into(),
    };
    let (parent, is_dead) = (info.pbi_ppid.cast_signed(), info.pbi_status == libc::SZOMB);
    Ok(Some((Row { process, parent, is_dead }, info.pbi_pgid.cast_signed())))
}

/// # Safety
///
/// Any bytes must be a valid `T`.
pub(super) unsafe fn info<T>(pid: i32, flavor: c_int) -> io::Result<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: the call writes at most `size` bytes, which the caller knows to be a `T`.
    unsafe {
        let mut info: T = mem::zeroed();
        if libc::proc_pidinfo(pid, flavor, 0, (&raw mut info).cast(), size) == size {
            Ok(info)
        } else {
            Err(io::Error::last_os_error())
        }
    }
}

/// The bytes of a C string in a fixed buffer.
pub(super) fn text(buffer: &[c_char]) -> Vec<u8> {
    buffer.iter().map(|&c| c.cast_unsigned()).take_while(|&byte| byte != 0).collect()
}
