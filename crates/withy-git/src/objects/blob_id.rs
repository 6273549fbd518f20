//! Comparing content with the id of a blob, without starting git.

use std::io::{self, BufRead, BufReader, Read};

use sha1::{Digest, Sha1};
use sha2::Sha256;

const MAX_BUFFER: u64 = 128 << 10;

/// Whether `content`, which should have `size` bytes, is exactly the blob with the binary `id`.
pub fn is_blob(id: &[u8], size: u64, content: impl Read) -> io::Result<bool> {
    if id.len() == 20 {
        has_id::<Sha1>(id, size, content)
    } else {
        has_id::<Sha256>(id, size, content)
    }
}

fn has_id<Hasher: Digest>(id: &[u8], size: u64, content: impl Read) -> io::Result<bool> {
    let mut hasher = Hasher::new_with_prefix(format!("blob {size}\0"));
    let mut content = BufReader::with_capacity(size.clamp(1, MAX_BUFFER) as usize, content);
    loop {
        let chunk = content.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(hasher.finalize()[..] == *id);
        }
        hasher.update(chunk);
        content.consume(length);
    }
}
