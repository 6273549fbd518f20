//! Reading text that a user wrote.

use std::io::Read;

use bytesize::ByteSize;

use super::code::Code;
use super::error::{Error, IoContext, Result};

/// Reads up to `limit` bytes as UTF-8 text, converting CRLF to LF. `what` names the input in
/// errors.
pub fn read_text(input: impl Read, limit: u64, what: &str) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(limit + 1).read_to_end(&mut bytes).cannot(format_args!("read {what}"))?;
    if bytes.len() as u64 > limit {
        let message = format!("{what} is larger than {}", ByteSize(limit));
        return Err(Error::usage(Code::TooLarge, message).hint("shorten it"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Error::usage(Code::NotText, format!("{what} is not UTF-8 text"))
            .hint("save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n"))
}
