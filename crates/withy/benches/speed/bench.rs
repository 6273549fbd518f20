//! A sealed home to measure in, and statistics.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const WITHY: &str = env!("CARGO_BIN_EXE_withy");

/// A directory on the disk of the build, because `/tmp` may be in memory.
pub(crate) const SCRATCH_DIR: &str = env!("CARGO_TARGET_TMPDIR");

pub(crate) struct Bench(TempDir);

/// The times of one command.
#[derive(Default)]
pub(crate) struct Samples(Vec<Duration>);

impl Bench {
    /// Creates a home with no spares, until [`Self::set_spares`].
    pub(crate) fn new_in(place: impl AsRef<Path>) -> Self {
        let bench = Self(TempDir::new_in(place).unwrap());
        let config = "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n";
        fs::write(bench.path(".gitconfig"), config).unwrap();
        fs::create_dir_all(bench.path("home/locks")).unwrap();
        bench.set_spares(0);
        bench
    }

    pub(crate) fn set_spares(&self, count: usize) {
        let config = format!("[trees]\nspares = {count}\n[disk]\nreserve = 0\n");
        fs::write(self.path("home/config.toml"), config).unwrap();
    }

    /// Creates the directory `name`, and opens the fence for it.
    pub(crate) fn writable_by_jobs(&self, name: &str) -> PathBuf {
        let (dir, config) = (self.path(name), self.path("home/config.toml"));
        fs::create_dir(&dir).unwrap();
        let fence = format!("[fence]\nwritable = [{dir:?}]\n");
        fs::write(&config, fs::read_to_string(&config).unwrap() + &fence).unwrap();
        dir
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command for a program. `withy` is the one that was just built.
    pub(crate) fn command(&self, directory: &Path, words: &[&str]) -> Command {
        let mut command = Command::new(if words[0] == "withy" { WITHY } else { words[0] });
        command.args(&words[1..]).current_dir(directory).stdin(Stdio::null());
        command.env("HOME", self.0.path()).env("WITHY_HOME", self.path("home"));
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// Runs a program, and returns its output.
    pub(crate) fn run(&self, directory: &Path, words: &[&str]) -> String {
        let output = self.command(directory, words).output().unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    pub(crate) fn sh(&self, directory: &Path, script: &str) -> String {
        self.run(directory, &["sh", "-ec", script])
    }

    /// Waits for the keeper to leave and the disk to rest, so that no measurement pays for an
    /// earlier one.
    pub(crate) fn await_quiet(&self) {
        if let Ok(lock) = File::open(self.path("home/locks/keeper")) {
            lock.lock_shared().unwrap();
        }
        self.run(self.0.path(), &["sync"]);
    }

    /// Blocks refills and all other background work until the result is dropped.
    pub(crate) fn block_chores(&self) -> File {
        let lock = File::create(self.path("home/locks/chores")).unwrap();
        lock.lock().unwrap();
        lock
    }
}

impl Samples {
    pub(crate) fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.push(start.elapsed());
        result
    }

    pub(crate) fn add(&mut self, time: Duration) {
        self.0.push(time);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The median, in milliseconds.
    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// A percentile, in milliseconds.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        self.sorted()[(self.0.len() * percent / 100).min(self.0.len() - 1)]
    }

    /// Prints the median and the range, and how many times as long as `baseline` that is.
    pub(crate) fn report(&self, label: &str, baseline: &Self) -> f64 {
        self.print(label, self.median() / baseline.median(), "as long")
    }

    /// Like [`Self::report`], with the ratio as a speed-up.
    pub(crate) fn report_speed(&self, label: &str, baseline: &Self) -> f64 {
        self.print(label, baseline.median() / self.median(), "as fast")
    }

    fn print(&self, label: &str, ratio: f64, how: &str) -> f64 {
        let (sorted, median) = (self.sorted(), self.median());
        let range = format!("({:.0} to {:.0})", sorted[0], sorted[sorted.len() - 1]);
        println!("  {label:44} {median:8.1} ms {range:17} {ratio:6.2}x {how}");
        ratio
    }

    fn sorted(&self) -> Vec<f64> {
        let mut times: Vec<_> = self.0.iter().map(|time| time.as_secs_f64() * 1000.0).collect();
        times.sort_by(f64::total_cmp);
        times
    }
}

pub(crate) fn verdict(target: &str, is_met: bool) {
    println!("  target, {target}: {}", if is_met { "met" } else { "MISSED" });
}
