//! Running a program that can write only to some paths.
//!
//! It guards against accidents. The program keeps the network, the devices, the other processes
//! and every socket.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Cancel, Child, Environment, Exit};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A directory is closed as a whole if more read-only paths than this lie in it. Each one costs
/// bubblewrap half a millisecond.
const MAX_CLOSED_APART: usize = 48;

/// Files and directories, each marked writable or read-only. The innermost one that contains a
/// path decides, and a path in none of them is read-only.
#[derive(Debug, Clone, Default)]
pub struct Fence {
    pub(crate) rules: BTreeMap<PathBuf, bool>,
    /// What some of the read-only paths are, for messages.
    labels: BTreeMap<PathBuf, &'static str>,
    /// Directories that are replaced by others.
    #[cfg(target_os = "linux")]
    pub(crate) stand_ins: Vec<StandIn>,
}

/// A directory that the program sees in place of another.
#[cfg(target_os = "linux")]
#[derive(Debug, Clone)]
pub(crate) struct StandIn {
    pub(crate) dir: PathBuf,
    pub(crate) original: PathBuf,
    pub(crate) kind: StandInKind,
    /// The entries of the original that show through, read-only.
    pub(crate) kept: Vec<PathBuf>,
}

/// What the program may do to a [`StandIn`].
#[cfg(target_os = "linux")]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StandInKind {
    ReadOnly,
    /// Add files that matter to nobody else.
    Scratch,
    /// Change what it takes for the original.
    Copy,
}

/// The program that implements the fence.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) program: &'static str,
}

/// What that program must do to one path.
#[cfg(unix)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Open,
    Close,
    /// Keep a writable directory from being renamed, with the read-only paths in it.
    Pin,
}

impl Fence {
    /// Whether a program inside it can start a sandbox of its own.
    pub const NESTS: bool = !cfg!(target_os = "macos");

    /// Sets the rule for what `path` leads to, replacing an earlier one. A missing path gets no
    /// rule.
    pub fn set(&mut self, path: &Path, is_writable: bool) {
        self.rules.extend(crate::real_path(path).map(|real| (real, is_writable)));
    }

    /// Says what `path`, which has no link in it, is.
    pub fn label(&mut self, path: PathBuf, what: &'static str) {
        self.labels.insert(path, what);
    }

    /// The innermost labelled path around `path`, and its label.
    pub fn label_for<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'static str)> {
        path.ancestors().find_map(|outer| Some((outer, *self.labels.get(outer)?)))
    }

    /// Whether the fence, and nothing else, keeps the program from writing to `path`, which may be
    /// missing. If so, returns the path with no link in it.
    pub fn blocks(&self, path: &Path) -> Option<PathBuf> {
        let (dir, real) =
            path.ancestors().find_map(|dir| Some((dir, crate::real_path(dir).ok()?)))?;
        #[cfg(unix)]
        rustix::fs::access(&real, rustix::fs::Access::WRITE_OK).ok()?;
        let missing = path.strip_prefix(dir).ok()?;
        (!self.is_writable(&real)).then(|| real.iter().chain(missing).collect())
    }

    /// Whether the program can write to `path`, which has no link in it.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.rule_for(path).is_some_and(|(_, is_writable)| is_writable)
    }

    /// Whether `path` is writable by a rule for that very path.
    pub fn opens(&self, path: &Path) -> bool {
        crate::real_path(path).is_ok_and(|real| self.rules.get(&real) == Some(&true))
    }

    /// The rule that decides about `path`, which has no link in it.
    pub fn rule_for<'a>(&self, path: &'a Path) -> Option<(&'a Path, bool)> {
        path.ancestors().find_map(|outer| Some((outer, *self.rules.get(outer)?)))
    }

    /// Closes each directory that is crowded with read-only paths, in place of those. Its other
    /// entries stay writable if they are few. A directory with a rule of its own is left as it is.
    pub fn group(&mut self) {
        let mut counts = BTreeMap::<PathBuf, usize>::new();
        for (path, _) in self.changes().filter(|(_, is_writable)| !is_writable) {
            for dir in self.dirs_without_rule(path) {
                *counts.entry(dir.into()).or_default() += 1;
            }
        }
        // Inner directories sort last.
        while let Some((dir, count)) = counts.pop_last() {
            if count <= MAX_CLOSED_APART {
                continue;
            }
            let entries = dir.read_dir().into_iter().flatten().flatten();
            let entries = entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink()));
            let others: Vec<_> =
                entries.map(|it| it.path()).filter(|path| !self.holds_rule(path)).collect();
            if others.len() <= MAX_CLOSED_APART {
                self.rules.extend(others.into_iter().map(|path| (path, true)));
            }
            for outer in dir.ancestors() {
                counts.entry(outer.into()).and_modify(|total| *total -= count - 1);
            }
            self.rules.insert(dir, false);
        }
    }

    /// The fewest steps that enforce the rules on a read-only system, outer paths first.
    #[cfg(unix)]
    pub(crate) fn steps(&self) -> BTreeMap<&Path, Step> {
        let mut steps = BTreeMap::new();
        for (path, is_writable) in self.changes() {
            steps.insert(path, if is_writable { Step::Open } else { Step::Close });
            if !is_writable {
                let is_movable = |dir: &&Path| self.is_in_writable_dir(dir);
                let dirs = path.ancestors().skip(1).take_while(is_movable);
                steps.extend(dirs.map(|dir| (dir, Step::Pin)));
            }
        }
        steps
    }

    /// The rules that differ from what surrounds them.
    fn changes(&self) -> impl Iterator<Item = (&Path, bool)> {
        let rules = self.rules.iter().map(|(path, &is_writable)| (path.as_path(), is_writable));
        rules.filter(|&(path, is_writable)| is_writable != self.is_in_writable_dir(path))
    }

    fn is_in_writable_dir(&self, path: &Path) -> bool {
        path.parent().is_some_and(|dir| self.is_writable(dir))
    }

    /// The directories between `path` and the next rule above it.
    fn dirs_without_rule<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().skip(1).take_while(|dir| !self.rules.contains_key(*dir))
    }

    /// Whether `path`, or anything in it, has a rule.
    fn holds_rule(&self, path: &Path) -> bool {
        self.rules.range(path.to_owned()..).next().is_some_and(|(next, _)| next.starts_with(path))
    }

    /// Lets the program make locks and sockets in the read-only `dir`, whose files stay read-only,
    /// apart from `index`.
    #[cfg(not(target_os = "linux"))]
    pub fn allow_locks_in(&mut self, dir: &Path, index: &str, _: &Path) {
        self.set(dir, true);
        for entry in lasting_entries(dir).filter(|entry| entry.file_name() != index) {
            if entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir()) {
                self.set(&entry.path(), false);
            }
        }
    }

    /// Only bubblewrap can put a copy in the place of a directory.
    #[cfg(not(target_os = "linux"))]
    pub fn give_copy_of(&mut self, _: &Path, _: &Path) {}

    #[cfg(not(target_os = "linux"))]
    pub fn changed_copies(&self) -> impl Iterator<Item = &Path> {
        std::iter::empty()
    }

    /// Only bubblewrap gets in the way of ssh.
    #[cfg(not(target_os = "linux"))]
    pub fn keep_ssh_working(&mut self, _: &Path) {}

    pub fn is_installed(environment: &Environment) -> bool {
        Self::TOOL.is_some_and(|tool| environment.locate(tool.program).is_some())
    }

    /// Tests the fence, and returns the reason if it is unavailable.
    #[tracing::instrument(name = "probe_fence", level = "debug", skip_all)]
    pub fn probe(&self, environment: &Environment) -> Result<(), String> {
        let Tool { name, .. } = Self::TOOL.ok_or("this system has no fence")?;
        let mut command = self.command(environment, environment.shell());
        command.args(["-c", ""]);
        match Child::ask(command, &Cancel::default().within(PROBE_TIMEOUT)) {
            Ok((Some(Exit::Code(0)), ..)) => Ok(()),
            Ok((_, _, stderr)) => Err(format!("{name} does not work here: {}", stderr.trim())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(format!("{name} is not installed"))
            }
            Err(error) => Err(format!("{name} cannot be started: {error}")),
        }
    }
}

/// The entries of `dir`, apart from lock files.
pub(crate) fn lasting_entries(dir: &Path) -> impl Iterator<Item = std::fs::DirEntry> {
    dir.read_dir().into_iter().flatten().flatten().filter(|entry| {
        let name = entry.file_name().into_encoded_bytes();
        !name.ends_with(b".lock") && !name.starts_with(b".#lk")
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn fence(rules: impl IntoIterator<Item = (impl Into<PathBuf>, bool)>) -> Fence {
        let rules = rules.into_iter().map(|(path, is_writable)| (path.into(), is_writable));
        Fence { rules: rules.collect(), ..Fence::default() }
    }

    #[test]
    fn only_a_rule_that_changes_something_costs_a_step() {
        let fence = fence([
            ("/home/me", false),
            ("/home/me/.cache", true),
            ("/home/me/.cache/uv", true),
            ("/tmp", true),
            ("/tmp/a/app", false),
            ("/tmp/a/app/.git", false),
        ]);
        let expected = [
            ("/home/me/.cache", Step::Open),
            ("/tmp", Step::Open),
            ("/tmp/a", Step::Pin),
            ("/tmp/a/app", Step::Close),
        ];
        assert_eq!(fence.steps(), expected.map(|(path, step)| (Path::new(path), step)).into());
    }

    #[test]
    fn hundreds_of_closed_paths_become_one() {
        let sources = (0..500).map(|n| (format!("/temp/a/src/org{}/repo{n}", n % 50), false));
        let mut fence = fence(sources.chain([("/temp".into(), true)]));
        fence.group();
        let expected =
            [("/temp", Step::Open), ("/temp/a", Step::Pin), ("/temp/a/src", Step::Close)];
        assert_eq!(fence.steps(), expected.map(|(path, step)| (Path::new(path), step)).into());
    }
}
