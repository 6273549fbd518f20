//! Reading the refs of a reftable repository, ten times as fast as `git for-each-ref`; see
//! `Documentation/technical/reftable` in git's source.

use std::io;
use std::path::Path;

use super::list::{RefFilter, RefLines, SYMBOLIC};

const BLOCK_HEADER_BYTES: usize = 4;

/// Returns the lines of a [`RefLines`], newest first. Fails if git merges the tables meanwhile.
pub(super) fn read_all(common_dir: &Path, wants: RefFilter<'_>) -> io::Result<Vec<u8>> {
    let dir = common_dir.join("reftable");
    let mut text = Vec::new();
    for name in withy_os::file::read_to_string(dir.join("tables.list"))?.lines().rev() {
        let table = withy_os::file::read(dir.join(name))?;
        read_table(&table, wants, &mut text).ok_or(io::ErrorKind::InvalidData)?;
    }
    Ok(text)
}

fn read_table(table: &[u8], wants: RefFilter<'_>, text: &mut Vec<u8>) -> Option<()> {
    let (header_bytes, footer_bytes, id_bytes) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 68, 20),
        (b"REFT\x02", b"sha1") => (28, 72, 20),
        (b"REFT\x02", b"s256") => (28, 72, 32),
        _ => return None,
    };
    let (blocks, footer) = table.split_at(table.len().checked_sub(footer_bytes)?);
    if footer[..header_bytes] != *blocks.get(..header_bytes)? {
        return None;
    }
    // The length of the first block includes the header of the file.
    let (mut start, mut header) = (0, header_bytes);
    while blocks.get(header) == Some(&b'r') {
        let end = start + number(blocks.get(header + 1..header + BLOCK_HEADER_BYTES)?);
        let block = blocks.get(header + BLOCK_HEADER_BYTES..end)?;
        let (block, restarts) = block.split_last_chunk::<2>()?;
        let records = &block[..block.len().checked_sub(3 * number(restarts))?];
        read_records(Cursor(records), id_bytes, wants, text)?;
        start = end + blocks[end..].iter().take_while(|&&padding| padding == 0).count();
        header = start;
    }
    Some(())
}

fn read_records(
    mut records: Cursor<'_>,
    id_bytes: usize,
    wants: RefFilter<'_>,
    text: &mut Vec<u8>,
) -> Option<()> {
    let (mut name, mut value) = (Vec::new(), Vec::new());
    while !records.0.is_empty() {
        name.truncate(records.varint()?);
        let length_and_type = records.varint()?;
        name.extend_from_slice(records.take(length_and_type >> 3)?);
        let _update_index = records.varint()?;
        let (prefix, target) = match length_and_type & 7 {
            0 => (None, &[][..]),
            // The second id is what a tag points at.
            count @ (1 | 2) => (None, &records.take(count * id_bytes)?[..id_bytes]),
            3 => (Some(SYMBOLIC), records.varint().and_then(|length| records.take(length))?),
            _ => return None,
        };
        if wants(&name) {
            value.clear();
            match prefix {
                Some(prefix) => value.extend(prefix.iter().chain(target)),
                None => target.iter().for_each(|&byte| value.extend_from_slice(&hex(byte))),
            }
            RefLines::push_line(text, &name, &value);
        }
    }
    Some(())
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0_usize;
        loop {
            let byte = *self.0.split_off_first()?;
            value |= usize::from(byte & 0x7f);
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }
}

fn number(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn hex(byte: u8) -> [u8; 2] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]
}
