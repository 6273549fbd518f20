//! The faults that are injected while the clients work.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, iter, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::Soak;
use crate::world::World;

/// A soak proves too little without each of these.
pub(super) const REQUIRED: [&str; 6] = [
    "full disk",
    "git gc -q",
    "git worktree prune",
    "kill client",
    "kill __runner",
    "kill __keeper",
];
/// The other faults, and repeats of those that should come more often.
const FURTHER: [(&str, usize); 5] = [
    ("kill client", 8),
    ("kill __runner", 3),
    ("kill __keeper", 1),
    ("kill __chores", 2),
    ("kill __supervisor", 1),
];

/// Injects faults until the clients are done. A kind that has not been injected yet comes first.
pub(super) fn inject(soak: &Soak, mut random: fastrand::Rng) {
    let further = FURTHER.into_iter().flat_map(|(fault, times)| iter::repeat_n(fault, times));
    let all: Vec<_> = further.chain(REQUIRED).collect();
    while soak.is_going() {
        thread::sleep(Duration::from_millis(random.u64(..400)));
        let fault = random.choice(soak.missing_faults()).unwrap_or(all[random.usize(..all.len())]);
        if inflict(&soak.world, fault, &mut random) {
            soak.count(format!("fault: {fault}"));
        }
    }
}

fn inflict(world: &World, fault: &str, random: &mut fastrand::Rng) -> bool {
    match fault.split_once(' ') {
        Some(("git", args)) => {
            world.run(world.command("git").args(args.split(' ')));
            true
        }
        Some(("kill", role)) => {
            let mut victims = processes(world);
            victims.retain(|process| process.role() == Some(role));
            let victim = random.choice(victims);
            victim.is_some_and(|it| pidfd_send_signal(&it.handle, Signal::KILL).is_ok())
        }
        _ => {
            let is_full = fill_the_disk();
            thread::sleep(Duration::from_millis(random.u64(..500)));
            make_room();
            is_full
        }
    }
}

pub(super) struct Process {
    program: PathBuf,
    words: Vec<String>,
    handle: OwnedFd,
}

impl Process {
    /// The role of a `withy` process, or `None` for another program.
    fn role(&self) -> Option<&str> {
        let command = self.words.get(1).filter(|_| self.program.ends_with("withy"))?;
        Some(if command.starts_with("__") { command } else { "client" })
    }
}

/// Lists each process that this world has started, directly or not.
pub(super) fn processes(world: &World) -> Vec<Process> {
    let home = format!("WITHY_HOME={}", world.path("home").display());
    let hold = |directory: PathBuf| {
        // Held first, so that what is read next is about no later process with that id.
        let pid = Pid::from_raw(directory.file_name()?.to_str()?.parse().ok()?)?;
        let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        let read = |name| fs::read_to_string(directory.join(name)).ok();
        read("environ")?.split('\0').find(|variable| *variable == home)?;
        let words = read("cmdline")?.split('\0').map(String::from).collect();
        Some(Process { program: directory.join("exe").read_link().ok()?, words, handle })
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| hold(entry.path())).collect()
}

pub(super) fn make_room() {
    assert!(resize("4g"));
}

/// It fails if the disk has just got fuller.
fn fill_the_disk() -> bool {
    let disk = rustix::fs::statvfs(env::temp_dir()).unwrap();
    resize(&((disk.f_blocks - disk.f_bfree + 2) * disk.f_frsize).to_string())
}

fn resize(size: &str) -> bool {
    let mut mount = Command::new("mount");
    mount.args(["--options-source", "disable", "-o", &format!("remount,size={size}")]);
    mount.arg("tmpfs").arg(env::temp_dir()).output().unwrap().status.success()
}
