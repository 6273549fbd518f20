//! Files attached to a message. They are not copied, but read once to check and once to send.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use withy_agents::{Attachment, Content};
use withy_store::Store;
use withy_trees::{Code, Error, ErrorKind, Home, IoContext, Result, read_text};

use super::upload::moved_upload;
use crate::model::Attached;

/// More than any provider accepts as one image.
pub(super) const MAX_BYTES: u64 = 10 << 20;

const MAX_FILES: usize = 20;

/// Attaches `paths`, which are relative to `cwd`. Refuses any that could not be sent.
pub(crate) fn attach(paths: &[PathBuf], cwd: Option<&Path>) -> Result<Vec<Attached>> {
    if paths.len() > MAX_FILES {
        return Err(Error::usage(
            Code::TooLarge,
            format!("a message takes at most {MAX_FILES} attachments"),
        )
        .hint("name the other files by their paths"));
    }
    let attach_one = |path: &PathBuf| {
        let path =
            withy_os::real_path(&cwd.unwrap_or(Path::new("/")).join(path)).at("attach", path)?;
        Ok(Attached { digest: read(&path)?.1, path: path.as_path().into() })
    };
    paths.iter().map(attach_one).collect::<Result<_>>().map_err(bad_attachment)
}

/// Reads an attached file for sending. Refuses one that has changed since.
pub(crate) fn load(home: &Home, attached: &Attached) -> Result<Attachment> {
    let path = attached.path.as_path();
    let path = moved_upload(home, path).unwrap_or_else(|| path.into());
    match read(&path)? {
        (content, digest) if digest == attached.digest => Ok(Attachment { path, content }),
        _ => Err(Error::failed(
            Code::BadAttachment,
            format!("{} has changed since it was attached", attached.path),
        )
        .hint("attach it again")),
    }
}

/// Reads a file, and returns its content and digest.
fn read(path: &Path) -> Result<(Content, String)> {
    if !path.metadata().at("read", path)?.is_file() || Store::may_lock(path) {
        return Err(unsupported(path.display()));
    }
    let mut bytes = Vec::new();
    withy_os::file::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .at("read", path)?;
    let digest = blake3::hash(&bytes).to_string();
    Ok((decode(bytes, path.display())?, digest))
}

/// Tells text from images, and refuses anything else. Errors call the file `name`.
pub(super) fn decode(bytes: Vec<u8>, name: impl Display) -> Result<Content> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::failed(Code::BadAttachment, format!("{name} is larger than 10 MiB"))
            .hint("name it by its path instead"));
    }
    let media_type = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => return Err(unsupported(name)),
        _ => {
            let text = read_text(&bytes[..], MAX_BYTES, "");
            return text.map(Content::Text).map_err(|_| unsupported(name));
        }
    };
    Ok(Content::Image { media_type, bytes })
}

/// Reports any failure to attach a file as a mistake in the request.
pub(super) fn bad_attachment(mut error: Error) -> Error {
    error.kind = ErrorKind::Usage;
    error.with_code(Code::BadAttachment)
}

fn unsupported(name: impl Display) -> Error {
    Error::failed(Code::BadAttachment, format!("{name} is neither text nor an image"))
        .hint("attach UTF-8 text, or a PNG, JPEG, GIF or WebP image")
}
