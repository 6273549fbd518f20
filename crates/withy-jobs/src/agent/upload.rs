//! Attachments that arrive as bytes, and are kept in a file until their job has read them.

use std::fs;
use std::path::{Path, PathBuf};

use withy_os::LogFailure;
use withy_trees::{Code, Error, Home, IoContext, Result};

use super::attachment::{MAX_BYTES, bad_attachment, decode};
use crate::context::Context;
use crate::model::new_id;
use crate::state::authority::require_user;

const UPLOADS_DIR: &str = "uploads";

/// The path in `home` of an upload that was at `path` before the home was moved.
pub(super) fn moved_upload(home: &Home, path: &Path) -> Option<PathBuf> {
    let former = path.ancestors().nth(2).filter(|dir| dir.ends_with(UPLOADS_DIR))?;
    let place = home.path().join(UPLOADS_DIR).join(path.strip_prefix(former).ok()?);
    (!path.exists() && place.exists()).then_some(place)
}

/// Stores `bytes` in a file called `name`, and returns its path. The file is kept while a job
/// refers to it, and at least as long as a snapshot.
pub(crate) fn upload(cx: &Context, name: &str, bytes: &[u8]) -> Result<PathBuf> {
    require_user(cx, "upload a file")?;
    let refuse = |why| Err(Error::usage(Code::BadAttachment, format!("`{name}` {why}")));
    if Path::new(name).file_name().is_none_or(|last| last != name) {
        return refuse("is not the name of a file");
    }
    if bytes.len() as u64 > MAX_BYTES {
        return refuse("is larger than 10 MiB");
    }
    decode(bytes.into(), name).map_err(bad_attachment)?;
    let dir = cx.home().path().join(UPLOADS_DIR).join(new_id()?.as_str());
    let path = dir.join(name);
    let written = fs::create_dir_all(&dir).and_then(|()| withy_os::file::write(&path, bytes));
    if written.is_err() {
        fs::remove_dir_all(&dir).or_debug("cannot remove a failed upload");
    }
    written.cannot(format_args!("write {name}")).map(|()| path)
}

#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn sweep_uploads(cx: &Context) -> Result<()> {
    let dir = cx.home().path().join(UPLOADS_DIR);
    let keep = cx.config.tree_settings().keep;
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let made = entry.metadata().and_then(|metadata| metadata.modified());
        let is_old = made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > keep));
        // A queued or retried job has yet to read it.
        if is_old && !cx.store().is_mentioned(&entry.file_name().to_string_lossy())? {
            fs::remove_dir_all(entry.path()).at("remove", &entry.path())?;
        }
    }
    Ok(())
}
