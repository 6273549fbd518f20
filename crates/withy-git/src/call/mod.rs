//! Building and running one call to git.

pub(crate) mod environment;
mod fifo;
mod stand_in;
mod without_refs;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use tracing::field::Empty;
use withy_os::{Activity, Cancel, Child, Environment, Exit, FileLock, Session, raw};

use crate::call::environment::environment_for_git;
use crate::{Error, Resolved, Result, Setting};

/// Settings that keep other programs out of Withy's calls, and make git look at every file.
const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    // Hooks in the config ignore that path. These are all that Withy's own calls can trigger.
    "hook.post-index-change.enabled=false",
    "hook.pre-push.enabled=false",
    "hook.reference-transaction.enabled=false",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.safecrlf=false",
    "submodule.recurse=false",
    // Git holds a smaller file in memory whole, by default one of up to 512 MiB.
    "core.bigFileThreshold=64m",
    // Git does not convert the messages that it is given; it only labels them.
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    // Many trees and `git gc` share the refs, and git gives up on their locks within a second.
    "core.filesRefLockTimeout=5000",
    "core.packedRefsTimeout=5000",
    "reftable.lockTimeout=5000",
    // Relative paths would add an extension to the repository's config.
    "worktree.useRelativePaths=false",
];
/// The same size as `core.bigFileThreshold` above.
pub(crate) const LARGE_FILE_BYTES: u64 = 64 << 20;
/// For a call that streams large files out of a pack, all of which git would otherwise keep mapped.
pub(crate) const SMALL_WINDOWS: &str = "-c core.packedGitWindowSize=8m -c core.packedGitLimit=48m";
/// Tells hooks and filters the names of the locks that are held until they end.
const LOCKS_VARIABLE: &str = "WITHY_LOCKS";
const TICK: Duration = Duration::from_millis(50);
/// Time for a cancelled git to remove its lock files.
const GRACE: Duration = Duration::from_secs(1);
/// A git that takes longer than this may be waiting to open a fifo.
const FIFO_CHECK_AFTER: Duration = Duration::from_secs(1);
const MAX_STDERR_BYTES: usize = 8 << 10;

/// Where and how to call git. Each builder method returns a new value.
#[derive(Debug, Clone)]
pub struct Git {
    environment: Arc<Environment>,
    pub(crate) cache: Arc<Cache>,
    cancel: Cancel,
    locks: Vec<Arc<FileLock>>,
    lock_names: Vec<String>,
    scratch_lock: Arc<Mutex<Weak<FileLock>>>,
    cwd: PathBuf,
    git_dir: Option<PathBuf>,
    work_tree: Option<PathBuf>,
    index: Option<PathBuf>,
    objects: Option<PathBuf>,
    borrowed: Vec<PathBuf>,
    stand_ins: Option<PathBuf>,
    empty_git_dir: Option<PathBuf>,
    pub(crate) excludes: Vec<PathBuf>,
    /// What [`Self::status`] uses in place of the settings of submodules.
    pub(crate) overrides: Vec<Setting>,
}

/// Results that all clones of a [`Git`] share.
#[derive(Debug, Default)]
pub(crate) struct Cache {
    program: OnceLock<PathBuf>,
    pub(crate) last_resolved: Mutex<Option<Resolved>>,
}

impl Git {
    pub fn new(environment: &Environment, cancel: Cancel) -> Self {
        Self {
            environment: Arc::new(environment_for_git(environment)),
            cache: Arc::default(),
            cancel,
            locks: Vec::new(),
            lock_names: Vec::new(),
            scratch_lock: Arc::default(),
            cwd: PathBuf::from("/"),
            git_dir: None,
            work_tree: None,
            index: None,
            objects: None,
            borrowed: Vec::new(),
            stand_ins: None,
            empty_git_dir: None,
            excludes: Vec::new(),
            overrides: Vec::new(),
        }
    }

    /// Runs git in a known repository. `dir` is in its checkout, or is its git directory.
    pub fn in_dir(&self, dir: &Path) -> Self {
        let has = |name| dir.join(name).exists();
        // Under `safe.bareRepository=explicit`, git takes a bare repository only by name.
        let is_git_dir = !has(".git") && ["HEAD", "objects", "refs"].into_iter().all(has);
        if is_git_dir { self.in_git_dir(dir) } else { self.searching_from(dir) }
    }

    /// Runs git in the repository that it discovers from `dir`, if it trusts that.
    pub(crate) fn searching_from(&self, dir: &Path) -> Self {
        Self {
            cwd: dir.into(),
            git_dir: None,
            work_tree: None,
            excludes: Vec::new(),
            ..self.clone()
        }
    }

    /// Runs git in the git directory `git_dir`, for calls that need no files.
    pub fn in_git_dir(&self, git_dir: &Path) -> Self {
        Self { git_dir: Some(git_dir.into()), ..self.searching_from(git_dir) }
    }

    /// Runs git in exactly this worktree, whatever its `.git` file has become.
    pub fn in_worktree(&self, git_dir: &Path, work_tree: &Path) -> Self {
        Self {
            cwd: work_tree.into(),
            work_tree: Some(work_tree.into()),
            ..self.in_git_dir(git_dir)
        }
    }

    /// Runs git in the submodule at `path`, as git itself does.
    pub(crate) fn in_submodule(&self, path: &Path) -> Self {
        Self { index: None, objects: None, ..self.in_worktree(&path.join(".git"), path) }
    }

    /// Uses the index file `index` in place of the real one.
    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.into()), ..self.clone() }
    }

    /// Also takes the patterns in `file`, if it exists, for ignore rules in [`Self::status`] and
    /// [`Self::ignored`]. They rank below `.gitignore`. The path may be as in a config file.
    pub fn with_excludes(mut self, file: &Path) -> Self {
        let file = self.resolve_path(file);
        self.excludes.extend(file.is_file().then_some(file));
        self
    }

    /// Returns what `path` means in a config file.
    pub(crate) fn resolve_path(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~").ok().zip(self.home()) {
            Some((rest, home)) => Path::new(home).join(rest),
            None => self.cwd.join(path),
        }
    }

    /// Writes new objects to the directory `scratch`, while reading those of `common_dir`.
    pub fn with_scratch_objects(&self, scratch: &Path, common_dir: &Path) -> Result<Self> {
        let real = common_dir.join("objects");
        let plain = withy_os::raw::slashed(&real);
        // Git LFS and other readers of this file understand no quotes.
        let alternates = if plain.contains(&b'\n') {
            [&stand_in::quoted(&real)[..], b"\n"].concat()
        } else {
            [&plain[..], b"\n"].concat()
        };
        let file = scratch.join("info/alternates");
        // A directory that is reused may have another reader right now.
        if !withy_os::file::read(&file).is_ok_and(|present| present == alternates) {
            std::fs::create_dir_all(scratch.join("info"))
                .and_then(|()| withy_os::file::write(&file, alternates))
                .map_err(|source| Error::Io { place: scratch.into(), source })?;
        }
        Ok(Self { objects: Some(scratch.into()), ..self.clone() })
    }

    /// Lets git inherit `lock`, so that it stays held while a git outlives a killed parent.
    pub fn holding(&self, lock: &Arc<FileLock>) -> Self {
        let mut git = self.clone();
        git.locks.push(Arc::clone(lock));
        git
    }

    /// Like [`Self::holding`], and tells git's children that the lock is called `name`.
    pub fn holding_as(&self, name: String, lock: &Arc<FileLock>) -> Self {
        let mut git = self.holding(lock);
        git.lock_names.push(name);
        git
    }

    /// Whether this process descends from a git that held the lock `name`, as a hook does.
    pub fn ancestor_holds_lock(&self, name: &str) -> bool {
        self.ancestor_lock_names().any(|held| held == name)
    }

    fn ancestor_lock_names(&self) -> impl Iterator<Item = &str> {
        self.variable(LOCKS_VARIABLE).and_then(OsStr::to_str).unwrap_or_default().split_whitespace()
    }

    /// Lets each git inherit the lock on this process's scratch directories while it is held,
    /// so that no caller has to remember which calls use such a directory.
    pub fn with_scratch_lock(&self, lock: &Arc<Mutex<Weak<FileLock>>>) -> Self {
        Self { scratch_lock: Arc::clone(lock), ..self.clone() }
    }

    /// Makes calls time out after `limit` from now.
    pub fn within(&self, limit: Duration) -> Self {
        Self { cancel: self.cancel.within(limit), ..self.clone() }
    }

    /// Ignores cancellation, for steps that must not be left half done.
    pub fn uncancellable(&self) -> Self {
        Self { cancel: Cancel::default(), ..self.clone() }
    }

    /// The value of a variable in git's environment.
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(name)
    }

    /// The directory that `~` stands for in git's settings.
    pub(crate) fn home(&self) -> Option<&OsStr> {
        self.environment.home()
    }

    /// The file that replaces the real index, if any.
    pub(crate) fn other_index(&self) -> Option<&Path> {
        self.index.as_deref()
    }

    pub fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// Starts to build a call. `words` are the subcommand and its fixed options.
    pub(crate) fn call(&self, words: &str) -> Call<'_> {
        self.call_with(&[], words)
    }

    /// Like [`Self::call`], with `settings` that outrank those of all files.
    pub(crate) fn call_with(&self, settings: &[Setting], words: &str) -> Call<'_> {
        let mut command = self.command();
        // With `-c`, a key could not have `=` in it.
        for (number, Setting { key, value }) in settings.iter().enumerate() {
            let name = format!("WITHY_SETTING_{number}");
            command.arg(raw::path(&[b"--config-env=", &key[..], b"=", name.as_bytes()].concat()));
            command.env(name, raw::path(value.as_deref().unwrap_or(b"true")));
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")]);
        Call::new(self, command, Session::NoTerminal, words)
    }

    /// Starts to build a call that runs the user's hooks, which may talk to the user.
    pub(crate) fn call_with_hooks(&self, words: &str) -> Call<'_> {
        Call::new(self, self.command(), Session::Parent, words)
    }

    fn command(&self) -> Command {
        let locate = || self.environment.locate("git").unwrap_or_else(|| "git".into());
        let mut command = self.environment.command(self.cache.program.get_or_init(locate));
        command.current_dir(&self.cwd);
        for (name, value) in [
            ("GIT_DIR", &self.git_dir),
            ("GIT_WORK_TREE", &self.work_tree),
            ("GIT_INDEX_FILE", &self.index),
            ("GIT_OBJECT_DIRECTORY", &self.objects),
        ] {
            command.envs(value.iter().map(|value| (name, value)));
        }
        self.direct_to_stand_in(&mut command);
        if !self.lock_names.is_empty() {
            let own = self.lock_names.iter().map(String::as_str);
            let names: Vec<_> = self.ancestor_lock_names().chain(own).collect();
            command.env(LOCKS_VARIABLE, names.join(" "));
        }
        if self.index.is_some() {
            // A split index would leave its shared half in the real git directory.
            command.args(["-c", "core.splitIndex=false"]);
        }
        command
    }
}

/// A call that is being built.
pub(crate) struct Call<'a> {
    git: &'a Git,
    command: Command,
    session: Session,
    name: String,
    /// The subcommand and its fixed options. Only these are logged, as arguments can hold secrets.
    words: String,
    input: Vec<u8>,
}

/// The exit status and output of a finished call.
pub(crate) struct Output {
    name: String,
    exit: Exit,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

impl<'a> Call<'a> {
    fn new(git: &'a Git, mut command: Command, session: Session, words: &str) -> Self {
        command.args(words.split(' '));
        let words = from_subcommand(words);
        let name = words.split(' ').next().unwrap_or_default().into();
        Self { git, command, session, name, words: words.into(), input: Vec::new() }
    }

    pub(crate) fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Runs a call that must succeed, and returns its output.
    pub(crate) fn run(self) -> Result<Vec<u8>> {
        Ok(self.output()?.success()?.stdout)
    }

    /// Runs a call whose exit code 1 means "no", and returns its output otherwise.
    pub(crate) fn ask(self) -> Result<Option<Vec<u8>>> {
        let output = self.output()?;
        if output.is_no() { Ok(None) } else { Ok(Some(output.success()?.stdout)) }
    }

    pub(crate) fn output(self) -> Result<Output> {
        let mut stdout = Vec::new();
        let output = self.stream(&mut stdout)?;
        Ok(Output { stdout, ..output })
    }

    /// Writes the standard output to `sink` as it comes.
    pub(crate) fn stream(self, sink: &mut dyn io::Write) -> Result<Output> {
        let Self { git, command, session, name, words, input } = self;
        let span =
            tracing::debug_span!("git", call = words, cwd = ?git.cwd, exit = Empty).entered();
        let failed = |source| Error::Io { place: git.cwd.clone(), source };
        let interrupted = |cause| Error::Interrupted { command: name.clone(), cause };
        git.cancel.check().map_err(interrupted)?;

        let scratch = git.scratch_lock.lock().ok().and_then(|lock| lock.upgrade());
        let locks: Vec<_> = git.locks.iter().chain(&scratch).map(Arc::as_ref).collect();
        let mut child = Child::spawn_quickly(command, session, &locks).map_err(|error| {
            let is_missing = error.kind() == io::ErrorKind::NotFound && git.cwd.is_dir();
            if is_missing { Error::Missing } else { failed(error) }
        })?;
        child.send(&input);
        child.close_input();

        let mut stderr = Vec::new();
        let mut receive = |activity: Activity<'_>| match activity {
            Activity::Stdout(bytes) => sink.write_all(bytes),
            Activity::Stderr(bytes) => {
                stderr.extend_from_slice(bytes);
                stderr.drain(..stderr.len().saturating_sub(MAX_STDERR_BYTES));
                Ok(())
            }
            Activity::Quiet => Ok(()),
        };
        // Hooks take as long as they like.
        let mut check_at =
            (session == Session::NoTerminal).then(|| Instant::now() + FIFO_CHECK_AFTER);
        let mut check = || {
            git.cancel.check().map_err(interrupted)?;
            if check_at.take_if(|at| *at <= Instant::now()).is_some()
                && let Some(path) =
                    fifo::find(&git.cwd, git.git_dir.as_deref(), git.home().map(Path::new))
            {
                return Err(Error::Fifo(path));
            }
            Ok(())
        };
        let exit = loop {
            let step = child.next(TICK).and_then(&mut receive).map_err(failed);
            if let (Some(exit), Ok(())) = (child.exit(), &step) {
                break exit;
            }
            if let Err(error) = step.and_then(|()| check()) {
                tracing::debug!("ending git: {error}");
                child.end(GRACE).map_err(failed)?;
                return Err(error);
            }
        };
        span.record("exit", exit.shell_code());
        child.drain(receive).map_err(failed)?;
        Ok(Output { name, exit, stdout: Vec::new(), stderr })
    }
}

impl Output {
    pub(crate) fn is_no(&self) -> bool {
        self.exit == Exit::Code(1)
    }

    pub(crate) fn success(self) -> Result<Self> {
        if self.exit == Exit::Code(0) {
            return Ok(self);
        }
        let printed = if self.stderr.trim_ascii().is_empty() { &self.stdout } else { &self.stderr };
        let message = match printed.trim_ascii() {
            [] => format!("exit code {}", self.exit.shell_code()),
            printed => {
                printed.strip_prefix(b"fatal: ").unwrap_or(printed).to_str_lossy().into_owned()
            }
        };
        Err(Error::Failed { command: self.name, message })
    }
}

/// Skips git's own options in `words`. A setting can name a remote, which may be a URL with a
/// password.
fn from_subcommand(mut words: &str) -> &str {
    while let Some((word, rest)) = words.split_once(' ')
        && (word.starts_with('-') || word.contains('='))
    {
        words = rest;
    }
    words
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Joins `paths` as `-z` input.
pub(crate) fn terminated<'a>(paths: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.iter().copied().chain([0])).collect()
}

/// Strips the final newline from a single value. The value may hold newlines of its own.
pub(crate) fn line(output: &[u8]) -> &[u8] {
    output.strip_suffix(b"\n").unwrap_or(output)
}

#[cfg(test)]
mod tests {
    use super::from_subcommand;

    #[test]
    fn the_logged_words_leave_out_settings() {
        let push = "-c remote.https://me:secret@host/a.git.mirror=false push --quiet";
        assert_eq!(from_subcommand(push), "push --quiet");
        assert_eq!(from_subcommand("--no-replace-objects cat-file --batch"), "cat-file --batch");
        assert_eq!(from_subcommand("version"), "version");
    }
}
