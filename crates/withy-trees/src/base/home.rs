//! The home: the directory that holds all of Withy's state.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use withy_os::{Cancel, Dir, FileLock, LogFailure, Sharing};
use withy_store::{Id, Store};

use super::code::Code;
use super::deletions::Deletions;
use super::error::{Error, IoContext, Result};
use super::files;

const DIRECTORIES: &[&str] =
    &["locks", BACKUPS_DIR, "data", "objects", "scratch", "claims", "spares"];

/// A file that is deleted when the disk is full, so that the database opens and a tree can be
/// removed.
const BALLAST: &[u8] = b"ballast";
const BALLAST_BYTES: u64 = 4 << 20;
/// The lock file that marks a scratch directory as in use by child processes.
const CHILDREN_LOCK: &str = "lent.lock";
pub(crate) const BACKUP_REQUEST: &str = "wanted";
/// The directory in the home for the pack cache. Deleting it loses nothing.
pub(crate) const BACKUPS_DIR: &str = "backups";

/// An existing home, which only its user can enter.
#[derive(Debug, Clone)]
pub struct Home {
    path: PathBuf,
    /// Held while this process has a scratch directory. Git inherits it, so a git that outlives the
    /// process keeps its directory.
    scratch_lock: Arc<Mutex<Weak<FileLock>>>,
    deletions: Arc<Deletions>,
}

/// A temporary directory. It is removed when dropped, or by a later sweep.
#[derive(Debug)]
pub struct Scratch {
    directory: tempfile::TempDir,
    _in_use: Arc<FileLock>,
}

impl Home {
    /// Opens the home at `path`, creating it if necessary.
    pub fn open(path: &Path) -> Result<Self> {
        // Making a directory such as /tmp private would lock other users out of it.
        if path.is_dir()
            && !path.join("locks").is_dir()
            && !Store::is_in(path)
            && has_foreign_files(path)?
        {
            let message =
                format!("{} holds other files, so it cannot be Withy's home", path.display());
            return Err(
                Error::usage(Code::BadHome, message).hint("set WITHY_HOME to a new directory")
            );
        }
        withy_os::create_private_dir(path).at("create", path)?;
        let home = Self {
            path: withy_os::real_path(path).at("find", path)?,
            scratch_lock: Arc::default(),
            deletions: Arc::default(),
        };
        let is_upgrade = home.path.join("data").is_dir() && !home.path.join(BACKUPS_DIR).is_dir();
        for directory in DIRECTORIES.iter().map(|name| home.path.join(name)) {
            withy_os::create_private_dir(&directory).at("create", &directory)?;
        }
        if is_upgrade {
            request_backups(&home);
        }
        home.release_ballast_if_full();
        Ok(home)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the directory for the data of one tree and its job.
    pub fn data(&self, id: &Id) -> PathBuf {
        self.path.join("data").join(id.as_str())
    }

    /// Returns the directory in which build tools keep what is a tree's alone. It is in no
    /// snapshot, and is deleted with the tree's files.
    pub fn tools(&self, id: &Id) -> PathBuf {
        self.data(id).join("tools")
    }

    /// Takes the lock called `name`, unless another process holds it.
    pub fn try_lock(&self, name: &str, sharing: Sharing) -> Result<Option<FileLock>> {
        let path = self.path.join("locks").join(name);
        FileLock::try_take(&path, sharing).at("lock", &path)
    }

    /// Returns the directory that holds the private git directories of turns.
    pub(crate) fn private_git(&self) -> PathBuf {
        self.path.join("git")
    }

    /// Returns the name of the lock that lets one run of `land` at a time move `branch`.
    pub fn branch_lock(repo: &Path, branch: &str) -> String {
        format!("{}.branch", super::paths::digest(&repo.join(branch)))
    }

    /// Waits for the lock called `name`.
    pub fn lock(&self, name: &str, sharing: Sharing, cancel: &Cancel) -> Result<FileLock> {
        cancel.poll(|| self.try_lock(name, sharing))
    }

    /// Deletes the lock files of a forgotten tree, or of a run of `land` that has ended. This is safe
    /// because its id is never reused.
    pub fn remove_locks(&self, id: &Id) -> Result<()> {
        let locks = ["lease", "visit", "life", "check", "send", "git", "land"]
            .map(|kind| self.path.join(format!("locks/{id}.{kind}")));
        locks.iter().try_for_each(|lock| files::remove(lock))
    }

    /// Deletes the ballast if the disk is full, so that a few records can still be written.
    pub fn release_ballast_if_full(&self) {
        if let Ok(dir) = Dir::open(&self.path)
            && dir.free_space().is_ok_and(|free| free < BALLAST_BYTES / 4)
        {
            dir.remove_file(BALLAST).or_debug("cannot delete the ballast");
        }
    }

    /// Creates the ballast if there is plenty of space. Everything works without it.
    pub(crate) fn create_ballast(&self) {
        if let Ok(dir) = Dir::open(&self.path)
            && dir.free_space().is_ok_and(|free| free > 4 * BALLAST_BYTES)
            && let Err(error) = dir.create_ballast(BALLAST, BALLAST_BYTES)
            && error.kind() != std::io::ErrorKind::AlreadyExists
        {
            tracing::debug!("cannot create the ballast: {error}");
            // An empty one would keep a later command from trying again.
            dir.remove_file(BALLAST).or_debug("cannot delete the ballast");
        }
    }

    /// Creates a scratch directory.
    pub fn scratch(&self) -> Result<Scratch> {
        let in_use = self.hold_scratch_lock()?;
        let parent = self.path.join("scratch");
        let directory = tempfile::tempdir_in(&parent).at("create a directory in", &parent)?;
        Ok(Scratch { directory, _in_use: in_use })
    }

    /// Moves `directory`, which is in the home, out of the way, and deletes it on another thread.
    /// On some disks each directory takes milliseconds to delete.
    pub(crate) fn discard(&self, directory: &Path) -> Result<()> {
        let scratch = self.scratch()?;
        let moved = scratch.join("discarded");
        std::fs::rename(directory, &moved).at("move", directory)?;
        let delete = move || {
            files::remove_dir_all(&moved).or_debug("cannot delete a directory yet");
            drop(scratch);
        };
        self.deletions.start(delete).cannot("start a thread")
    }

    fn hold_scratch_lock(&self) -> Result<Arc<FileLock>> {
        let mut held = self.scratch_lock.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(lock) = held.upgrade() {
            return Ok(lock);
        }
        let lock = Arc::new(self.lock("scratch", Sharing::Shared, &Cancel::default())?);
        *held = Arc::downgrade(&lock);
        Ok(lock)
    }

    pub(crate) fn scratch_lock(&self) -> &Arc<Mutex<Weak<FileLock>>> {
        &self.scratch_lock
    }

    /// Removes leftover scratch directories, unless any process is using one.
    pub(crate) fn sweep_scratch(&self) -> Result<()> {
        let path = self.path.join("scratch");
        let dir = Dir::open(&path).at("open", &path)?;
        let names = dir.names().at("read", &path)?;
        if !names.is_empty()
            && let Some(_alone) = self.try_lock("scratch", Sharing::Exclusive)?
        {
            let mut unused =
                names.iter().filter(|name| !is_used_by_children(&path.join(name.as_path())));
            unused.try_for_each(|name| dir.remove_all(name)).at("empty", &path)?;
        }
        Ok(())
    }
}

impl Scratch {
    pub fn join(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Returns a lock for children that may leave processes behind, as hooks do. The directory is
    /// kept until the last of those has ended.
    pub(crate) fn lock_for_children(&self) -> Result<Arc<FileLock>> {
        let path = self.join(CHILDREN_LOCK);
        let lock = || FileLock::try_take(&path, Sharing::Shared).at("lock", &path);
        Ok(Arc::new(Cancel::default().poll(lock)?.kept_by_children()))
    }

    pub(crate) fn is_used_by_children(&self) -> bool {
        is_used_by_children(self.directory.path())
    }

    /// Writes an executable file, and returns its path.
    pub fn add_program(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let file = Dir::open(self.directory.path())
            .and_then(|dir| dir.create_file(name.as_bytes(), 0o700));
        file.and_then(|mut file| file.write_all(content)).at("write", &self.join(name))?;
        Ok(self.join(name))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.directory.disable_cleanup(self.is_used_by_children());
    }
}

fn is_used_by_children(scratch: &Path) -> bool {
    let lock = scratch.join(CHILDREN_LOCK);
    lock.exists() && !matches!(FileLock::try_take(&lock, Sharing::Exclusive), Ok(Some(_)))
}

fn has_foreign_files(path: &Path) -> Result<bool> {
    let mut names = Vec::new();
    for entry in path.read_dir().at("read", path)? {
        names.push(entry.at("read", path)?.file_name());
    }
    let is_expected = |name| ["config.toml", "lost+found"].iter().any(|known| name == known);
    // Another process may be creating the home right now, and it creates `locks` first.
    Ok(!names.iter().all(is_expected) && !path.join("locks").is_dir())
}

/// Asks the next run of the chores to complete the backups. If the request is lost, the hourly `gc`
/// completes them.
pub(crate) fn request_backups(home: &Home) {
    withy_os::file::write(backup_request(home), "").or_debug("cannot request a backup");
}

pub(crate) fn backup_request(home: &Home) -> PathBuf {
    home.path().join(BACKUPS_DIR).join(BACKUP_REQUEST)
}
