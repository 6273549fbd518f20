//! Commands that run while a test does something else, and the processes that they start.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Run, World, until};

/// `hold GATE` notes its process id, and waits until the test opens the gate or has ended.
const HOLD: &str = r#"#!/bin/sh
gate="${0%/bin/hold}/gates/$1"
echo $$ > "$gate.new" && mv "$gate.new" "$gate.pid"
while [ -e "$gate.pid" ]; do sleep 0.05; done
"#;

/// A command that has been started. It is killed if the test ends first.
pub(crate) struct Started<'a> {
    world: &'a World,
    child: Child,
    outputs: [NamedTempFile; 2],
}

/// A process that the test has started, directly or not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(Pid);

impl World {
    /// Like [`Self::new`], with the program `hold` on PATH.
    pub(crate) fn with_gates() -> Self {
        let mut world = Self::new();
        world.program("bin/hold", HOLD);
        fs::create_dir(world.path("gates")).unwrap();
        world.prepend_path(&world.path("bin"));
        world
    }

    pub(crate) fn program(&self, path: &str, text: &str) {
        // If the file were open here, another test's child could inherit it and cause ETXTBSY.
        let source = NamedTempFile::new_in(&self.root).unwrap();
        fs::write(&source, text).unwrap();
        self.run(Command::new("install").arg("-D").arg(source.path()).arg(self.path(path))).ok();
    }

    pub(crate) fn prepend_path(&mut self, directory: &Path) {
        let (_, path) = self.environment.iter_mut().find(|(name, _)| name == "PATH").unwrap();
        *path = format!("{}:{path}", directory.display());
    }

    /// Waits until a process holds at `gate`.
    #[track_caller]
    pub(crate) fn held_at(&self, gate: &str) -> Process {
        let file = format!("gates/{gate}.pid");
        until(&format!("a process holds at {gate}"), || self.path(&file).exists());
        Process::parse(&self.read(file))
    }

    #[track_caller]
    pub(crate) fn open_gate(&self, gate: &str) {
        self.held_at(gate);
        fs::remove_file(self.path(format!("gates/{gate}.pid"))).unwrap();
    }

    pub(crate) fn start(&self, args: &str) -> Started<'_> {
        self.start_command(&mut self.withy_command(args))
    }

    pub(crate) fn start_command(&self, command: &mut Command) -> Started<'_> {
        let outputs = [(); 2].map(|()| NamedTempFile::new_in(&self.root).unwrap());
        let [stdout, stderr] = outputs.each_ref().map(|file| file.reopen().unwrap());
        let child = command.stdout(stdout).stderr(stderr).spawn().unwrap();
        Started { world: self, child, outputs }
    }

    /// Starts a shell script on a terminal of its own. All of its output counts as stdout.
    pub(crate) fn on_terminal(&self, script: &str) -> Started<'_> {
        let mut command = self.command("env");
        // A suite that runs in the background ignores Ctrl-C, which a new terminal does not.
        command.args(["--default-signal", "script", "-qefc", script, "/dev/null"]);
        self.start_command(command.env("TERM", "xterm").stdin(Stdio::piped()))
    }

    /// Takes each lock of the home whose name ends in `suffix`, as another command would.
    pub(crate) fn take_locks(&self, suffix: &str) -> Vec<File> {
        let paths = self.path("home/locks").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.to_str().unwrap().ends_with(suffix));
        let locks: Vec<_> = paths.map(|path| File::open(path).unwrap()).collect();
        assert!(!locks.is_empty(), "there is no {suffix} lock");
        locks.iter().for_each(|lock| lock.lock().unwrap());
        locks
    }
}

impl Started<'_> {
    pub(crate) fn process(&self) -> Process {
        Process(Pid::from_child(&self.child))
    }

    /// The command's standard output so far.
    pub(crate) fn stdout(&self) -> String {
        fs::read_to_string(&self.outputs[0]).unwrap()
    }

    pub(crate) fn type_keys(&mut self, keys: &str) {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn await_output(&self, text: &str) {
        let has_text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text);
        until(&format!("it says `{text}`"), || self.outputs.iter().any(has_text));
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Run {
        until("the command has ended", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.outputs.each_ref().map(|file| fs::read(file).unwrap());
        Run::new(Output { status: self.child.wait().unwrap(), stdout, stderr }, &self.world.root)
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Process {
    pub(crate) fn parse(text: &str) -> Self {
        Self(Pid::from_raw(text.trim().parse().unwrap()).unwrap())
    }

    pub(crate) fn is_alive(self) -> bool {
        self.status("State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
    }

    /// The parent, past any fence. It must be `withy` in the hidden `role`, so that no unrelated
    /// process is signalled.
    #[track_caller]
    pub(crate) fn parent(self, role: &str) -> Self {
        let parent = Self::parse(&self.status("PPid:").unwrap());
        if parent.status("Name:").as_deref() == Some("bwrap") {
            return parent.parent(role);
        }
        let command = fs::read_to_string(format!("/proc/{}/cmdline", parent.0)).unwrap();
        assert_eq!(command.split('\0').nth(1), Some(role));
        parent
    }

    pub(crate) fn signal(self, signal: Signal) {
        kill_process(self.0, signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn kill(self) {
        self.signal(Signal::KILL);
        until("the process has died", || !self.is_alive());
    }

    fn status(self, field: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.trim().to_owned()))
    }
}
