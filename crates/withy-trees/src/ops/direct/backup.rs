//! A backup of the repository during a turn, in case the job destroys it.
//!
//! Snapshots leave unchanged files to the repository, so they are useless without it. Git never
//! modifies an object or a pack, so a hard link is a valid backup of one, and takes no space.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_os::{Cancel, Copier, Dir, Kind, Stat};
use withy_store::TreeRecord;

use crate::base::{Context, Home, IoContext, Result, crash, files, format_list};
use crate::inspect::direct::turn_log::{self, Boundary};
use crate::snapshot::{Scan, ScanOptions};

/// The name of the repository in a list of unsaved paths.
pub(super) const NAME: &[u8] = b".git";
/// Larger files, such as an index, are hard-linked too. Git only replaces them or appends to them.
const MAX_COPIED_BYTES: u64 = 64 << 10;

/// Returns the size of the repository, if it cannot be hard-linked and exceeds the budget.
pub(super) fn size_over_budget(cx: &Context, record: &TreeRecord) -> Result<Option<u64>> {
    let scratch = cx.home.scratch()?;
    if std::fs::hard_link(record.repo.join("HEAD"), scratch.join("HEAD")).is_ok() {
        return Ok(None);
    }
    let scan = Dir::open(&record.repo).and_then(|dir| Scan::new(&dir, ScanOptions::default()));
    let bytes = scan.at("read", &record.repo)?.allocated;
    Ok((bytes > cx.settings.ignored_budget).then_some(bytes))
}

/// Backs up the repository of `record`.
#[tracing::instrument(name = "back_up_repository", level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn make(home: &Home, record: &TreeRecord, cancel: &Cancel) -> Result<()> {
    let directory = directory(home, record);
    files::remove_dir_all(&directory)?;
    withy_os::create_private_dir(&directory).at("create", &directory)?;
    copy_missing(&record.repo, &directory, cancel)?;
    crash::point("direct.backed-up");
    Ok(())
}

/// Removes the backup of the turn that began at `start`. If it has anything that the repository has
/// lost and an undo would not restore, keeps it instead and returns a note on where it is.
pub(super) fn discard(
    home: &Home,
    record: &TreeRecord,
    start: &Boundary,
    git: &Git,
) -> Result<Option<String>> {
    let directory = directory(home, record);
    if !directory.is_dir() {
        return Ok(None);
    }
    // Branches and the stash are pinned by the watch.
    let refs = |git_dir| git.in_git_dir(git_dir).refs_of(&["refs/notes", "refs/tags"]);
    let now: HashSet<_> = refs(&record.repo)?.into_iter().collect();
    let moved = refs(&directory)?.into_iter().filter(|before| !now.contains(before));
    let submodules = directory.join("modules").read_dir().into_iter().flatten().flatten();
    let submodules = submodules.map(|entry| Path::new("modules").join(entry.file_name()));
    let gone = submodules.filter(|path| !record.repo.join(path).exists());
    let gone = gone.map(|path| path.display().to_string());
    let lost: Vec<_> = moved.map(|(name, _)| name).chain(gone).collect();
    if lost.is_empty() {
        return files::remove_dir_all(&directory).map(|()| None);
    }
    let kept = keep(&directory, start)?;
    let heading = format!("these were deleted or moved; {} has them as they were", kept.display());
    Ok(Some(format_list(&heading, lost)))
}

/// Keeps a backup for as long as the job's snapshots, and returns its new path.
fn keep(directory: &Path, start: &Boundary) -> Result<PathBuf> {
    let kept = directory.with_file_name(format!("git-{}", start.snapshot));
    files::rename(directory, &kept).map(|()| kept)
}

/// Restores the parts of the repository that the turn since `start` destroyed, without overwriting
/// anything. Returns a note if it did.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn repair(
    home: &Home,
    record: &TreeRecord,
    start: &Boundary,
    git: &Git,
) -> Result<Option<String>> {
    let directory = directory(home, record);
    let repo = &record.repo;
    // Do not recreate a checkout that has been moved away.
    if !directory.is_dir() || !repo.parent().is_some_and(Path::is_dir) {
        return Ok(None);
    }
    // The marker outlasts an interrupted repair, after which the repository may look intact.
    let marker = directory.with_extension("repair");
    if files::exists(&marker)?
        || !["HEAD", "objects", "refs"].iter().all(|it| repo.join(it).exists())
    {
        files::replace(&marker, b"")?;
        std::fs::create_dir_all(repo).at("create", repo)?;
        copy_missing(&directory, repo, git.cancel())?;
        crash::point("direct.repaired");
        files::remove(&marker)?;
        return Ok(Some(format!("{} was destroyed, and has been put back", repo.display())));
    }
    let head = start.view.head.commit.as_slice();
    if git.in_git_dir(repo).present(head)?.len() == head.len() {
        return Ok(None);
    }
    // Another repository may have replaced it, whose refs and config must not be mixed with these.
    copy_missing(&directory.join("objects"), &repo.join("objects"), git.cancel())?;
    let kept = keep(&directory, start)?;
    Ok(Some(format!(
        "{} had lost its history; its objects have been put back, and {} has all of it as it was",
        repo.display(),
        kept.display()
    )))
}

fn directory(home: &Home, record: &TreeRecord) -> PathBuf {
    turn_log::directory(home, &record.id).join("git")
}

/// Copies every entry of `from` that is missing in `to`.
fn copy_missing(from: &Path, to: &Path, cancel: &Cancel) -> Result<()> {
    let copy_missing =
        || copy_missing_entries(&Dir::open(from)?, &Dir::open(to)?, &Copier::new()?, cancel);
    let filled = copy_missing();
    cancel.check()?;
    filled.cannot(format_args!("copy {} to {}", from.display(), to.display()))
}

fn copy_missing_entries(from: &Dir, to: &Dir, copier: &Copier, cancel: &Cancel) -> io::Result<()> {
    for name in from.names()?.iter().filter(|name| !name.ends_with(b".lock")) {
        cancel.check().map_err(io::Error::other)?;
        let Some(Stat { kind, mode, size, modified, .. }) = from.stat(name)? else { continue };
        let copy = || copier.copy(from, to, name, mode, modified);
        let made = match kind {
            Kind::Dir => to.create_path(name).and_then(|inner| {
                copy_missing_entries(&from.open_dir(name)?, &inner, copier, cancel)
            }),
            _ if to.stat(name)?.is_some() => Ok(()),
            Kind::File if mode & 0o200 == 0 || size > MAX_COPIED_BYTES => {
                from.hard_link(name, to, name).or_else(|_| copy())
            }
            Kind::File => copy(),
            Kind::Link => from.read_link(name).and_then(|target| to.create_link(name, &target)),
            _ => Ok(()),
        };
        // Git may delete files meanwhile.
        files::if_present(made)?;
    }
    Ok(())
}
