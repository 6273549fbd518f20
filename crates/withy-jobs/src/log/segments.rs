//! Logs of bounded size, which can be read while they are written.
//!
//! A log is a series of numbered segments. The first and the last two are kept, so the beginning
//! and the end of a flood survive. A write is never split between segments.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_agents::Stream;
use withy_store::Id;
use withy_trees::{IoContext, Result};

use super::activity::NAME;
use crate::context::Context;

const SEGMENT_BYTES: u64 = 8 << 20;

const CHUNK_BYTES: u64 = 64 << 10;

/// The path of a log, without a segment's number.
#[derive(Debug, Clone)]
pub(crate) struct Log(PathBuf);

#[derive(Debug)]
pub(crate) struct LogWriter {
    log: Log,
    number: u64,
    file: File,
    size: u64,
}

/// Reads a log from the beginning, and continues as it grows.
#[derive(Debug)]
pub struct LogReader {
    log: Log,
    segment: Option<(u64, File)>,
}

/// A position in a log, from which another process can continue.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    segment: u64,
    offset: u64,
}

/// The next piece of a log.
#[derive(Debug, PartialEq, Eq)]
pub enum Chunk {
    Bytes(Vec<u8>),
    /// A part was dropped here, because the log was too long.
    Gap,
}

impl Log {
    pub(crate) fn new(dir: &Path, name: &str) -> Self {
        Self(dir.join(name))
    }

    pub(crate) fn raw(dir: &Path, stream: Stream) -> Self {
        Self::new(dir, if stream == Stream::Stdout { "stdout" } else { "stderr" })
    }

    /// A job's activity, standard output and standard error.
    pub(crate) fn all(dir: &Path) -> [Self; 3] {
        let raw = |stream| Self::raw(dir, stream);
        [Self::new(dir, NAME), raw(Stream::Stdout), raw(Stream::Stderr)]
    }

    /// Reads about `max_bytes` from `position`, and advances it. Also returns whether a part before
    /// them has been dropped.
    pub(crate) fn read_from(
        &self,
        position: &mut Position,
        max_bytes: u64,
        in_whole_lines: bool,
    ) -> io::Result<(Vec<u8>, bool)> {
        let is_absent = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        let mut bytes = Vec::new();
        let mut has_gap = false;
        loop {
            // Checked before the read: a segment is complete once a later one exists.
            let next = match self.numbers() {
                Err(error) if is_absent(&error) => None,
                numbers => numbers?.into_iter().filter(|&later| later > position.segment).min(),
            };
            match withy_os::file::open(self.segment(position.segment)) {
                Err(error) if is_absent(&error) => has_gap |= next.is_some(),
                file => {
                    let mut file = BufReader::new(file?);
                    file.seek(SeekFrom::Start(position.offset))?;
                    (&mut file).take(max_bytes).read_to_end(&mut bytes)?;
                    if in_whole_lines {
                        file.read_until(b'\n', &mut bytes)?;
                        let end = bytes.iter().rposition(|&byte| byte == b'\n');
                        bytes.truncate(end.map_or(0, |end| end + 1));
                    }
                }
            }
            position.offset += bytes.len() as u64;
            let segment = match next {
                Some(segment) if bytes.is_empty() => segment,
                _ => return Ok((bytes, has_gap)),
            };
            has_gap |= segment != position.segment + 1;
            *position = Position { segment, offset: 0 };
        }
    }

    pub(crate) fn append(self) -> io::Result<LogWriter> {
        let number = self.numbers()?.into_iter().max().unwrap_or(0);
        let file = self.open_for_writing(number)?;
        Ok(LogWriter { size: file.metadata()?.len(), log: self, number, file })
    }

    /// Deletes the log and starts it again.
    pub(crate) fn replace(self) -> io::Result<LogWriter> {
        self.numbers()?.into_iter().try_for_each(|number| fs::remove_file(self.segment(number)))?;
        self.append()
    }

    pub(crate) fn read(self) -> LogReader {
        LogReader { log: self, segment: None }
    }

    pub(crate) fn segment(&self, number: u64) -> PathBuf {
        self.0.with_extension(number.to_string())
    }

    fn open_for_writing(&self, number: u64) -> io::Result<File> {
        withy_os::file::append(self.segment(number))
    }

    pub(crate) fn numbers(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in self.0.with_file_name("").read_dir()? {
            let path = entry?.path();
            if path.file_stem() == self.0.file_name() {
                numbers.extend(
                    path.extension().and_then(|number| number.to_str()?.parse::<u64>().ok()),
                );
            }
        }
        Ok(numbers)
    }
}

impl LogWriter {
    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.size >= SEGMENT_BYTES {
            self.file = self.log.open_for_writing(self.number + 1)?;
            (self.number, self.size) = (self.number + 1, 0);
            if self.number > 2 {
                fs::remove_file(self.log.segment(self.number - 2))?;
            }
        }
        self.file.write_all(bytes)?;
        self.size += bytes.len() as u64;
        Ok(())
    }
}

impl LogReader {
    /// The next piece, or `None` if all that has been written so far is read.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        match self.advance() {
            // Not created yet, or dropped a moment ago; the next call tries again.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.at("read", &self.log.0),
        }
    }

    fn advance(&mut self) -> io::Result<Option<Chunk>> {
        loop {
            let Some((number, file)) = &mut self.segment else {
                self.segment = Some((0, withy_os::file::open(self.log.segment(0))?));
                continue;
            };
            // Checked before the read: a segment is complete once a later one exists.
            let next = if file.stream_position()? >= SEGMENT_BYTES {
                self.log.numbers()?.into_iter().filter(|later| later > number).min()
            } else {
                None
            };
            let mut bytes = Vec::new();
            if Read::take(&mut *file, CHUNK_BYTES).read_to_end(&mut bytes)? > 0 {
                return Ok(Some(Chunk::Bytes(bytes)));
            }
            let Some(next) = next else { return Ok(None) };
            let is_gap = next != *number + 1;
            self.segment = Some((next, withy_os::file::open(self.log.segment(next))?));
            if is_gap {
                return Ok(Some(Chunk::Gap));
            }
        }
    }
}

/// What a job's program printed on `stream`, unchanged.
pub(crate) fn raw_log(cx: &Context, id: &Id, stream: Stream) -> Result<LogReader> {
    cx.require_job(id)?;
    Ok(Log::raw(&cx.home().data(id), stream).read())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first byte of each run of equal bytes, with `_` for a gap.
    fn outline(reader: &mut LogReader) -> String {
        let mut outline = Vec::new();
        while let Some(chunk) = reader.next_chunk().unwrap() {
            outline.push(if let Chunk::Bytes(bytes) = chunk { bytes[0] } else { b'_' });
        }
        outline.dedup();
        String::from_utf8(outline).unwrap()
    }

    #[test]
    fn a_flood_keeps_its_beginning_and_end_while_a_follower_misses_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let log = Log::new(dir.path(), "stdout");
        let mut follower = log.clone().read();
        let mut followed = outline(&mut follower);
        let mut writer = log.clone().append().unwrap();
        for letter in b'a'..=b'f' {
            writer.write(&vec![letter; SEGMENT_BYTES as usize]).unwrap();
            followed += &outline(&mut follower);
        }
        assert_eq!(followed, "abcdef");
        assert_eq!(outline(&mut log.clone().read()), "a_ef");

        let mut position = Position::default();
        let mut next = || {
            let (bytes, has_gap) = log.read_from(&mut position, SEGMENT_BYTES, false).unwrap();
            (bytes.first().copied(), has_gap)
        };
        let expected =
            [(Some(b'a'), false), (Some(b'e'), true), (Some(b'f'), false), (None, false)];
        assert_eq!([next(), next(), next(), next()], expected);
    }
}
