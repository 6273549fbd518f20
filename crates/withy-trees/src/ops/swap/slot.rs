//! Replacing or removing one file without destroying an edit that is saved at the last moment.
//!
//! No comparison beforehand can rule out such an edit. So the file is never unlinked or renamed
//! over: it moves to a holding name, and is deleted only if it matches a saved version and no
//! process can still write to it.

use std::io;

use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};
use withy_store::Id;

use super::files;
use crate::base::crash;

/// Leaves room for a suffix within the 255 bytes of a file name.
const MAX_STEM_BYTES: usize = 200;

/// One path in a checkout, and the two temporary names beside it.
pub(super) struct Slot<'a> {
    dir: &'a Dir,
    path: &'a [u8],
    name: &'a [u8],
    /// The new version is written here. It may be incomplete, and can always be deleted.
    draft: Vec<u8>,
    /// The displaced file waits here. The name is unique to this path, so recovery can put it back.
    held: Vec<u8>,
    /// The directories with the saved versions. A file that matches one of them may be deleted.
    saved: &'a [&'a Dir],
}

impl<'a> Slot<'a> {
    /// Creates the slot for `path`, whose parent directory is `dir`.
    pub(super) fn new(dir: &'a Dir, path: &'a [u8], id: &Id, saved: &'a [&'a Dir]) -> Self {
        let name = split_path(path).1;
        let draft = format!(".withy-{id}.tmp").into();
        let held = format!(".withy-{id}-{}.tmp", &blake3::hash(name).to_hex()[..16]).into();
        Self { dir, path, name, draft, held, saved }
    }

    pub(super) fn draft(&self) -> &[u8] {
        &self.draft
    }

    /// Moves the draft into place, unless something has appeared there. Returns whether it did.
    pub(super) fn create(&self) -> io::Result<bool> {
        self.fill_from(&self.draft)
    }

    /// Replaces a saved version with the draft. Unless it returns true, call [`Self::recover`].
    pub(super) fn replace(&self) -> io::Result<bool> {
        self.dir.replace(&self.draft, self.dir, &self.held)?;
        if self.dir.exchange(&self.held, self.name).is_err() {
            self.dir.replace(&self.held, self.dir, &self.draft)?;
            return self.replace_in_two_steps();
        }
        crash::point("swap.displaced");
        self.delete_held_if_kept()
    }

    /// Replaces the file where there is no atomic exchange, as on Windows and NFS. The path is
    /// briefly empty.
    fn replace_in_two_steps(&self) -> io::Result<bool> {
        if !self.hold()? || !self.is_kept(&self.held)? || !self.create()? {
            return Ok(false);
        }
        self.delete_held_if_kept()
    }

    /// Removes a saved version. Unless it returns true, call [`Self::recover`].
    pub(super) fn remove(&self) -> io::Result<bool> {
        Ok(self.hold()? && self.delete_held_if_kept()?)
    }

    /// Clears both temporary names, and puts a displaced edit back. If a newer edit has taken its
    /// path, the displaced one is renamed beside it, and its new path is returned.
    pub(super) fn recover(&self) -> io::Result<Option<Bytes>> {
        if self.dir.stat(&self.draft)?.is_some() {
            self.dir.remove_file(&self.draft)?;
        }
        if self.dir.stat(&self.held)?.is_none()
            || self.fill_from(&self.held)?
            || self.delete_held_if_kept()?
        {
            return Ok(None);
        }
        if self.is_kept(self.name)? && self.dir.exchange(&self.held, self.name).is_ok() {
            crash::point("swap.returned");
            if self.delete_held_if_kept()? {
                return Ok(None);
            }
        }
        let stem = if self.name.len() <= MAX_STEM_BYTES { self.name } else { b"file" };
        let copy = [stem, b".saved-", withy_os::random_name(8)?.as_bytes()].concat();
        self.dir.rename(&self.held, self.dir, &copy)?;
        Ok(Some([&self.path[..self.path.len() - self.name.len()], &copy].concat().into()))
    }

    /// Moves the file to the holding name. Returns false if it no longer exists.
    fn hold(&self) -> io::Result<bool> {
        match self.dir.rename(self.name, self.dir, &self.held) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            moved => moved?,
        }
        crash::point("swap.displaced");
        Ok(true)
    }

    fn fill_from(&self, temporary: &[u8]) -> io::Result<bool> {
        match self.dir.rename(temporary, self.dir, self.name) {
            Err(_) if self.dir.stat(self.name)?.is_some() => Ok(false),
            moved => moved.map(|()| true),
        }
    }

    fn delete_held_if_kept(&self) -> io::Result<bool> {
        if !self.is_kept(&self.held)? {
            return Ok(false);
        }
        self.dir.remove_file(&self.held).map(|()| true)
    }

    fn is_kept(&self, name: &[u8]) -> io::Result<bool> {
        let Some(stat) = self.dir.stat(name)?.filter(|stat| stat.kind != Kind::Dir) else {
            return Ok(false);
        };
        // Check this before comparing, so that the comparison sees everything a writer wrote.
        if stat.kind == Kind::File && self.dir.is_open_for_writing(name) {
            return Ok(false);
        }
        for saved in self.saved {
            if files::has_version(saved, self.path, self.dir, name, &stat)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn without_an_exchange_only_a_kept_version_is_replaced() {
        for (present, expected) in [("old", "new"), ("saved", "saved")] {
            let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let [checkout, saved] = directories.each_ref().map(|it| Dir::open(it.path()).unwrap());
            let [file, version] = directories.each_ref().map(|it| it.path().join("file"));
            fs::write(&file, present).unwrap();
            fs::write(version, "old").unwrap();
            let saved = [&saved];
            let slot = Slot::new(&checkout, b"file", &Id::random().unwrap(), &saved);
            fs::write(file.with_file_name(withy_os::raw::path(slot.draft())), "new").unwrap();

            assert_eq!(slot.replace_in_two_steps().unwrap(), present == "old");
            assert_eq!(slot.recover().unwrap(), None);
            assert_eq!(fs::read_to_string(file).unwrap(), expected);
            assert_eq!(checkout.names().unwrap().len(), 1);
        }
    }
}
