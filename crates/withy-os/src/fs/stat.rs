//! File metadata.

use serde::{Deserialize, Serialize};

/// The kind of a directory entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Dir,
    Link,
    Fifo,
    Socket,
    Device,
}

/// A file time.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time {
    pub seconds: i64,
    pub nanos: u32,
}

/// An entry's own metadata, never that of a link's target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub kind: Kind,
    /// The permission bits. On Windows they say only whether a file is read-only.
    pub mode: u32,
    pub size: u64,
    /// The bytes that it takes on disk.
    pub allocated: u64,
    pub modified: Time,
    /// When anything about it last changed. On Unix, no program can set this.
    pub changed: Time,
    pub id: FileId,
    /// The number of hard links.
    pub links: u32,
    /// Whether something is mounted here.
    pub is_mount: bool,
}

/// The space on a volume.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub total: u64,
    /// The bytes that an ordinary user can still write.
    pub free: u64,
}

/// Identifies a file or directory, wherever it is moved within its volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    /// The birth time, if the file system records it.
    pub born: Option<Time>,
    /// For an open directory that is a Btrfs subvolume: its snapshots have the same inode and
    /// birth.
    pub subvolume: Option<u64>,
}

impl FileId {
    /// Whether both name the same file.
    ///
    /// A freed inode number is reused at once, and Btrfs renumbers its devices at each mount. The
    /// birth time handles both cases, so it replaces the device where it is known.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.inode, self.subvolume) == (other.inode, other.subvolume)
            && match (self.born, other.born) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.device == other.device,
            }
    }
}
