//! Copying single files: by `clonefile` on APFS, else byte by byte.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::CloneFlags;

use crate::fs::require_file_name;
use crate::{Dir, Time};

/// Copies files from one volume to one volume. A copy never shares its inode with the original.
#[derive(Debug)]
pub struct Copier {
    can_clone: AtomicBool,
}

impl Copier {
    pub fn new() -> io::Result<Self> {
        Ok(Self { can_clone: AtomicBool::new(true) })
    }

    /// Whether every file so far was cloned.
    pub fn has_cloned(&self) -> bool {
        self.can_clone.load(Ordering::Relaxed)
    }

    /// Copies the file `name` from `from` to `to`, where it must not exist yet.
    pub fn copy(&self, from: &Dir, to: &Dir, name: &[u8], mode: u32, time: Time) -> io::Result<()> {
        let (mut original, name) = (from.open_file(name)?, require_file_name(name)?);
        let flags = CloneFlags::NOFOLLOW | CloneFlags::NOOWNERCOPY;
        if self.has_cloned() && rustix::fs::fclonefileat(&original, &to.0, name, flags).is_ok() {
            to.set_mode(name, mode)?;
        } else {
            self.can_clone.store(false, Ordering::Relaxed);
            io::copy(&mut original, &mut to.create_file(name, mode)?)?;
        }
        to.set_modified(name, time)
    }
}
