//! A sealed environment for one test: a user's home, Withy's home, and a repository.

mod background;
mod convoy;
mod dashboard;
mod describe;
mod forge;
mod host;
mod mcp;
mod model;
mod process;
mod queries;
mod repository;
mod run;
mod tools;
mod volume;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use forge::Forge;
pub(crate) use host::Host;
pub(crate) use mcp::McpClient;
pub(crate) use process::Process;
pub(crate) use run::Run;
pub(crate) use volume::{on_a_disk_image, on_a_small_disk, on_file_system, outside};

const WITHY: &str = env!("CARGO_BIN_EXE_withy");
const GITCONFIG: &str = "\
[user]\n name = Test\n email = test@example.invalid\n\
[init]\n defaultBranch = main\n\
[protocol \"file\"]\n allow = always\n";

pub(crate) struct World {
    /// The whole environment of every command.
    pub(crate) environment: Vec<(String, String)>,
    root: PathBuf,
    _scratch: TempDir,
}

impl World {
    /// Creates `user`, `home` and the repository `app`, with `README.md` and `src/lib.txt`
    /// committed.
    pub(crate) fn new() -> Self {
        let world = Self::empty();
        world.write("app/README.md", "old\n");
        world.write("app/src/lib.txt", "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
        world.write("app/.gitignore", ".env\n*.log\n");
        world.sh("git init -q && git add . && git commit -qm base");
        world
    }

    /// Like [`Self::new`], with `app` an empty directory.
    pub(crate) fn empty() -> Self {
        // This subjects root's children to file permissions. For other users it fails, harmlessly.
        for power in
            [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH, CapabilitySet::FOWNER]
        {
            let _ = remove_capability_from_bounding_set(power);
        }
        let scratch = TempDir::with_prefix("withy-").unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let place = |name: &str| root.join(name).to_str().unwrap().to_owned();
        let bin = Path::new(WITHY).parent().unwrap().display();
        let environment = [
            ("PATH", format!("{bin}:{}", env::var("PATH").unwrap())),
            ("HOME", place("user")),
            ("WITHY_HOME", place("home")),
            ("WORLD", place("")),
            // The JVM ignores `HOME`.
            ("JAVA_TOOL_OPTIONS", format!("-Duser.home={}", place("user"))),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_CEILING_DIRECTORIES", root.parent().unwrap().display().to_string()),
        ];
        let environment = environment.map(|(name, value)| (name.to_owned(), value)).into();
        let world = Self { environment, root, _scratch: scratch };
        world.write("user/.gitconfig", GITCONFIG);
        world.configure("");
        fs::create_dir(world.path("app")).unwrap();
        world
    }

    /// Writes Withy's config. It has no reserve, so that no test depends on how full the disk is.
    pub(crate) fn configure(&self, text: &str) {
        self.write("home/config.toml", format!("{text}\n[disk]\nreserve = 0\n"));
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// A command for `program` in `app`, with the world's environment and no input.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment.iter().cloned());
        command.current_dir(self.path("app")).stdin(Stdio::null());
        command
    }

    /// A command for `withy` with `args`, which are split as a shell would.
    pub(crate) fn withy_command(&self, args: &str) -> Command {
        let mut command = self.command(WITHY);
        command.args(shlex::split(args).unwrap());
        command
    }

    pub(crate) fn withy(&self, args: &str) -> Run {
        self.run(&mut self.withy_command(args))
    }

    pub(crate) fn run(&self, command: &mut Command) -> Run {
        Run::new(command.output().unwrap(), &self.root)
    }

    /// Runs a shell script in `app`, which must succeed. Returns its output, trimmed at the end.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.sh_in("app", script)
    }

    #[track_caller]
    pub(crate) fn sh_in(&self, directory: impl AsRef<Path>, script: &str) -> String {
        let mut command = self.command("bash");
        command.args(["-euc", script]).current_dir(self.path(directory));
        self.run(&mut command).ok().stdout.trim_end().to_owned()
    }

    /// Creates the manual tree `name`, runs `script` in it, and returns its path.
    #[track_caller]
    pub(crate) fn tree(&self, name: &str, script: &str) -> PathBuf {
        let path = PathBuf::from(self.withy(&format!("new {name}")).ok().stdout.trim_end());
        self.sh_in(&path, script);
        path
    }

    /// Runs `script` as the job `name`, with `options` for `withy run`.
    pub(crate) fn job(&self, name: &str, options: &str, script: &str) -> Run {
        self.run(
            self.withy_command(&format!("run --name {name} {options} -- bash -euc")).arg(script),
        )
    }

    /// The output of `withy show NAME --json`.
    #[track_caller]
    pub(crate) fn entry(&self, name: &str) -> Value {
        self.withy(&format!("show {name} --json")).ok().json()
    }

    /// Waits until the keeper has exited, and so all background work has ended.
    #[track_caller]
    pub(crate) fn await_quiet(&self) {
        assert!(self.becomes_quiet(), "gave up waiting until the keeper has left");
    }

    /// The keeper waits for the chores. Those have the lowest priority, and so get about a hundredth
    /// of a busy core.
    fn becomes_quiet(&self) -> bool {
        let within_a_minute = || eventually(|| self.is_quiet());
        within_a_minute() || (self.is_locked("chores") && (0..5).any(|_| within_a_minute()))
    }

    fn is_quiet(&self) -> bool {
        !self.is_locked("keeper")
    }

    fn is_locked(&self, name: &str) -> bool {
        fs::File::open(self.path("home/locks").join(name))
            .is_ok_and(|lock| lock.try_lock_shared().is_err())
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if !self.is_quiet() {
            let _ = self.withy_command("stop --all").current_dir("/").output();
        }
        let has_left = self.becomes_quiet();
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.root).output();
        assert!(has_left || thread::panicking(), "the keeper is still there");
    }
}

/// The seeds of a property test, which prints each one. `WITHY_TEST_SEED=N` replays that one, and
/// `WITHY_TEST_CASES=N` tries more.
pub(crate) fn seeds(cases: u64) -> Vec<u64> {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    match number("WITHY_TEST_SEED") {
        Some(seed) => vec![seed],
        None => (0..number("WITHY_TEST_CASES").unwrap_or(cases)).collect(),
    }
}

/// Waits for `condition`, and fails the test after a minute.
#[track_caller]
pub(crate) fn until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting until {what}");
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
