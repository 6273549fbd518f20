//! The stat data in an index, which lets git skip reading unchanged files.

use sha1::{Digest, Sha1};
use sha2::Sha256;
use withy_os::{Kind, Stat, Time};

use crate::{IndexFile, IndexedFile};

const SIZE: usize = 9;

/// Ten big-endian numbers: ctime and mtime with their nanoseconds, device, inode, mode, user,
/// group and size. Each is cut to 32 bits.
#[derive(Debug, Clone, Copy)]
pub struct IndexStat<'a>(pub(crate) &'a [u8; 40]);

impl IndexStat<'_> {
    pub fn changed(self) -> Time {
        Time { seconds: self.field(0).into(), nanos: self.field(1) }
    }

    pub fn modified(self) -> Time {
        Time { seconds: self.field(2).into(), nanos: self.field(3) }
    }

    /// The file's size. Git also writes zero to mean "unknown".
    pub fn size(self) -> u32 {
        self.field(SIZE)
    }

    /// Whether `stat` describes the same file that git saw, unchanged.
    pub fn matches(self, stat: &Stat) -> bool {
        let mode = match stat.kind {
            Kind::Link => 0o120_000,
            Kind::File if stat.mode & 0o100 != 0 => 0o100_755,
            Kind::File => 0o100_644,
            _ => return false,
        };
        (self.changed(), self.modified()) == (stat.changed, stat.modified)
            && (self.field(5), self.mode(), self.size())
                == (stat.id.inode as u32, mode, stat.size as u32)
    }

    pub(crate) fn mode(self) -> u32 {
        self.field(6)
    }

    fn field(self, position: usize) -> u32 {
        u32::from_be_bytes(self.0.as_chunks().0[position])
    }
}

/// How to update the stat data of an entry.
#[derive(Debug, Clone, Copy)]
pub enum Restamp {
    Keep,
    /// Use the stat data of a file that is known to match the entry.
    To(Stat),
    /// Make git read the file.
    Unknown,
}

/// Returns the index `bytes` with new stat data, or `None` if the index is damaged or partial.
pub fn restamp(
    bytes: &[u8],
    id_len: usize,
    mut decide: impl FnMut(&IndexedFile<'_>) -> Restamp,
) -> Option<Vec<u8>> {
    let index = IndexFile::parse(bytes, id_len).filter(|index| !index.is_partial)?;
    let mut new = bytes[..bytes.len() - id_len].to_vec();
    for file in &index.files {
        let fields = new[file.offset..].as_chunks_mut().0;
        match decide(file) {
            Restamp::Keep => {}
            Restamp::Unknown => fields[SIZE] = [0; 4],
            Restamp::To(Stat { changed, modified, id, size, .. }) => {
                let times = [changed, modified].map(|time| [time.seconds as u32, time.nanos]);
                let values = times.into_iter().flatten().chain([id.device as u32, id.inode as u32]);
                for (position, value) in values.enumerate().chain([(SIZE, size as u32)]) {
                    fields[position] = value.to_be_bytes();
                }
            }
        }
    }
    match id_len {
        20 => new.extend(Sha1::digest(&new)),
        _ => new.extend(Sha256::digest(&new)),
    }
    Some(new)
}
