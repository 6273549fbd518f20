//! Copying single files: by sharing their blocks where the file system can, else byte by byte.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{Mode, OFlags};

use crate::fs::require_file_name;
use crate::unix::dir::{NO_FOLLOW, modified_at};
use crate::{Dir, Time};

/// The most bytes for one call of `sendfile`.
const CHUNK: usize = 1 << 30;

/// Copies files from one volume to one volume. A copy never shares its inode with the original.
#[derive(Debug)]
pub struct Copier {
    /// The mode bits that a new file does not get by itself.
    withheld: u32,
    can_clone: AtomicBool,
}

impl Copier {
    pub fn new() -> io::Result<Self> {
        Ok(Self { withheld: crate::umask()? | 0o7000, can_clone: AtomicBool::new(true) })
    }

    /// Whether every file so far was cloned.
    pub fn has_cloned(&self) -> bool {
        self.can_clone.load(Ordering::Relaxed)
    }

    /// Copies the file `name` from `from` to `to`, where it must not exist yet.
    pub fn copy(&self, from: &Dir, to: &Dir, name: &[u8], mode: u32, time: Time) -> io::Result<()> {
        let original = from.open_file(name)?;
        let flags = NO_FOLLOW | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let plain_mode = Mode::from_raw_mode(mode & 0o777);
        let copy =
            File::from(rustix::fs::openat(&to.0, require_file_name(name)?, flags, plain_mode)?);
        if !self.has_cloned() || rustix::fs::ioctl_ficlone(&copy, &original).is_err() {
            self.can_clone.store(false, Ordering::Relaxed);
            copy_data(&original, &copy)?;
        }
        if mode & self.withheld != 0 {
            rustix::fs::fchmod(&copy, Mode::from_raw_mode(mode))?;
        }
        Ok(rustix::fs::futimens(&copy, &modified_at(time))?)
    }
}

/// Copies the bytes of `original` into the empty file `copy`, and leaves its holes as holes.
fn copy_data(mut original: &File, mut copy: &File) -> io::Result<()> {
    let stat = original.metadata()?;
    if stat.blocks() * 512 >= stat.len() {
        while rustix::fs::sendfile(copy, original, None, CHUNK)? > 0 {}
        return Ok(());
    }
    for range in crate::data_ranges(original)? {
        original.seek(SeekFrom::Start(range.start))?;
        copy.seek(SeekFrom::Start(range.start))?;
        io::copy(&mut original.take(range.end.saturating_sub(range.start)), &mut copy)?;
    }
    copy.set_len(stat.len())
}

impl Dir {
    /// Whether files in this directory can share their blocks. It tests this with unnamed files.
    pub fn can_clone(&self) -> bool {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let unnamed = || rustix::fs::openat(&self.0, ".", flags, Mode::RUSR | Mode::WUSR);
        let probe = || {
            let (original, copy) = (unnamed()?, unnamed()?);
            rustix::io::write(&original, &[1; 4096])?;
            rustix::fs::ioctl_ficlone(copy, original)
        };
        probe().is_ok()
    }
}
