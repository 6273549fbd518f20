//! Cutting a long text into pages, each of which fits a result as a JSON string.

use std::io::{self, Write};

use serde_json::json;

/// A writer that keeps one page of its input.
pub(super) struct Page {
    offset: usize,
    /// The most bytes that the page may take as JSON, where one byte can take six.
    room: usize,
    total: usize,
    bytes: Vec<u8>,
}

impl Page {
    pub(super) fn new(offset: usize, room: usize) -> Self {
        Self { offset, room, total: 0, bytes: Vec::new() }
    }

    /// Returns the page's text, and the offset of the next page if there is one.
    pub(super) fn finish(self) -> (String, Option<usize>) {
        let end = self.end();
        let next = self.offset.saturating_add(end);
        (String::from_utf8_lossy(&self.bytes[..end]).into(), (next < self.total).then_some(next))
    }

    /// Returns how many bytes fit: whole lines, or else whole characters.
    fn end(&self) -> usize {
        let characters = self.bytes.utf8_chunks().flat_map(|chunk| {
            let invalid = Some((char::REPLACEMENT_CHARACTER, chunk.invalid().len()));
            let valid = chunk.valid().chars().map(|c| (c, c.len_utf8()));
            valid.chain(invalid.filter(|&(_, bytes)| bytes > 0))
        });
        let (mut end, mut end_of_line, mut size) = (0, None, 0);
        for (character, bytes) in characters {
            size += json!(character).to_string().len() - r#""""#.len();
            if size > self.room && end > 0 {
                return end_of_line.unwrap_or(end);
            }
            end += bytes;
            if character == '\n' {
                end_of_line = Some(end);
            }
        }
        end
    }
}

impl Write for Page {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let wanted = bytes.get(self.offset.saturating_sub(self.total)..).unwrap_or_default();
        // More than can fit, so that the end of the buffer never splits a character of the page.
        let capacity = self.room + 2 * size_of::<char>();
        self.bytes.extend(wanted.iter().take(capacity - self.bytes.len()));
        self.total += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_fit_and_add_up_to_the_text() {
        let text = format!("short\n\"{}\n{}\nend", "é日🌿".repeat(30), "\u{1}\\".repeat(30));
        for room in 6..40 {
            let (mut joined, mut offset) = (String::new(), Some(0));
            while let Some(start) = offset {
                let mut page = Page::new(start, room);
                text.as_bytes().chunks(7).for_each(|chunk| page.write_all(chunk).unwrap());
                let part;
                (part, offset) = page.finish();
                assert!(json!(part).to_string().len() <= room + 2, "{part:?}");
                joined += &part;
            }
            assert_eq!(joined, text);
        }
    }
}
