//! One file in a stat cache.
//!
//! Records have a fixed width and are read in place: decoding one for every file of a large tree
//! would take a tenth of a snapshot's time.

use std::ops::Range;

use withy_os::Stat;

/// Mode (4 bytes), size (8), inode (8), and the seconds (8) and nanoseconds (4) of ctime.
pub(crate) type Stamp = [u8; 32];

/// A [`Stamp`], then 4 bytes each for the start and end of its name and for its object's position.
/// All numbers are little-endian.
pub(crate) type Record = [u8; 44];

/// A typed view of a [`Record`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct CachedFile<'a>(pub(crate) &'a Record);

pub(crate) fn stamp(stat: &Stat) -> Stamp {
    let mut stamp = [0; 32];
    stamp[..4].copy_from_slice(&stat.mode.to_le_bytes());
    stamp[4..12].copy_from_slice(&stat.size.to_le_bytes());
    stamp[12..20].copy_from_slice(&stat.id.inode.to_le_bytes());
    stamp[20..28].copy_from_slice(&stat.changed.seconds.to_le_bytes());
    stamp[28..].copy_from_slice(&stat.changed.nanos.to_le_bytes());
    stamp
}

/// Encodes a record. Returns `None` if a position does not fit in 32 bits.
pub(super) fn record(stamp: Stamp, name: Range<usize>, object: usize) -> Option<Record> {
    let mut record = stamp.to_vec();
    for number in [name.start, name.end, object] {
        record.extend(u32::try_from(number).ok()?.to_le_bytes());
    }
    record.try_into().ok()
}

impl CachedFile<'_> {
    pub(crate) fn has(self, stamp: &Stamp) -> bool {
        self.0.starts_with(stamp)
    }

    pub(crate) fn mode(self) -> u32 {
        self.word(0)
    }

    pub(crate) fn size(self) -> u64 {
        u64::from(self.word(1)) | u64::from(self.word(2)) << 32
    }

    /// The range of its name in the cache's `names`.
    pub(super) fn name(self) -> Range<usize> {
        self.word(8) as usize..self.word(9) as usize
    }

    /// The position of its blob in the cache's `objects`.
    pub(crate) fn object(self) -> usize {
        self.word(10) as usize
    }

    fn word(self, position: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[position])
    }
}
