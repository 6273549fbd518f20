//! Finding the user's repositories below a directory.

use std::io;
use std::path::{Path, PathBuf};

use withy_git::{Git, Repository};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind};

use super::admin_dir::TOKEN_FILE;
use crate::base::{Code, Context, Error, IoContext, Result};

/// The result of a search for repositories.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Found {
    /// Main checkouts come before linked worktrees, which may belong to the same repository.
    pub repositories: Vec<Repository>,
    /// An error for each directory that could not be read, or opened as the repository it appears
    /// to be.
    pub skipped: Vec<Error>,
}

/// What a searched directory turned out to be.
enum Seen {
    Repository,
    Subdirectories(Vec<Bytes>),
}

/// Finds the repositories at or below `directory`. It follows no link, does not descend into
/// repositories, and skips Withy's own directories.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn search(cx: &Context, directory: &Path) -> Result<Found> {
    let root =
        withy_os::real_path(directory).ok().filter(|path| path.is_dir()).ok_or_else(|| {
            Error::usage(Code::NotAFolder, format!("{} is not a directory", directory.display()))
        })?;
    let top = Dir::open(&root).at("open", &root)?;
    let mut found = Found::default();
    let mut ahead = vec![Bytes::default()];
    while let Some(relative) = ahead.pop() {
        cx.git.cancel().check()?;
        let path: PathBuf = root.components().chain(relative.as_path().components()).collect();
        if path.starts_with(cx.home.path()) {
            continue;
        }
        match top.descend(&relative).and_then(|dir| classify(&dir)).at("read", &path) {
            Ok(Seen::Subdirectories(names)) => {
                ahead.extend(names.iter().rev().map(|name| relative.join(name)));
            }
            Ok(Seen::Repository) => match users_repository_at(&cx.git, &path) {
                Ok(repository) => found.repositories.extend(repository),
                Err(error) => found.skipped.push(error.during(path.display())),
            },
            Err(error) => found.skipped.push(error),
        }
    }
    found.repositories.sort_by_key(|found| !found.common_dir.starts_with(found.root()));
    Ok(found)
}

/// Returns whether the checkout of `repository` is one of Withy's trees, in any home.
pub(crate) fn is_tree(git: &Git, repository: &Repository) -> Result<bool> {
    Ok(match &repository.work_tree {
        Some(root) if !repository.common_dir.starts_with(root) => {
            git.in_dir(root).past_stand_in().git_dir()?.join(TOKEN_FILE).exists()
        }
        _ => false,
    })
}

fn users_repository_at(git: &Git, path: &Path) -> Result<Option<Repository>> {
    let repository = git.discover(path)?;
    if repository.root() != path {
        return Err(Error::usage(
            Code::NotARepository,
            "git does not recognise it as a repository",
        ));
    }
    Ok((!is_tree(git, &repository)?).then_some(repository))
}

fn classify(dir: &Dir) -> io::Result<Seen> {
    let names = dir.names()?;
    let has = |wanted: &str| names.iter().any(|name| **name == *wanted.as_bytes());
    if has(".git") || ["HEAD", "objects", "refs"].into_iter().all(has) {
        return Ok(Seen::Repository);
    }
    let mut directories = Vec::new();
    for name in names.into_iter().filter(|name| !is_temporary(name)) {
        if dir.stat(&name)?.is_some_and(|stat| stat.kind == Kind::Dir) {
            directories.push(name);
        }
    }
    Ok(Seen::Subdirectories(directories))
}

/// Returns whether `name` is that of a spare, or of a tree that is being removed or restored.
fn is_temporary(name: &[u8]) -> bool {
    [".spare-", ".template-", ".trash-", ".restore-"].iter().any(|kind| {
        let id = name.strip_prefix(kind.as_bytes()).and_then(|id| str::from_utf8(id).ok());
        id.is_some_and(|id| id.parse::<withy_store::Id>().is_ok())
    })
}
