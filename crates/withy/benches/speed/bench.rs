//! A sealed home to measure in, and the sums.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const WITHY: &str = env!("CARGO_BIN_EXE_withy");

/// On the disk of the build, because `/tmp` may be in memory.
pub(crate) const PLACE: &str = env!("CARGO_TARGET_TMPDIR");

pub(crate) struct Bench(TempDir);

/// The times of one command.
#[derive(Default)]
pub(crate) struct Samples(Vec<Duration>);

impl Bench {
    pub(crate) fn new() -> Self {
        let bench = Self(TempDir::new_in(PLACE).unwrap());
        let config = "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n";
        fs::write(bench.path(".gitconfig"), config).unwrap();
        bench
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a program, of which `withy` is the one that was just built, and gives its output.
    pub(crate) fn run(&self, folder: &Path, words: &[&str]) -> String {
        let mut command = Command::new(if words[0] == "withy" { WITHY } else { words[0] });
        command.args(&words[1..]).current_dir(folder).stdin(Stdio::null());
        command.env("HOME", self.0.path()).env("WITHY_HOME", self.path("home"));
        let output = command.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    /// Waits for the keeper to leave, so that no measurement pays for an earlier one.
    pub(crate) fn await_quiet(&self) {
        if let Ok(lock) = File::open(self.path("home/locks/keeper")) {
            lock.lock_shared().unwrap();
        }
    }
}

impl Samples {
    pub(crate) fn time(&mut self, work: impl FnOnce() -> String) {
        let start = Instant::now();
        work();
        self.0.push(start.elapsed());
    }

    /// In milliseconds.
    pub(crate) fn median(&self) -> f64 {
        self.sorted()[self.0.len() / 2]
    }

    /// Prints the median and the range, and the ratio to the median of `baseline`.
    pub(crate) fn report(&self, label: &str, baseline: &Self) -> f64 {
        let (sorted, ratio) = (self.sorted(), self.median() / baseline.median());
        let (least, most) = (sorted[0], sorted[sorted.len() - 1]);
        println!("  {label:38} {:7.1} ms ({least:.0} to {most:.0}) {ratio:6.2}x", self.median());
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
