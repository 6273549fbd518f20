//! Packing a commit into one file for another machine: a git bundle, followed by the content of its
//! new Git LFS pointers, which no server has yet.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};

use crate::base::{IoContext, Result, files};
use crate::snapshot::lfs;

/// The layout of a bundle file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bundle {
    commit: Oid,
    bundle_bytes: u64,
    /// The SHA-256 and size of each LFS file.
    large_files: Vec<(Oid, u64)>,
}

impl Bundle {
    pub fn bytes(&self) -> u64 {
        self.large_files.iter().fold(self.bundle_bytes, |sum, (_, size)| sum.saturating_add(*size))
    }
}

/// Writes `commit` to `path`, leaving out what a repository with the commits `known` already
/// has.
#[tracing::instrument(level = "debug", skip_all, fields(%commit))]
pub(crate) fn write_bundle(
    git: &Git,
    repo: &Path,
    commit: &Oid,
    known: &[Oid],
    path: &Path,
) -> Result<Bundle> {
    let git = git.in_git_dir(repo);
    let known = git.present(known)?;
    let mut file = withy_os::file::create(path).at("create", path)?;
    git.write_bundle(commit, &known, &mut file)?;
    let bundle_bytes = file.stream_position().at("write", path)?;
    let mut large_files = Vec::new();
    if let Some((newest, storage)) = known.first().zip(lfs::storage_in_use(&git, repo)?) {
        let tips: Vec<_> = git.look_up(&[commit.as_str()])?.into_iter().flatten().collect();
        for name in git.lfs_pointers(&tips, newest)? {
            let place = lfs::place(&storage, &name);
            if let Some(mut content) =
                files::if_present(withy_os::file::open(&place)).at("read", &place)?
            {
                large_files.push((name, io::copy(&mut content, &mut file).at("write", path)?));
            }
        }
    }
    Ok(Bundle { commit: commit.clone(), bundle_bytes, large_files })
}

/// Adds the objects in the file at `path` to `repo`. This truncates the file, and changes no
/// ref.
#[tracing::instrument(level = "debug", skip_all, fields(commit = %layout.commit))]
pub(crate) fn read_bundle(git: &Git, repo: &Path, layout: &Bundle, path: &Path) -> Result<()> {
    let mut file = OpenOptions::new().read(true).write(true).open(path).at("open", path)?;
    let storage = lfs::storage(git, repo)?;
    let mut start = layout.bundle_bytes;
    for (name, size) in &layout.large_files {
        let place = lfs::place(&storage, name);
        if !files::exists(&place)? {
            file.seek(SeekFrom::Start(start)).at("read", path)?;
            add_large_file(&storage, &place, (&file).take(*size))?;
        }
        start = start.saturating_add(*size);
    }
    file.set_len(layout.bundle_bytes).at("write", path)?;
    let git = git.in_git_dir(repo);
    git.unbundle(path)?;
    Ok(git.check_connectivity(&layout.commit)?)
}

fn add_large_file(storage: &Path, place: &Path, mut content: impl Read) -> Result<()> {
    // Git LFS cleans this directory, so a crash leaves nothing behind for good.
    let name = withy_os::random_name(16).cannot("make a name")?;
    let temporary = storage.join(format!("tmp/withy-{name}"));
    files::create_parent(&temporary)?;
    files::create_parent(place)?;
    let mut write = || {
        let mut file = withy_os::file::create(&temporary)?;
        io::copy(&mut content, &mut file)?;
        file.sync_all()?;
        fs::rename(&temporary, place)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary))).at("write", place)
}
