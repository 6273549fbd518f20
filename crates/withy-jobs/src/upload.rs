//! Attachments that arrive as bytes, and need a file until their job has read them.

use std::fs;
use std::path::{Path, PathBuf};

use withy_os::LogFailure;
use withy_trees::{Home, IoContext};

use crate::attachment::{MOST_BYTES, bad_attachment, decode};
use crate::create::new_id;
use crate::{Code, Error, Result, Service};

const FOLDER: &str = "uploads";

/// The place in `home` of an upload that was at `path` before the home was moved.
pub(crate) fn moved_upload(home: &Home, path: &Path) -> Option<PathBuf> {
    let former = path.ancestors().nth(2).filter(|folder| folder.ends_with(FOLDER))?;
    let place = home.path().join(FOLDER).join(path.strip_prefix(former).ok()?);
    (!path.exists() && place.exists()).then_some(place)
}

impl Service {
    /// Keeps `bytes` in a file called `name` while a job names it, and at least for as long as a
    /// snapshot. Gives its path.
    pub fn upload(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        self.require_user("upload a file")?;
        let refuse = |why| Err(Error::usage(Code::BadAttachment, format!("`{name}` {why}")));
        if Path::new(name).file_name().is_none_or(|last| last != name) {
            return refuse("is not the name of a file");
        }
        if bytes.len() as u64 > MOST_BYTES {
            return refuse("is larger than 10 MiB");
        }
        decode(bytes.into(), name).map_err(bad_attachment)?;
        let folder = self.trees.home().path().join(FOLDER).join(new_id()?.as_str());
        let path = folder.join(name);
        let written =
            fs::create_dir_all(&folder).and_then(|()| withy_os::file::write(&path, bytes));
        if written.is_err() {
            fs::remove_dir_all(&folder).or_debug("cannot remove a failed upload");
        }
        written.cannot(format_args!("write {name}")).map(|()| path)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn sweep_uploads(&self) -> Result<()> {
        let (folder, keep) =
            (self.trees.home().path().join(FOLDER), self.config.tree_settings().keep);
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let made = entry.metadata().and_then(|metadata| metadata.modified());
            let is_old = made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > keep));
            // A job that is queued, or is tried again, reads it only then.
            if is_old && !self.trees.store().is_mentioned(&entry.file_name().to_string_lossy())? {
                fs::remove_dir_all(entry.path()).at("remove", &entry.path())?;
            }
        }
        Ok(())
    }
}
