//! Replacing one of the user's settings files.

use std::fs;
use std::io::Write;
use std::path::Path;

use withy_trees::{Code, Error, IoContext, Result};

/// Atomically replaces the content of the file at `path`. It keeps its permissions, and a symlink,
/// as into a repository of dotfiles, stays one.
#[tracing::instrument(level = "debug", skip_all, fields(path = %path.display()))]
pub(crate) fn rewrite(path: &Path, text: &str) -> Result<()> {
    let real =
        if path.is_symlink() { withy_os::real_path(path).at("follow", path)? } else { path.into() };
    let permissions = real.metadata().ok().map(|present| present.permissions());
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(Error::refused(Code::ReadOnly, format!("{} is read-only", real.display()))
            .hint("make it writable, or change whatever it is generated from"));
    }
    let write = || {
        let dir = real.with_file_name("");
        fs::create_dir_all(&dir)?;
        let mut file = tempfile::Builder::new().make_in(&dir, |at| fs::File::create_new(at))?;
        permissions.map_or(Ok(()), |permissions| file.as_file().set_permissions(permissions))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(&real).map(drop)?)
    };
    write().at("write", &real)
}
