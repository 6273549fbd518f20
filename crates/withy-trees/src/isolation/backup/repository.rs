//! One repository next to its backup, and moving single files from the one to the other.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use withy_git::{Git, RefList};
use withy_os::raw::Bytes;
use withy_os::{Copier, Dir, Kind, Stat, split_path};

use super::copy::copy_entry;
use super::listing::{Listing, ObjectFile, list};
use super::record::OWN_DIRECTORY;
use crate::base::{IoContext, Result, files};

/// The directory with the repositories of submodules, each of which is a [`Repository`] of its own.
pub(super) const MODULES: &[u8] = b"modules";

/// The source's repository or a submodule's, and its backup. Paths are relative to both.
pub(super) struct Repository {
    pub(super) path: PathBuf,
    pub(super) git: Git,
    pub(super) dir: Dir,
    /// The backup that this repository's is a part of.
    pub(super) backup_root: PathBuf,
    pub(super) backup_path: PathBuf,
    pub(super) backup: Dir,
    /// The entries of the backup.
    pub(super) saved: Listing,
    copier: Copier,
}

/// Returns `git` set to run in `git_dir`, even if the checkout that its config names is gone.
pub(super) fn git_in(git: &Git, git_dir: &Path) -> Git {
    git.in_worktree(git_dir, git_dir)
}

impl Repository {
    /// Opens the git directory `relative` in `repo`, creating it if it is gone.
    pub(super) fn open(
        backup_root: &Path,
        repo: &Path,
        relative: &Bytes,
        git: &Git,
    ) -> Result<Self> {
        let join = |root: &Path| PathBuf::from_iter(root.join(relative.as_path()).components());
        let path = join(repo);
        let backup_path = join(backup_root);
        let backup = Dir::open(&backup_path).at("open", &backup_path)?;
        let dir = Dir::open(repo).and_then(|root| make_dir(&root, relative)).at("create", &path)?;
        Ok(Self {
            saved: list(&backup, &[MODULES]).at("read", &backup_path)?,
            copier: Copier::new().cannot("read the umask")?,
            git: git_in(git, &path),
            backup_root: backup_root.into(),
            path,
            dir,
            backup_path,
            backup,
        })
    }

    /// Lists the repository as it is now.
    pub(super) fn list(&self) -> Result<Listing> {
        list(&self.dir, &[MODULES]).at("read", &self.path)
    }

    pub(super) fn refs(&self) -> Result<RefList> {
        Ok(self.git.list_refs(&self.path, &[])?)
    }

    pub(super) fn stat(&self, path: &[u8]) -> Result<Option<Stat>> {
        self.dir.stat_path(path).at("read", &self.full(path))
    }

    /// Returns the content of a file, if that is what `path` is.
    pub(super) fn read(&self, path: &[u8]) -> Result<Option<Vec<u8>>> {
        read(&self.dir, path).at("read", &self.full(path))
    }

    pub(super) fn read_saved(&self, path: &[u8]) -> Result<Option<Vec<u8>>> {
        read(&self.backup, path).at("read", &self.backup_path)
    }

    /// Returns whether the backup has content at `path`, and the repository has none.
    pub(super) fn has_lost(&self, path: &[u8]) -> Result<bool> {
        let Some(saved) = self.saved.get(path) else { return Ok(false) };
        let is_empty = |now: Stat| now.kind == Kind::File && now.size == 0 && saved.size > 0;
        Ok(self.stat(path)?.is_none_or(is_empty))
    }

    /// Returns whether the entry at `path`, whose metadata is `now`, differs from the backup's.
    pub(super) fn differs(&self, path: &[u8], now: Option<&Stat>) -> Result<bool> {
        let (Some(saved), Some(now)) = (self.saved.get(path), now) else {
            return Ok(self.saved.contains_key(path) != now.is_some());
        };
        let (directory, name) = split_path(path);
        let compare = || {
            let sides = [self.backup.descend(directory)?, self.dir.descend(directory)?];
            Ok::<_, io::Error>(if saved.kind == Kind::Link {
                sides[0].read_link(name)? != sides[1].read_link(name)?
            } else {
                !has_same_bytes(sides[0].open_file(name)?, sides[1].open_file(name)?)?
            })
        };
        match saved.kind {
            kind if kind != now.kind => Ok(true),
            Kind::Dir => Ok(false),
            Kind::File if saved.size != now.size => Ok(true),
            Kind::File if saved.modified == now.modified => Ok(false),
            _ => Ok(files::if_present(compare()).at("read", &self.full(path))?.unwrap_or(true)),
        }
    }

    /// Puts the backup's entry at `path`, if it has one, in place of what the repository has there.
    pub(super) fn put_back(&self, path: &[u8]) -> Result<()> {
        self.git.cancel().check()?;
        let Some(stat) = self.saved.get(path) else { return Ok(()) };
        if stat.kind == Kind::Dir {
            return make_dir(&self.dir, path).map(drop).at("create", &self.full(path));
        }
        let (directory, name) = split_path(path);
        self.replace(path, |drafts| {
            let from = self.backup.descend(directory)?;
            // If the disk has no room for a copy, a link is better than nothing.
            copy_entry(&self.copier, &from, drafts, name, stat).or_else(|error| {
                drafts.remove_file(name)?;
                ObjectFile::at(path)
                    .and_then(|_| from.hard_link(name, drafts, name).ok())
                    .ok_or(error)
            })
        })
    }

    /// Puts back those of `paths` that the repository [has lost](Self::has_lost), and returns them.
    pub(super) fn put_back_lost<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a Bytes>,
    ) -> Result<Vec<&'a Bytes>> {
        let mut lost = Vec::new();
        for path in paths {
            if self.has_lost(path)? {
                self.put_back(path)?;
                lost.push(path);
            }
        }
        Ok(lost)
    }

    /// Replaces the file at `path`, which the backup has too.
    pub(super) fn write(&self, path: &[u8], content: &[u8]) -> Result<()> {
        let mode = self.saved.get(path).map_or(0o644, |stat| stat.mode);
        let name = split_path(path).1;
        self.replace(path, |drafts| {
            io::Write::write_all(&mut drafts.create_file(name, mode)?, content)
        })
    }

    /// Removes whatever is at `path`.
    pub(super) fn remove(&self, path: &[u8]) -> Result<()> {
        let (directory, name) = split_path(path);
        let remove = || self.dir.try_descend(directory)?.map_or(Ok(()), |dir| dir.remove_all(name));
        files::if_present(remove()).map(drop).at("remove", &self.full(path))
    }

    pub(super) fn full(&self, path: &[u8]) -> PathBuf {
        self.path.join(withy_os::raw::path(path))
    }

    /// Moves the file that `draft` creates to `path`, so that git never sees half of it.
    fn replace(&self, path: &[u8], draft: impl FnOnce(&Dir) -> io::Result<()>) -> Result<()> {
        let (directory, name) = split_path(path);
        let replace = || {
            let drafts = make_dir(&self.dir, OWN_DIRECTORY.as_bytes())?;
            drafts.remove_file(name)?;
            draft(&drafts)?;
            let to = make_dir(&self.dir, directory)?;
            if to.stat(name)?.is_some_and(|stat| stat.kind == Kind::Dir) {
                to.remove_all(name)?;
            }
            drafts.replace(name, &to, name)
        };
        let replaced = replace().at("put back", &self.full(path));
        replaced.and(self.remove(OWN_DIRECTORY.as_bytes()))
    }
}

/// Opens the directory at `path`, in place of any file or link on the way.
fn make_dir(root: &Dir, path: &[u8]) -> io::Result<Dir> {
    if let Some(dir) = root.try_descend(path)? {
        return Ok(dir);
    }
    let (directory, name) = split_path(path);
    let parent = make_dir(root, directory)?;
    if parent.stat(name)?.is_some_and(|stat| stat.kind != Kind::Dir) {
        parent.remove_file(name)?;
    }
    parent.create_path(name)
}

fn read(root: &Dir, path: &[u8]) -> io::Result<Option<Vec<u8>>> {
    if root.stat_path(path)?.is_none_or(|stat| stat.kind != Kind::File) {
        return Ok(None);
    }
    let (directory, name) = split_path(path);
    let mut content = Vec::new();
    let mut read =
        || io::Read::read_to_end(&mut root.descend(directory)?.open_file(name)?, &mut content);
    Ok(files::if_present(read())?.map(|_| content))
}

fn has_same_bytes(one: impl io::Read, other: impl io::Read) -> io::Result<bool> {
    let mut one = BufReader::with_capacity(1 << 16, one);
    let mut other = BufReader::with_capacity(1 << 16, other);
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
