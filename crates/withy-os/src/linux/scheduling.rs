//! The priorities that only Linux has: of I/O, of the CPU scheduler, and for the OOM killer.

use std::ffi::{CStr, c_int};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem};

use rustix::fs::{Mode, OFlags};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::ProcessLimits;

const OOM_SCORE_ADJ: &CStr = c"/proc/self/oom_score_adj";
const IOPRIO_WHO_PROCESS: c_int = 1;

/// Adds this thread's priorities to `limits`.
pub(crate) fn with_own(limits: ProcessLimits) -> ProcessLimits {
    let cpus = sched_getaffinity(None).unwrap_or_default();
    // SAFETY: all zeros are a valid `sched_param`, and the calls write to nothing else.
    let (io_priority, policy, param) = unsafe {
        let mut param: libc::sched_param = mem::zeroed();
        libc::syscall(libc::SYS_sched_getparam, 0, &raw mut param);
        let io_priority = libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0);
        // musl does not implement the wrappers of the scheduler's calls.
        (io_priority, libc::syscall(libc::SYS_sched_getscheduler, 0), param)
    };
    let number = |result| i32::try_from(result).unwrap_or_default().max(0);
    let mut limits = ProcessLimits {
        oom_score_adj: own_oom_score_adj().unwrap_or_default(),
        io_priority: number(io_priority),
        policy: number(policy),
        realtime_priority: param.sched_priority,
        cpus: (0..CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu)).collect(),
        ..limits
    };
    if limits.policy & libc::SCHED_RESET_ON_FORK != 0 {
        limits.policy &= !libc::SCHED_RESET_ON_FORK;
        limits.nice = limits.nice.max(0);
        if limits.realtime_priority != 0 {
            (limits.policy, limits.realtime_priority, limits.nice) = (libc::SCHED_OTHER, 0, 0);
        }
    }
    limits
}

/// Makes `command` start with the priorities in `limits`. One that is refused stays as it is.
pub(crate) fn set(command: &mut Command, limits: &ProcessLimits) {
    let &ProcessLimits { io_priority, policy, realtime_priority, .. } = limits;
    let oom_score_adj = limits.oom_score_adj.to_string();
    let mut cpus = CpuSet::new();
    limits.cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| cpus.set(cpu));
    let prepare = move || {
        let _ = sched_setaffinity(None, &cpus);
        let _ = rustix::fs::open(OOM_SCORE_ADJ, OFlags::WRONLY, Mode::empty())
            .and_then(|file| rustix::io::write(file, oom_score_adj.as_bytes()));
        // SAFETY: all zeros are a valid `sched_param`, which the call only reads.
        unsafe {
            let mut param: libc::sched_param = mem::zeroed();
            param.sched_priority = realtime_priority;
            libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const param);
            libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, io_priority);
        }
        io::Result::Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

fn own_oom_score_adj() -> Option<i32> {
    std::fs::read_to_string(OOM_SCORE_ADJ.to_str().ok()?).ok()?.trim().parse().ok()
}
