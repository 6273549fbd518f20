//! Calling git on a repository's objects, with its refs out of sight.
//!
//! `pack-objects` reads every tag only to order its output, which takes long if many are loose. With
//! a `GIT_DIR` that has just a HEAD, it finds none, and takes all else from `GIT_COMMON_DIR`; see
//! [`super::stand_in`]. A git that found the refs there too would only be slower.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use withy_os::{LogFailure, file};

use super::{Call, Git};
use crate::RefFormat;

const HEAD: &[u8] = b"ref: refs/heads/none\n";

impl Git {
    /// Lets calls that need no refs make and use a git directory at `dir`.
    pub fn with_empty_git_dir(&self, dir: PathBuf) -> Self {
        Self { empty_git_dir: Some(dir), ..self.clone() }
    }

    /// Like [`Self::call`], for a call that takes only object ids. It must not fetch, since the
    /// settings for that may come from an `includeIf` that no longer applies.
    pub(crate) fn call_without_refs(&self, words: &str) -> Call<'_> {
        let call = self.call(words);
        let (Some(empty), Some(git_dir)) = (&self.empty_git_dir, &self.git_dir) else {
            return call;
        };
        let is_common_dir =
            !git_dir.join("commondir").exists() && !self.is_among_stand_ins(git_dir);
        if is_common_dir
            && RefFormat::of(git_dir) == RefFormat::Files
            && create_empty_git_dir(empty).or_debug("cannot make an empty git directory").is_some()
        {
            call.env("GIT_DIR", empty).env("GIT_COMMON_DIR", git_dir)
        } else {
            call
        }
    }
}

fn create_empty_git_dir(dir: &Path) -> io::Result<()> {
    let path = dir.join("HEAD");
    if file::read(&path).is_ok_and(|head| head == HEAD) {
        return Ok(());
    }
    fs::create_dir_all(dir)?;
    // Without truncation, because another process may have written it since, and be using it.
    file::open_with(File::options().write(true).create(true), path)?.write_all(HEAD)
}
