//! Files with holes. Only their data is read, stored and written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use withy_os::{Kind, Stat};

const BLOCK: u64 = 4096;

/// The ranges of a file whose blocks are not all zeros.
///
/// It depends on the content alone, so it can be compared across file systems.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    size: u64,
    data: Vec<Range<u64>>,
}

/// The data of a sparse file, without its holes, as one stream.
#[derive(Debug)]
pub(crate) struct Data {
    file: File,
    /// Each range of the file, with the offset in the stream at which it ends.
    ranges: Vec<(Range<u64>, u64)>,
    offset: u64,
}

/// Whether a file is worth checking for holes. Compression also makes a file take less space than
/// its size.
pub(crate) fn may_have_holes(stat: &Stat) -> bool {
    stat.kind == Kind::File && stat.size >= BLOCK && stat.allocated < stat.size
}

/// The size of `file` without its holes.
pub(crate) fn data_size(file: &File) -> io::Result<u64> {
    Ok(withy_os::data_ranges(file)?.iter().map(|range| range.end.saturating_sub(range.start)).sum())
}

impl Layout {
    /// The size of the file, with its holes.
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn of(mut file: &File) -> io::Result<Self> {
        let mut layout = Self { size: file.metadata()?.len(), data: Vec::new() };
        let mut block = Vec::new();
        let mut offset = 0;
        for range in withy_os::data_ranges(file)? {
            offset = file.seek(SeekFrom::Start(offset.max(range.start / BLOCK * BLOCK)))?;
            while offset < range.end {
                block.clear();
                let end = offset + file.take(BLOCK).read_to_end(&mut block)? as u64;
                if end == offset {
                    break;
                }
                if block.iter().any(|&byte| byte != 0) {
                    match layout.data.last_mut() {
                        Some(last) if last.end == offset => last.end = end,
                        _ => layout.data.push(offset..end),
                    }
                }
                offset = end;
            }
        }
        Ok(layout)
    }

    /// Returns a reader for the data of `file`.
    pub(crate) fn data(&self, file: File) -> Data {
        let ends = self.data.iter().scan(0_u64, |end, range| {
            *end = end.saturating_add(range.end.saturating_sub(range.start));
            Some(*end)
        });
        Data { file, ranges: self.data.iter().cloned().zip(ends).collect(), offset: 0 }
    }

    /// Sets the size of the new `file`, and returns a writer for its data.
    pub(crate) fn create(&self, file: File) -> io::Result<Data> {
        file.set_len(self.size)?;
        Ok(self.data(file))
    }
}

impl Data {
    /// Seeks the file to the stream's offset, and returns how many of the `wanted` bytes are
    /// contiguous there.
    fn seek_file(&mut self, wanted: usize) -> io::Result<usize> {
        let next = self.ranges.partition_point(|(_, end)| *end <= self.offset);
        let Some((range, end)) = self.ranges.get(next) else { return Ok(0) };
        let rest = end - self.offset;
        self.file.seek(SeekFrom::Start(range.end.saturating_sub(rest)))?;
        Ok(wanted.min(rest.try_into().unwrap_or(usize::MAX)))
    }
}

impl Read for Data {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.seek_file(buffer.len())?;
        self.file.read(&mut buffer[..length]).inspect(|&read| self.offset += read as u64)
    }
}

impl Write for Data {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let length = self.seek_file(buffer.len())?;
        self.file.write(&buffer[..length]).inspect(|&written| self.offset += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Data {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let length = self.ranges.last().map_or(0, |(_, end)| *end);
        self.offset = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(delta) => length.saturating_add_signed(delta),
            SeekFrom::Current(delta) => self.offset.saturating_add_signed(delta),
        };
        Ok(self.offset)
    }
}
