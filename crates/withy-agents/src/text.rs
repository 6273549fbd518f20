//! Text of bounded size from output of any size.

use encoding_rs::UTF_8;

/// The most bytes kept of a message, an answer or a command.
pub(crate) const MAX_MESSAGE_BYTES: usize = 64 * 1024;
/// The most bytes kept of any other text.
pub(crate) const MAX_DETAIL_BYTES: usize = 4 * 1024;
/// Marks where text was truncated.
pub(crate) const ELLIPSIS: &str = "…";

/// Keeps the first `limit` bytes, and marks the truncation.
pub(crate) fn truncate(text: &mut String, limit: usize) {
    if text.len() > limit {
        *text = [&text[..text.floor_char_boundary(limit)], ELLIPSIS].concat();
    }
}

/// Returns about the last [`MAX_DETAIL_BYTES`]: whole lines, unless the last one alone is longer.
pub(crate) fn tail(text: &str) -> &str {
    let text = text.trim_end();
    if text.len() <= MAX_DETAIL_BYTES {
        return text;
    }
    let rest = last_bytes(text, MAX_DETAIL_BYTES);
    rest.split_once('\n').map_or(rest, |(_, lines)| lines)
}

fn last_bytes(text: &str, count: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(count))..]
}

/// Decodes one output stream of a program, and remembers its tail.
#[derive(Debug)]
pub(crate) struct OutputTail {
    decoder: encoding_rs::Decoder,
    end: String,
}

impl OutputTail {
    /// More than [`tail`] returns, so that it can tell where a line was cut.
    const KEPT: usize = 2 * MAX_DETAIL_BYTES;

    pub(crate) fn new() -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), end: String::new() }
    }

    /// Decodes `bytes`. An incomplete character waits for the next call.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        self.decode(bytes, false)
    }

    /// Returns the text that remains when the stream has ended.
    pub(crate) fn close(&mut self) -> String {
        self.decode(&[], true)
    }

    /// The last lines, unless they are blank.
    pub(crate) fn tail(&self) -> Option<&str> {
        Some(tail(&self.end).trim()).filter(|text| !text.is_empty())
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        // With that much room the decoder consumes all of its input.
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        text.shrink_to_fit();

        self.end.push_str(last_bytes(&text, Self::KEPT));
        let surplus = self.end.len() - last_bytes(&self.end, Self::KEPT).len();
        self.end.drain(..surplus);
        text
    }
}
