//! Holes and extended attributes of files.
//!
//! On Windows no file has either.

use crate::raw::Bytes;

/// Extended attributes, as names and values.
pub type Attributes = Vec<(Bytes, Bytes)>;

#[cfg(unix)]
pub use unix::{attributes, data_ranges, set_attributes};
#[cfg(windows)]
pub use windows::{attributes, data_ranges, set_attributes};

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::ops::Range;
    use std::os::fd::AsFd;

    use rustix::fs::{SeekFrom, XattrFlags};
    use rustix::io::Errno;

    use super::Attributes;
    use crate::Dir;

    /// The system adds these to each new file by itself.
    const AUTOMATIC: &[&[u8]] = &[b"security.selinux", b"com.apple.provenance"];

    /// The ranges of `file` that are not holes. This moves its position.
    pub fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
        let size = file.metadata()?.len();
        let mut ranges = Vec::new();
        let mut end = 0;
        while end < size {
            let start = match rustix::fs::seek(file, SeekFrom::Data(end)) {
                Ok(start) => start,
                Err(Errno::NXIO) => break,
                // The file system cannot tell.
                Err(_) => end,
            };
            let hole = rustix::fs::seek(file, SeekFrom::Hole(start)).ok();
            end = hole.filter(|&hole| hole > start).unwrap_or(size);
            ranges.push(start..end);
        }
        Ok(ranges)
    }

    /// The attributes of `file` that this user may read, sorted by name.
    pub fn attributes(file: impl AsFd) -> io::Result<Attributes> {
        let names = match read_all(|buffer| rustix::fs::flistxattr(&file, buffer)) {
            Err(error) if is_unavailable(error) => return Ok(Vec::new()),
            names => names?,
        };
        let mut attributes = Attributes::new();
        for name in names.split(|&byte| byte == 0) {
            if name.is_empty() || AUTOMATIC.contains(&name) {
                continue;
            }
            match read_all(|buffer| rustix::fs::fgetxattr(&file, name, buffer)) {
                Err(error) if is_unavailable(error) => {}
                value => attributes.push((name.into(), value?.into())),
            }
        }
        attributes.sort();
        Ok(attributes)
    }

    /// Sets the `attributes` that the file system supports and this user may set.
    pub fn set_attributes(file: impl AsFd, attributes: &Attributes) -> io::Result<()> {
        // Backwards, since an ACL in `system` can take away the right to set those in `user`.
        for (name, value) in attributes.iter().rev() {
            match rustix::fs::fsetxattr(&file, &name[..], value, XattrFlags::empty()) {
                Err(error) if is_unavailable(error) => {}
                other => other?,
            }
        }
        Ok(())
    }

    impl AsFd for Dir {
        fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
            self.0.as_fd()
        }
    }

    fn is_unavailable(error: Errno) -> bool {
        [Errno::NOTSUP, Errno::NOSYS, Errno::PERM, Errno::ACCESS, Errno::NODATA].contains(&error)
    }

    fn read_all(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
        let mut buffer = vec![0; 256];
        loop {
            match read(&mut buffer) {
                // macOS cuts a resource fork short without an error.
                Ok(length) if length < buffer.len() => {
                    buffer.truncate(length);
                    return Ok(buffer);
                }
                Ok(_) | Err(Errno::RANGE) => buffer.resize(buffer.len() * 16, 0),
                Err(error) => return Err(error),
            }
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::fs::File;
    use std::ops::Range;
    use std::{io, iter};

    use super::Attributes;

    pub fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
        Ok(iter::once(0..file.metadata()?.len()).collect())
    }

    pub fn attributes<Entry>(_: Entry) -> io::Result<Attributes> {
        Ok(Vec::new())
    }

    pub fn set_attributes<Entry>(_: Entry, _: &Attributes) -> io::Result<()> {
        Ok(())
    }
}
