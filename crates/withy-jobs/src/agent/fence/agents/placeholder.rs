//! Blank files in the place of missing ones, since the fence can close only what exists.
//!
//! Each turn that needs them holds a shared lock on their directory, and the last one removes them.
//! Those that a killed runner has left mean nothing to the agent, and go with a later turn.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use withy_os::{LogFailure, file};

/// White space that nobody types, by which a placeholder is told from the user's own blank file.
const MARK: &str = " \t \t\t \n";

/// The placeholders in one directory.
#[derive(Debug)]
pub(crate) struct Placeholders {
    dir: File,
    paths: Vec<PathBuf>,
}

impl Placeholders {
    /// Creates those of `names` that are missing in `dir`.
    pub(super) fn hold(dir: &Path, names: &[&str]) -> io::Result<Self> {
        if !dir.exists() {
            withy_os::create_private_dir(dir)?;
        }
        let paths = names.iter().map(|name| dir.join(name)).collect();
        let held = Self { dir: File::open(dir)?, paths };
        held.dir.lock_shared()?;
        for missing in held.paths.iter().filter(|path| path.symlink_metadata().is_err()) {
            create(dir, missing)?;
        }
        Ok(held)
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        if self.dir.unlock().is_ok() && self.dir.try_lock().is_ok() {
            for path in self.paths.iter().filter(|path| is_placeholder(path)) {
                fs::remove_file(path).or_warn("cannot remove a placeholder");
            }
        }
    }
}

fn content(path: &Path) -> String {
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    format!("{}{MARK}", if is_json { "{}" } else { "" })
}

fn is_placeholder(path: &Path) -> bool {
    let expected = content(path);
    path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == expected.len() as u64)
        && file::read(path).is_ok_and(|bytes| bytes == expected.as_bytes())
}

/// Creates the file whole, so that no agent reads half of it. One that is there by now stays.
fn create(dir: &Path, path: &Path) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(dir)?;
    new.write_all(content(path).as_bytes())?;
    match new.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_last_holder_removes_it_unless_the_user_has_written_to_it() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("agent/settings.json");
        let hold = || Placeholders::hold(&dir.path().join("agent"), &["settings.json"]).unwrap();
        let (first, second) = (hold(), hold());
        drop(first);
        assert_eq!(file::read_to_string(&path).unwrap().trim(), "{}");
        drop(second);
        assert!(!path.exists());

        let held = hold();
        file::write(&path, "{}").unwrap();
        drop(held);
        assert!(path.exists());
    }
}
