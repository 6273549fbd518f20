//! What goes wrong beside the clients.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::Soak;
use crate::world::World;

/// A soak proves too little without each of these.
pub(super) const REQUIRED: [&str; 6] =
    ["full disk", "git gc", "git worktree", "kill client", "kill __runner", "kill __keeper"];

/// Strikes now and then, until the clients are done.
pub(super) fn strike(soak: &Soak, mut random: fastrand::Rng) {
    while soak.is_going() {
        thread::sleep(Duration::from_millis(random.u64(..400)));
        match random.u8(..20) {
            0 => {
                if fill_the_disk() {
                    soak.count("fault: full disk");
                    thread::sleep(Duration::from_millis(random.u64(..500)));
                    make_room();
                }
            }
            roll @ (1 | 2) => {
                let args = if roll == 1 { &["gc", "-q"] } else { &["worktree", "prune"] };
                soak.world.run(soak.world.command("git").args(args));
                soak.count(format!("fault: git {}", args[0]));
            }
            roll => {
                // There are many more clients than others.
                let mut victims = processes(&soak.world);
                victims.retain(|it| it.role().is_some_and(|it| (it == "client") == (roll >= 10)));
                if let Some(victim) = random.choice(victims)
                    && pidfd_send_signal(&victim.handle, Signal::KILL).is_ok()
                {
                    soak.count(format!("fault: kill {}", victim.role().unwrap()));
                }
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Process {
    program: PathBuf,
    words: Vec<String>,
    handle: OwnedFd,
}

impl Process {
    /// What a `withy` does; none for another program.
    fn role(&self) -> Option<&str> {
        let command = self.words.get(1).filter(|_| self.program.ends_with("withy"))?;
        Some(if command.starts_with("__") { command } else { "client" })
    }
}

/// Each process that this world has started, directly or not.
pub(super) fn processes(world: &World) -> Vec<Process> {
    let home = format!("WITHY_HOME={}", world.path("home").display());
    let hold = |folder: PathBuf| {
        // Held first, so that what is read next is about no later process with that id.
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        let read = |name| fs::read_to_string(folder.join(name)).ok();
        read("environ")?.split('\0').find(|variable| *variable == home)?;
        let words = read("cmdline")?.split('\0').map(String::from).collect();
        Some(Process { program: folder.join("exe").read_link().ok()?, words, handle })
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
