//! The Linux-specific operations on a directory.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, SeekFrom};
use rustix::io::Errno;

use super::subvolume::TOP_INODE;
use crate::fs::require_file_name;
use crate::raw::Bytes;
use crate::unix::dir::NO_FOLLOW;
use crate::{Dir, Stat};

impl Dir {
    /// The names in this directory, sorted.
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

    /// The metadata of this directory itself.
    pub fn own_stat(&self) -> io::Result<Stat> {
        let mut stat =
            Stat::new(&rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, Stat::WANTED)?);
        if stat.id.inode == TOP_INODE {
            stat.id.subvolume = self.subvolume();
        }
        Ok(stat)
    }

    /// The metadata of `name`, if it exists.
    pub fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        match rustix::fs::statx(&self.0, require_file_name(name)?, flags, Stat::WANTED) {
            Err(Errno::NOENT) => Ok(None),
            other => Ok(Some(Stat::new(&other?))),
        }
    }

    pub fn create_fifo(&self, name: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::mknodat(&self.0, require_file_name(name)?, FileType::Fifo, Mode::RUSR, 0)?)
    }

    /// Sets the permission bits of `name`, which must not be a link.
    pub fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        // `fchmodat` follows links, and a handle that needs no permission cannot take `fchmod`.
        let handle = rustix::fs::openat(
            &self.0,
            require_file_name(name)?,
            NO_FOLLOW | OFlags::PATH,
            Mode::empty(),
        )?;
        if FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) == FileType::Symlink {
            return Err(Errno::LOOP.into());
        }
        Ok(rustix::fs::chmod(path_of(&handle), Mode::from_raw_mode(mode))?)
    }

    /// Makes this directory's list of names durable.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::fsync(&self.0)?)
    }

    /// Makes all that has been written to this directory's volume durable.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn sync_volume(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.0)?)
    }

    /// Calls `act` with a path to `name` that fits a socket address however deep this directory
    /// lies.
    pub(crate) fn with_short_path<T>(
        &self,
        name: &str,
        act: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        act(&path_of(&self.0).join(name))
    }
}

/// Starts writing `file` to disk, so that a later sync has less to wait for. That also
/// write-protects its mapped pages again, so the next write to one changes its ctime.
pub fn begin_sync(file: &File) {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE;
    // SAFETY: this takes no pointer, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) };
}

fn path_of(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}
