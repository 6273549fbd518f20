//! Splits a stream into lines of JSON, in bounded memory.
//!
//! A message is huge because of a few strings in it: a file, an image, a command's output. Those
//! are truncated as they arrive, which leaves valid JSON, so a huge request can still be answered
//! and a huge result still ends the turn. Only a line that is too large even then is dropped.

use std::mem;

use crate::text::ELLIPSIS;

const MAX_STRING: usize = 256 * 1024;
const MAX_LINE: usize = 4 * 1024 * 1024;
/// A parsed value can take a hundred times the bytes of its text.
const MAX_VALUES: usize = 16 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Line {
    pub(crate) bytes: Vec<u8>,
    /// Whether `bytes` is only the beginning of the line.
    pub(crate) too_large: bool,
    /// Whether a string in the line was truncated.
    pub(crate) is_truncated: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Lines {
    line: Line,
    values: usize,
    string: Option<OpenString>,
}

impl Lines {
    /// Consumes `input` up to the end of the next line, if there is one.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Option<Line> {
        while let Some(&byte) = input.split_off_first() {
            if byte == b'\n' {
                return Some(self.take());
            }
            if !self.line.too_large {
                self.push(byte);
            }
        }
        None
    }

    /// Takes the line read so far.
    pub(crate) fn take(&mut self) -> Line {
        let mut line = mem::take(self).line;
        replace_lone_surrogates(&mut line.bytes);
        line
    }

    fn push(&mut self, byte: u8) {
        let kept = &mut self.line.bytes;
        match &mut self.string {
            Some(string) if string.escape == Escape::None && byte == b'"' => {
                self.line.is_truncated |= string.is_truncated;
                self.string = None;
                kept.push(byte);
            }
            Some(string) => string.push(byte, kept),
            None => {
                match byte {
                    b'"' => self.string = Some(OpenString::default()),
                    b'{' | b'[' | b',' => self.values += 1,
                    _ => {}
                }
                kept.push(byte);
            }
        }
        self.line.too_large = kept.len() >= MAX_LINE || self.values > MAX_VALUES;
    }
}

/// Replaces unpaired surrogates, which JavaScript writes when it cuts text and serde rejects.
fn replace_lone_surrogates(mut json: &mut [u8]) {
    let unit = |bytes: &[u8]| {
        let digits = str::from_utf8(bytes.strip_prefix(br"\u")?.get(..4)?).ok()?;
        u16::from_str_radix(digits, 16).ok()
    };
    while let Some(at) = json.iter().position(|&byte| byte == b'\\') {
        let escape = &mut json[at..];
        let length = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                escape[..6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
        json = escape.get_mut(length..).unwrap_or_default();
    }
}

/// A string whose closing quote has not come yet.
#[derive(Debug, Default)]
struct OpenString {
    length: usize,
    escape: Escape,
    is_truncated: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Escape {
    #[default]
    None,
    Backslash,
    HexDigitsLeft(u8),
}

impl OpenString {
    fn push(&mut self, byte: u8, kept: &mut Vec<u8>) {
        if !self.is_truncated && self.length >= MAX_STRING && self.can_end_before(byte, kept) {
            self.is_truncated = true;
            kept.extend(ELLIPSIS.as_bytes());
        }
        if !self.is_truncated {
            self.length += 1;
            kept.push(byte);
        }
        self.escape = match (self.escape, byte) {
            (Escape::None, b'\\') => Escape::Backslash,
            (Escape::Backslash, b'u') => Escape::HexDigitsLeft(4),
            (Escape::HexDigitsLeft(left @ 2..), _) => Escape::HexDigitsLeft(left - 1),
            _ => Escape::None,
        };
    }

    /// Whether `byte` is outside any escape, UTF-8 sequence and surrogate pair.
    fn can_end_before(&self, byte: u8, kept: &[u8]) -> bool {
        let continues_character = matches!(byte, 0x80..0xc0);
        let after_high_surrogate = matches!(
            kept,
            [.., b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _]
        );
        self.escape == Escape::None && !continues_character && !after_high_surrogate
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn first_line(text: &str) -> Line {
        Lines::default().next(&mut format!("{text}\n").as_bytes()).unwrap()
    }

    #[test]
    fn a_line_may_arrive_byte_by_byte() {
        let mut lines = Lines::default();
        let input = "{\"a\":\"é\\\"\"}\n{}\n".as_bytes().chunks(1);
        let found: Vec<_> = input.filter_map(|mut byte| lines.next(&mut byte)).collect();
        assert_eq!(found.len(), 2);
        assert_eq!(found[0].bytes, "{\"a\":\"é\\\"\"}".as_bytes());
    }

    #[test]
    fn a_truncated_string_leaves_valid_json_at_any_offset() {
        let unit = r#"é\"\\\u0000😀\ud83d\ude00\n"#;
        for shift in 0..unit.len() {
            let text = "x".repeat(MAX_STRING - shift) + &unit.repeat(3);
            let line = first_line(&format!(r#"{{"text":"{text}","id":7}}"#));
            let message: Value = serde_json::from_slice(&line.bytes).unwrap();
            assert!(line.is_truncated);
            assert_eq!(message["id"], 7);
            assert!(message["text"].as_str().unwrap().ends_with(ELLIPSIS));
        }
    }

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let line = first_line(r#""\ud83d\ud83d\ude00\ude00 \\ud83d \uD83D""#);
        let text: String = serde_json::from_slice(&line.bytes).unwrap();
        assert_eq!(text, "\u{fffd}😀\u{fffd} \\ud83d \u{fffd}");
        for unfinished in ["\\", r"\ud8", r"\uéé"] {
            assert_eq!(first_line(unfinished).bytes, unfinished.as_bytes());
        }
    }

    #[test]
    fn a_line_with_too_many_bytes_or_values_is_dropped() {
        for text in ["x".repeat(MAX_LINE + 100), "[0,".repeat(MAX_VALUES)] {
            let line = first_line(&text);
            assert!(line.too_large && line.bytes.len() < text.len());
        }
    }
}
