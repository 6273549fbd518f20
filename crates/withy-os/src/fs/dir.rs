//! An open folder, and calls on single names in it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FallocateFlags, FileType, Mode, OFlags, RawDir, RenameFlags, SeekFrom, Timespec,
    Timestamps, UTIME_OMIT,
};
use rustix::io::Errno;

use super::subvolume::TOP_INODE;
use super::{Stat, Time};
use crate::raw::{self, Bytes};

pub(super) const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const FOLDER: OFlags = NO_FOLLOW.union(OFlags::DIRECTORY);

/// An open folder. It stays the same folder when it is moved, or a link is put in its place.
#[derive(Debug)]
pub struct Dir(pub(super) OwnedFd);

/// The space on a volume.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub total: u64,
    /// What an ordinary user can still write.
    pub free: u64,
}

impl Dir {
    /// Opens `path`, whose last name must not be a link.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(CWD, path, FOLDER, Mode::empty())?))
    }

    /// Opens the folder at the relative `path`, through real folders only.
    pub fn descend(&self, path: &[u8]) -> io::Result<Self> {
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let first = match names.next() {
            Some(name) => self.open_dir(name)?,
            None => Self(rustix::fs::openat(&self.0, ".", FOLDER, Mode::empty())?),
        };
        names.try_fold(first, |dir, name| dir.open_dir(name))
    }

    /// Like [`Self::descend`], with none if something other than a folder is on the way.
    pub fn try_descend(&self, path: &[u8]) -> io::Result<Option<Self>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.descend(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn open_dir(&self, name: &[u8]) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(&self.0, single(name)?, FOLDER, Mode::empty())?))
    }

    /// The names in this folder, sorted.
    pub fn names(&self) -> io::Result<Vec<Bytes>> {
        rustix::fs::seek(&self.0, SeekFrom::Start(0))?;
        let mut buffer = Vec::with_capacity(32 << 10);
        let mut entries = RawDir::new(&self.0, buffer.spare_capacity_mut());
        let mut names = Vec::new();
        while let Some(entry) = entries.next() {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(Bytes::from(name)),
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// The data of this folder itself.
    pub fn own_stat(&self) -> io::Result<Stat> {
        let mut stat =
            Stat::new(&rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, Stat::WANTED)?);
        if stat.id.inode == TOP_INODE {
            stat.id.subvolume = self.subvolume();
        }
        Ok(stat)
    }

    /// The data of `name`, if it exists.
    pub fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        match rustix::fs::statx(&self.0, single(name)?, flags, Stat::WANTED) {
            Err(Errno::NOENT) => Ok(None),
            other => Ok(Some(Stat::new(&other?))),
        }
    }

    /// The data of the entry at the relative `path`, if only real folders lead to it.
    pub fn stat_path(&self, path: &[u8]) -> io::Result<Option<Stat>> {
        let (folder, name) = super::split_path(path);
        self.try_descend(folder)?.map_or(Ok(None), |dir| dir.stat(name))
    }

    /// Opens a file for reading. It does not wait if a fifo has taken the file's place.
    pub fn open_file(&self, name: &[u8]) -> io::Result<File> {
        let flags = NO_FOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(rustix::fs::openat(&self.0, single(name)?, flags, Mode::empty())?.into())
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<Bytes> {
        Ok(rustix::fs::readlinkat(&self.0, single(name)?, Vec::new())?.into_bytes().into())
    }

    /// Creates a file that did not exist, with exactly `mode`.
    pub fn create_file(&self, name: &[u8], mode: u32) -> io::Result<File> {
        let flags = NO_FOLLOW | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let file = rustix::fs::openat(&self.0, single(name)?, flags, Mode::RUSR | Mode::WUSR)?;
        rustix::fs::fchmod(&file, Mode::from_raw_mode(mode))?;
        Ok(file.into())
    }

    /// Creates a folder that did not exist, with the usual mode.
    pub fn create_dir(&self, name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.0, single(name)?, Mode::from_raw_mode(0o777))?)
    }

    /// Opens the folder at the relative `path`, creating what is missing of it.
    pub fn create_path(&self, path: &[u8]) -> io::Result<Self> {
        if path.is_empty() {
            return self.descend(path);
        }
        let (folder, name) = super::split_path(path);
        let parent = self.create_path(folder)?;
        match parent.create_dir(name) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => parent.open_dir(name),
        }
    }

    pub fn create_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, &self.0, single(name)?)?)
    }

    /// Gives the file `name` the second name `new_name` in `to`.
    pub fn hard_link(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::linkat(&self.0, single(name)?, &to.0, single(new_name)?, AtFlags::empty())?)
    }

    pub fn create_fifo(&self, name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::mknodat(&self.0, single(name)?, FileType::Fifo, Mode::RUSR, 0)?)
    }

    /// Sets the permission bits of `name`, which must not be a link.
    pub fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        // `fchmodat` follows links, and a handle that needs no permission cannot take `fchmod`.
        let handle =
            rustix::fs::openat(&self.0, single(name)?, NO_FOLLOW | OFlags::PATH, Mode::empty())?;
        if FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) == FileType::Symlink {
            return Err(Errno::LOOP.into());
        }
        Ok(rustix::fs::chmod(path_of(&handle), Mode::from_raw_mode(mode))?)
    }

    pub fn set_modified(&self, name: &[u8], time: Time) -> io::Result<()> {
        let times = modified_at(time);
        Ok(rustix::fs::utimensat(&self.0, single(name)?, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Sets the permission bits and the mtime of this folder itself.
    pub fn set_own(&self, mode: u32, modified: Time) -> io::Result<()> {
        rustix::fs::futimens(&self.0, &modified_at(modified))?;
        Ok(rustix::fs::fchmod(&self.0, Mode::from_raw_mode(mode))?)
    }

    /// Changes nothing but this folder's ctime, which then tells the file system's own time.
    pub fn touch(&self) -> io::Result<Stat> {
        rustix::fs::fchmod(&self.0, Mode::from_raw_mode(self.own_stat()?.mode))?;
        self.own_stat()
    }

    /// Moves `name` to `new_name` in `to`, in place of a file that is there.
    pub fn replace(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.0, single(name)?, &to.0, single(new_name)?)?)
    }

    /// Moves `name` to `new_name` in `to`, unless something is there.
    pub fn rename(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        let (from_name, to_name) = (single(name)?, single(new_name)?);
        match rustix::fs::renameat_with(&self.0, from_name, &to.0, to_name, RenameFlags::NOREPLACE)
        {
            // NFS and some FUSE file systems lack the flag.
            Err(Errno::INVAL) if to.stat(new_name)?.is_none() => self.replace(name, to, new_name),
            other => Ok(other?),
        }
    }

    /// Swaps two entries of this folder in one step.
    pub fn exchange(&self, one: &[u8], other: &[u8]) -> io::Result<()> {
        let (one, other) = (single(one)?, single(other)?);
        Ok(rustix::fs::renameat_with(&self.0, one, &self.0, other, RenameFlags::EXCHANGE)?)
    }

    /// Removes anything but a folder. One that is gone already counts as removed.
    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        self.unlink(name, AtFlags::empty())
    }

    /// Removes an empty folder. One that is gone already counts as removed.
    pub fn remove_dir(&self, name: &[u8]) -> io::Result<()> {
        self.unlink(name, AtFlags::REMOVEDIR)
    }

    fn unlink(&self, name: &[u8], flags: AtFlags) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, single(name)?, flags) {
            Err(Errno::NOENT) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Makes this folder's list of names durable.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::fsync(&self.0)?)
    }

    /// Makes all that has been written to this folder's volume durable.
    pub fn sync_volume(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.0)?)
    }

    /// The bytes that an ordinary user can still write to this folder's volume.
    pub fn free_space(&self) -> io::Result<u64> {
        Ok(self.space()?.free)
    }

    pub fn space(&self) -> io::Result<Space> {
        let volume = rustix::fs::fstatvfs(&self.0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
        Ok(Space { total: bytes(volume.f_blocks), free: bytes(volume.f_bavail) })
    }

    /// Creates the file `name` with `size` bytes of the disk set aside for it.
    pub fn create_ballast(&self, name: &[u8], size: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self.create_file(name, 0o600)?, FallocateFlags::empty(), 0, size)?)
    }

    /// A path to `name` that fits a socket address however deep this folder lies.
    pub(crate) fn short_path(&self, name: &[u8]) -> PathBuf {
        path_of(&self.0).join(raw::path(name))
    }
}

fn path_of(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

pub(super) fn modified_at(time: Time) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: time.seconds, tv_nsec: time.nanos.into() },
    }
}

/// Refuses a name that could lead out of its folder.
pub(super) fn single(name: &[u8]) -> io::Result<&[u8]> {
    if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
        let message = format!("`{}` is not a file name", Bytes::from(name));
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(name)
}
