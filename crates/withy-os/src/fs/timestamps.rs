//! How far a file system's timestamps prove that a file has not been written.

use crate::Dir;

/// What a write does to a file's ctime. Writes through a shared mapping make the difference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timestamps {
    /// Every write changes it, except one to a mapped page that is dirty already. See
    /// [`begin_sync`](crate::begin_sync).
    Exact,
    /// It may change late, or not at all. This holds for whatever is not known to do better, such
    /// as network, FUSE and overlay file systems.
    Inexact,
    /// The files are in memory, as on tmpfs. A mapping routinely leaves no trace, and reading is
    /// cheap.
    InMemory,
}

impl Dir {
    #[cfg(target_os = "linux")]
    pub fn timestamps(&self) -> Timestamps {
        // See `linux/magic.h`.
        const EXT4: u32 = 0xef53;
        const XFS: u32 = 0x5846_5342;
        const BTRFS: u32 = 0x9123_683e;
        const F2FS: u32 = 0xf2f5_2010;
        const TMPFS: u32 = 0x0102_1994;
        const RAMFS: u32 = 0x8584_58f6;

        match rustix::fs::fstatfs(&self.0).map(|volume| volume.f_type as u32) {
            Ok(EXT4 | XFS | BTRFS | F2FS) => Timestamps::Exact,
            Ok(TMPFS | RAMFS) => Timestamps::InMemory,
            _ => Timestamps::Inexact,
        }
    }

    /// Neither macOS nor Windows promises a new time for a write through a mapping.
    #[cfg(not(target_os = "linux"))]
    pub fn timestamps(&self) -> Timestamps {
        Timestamps::Inexact
    }
}
