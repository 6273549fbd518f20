//! Finding the user's repositories below a folder.

use std::io;
use std::path::{Path, PathBuf};

use withy_git::Repository;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind};

use crate::owned::TOKEN_FILE;
use crate::{Code, Error, IoContext, Result, Trees};

/// What a search has come upon.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Found {
    /// Main checkouts come before linked worktrees, which may be of the same repository.
    pub repositories: Vec<Repository>,
    /// Why a folder could not be looked into, or opened as the repository that it seems to be.
    pub skipped: Vec<Error>,
}

/// What a folder is to a search.
enum Seen {
    Repository,
    Folders(Vec<Bytes>),
}

impl Trees {
    /// The repositories at or below `folder`. It follows no link, looks into no repository, and
    /// leaves out what is Withy's own.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn search(&self, folder: &Path) -> Result<Found> {
        let root =
            withy_os::real_path(folder).ok().filter(|path| path.is_dir()).ok_or_else(|| {
                Error::usage(Code::NotAFolder, format!("{} is not a folder", folder.display()))
            })?;
        let top = Dir::open(&root).at("open", &root)?;
        let (mut found, mut ahead) = (Found::default(), vec![Bytes::default()]);
        while let Some(relative) = ahead.pop() {
            self.git.cancel().check()?;
            let path: PathBuf = root.components().chain(relative.as_path().components()).collect();
            if path.starts_with(self.home.path()) {
                continue;
            }
            match top.descend(&relative).and_then(|dir| look(&dir)).at("read", &path) {
                Ok(Seen::Folders(names)) => {
                    ahead.extend(names.iter().rev().map(|name| relative.join(name)));
                }
                Ok(Seen::Repository) => match self.users_repository_at(&path) {
                    Ok(repository) => found.repositories.extend(repository),
                    Err(error) => found.skipped.push(error.during(path.display())),
                },
                Err(error) => found.skipped.push(error),
            }
        }
        found.repositories.sort_by_key(|found| !found.common_dir.starts_with(found.root()));
        Ok(found)
    }

    /// Whether the checkout of `repository` is a tree that Withy has made, for any home.
    pub fn is_tree(&self, repository: &Repository) -> Result<bool> {
        Ok(match &repository.work_tree {
            Some(root) if !repository.common_dir.starts_with(root) => {
                self.git.in_folder(root).git_dir()?.join(TOKEN_FILE).exists()
            }
            _ => false,
        })
    }

    fn users_repository_at(&self, path: &Path) -> Result<Option<Repository>> {
        let repository = self.git.discover(path)?;
        if repository.root() != path {
            return Err(Error::usage(
                Code::NotARepository,
                "git does not take it for a repository",
            ));
        }
        Ok((!self.is_tree(&repository)?).then_some(repository))
    }
}

fn look(dir: &Dir) -> io::Result<Seen> {
    let names = dir.names()?;
    let has = |wanted: &str| names.iter().any(|name| **name == *wanted.as_bytes());
    if has(".git") || ["HEAD", "objects", "refs"].into_iter().all(has) {
        return Ok(Seen::Repository);
    }
    let mut folders = Vec::new();
    for name in names.into_iter().filter(|name| !is_in_transit(name)) {
        if dir.stat(&name)?.is_some_and(|stat| stat.kind == Kind::Dir) {
            folders.push(name);
        }
    }
    Ok(Seen::Folders(folders))
}

/// Whether `name` is that of a spare, or of a tree on its way out or in.
fn is_in_transit(name: &[u8]) -> bool {
    [".spare-", ".template-", ".trash-", ".restore-"].iter().any(|kind| {
        let id = name.strip_prefix(kind.as_bytes()).and_then(|id| str::from_utf8(id).ok());
        id.is_some_and(|id| id.parse::<withy_store::Id>().is_ok())
    })
}
