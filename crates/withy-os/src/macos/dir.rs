//! The macOS-specific operations on a directory.

use std::ffi::{CString, c_int};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;

use super::volume;
use crate::fs::require_file_name;
use crate::raw::{self, Bytes};
use crate::unix::dir::{kind_of, mode_of};
use crate::{Dir, FileId, Kind, Stat, Time};

/// The size of `sun_path`.
const SOCKET_PATH_BYTES: usize = 104;
/// `SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT`
const FULLY_AND_WAIT: c_int = 0x01 | 0x02;

unsafe extern "C" {
    safe fn fsync_volume_np(descriptor: c_int, flags: c_int) -> c_int;
    safe fn pthread_fchdir_np(descriptor: c_int) -> c_int;
}

impl Dir {
    /// The names in this directory, sorted.
    pub fn names(&self) -> io::Result<Vec<Bytes>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::read_from(&self.0)? {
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
        let stat = rustix::fs::fstat(&self.0)?;
        Ok(convert(&stat, volume::identity(stat.st_dev, || self.reopen())))
    }

    /// The metadata of `name`, if it exists.
    pub fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        let stat = match rustix::fs::statat(
            &self.0,
            require_file_name(name)?,
            AtFlags::SYMLINK_NOFOLLOW,
        ) {
            Err(Errno::NOENT) => return Ok(None),
            other => other?,
        };
        let on_its_volume = || self.open_dir(name).or_else(|_| self.reopen());
        Ok(Some(convert(&stat, volume::identity(stat.st_dev, on_its_volume))))
    }

    pub fn create_fifo(&self, name: &[u8]) -> io::Result<()> {
        // `mkfifoat` came only with macOS 13.
        let path =
            CString::new(raw::bytes(&self.path()?.join(raw::path(require_file_name(name)?))))?;
        // SAFETY: the path is null-terminated.
        match unsafe { libc::mkfifo(path.as_ptr(), 0o400) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Sets the permission bits of `name`, which must not be a link.
    pub fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        if self.stat(name)?.is_some_and(|stat| stat.kind == Kind::Link) {
            return Err(Errno::LOOP.into());
        }
        Ok(rustix::fs::chmodat(&self.0, name, mode_of(mode), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Makes this directory's list of names durable.
    pub fn sync(&self) -> io::Result<()> {
        // Plain `fsync` leaves the data in the drive's cache, but some file systems offer nothing
        // better.
        Ok(rustix::fs::fcntl_fullfsync(&self.0).or_else(|_| rustix::fs::fsync(&self.0))?)
    }

    /// Makes all that has been written to this directory's volume durable.
    pub fn sync_volume(&self) -> io::Result<()> {
        match fsync_volume_np(self.0.as_raw_fd(), FULLY_AND_WAIT) {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    /// Whether files in this directory can share their blocks.
    pub fn can_clone(&self) -> bool {
        volume::is_apfs(self)
    }

    /// Only Btrfs has these.
    pub fn create_subvolume(&self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Only Btrfs has these.
    pub fn create_snapshot(&self, _: &[u8], _: &Self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Calls `act` with a path to `name` that fits a socket address however deep this directory
    /// lies.
    pub(crate) fn with_short_path<T: Send>(
        &self,
        name: &str,
        act: impl FnOnce(&Path) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let path = self.path()?.join(name);
        if path.as_os_str().len() < SOCKET_PATH_BYTES {
            return act(&path);
        }
        // A thread can have a working directory of its own.
        let inside = || match pthread_fchdir_np(self.0.as_raw_fd()) {
            0 => act(name.as_ref()),
            _ => Err(io::Error::last_os_error()),
        };
        let joined = thread::scope(|scope| scope.spawn(inside).join());
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn path(&self) -> io::Result<PathBuf> {
        Ok(raw::path(rustix::fs::getpath(&self.0)?.as_bytes()).into())
    }
}

fn convert(stat: &rustix::fs::Stat, device: u64) -> Stat {
    let time = |seconds, nanos: i64| Time { seconds, nanos: nanos as u32 };
    Stat {
        kind: kind_of(FileType::from_raw_mode(stat.st_mode)),
        mode: u32::from(stat.st_mode) & 0o7777,
        size: stat.st_size.cast_unsigned(),
        allocated: stat.st_blocks.cast_unsigned() * 512,
        modified: time(stat.st_mtime, stat.st_mtime_nsec),
        changed: time(stat.st_ctime, stat.st_ctime_nsec),
        links: stat.st_nlink.into(),
        // Every mount has a device of its own.
        is_mount: false,
        // An earlier mtime moves the time of birth back. APFS never reuses an inode number.
        id: FileId { device, inode: stat.st_ino, born: None, subvolume: None },
    }
}
