//! Reading this process's limits, and giving a child others.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getpriority_process, getrlimit};
use rustix::process::{setpriority_process, setrlimit};

use crate::LogFailure;
use crate::process::{ProcessLimits, ResourceLimit};

/// All resources but Linux's `Locks`, which holds the mark.
const RESOURCES: &[Resource] = &[
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Memlock,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Stack,
    #[cfg(target_os = "linux")]
    Resource::Msgqueue,
    #[cfg(target_os = "linux")]
    Resource::Nice,
    #[cfg(target_os = "linux")]
    Resource::Rss,
    #[cfg(target_os = "linux")]
    Resource::Rtprio,
    #[cfg(target_os = "linux")]
    Resource::Rttime,
    #[cfg(target_os = "linux")]
    Resource::Sigpending,
];

/// A limit from here on is no real one. On macOS it is the mark, which must not be passed on.
const UNLIMITED_FROM: u64 = 1 << 62;

/// The most that macOS accepts. Some programs close every descriptor up to the limit.
const AMPLE_OPEN_FILES: u64 = 10_240;

/// The limits that a child of this thread would inherit.
pub fn own_limits() -> ProcessLimits {
    let limits = ProcessLimits {
        resources: RESOURCES.iter().copied().map(read).collect(),
        nice: getpriority_process(None).unwrap_or_default(),
        ..ProcessLimits::default()
    };
    #[cfg(target_os = "linux")]
    let limits = crate::linux::scheduling::with_own(limits);
    limits
}

/// Makes `command` start with `limits`, or as near to them as this process may go.
pub fn set_limits(command: &mut Command, limits: &ProcessLimits) {
    // This needs a descriptor, so it comes before the limit on those.
    #[cfg(target_os = "linux")]
    crate::linux::scheduling::set(command, limits);
    let (resources, nice) = (limits.resources.clone(), limits.nice);
    let prepare = move || {
        let _ = setpriority_process(None, nice);
        for (&resource, &wanted) in RESOURCES.iter().zip(&resources) {
            if write(resource, wanted).is_err() {
                let hard = read(resource).hard;
                let _ = write(resource, ResourceLimit { soft: wanted.soft.min(hard), hard });
            }
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Raises the soft limits that could make this process's own work fail.
pub fn raise_soft_limits() {
    use Resource::{As, Cpu, Data, Fsize, Nofile, Nproc};
    for resource in [As, Cpu, Data, Fsize, Nofile, Nproc] {
        let ResourceLimit { soft, hard } = read(resource);
        let ample = if resource == Nofile { hard.min(AMPLE_OPEN_FILES) } else { hard };
        if soft < ample {
            write(resource, ResourceLimit { soft: ample, hard }).or_debug("cannot raise a limit");
        }
    }
}

fn read(resource: Resource) -> ResourceLimit {
    let Rlimit { current, maximum } = getrlimit(resource);
    let number = |limit: Option<u64>| limit.filter(|&it| it < UNLIMITED_FROM).unwrap_or(u64::MAX);
    ResourceLimit { soft: number(current), hard: number(maximum) }
}

fn write(
    resource: Resource,
    ResourceLimit { soft, hard }: ResourceLimit,
) -> rustix::io::Result<()> {
    let limit = |number| (number < UNLIMITED_FROM).then_some(number);
    setrlimit(resource, Rlimit { current: limit(soft), maximum: limit(hard) })
}
