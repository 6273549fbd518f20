//! An open directory, and calls on single names in it.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, FallocateFlags, FileType, Mode, OFlags, RenameFlags, Timespec, Timestamps,
    UTIME_OMIT,
};
use rustix::io::Errno;

use crate::fs::require_file_name;
use crate::raw::Bytes;
use crate::{Kind, Space, Stat, Time};

pub(crate) const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const OPEN_DIR: OFlags = NO_FOLLOW.union(OFlags::DIRECTORY);
const NO_SUCH_FLAG: Errno = if cfg!(target_os = "macos") { Errno::NOTSUP } else { Errno::INVAL };

/// An open directory. It stays the same directory when it is moved, or a link is put in its place.
#[derive(Debug)]
pub struct Dir(pub(crate) OwnedFd);

impl Dir {
    /// Opens `path`, whose last name must not be a link.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(CWD, path, OPEN_DIR, Mode::empty())?))
    }

    pub fn open_dir(&self, name: &[u8]) -> io::Result<Self> {
        match rustix::fs::openat(&self.0, require_file_name(name)?, OPEN_DIR, Mode::empty()) {
            // The error that macOS returns for a link.
            Err(Errno::LOOP) => Err(Errno::NOTDIR.into()),
            other => Ok(Self(other?)),
        }
    }

    pub(crate) fn reopen(&self) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(&self.0, ".", OPEN_DIR, Mode::empty())?))
    }

    /// Opens a file for reading. It does not wait if a fifo has taken the file's place.
    pub fn open_file(&self, name: &[u8]) -> io::Result<File> {
        let flags = NO_FOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(rustix::fs::openat(&self.0, require_file_name(name)?, flags, Mode::empty())?.into())
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<Bytes> {
        Ok(rustix::fs::readlinkat(&self.0, require_file_name(name)?, Vec::new())?
            .into_bytes()
            .into())
    }

    /// Creates a file that did not exist, with exactly `mode`.
    pub fn create_file(&self, name: &[u8], mode: u32) -> io::Result<File> {
        let flags = NO_FOLLOW | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let file =
            rustix::fs::openat(&self.0, require_file_name(name)?, flags, Mode::RUSR | Mode::WUSR)?;
        rustix::fs::fchmod(&file, mode_of(mode))?;
        Ok(file.into())
    }

    /// Creates a directory that did not exist, with the usual mode.
    pub fn create_dir(&self, name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.0, require_file_name(name)?, mode_of(0o777))?)
    }

    pub fn create_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, &self.0, require_file_name(name)?)?)
    }

    /// Creates `new_name` in `to` as a hard link to the file `name`.
    pub fn hard_link(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::linkat(
            &self.0,
            require_file_name(name)?,
            &to.0,
            require_file_name(new_name)?,
            AtFlags::empty(),
        )?)
    }

    pub fn set_modified(&self, name: &[u8], time: Time) -> io::Result<()> {
        let times = modified_at(time);
        Ok(rustix::fs::utimensat(
            &self.0,
            require_file_name(name)?,
            &times,
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    /// Sets the permission bits and the mtime of this directory itself.
    pub fn set_own_metadata(&self, mode: u32, modified: Time) -> io::Result<()> {
        rustix::fs::futimens(&self.0, &modified_at(modified))?;
        Ok(rustix::fs::fchmod(&self.0, mode_of(mode))?)
    }

    /// Updates only this directory's ctime, which then shows the file system's own time.
    pub fn touch(&self) -> io::Result<Stat> {
        rustix::fs::fchmod(&self.0, mode_of(self.own_stat()?.mode))?;
        self.own_stat()
    }

    /// Moves `name` to `new_name` in `to`, in place of a file that is there.
    pub fn replace(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::renameat(
            &self.0,
            require_file_name(name)?,
            &to.0,
            require_file_name(new_name)?,
        )?)
    }

    /// Moves `name` to `new_name` in `to`, unless something is there.
    pub fn rename(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        let (from_name, to_name) = (require_file_name(name)?, require_file_name(new_name)?);
        match rustix::fs::renameat_with(&self.0, from_name, &to.0, to_name, RenameFlags::NOREPLACE)
        {
            // NFS and some FUSE file systems lack the flag.
            Err(NO_SUCH_FLAG) if to.stat(new_name)?.is_none() => self.replace(name, to, new_name),
            other => Ok(other?),
        }
    }

    /// Swaps two entries of this directory in one step.
    pub fn exchange(&self, one: &[u8], other: &[u8]) -> io::Result<()> {
        let (one, other) = (require_file_name(one)?, require_file_name(other)?);
        Ok(rustix::fs::renameat_with(&self.0, one, &self.0, other, RenameFlags::EXCHANGE)?)
    }

    /// Removes anything but a directory. One that is gone already counts as removed.
    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        self.unlink(name, AtFlags::empty())
    }

    /// Removes an empty directory. One that is gone already counts as removed.
    pub fn remove_dir(&self, name: &[u8]) -> io::Result<()> {
        self.unlink(name, AtFlags::REMOVEDIR)
    }

    fn unlink(&self, name: &[u8], flags: AtFlags) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, require_file_name(name)?, flags) {
            Err(Errno::NOENT) => Ok(()),
            other => Ok(other?),
        }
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
}

pub(crate) fn modified_at(time: Time) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: time.seconds, tv_nsec: time.nanos.into() },
    }
}

pub(crate) fn mode_of(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as _)
}

pub(crate) fn kind_of(file_type: FileType) -> Kind {
    match file_type {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Dir,
        FileType::Symlink => Kind::Link,
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        _ => Kind::Device,
    }
}
