//! A path that the fence leaves writable.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use withy_os::{Fence, LogFailure};

/// A writable file or directory. Only what exists can be opened, and a program cannot create it in
/// a read-only home.
#[derive(Debug, Clone)]
pub(super) struct Opening {
    path: PathBuf,
    kind: Kind,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Existing,
    Dir,
    File,
    Closed,
}

impl Opening {
    /// A file or directory that is opened if it exists.
    pub(super) fn existing(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), kind: Kind::Existing }
    }

    /// A directory that is created if nothing is at its path.
    pub(super) fn dir(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), kind: Kind::Dir }
    }

    /// A file that is created, empty, if nothing is at its path.
    pub(super) fn file(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), kind: Kind::File }
    }

    /// An exception: a path inside another opening that stays read-only.
    pub(super) fn closed(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), kind: Kind::Closed }
    }

    pub(super) fn add_to(&self, fence: &mut Fence) {
        if !self.path.exists() {
            self.create().or_debug("cannot create a writable path");
        }
        fence.set(&self.path, !matches!(self.kind, Kind::Closed));
    }

    fn create(&self) -> io::Result<()> {
        match self.kind {
            Kind::Dir => withy_os::create_private_dir(&self.path),
            Kind::File => {
                self.path
                    .parent()
                    .filter(|dir| !dir.exists())
                    .map_or(Ok(()), withy_os::create_private_dir)?;
                File::create_new(&self.path).map(drop)
            }
            Kind::Existing | Kind::Closed => Ok(()),
        }
    }
}
