//! What is remembered about the refs of repositories that have many. Deleting it loses nothing.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use withy_os::LogFailure;

use crate::base::{Home, IoContext, Result, digest, files};

const DIRECTORY: &str = "refs";
/// A file is deleted at this age even if it is in use, which costs one slower turn.
const MAX_AGE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// One file of the cache: a checksum, and a value.
pub(super) struct CacheFile(PathBuf);

impl CacheFile {
    /// A new layout of the value needs a new `kind`.
    pub(super) fn new(home: &Home, repo: &Path, kind: &str) -> Self {
        Self(home.path().join(DIRECTORY).join(format!("{}.{kind}", digest(repo))))
    }

    /// Returns `None` if the file is missing or damaged.
    pub(super) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = withy_os::file::read(&self.0).ok()?;
        let (checksum, value) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (blake3::hash(value) == *checksum).then(|| postcard::from_bytes(value).ok())?
    }

    pub(super) fn write(&self, value: &impl Serialize) {
        let write = || {
            let value = postcard::to_stdvec(value).map_err(std::io::Error::other)?;
            let dir = self.0.with_file_name("");
            withy_os::create_private_dir(&dir)?;
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.write_all(blake3::hash(&value).as_bytes())?;
            file.write_all(&value)?;
            file.persist(&self.0).map_err(|error| error.error)
        };
        write().or_debug("cannot cache a repository's refs");
    }
}

/// Deletes the old files of the cache.
pub(crate) fn sweep(home: &Home) -> Result<()> {
    let path = home.path().join(DIRECTORY);
    for entry in files::if_present(path.read_dir()).at("read", &path)?.into_iter().flatten() {
        let entry = entry.at("read", &path)?;
        let age =
            entry.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age.is_some_and(|age| age > MAX_AGE) {
            files::remove_dir_all(&entry.path())?;
        }
    }
    Ok(())
}
