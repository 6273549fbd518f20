//! Text of bounded size from output of any size.

use encoding_rs::UTF_8;

/// The most bytes kept of a message, an answer or a command.
pub(crate) const PROSE: usize = 64 * 1024;
/// The most bytes kept of any other text.
pub(crate) const DETAIL: usize = 4 * 1024;
/// Stands for what was cut off.
pub(crate) const ELLIPSIS: &str = "…";

/// Keeps the first `limit` bytes, and marks the cut.
pub(crate) fn clip(text: &mut String, limit: usize) {
    if text.len() > limit {
        *text = [&text[..text.floor_char_boundary(limit)], ELLIPSIS].concat();
    }
}

/// The last [`DETAIL`] bytes or so: whole lines, unless the last one alone is longer.
pub(crate) fn ending(text: &str) -> &str {
    let text = text.trim_end();
    if text.len() <= DETAIL {
        return text;
    }
    let rest = last_bytes(text, DETAIL);
    rest.split_once('\n').map_or(rest, |(_, lines)| lines)
}

fn last_bytes(text: &str, count: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(count))..]
}

/// One output of a program, as text, with a memory of its end.
#[derive(Debug)]
pub(crate) struct Transcript {
    decoder: encoding_rs::Decoder,
    end: String,
}

impl Transcript {
    /// More than [`ending`] gives, so that it can tell where a line was cut.
    const KEPT: usize = 2 * DETAIL;

    pub(crate) fn new() -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), end: String::new() }
    }

    /// The text that `bytes` complete. Half a character waits for the next call.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        self.decode(bytes, false)
    }

    /// The text that is left when the output has ended.
    pub(crate) fn close(&mut self) -> String {
        self.decode(&[], true)
    }

    /// The last lines, unless they are blank.
    pub(crate) fn ending(&self) -> Option<&str> {
        Some(ending(&self.end).trim()).filter(|text| !text.is_empty())
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        // With that much room the decoder takes all of its input.
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        text.shrink_to_fit();

        self.end.push_str(last_bytes(&text, Self::KEPT));
        let surplus = self.end.len() - last_bytes(&self.end, Self::KEPT).len();
        self.end.drain(..surplus);
        text
    }
}
