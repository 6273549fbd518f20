//! What the file system says about an entry.

use rustix::fs::{FileType, Statx, StatxAttributes, StatxFlags, StatxTimestamp};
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

/// An entry's own data, never that of a link's target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub kind: Kind,
    /// The permission bits.
    pub mode: u32,
    pub size: u64,
    /// The bytes that it takes on disk.
    pub allocated: u64,
    pub modified: Time,
    /// When anything about it last changed. No program can set this.
    pub changed: Time,
    pub id: FileId,
    /// How many names it has.
    pub links: u32,
    /// Whether something is mounted here.
    pub is_mount: bool,
}

/// Identifies a file or folder, wherever it is moved within its volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    /// Where the file system records it.
    pub born: Option<Time>,
    /// For an open folder that is a Btrfs subvolume: its snapshots have the same inode and birth.
    pub subvolume: Option<u64>,
}

impl FileId {
    /// Whether both name the same file.
    ///
    /// A freed inode number is reused at once, and Btrfs renumbers its devices at each mount. The
    /// time of birth settles both cases, so it takes the device's place where it is known.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.inode, self.subvolume) == (other.inode, other.subvolume)
            && match (self.born, other.born) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.device == other.device,
            }
    }
}

impl From<StatxTimestamp> for Time {
    fn from(time: StatxTimestamp) -> Self {
        Self { seconds: time.tv_sec, nanos: time.tv_nsec }
    }
}

impl Stat {
    pub(super) const WANTED: StatxFlags = StatxFlags::BASIC_STATS.union(StatxFlags::BTIME);

    pub(super) fn new(stat: &Statx) -> Self {
        let has_birth = stat.stx_mask & StatxFlags::BTIME.bits() != 0 && stat.stx_btime.tv_sec != 0;
        Self {
            kind: match FileType::from_raw_mode(stat.stx_mode.into()) {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Dir,
                FileType::Symlink => Kind::Link,
                FileType::Fifo => Kind::Fifo,
                FileType::Socket => Kind::Socket,
                _ => Kind::Device,
            },
            mode: u32::from(stat.stx_mode) & 0o7777,
            size: stat.stx_size,
            allocated: stat.stx_blocks * 512,
            modified: stat.stx_mtime.into(),
            changed: stat.stx_ctime.into(),
            links: stat.stx_nlink,
            is_mount: stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
            id: FileId {
                device: rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
                inode: stat.stx_ino,
                born: has_birth.then(|| stat.stx_btime.into()),
                subvolume: None,
            },
        }
    }
}
