//! Converting the result of `statx`.

use rustix::fs::{FileType, Statx, StatxAttributes, StatxFlags, StatxTimestamp};

use crate::unix::dir::kind_of;
use crate::{FileId, Stat, Time};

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
            kind: kind_of(FileType::from_raw_mode(stat.stx_mode.into())),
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
