//! Reading a log from anywhere, a window at a time, at a cost that does not grow with it.
//!
//! A position has a segment's number in its high bits and an offset in its low bits, so it stays
//! valid while the log grows.

use std::io::{self, Read, Seek, SeekFrom};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::Stream;
use withy_store::Id;
use withy_trees::{Error, Home, IoContext, Result};

use super::activity::{Activity, NAME};
use super::check_log;
use super::segments::Log;

const OFFSET_BITS: u32 = 32;

/// A window is about this large, and grows to hold one line of activity.
const WINDOW_BYTES: u64 = 96 << 10;

/// One of the logs of a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transcript {
    Stdout,
    Stderr,
    Check,
}

/// Where to read a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cursor {
    After(u64),
    Before(u64),
}

/// A piece of a log.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "Window_of_{T}")]
#[non_exhaustive]
pub struct Window<T> {
    pub content: T,
    /// The positions of its two ends, from which to continue in either direction.
    pub start: u64,
    pub end: u64,
    pub has_earlier: bool,
    pub has_later: bool,
    /// Whether the part just before it was dropped, to bound the log.
    pub follows_gap: bool,
}

impl Cursor {
    pub const END: Self = Self::Before(u64::MAX);
}

impl<T> Window<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Window<U> {
        let Self { content, start, end, has_earlier, has_later, follows_gap } = self;
        Window { content: convert(content), start, end, has_earlier, has_later, follows_gap }
    }
}

impl Log {
    /// The positions at which each segment begins and ends.
    fn spans(&self) -> Vec<(u64, u64)> {
        let span = |number: u64| {
            let length = self.segment(number).metadata().ok()?.len();
            Some((number << OFFSET_BITS, (number << OFFSET_BITS) + length))
        };
        let mut spans: Vec<_> = self.numbers().into_iter().flatten().filter_map(span).collect();
        spans.retain(|(start, end)| start < end);
        spans.sort_unstable();
        spans
    }

    /// Reads at most `size` bytes of one segment. A cut end is moved to a line boundary, if there
    /// is one.
    fn window(&self, cursor: Cursor, size: u64) -> io::Result<Window<Vec<u8>>> {
        let spans = self.spans();
        let found = match cursor {
            Cursor::After(at) => spans.iter().position(|&(_, end)| at < end),
            Cursor::Before(at) => spans.iter().rposition(|&(start, _)| start < at),
        };
        let Some(index) = found else {
            let at = if let Cursor::After(at) = cursor { at } else { 0 };
            let has_earlier = at > 0;
            let has_later = at == 0 && !spans.is_empty();
            return Ok(Window { start: at, end: at, has_earlier, has_later, ..Window::default() });
        };
        let (first, last) = spans[index];
        let (mut start, end) = match cursor {
            Cursor::After(at) => (at.max(first), at.max(first).saturating_add(size).min(last)),
            Cursor::Before(at) => (at.min(last).saturating_sub(size).max(first), at.min(last)),
        };
        let mut file = withy_os::file::open(self.segment(first >> OFFSET_BITS))?;
        let mut content = Vec::new();
        file.seek(SeekFrom::Start(start - first))?;
        file.take(end - start).read_to_end(&mut content)?;

        let mut line_ends = (1..content.len()).filter(|&at| content[at - 1] == b'\n');
        match cursor {
            Cursor::After(_) if end < last && !content.ends_with(b"\n") => {
                content.truncate(line_ends.next_back().unwrap_or(content.len()));
            }
            Cursor::Before(_) if start > first => {
                start += content.drain(..line_ends.next().unwrap_or_default()).count() as u64;
            }
            _ => {}
        }
        let end = start + content.len() as u64;
        let earlier = spans[..index].last();
        Ok(Window {
            content,
            start,
            end,
            has_earlier: start > spans[0].0,
            has_later: end < last || index + 1 < spans.len(),
            follows_gap: start == first
                && earlier.is_some_and(|(before, _)| first - before > 1 << OFFSET_BITS),
        })
    }
}

/// A piece of what a job's program or a tree's last check has printed, unchanged.
pub(crate) fn transcript(
    home: &Home,
    id: &Id,
    which: Transcript,
    cursor: Cursor,
) -> Result<Window<Vec<u8>>> {
    let dir = home.data(id);
    let log = match which {
        Transcript::Stdout => Log::raw(&dir, Stream::Stdout),
        Transcript::Stderr => Log::raw(&dir, Stream::Stderr),
        Transcript::Check => check_log(&dir),
    };
    log.window(cursor, WINDOW_BYTES).at("read a log in", &dir)
}

/// Whole lines of a job's activity, each with its position. A damaged one is left out.
pub(crate) fn activity_at(
    home: &Home,
    id: &Id,
    cursor: Cursor,
) -> Result<Window<Vec<(u64, Activity)>>> {
    let dir = home.data(id);
    let read = |size| {
        let window = Log::new(&dir, NAME).window(cursor, size);
        let mut window = window.at("read a log in", &dir)?;
        // The runner may be in the middle of its last line.
        let whole = window.content.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        window.end -= window.content.drain(whole..).count() as u64;
        let mut position = window.start;
        let parse = |line: &[u8]| {
            position += line.len() as u64;
            Some((position - line.len() as u64, serde_json::from_slice(line).ok()?))
        };
        let lines = |bytes: Vec<u8>| {
            bytes.split_inclusive(|&byte| byte == b'\n').filter_map(parse).collect()
        };
        Ok::<Window<Vec<_>>, Error>(window.map(lines))
    };
    match read(WINDOW_BYTES)? {
        window if window.content.is_empty() => read(16 * WINDOW_BYTES),
        window => Ok(window),
    }
}

/// The last line of a job's activity, unless it is unusually long.
pub(crate) fn last_activity(home: &Home, id: &Id) -> Option<Activity> {
    let window = Log::new(&home.data(id), NAME).window(Cursor::END, 8 << 10);
    let content = window.ok()?.content;
    content.rsplit(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok())
}

/// A number that changes whenever one of a tree's logs grows.
pub(crate) fn output_version(home: &Home, id: &Id) -> u64 {
    let files = home.data(id).read_dir().into_iter().flatten().flatten();
    let logs = files.filter_map(|file| file.metadata().ok().filter(|it| it.is_file()));
    logs.map(|log| log.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_tile_a_log_in_both_directions() {
        let dir = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let log = Log::new(dir.path(), "stdout");
        let mut whole = Vec::new();
        for number in [0, 4, 5] {
            let text: Vec<_> = (0..500)
                .map(|_| if random.u8(..20) == 0 { b'\n' } else { random.u8(b'a'..=b'z') })
                .collect();
            std::fs::write(log.segment(number), &text).unwrap();
            whole.extend(text);
        }
        for size in [1, 7, 64, 1000] {
            let mut forth = vec![log.window(Cursor::After(0), size).unwrap()];
            while let Some(last) = forth.last().filter(|window| window.has_later) {
                forth.push(log.window(Cursor::After(last.end), size).unwrap());
            }
            let mut back = vec![log.window(Cursor::END, size).unwrap()];
            while back[0].has_earlier {
                back.insert(0, log.window(Cursor::Before(back[0].start), size).unwrap());
            }
            for windows in [forth, back] {
                let gaps = windows.iter().filter(|window| window.follows_gap);
                assert_eq!(gaps.map(|window| window.start).collect::<Vec<_>>(), [4 << OFFSET_BITS]);
                assert_eq!(
                    windows.into_iter().flat_map(|it| it.content).collect::<Vec<_>>(),
                    whole
                );
            }
        }
    }
}
