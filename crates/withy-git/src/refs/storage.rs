//! How and where a repository keeps its refs; see `extensions.refStorage` in git-config(1).

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::{Error, Git, Oid, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefFormat {
    Files,
    Tables,
}

impl RefFormat {
    /// The ref format of a repository's or a worktree's git directory.
    pub fn of(git_dir: &Path) -> Self {
        if git_dir.join("reftable").is_dir() { Self::Tables } else { Self::Files }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Tables => "reftable",
        }
    }
}

impl Git {
    /// The location of this repository's refs, if they are outside its git directory.
    pub fn outside_ref_storage(&self) -> Result<Option<Bytes>> {
        let storage = self.call("config --local --get extensions.refStorage").ask()?;
        Ok(storage.and_then(|uri| Some(uri.trim_ascii_end().split_once_str("://")?.1.into())))
    }

    /// Converts the refs and reflogs in `admin` to the format of `common_dir`, whose ids are as
    /// long as `sample`. `admin` must be a worktree's git directory that is not registered yet;
    /// after an error it is unusable.
    ///
    /// Git refuses to migrate a repository with worktrees, so `admin` poses as a separate
    /// repository.
    pub fn migrate_ref_format(&self, admin: &Path, common_dir: &Path, sample: &Oid) -> Result<()> {
        let (old, new) = (RefFormat::of(admin), RefFormat::of(common_dir));
        if old == new {
            return Ok(());
        }
        let failed = |source| Error::Io { place: admin.into(), source };
        let [config, link, hidden] =
            ["config", "commondir", "commondir.withy"].map(|name| admin.join(name));
        let hash = if sample.raw_len() == 20 { "sha1" } else { "sha256" };
        let settings = format!(
            "[core]\nrepositoryFormatVersion = 1\nbare = true\n\
             [extensions]\nobjectFormat = {hash}\nrefStorage = {}\n",
            old.name()
        );
        withy_os::file::write(&config, settings)
            .and_then(|()| fs::rename(&link, &hidden))
            .map_err(failed)?;
        let git = self.in_git_dir(admin);
        let call = git.call("refs migrate --ref-format").arg(new.name());
        call.env("GIT_OBJECT_DIRECTORY", common_dir.join("objects")).run()?;
        unpack_refs(admin)
            .and_then(|()| fs::remove_file(&config))
            .and_then(|()| fs::rename(&hidden, &link))
            .map_err(failed)
    }
}

/// Git reads a worktree's own refs only from loose files.
fn unpack_refs(admin: &Path) -> io::Result<()> {
    let file = admin.join("packed-refs");
    let packed = match withy_os::file::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        packed => packed?,
    };
    let refs = packed.lines().filter(|line| !line.starts_with(b"#"));
    for (oid, name) in refs.filter_map(|line| line.split_once_str(" ")) {
        let loose = admin.join(raw::path(name));
        fs::create_dir_all(loose.with_file_name(""))?;
        withy_os::file::write(loose, [oid, b"\n"].concat())?;
    }
    fs::remove_file(file)
}
