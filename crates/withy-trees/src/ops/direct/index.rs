//! Restoring an earlier index in the source, while keeping what others have staged since.
//!
//! The earlier index file is the starting point, so that every stage and flag is restored.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use withy_git::{IndexRow, IndexRows};
use withy_os::raw::Bytes;
use withy_os::{Cancel, Dir};

use crate::base::{Code, Error, Home, IoContext, Result, crash, files};
use crate::inspect::direct::Change;
use crate::tree::SourceCheckout;

/// How long to wait for an editor or a shell prompt to unlock the index.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const DRAFT: &str = "index.withy";
const LOCK: &str = "index.lock";

pub(crate) type IndexChange = (Bytes, Change<Vec<IndexRow>>);

/// Applies `changes` to the source's index, starting from the earlier index in `saved_dir`. It is
/// idempotent.
pub(super) fn switch(
    home: &Home,
    source: &SourceCheckout,
    changes: &[IndexChange],
    saved_dir: &Path,
) -> Result<()> {
    let attempt = || {
        let real = source.git_data.index();
        let new = saved_dir.join("new");
        release_own_lock(source.git_data.git_dir(), &new).at("unlock", &real)?;
        let seen = files::if_present(withy_os::file::read(&real)).at("read", &real)?;
        let scratch = home.scratch()?;
        write(source, changes, &saved_dir.join("index"), &scratch.join("index"))?;
        files::copy_with_time(&scratch.join("index"), &new).at("write", &new)?;
        install(source.git_data.git_dir(), &new, seen.as_deref()).at("write", &real)
    };
    let installed = Cancel::default().within(LOCK_TIMEOUT).poll(|| Ok(attempt()?.then_some(())));
    installed.map_err(|error: Error| match error.code {
        Code::TimedOut => source.checkout().index_locked_error(),
        _ => error,
    })
}

fn write(
    source: &SourceCheckout,
    changes: &[IndexChange],
    earlier: &Path,
    new: &Path,
) -> Result<()> {
    let git = source.git.with_index(new);
    if files::if_present(files::copy_with_time(earlier, new)).at("copy", earlier)?.is_none() {
        git.read_tree(&git.write_tree()?)?;
    }
    let had = git.index_rows()?;
    let mut wanted = source.git.index_rows()?;
    let mut changed = HashMap::new();
    for (path, Change { from, to, .. }) in changes {
        if wanted.get(path) == from.as_ref() {
            wanted.remove(path);
            changed.extend(to.as_ref().map(|to| (path, to)));
        }
    }
    let rows_at = |path| wanted.get(path).or(changed.get(path).copied());
    let paths = had.keys().chain(wanted.keys()).chain(changed.keys().copied());
    let mut edits: IndexRows = paths
        .filter(|path| had.get(*path) != rows_at(*path))
        .map(|path| (path.clone(), rows_at(path).cloned().unwrap_or_default()))
        .collect();
    let mut intended = source.git.intent_to_add_paths()?;
    intended
        .retain(|path| wanted.contains_key(path) && edits.get_mut(path).map(Vec::clear).is_some());
    git.set_index_rows(&edits)?;
    Ok(git.intend_to_add(&intended)?)
}

/// Installs `new` under git's lock, if the index still equals `seen`. Returns whether it did.
fn install(git_dir: &Path, new: &Path, seen: Option<&[u8]>) -> io::Result<bool> {
    let dir = Dir::open(git_dir)?;
    let [draft, lock] = [DRAFT, LOCK].map(str::as_bytes);
    files::copy_with_time(new, &git_dir.join(DRAFT))?;
    withy_os::sync_file(&withy_os::file::open(git_dir.join(DRAFT))?)?;
    dir.set_mode(draft, dir.stat(b"index")?.map_or(0o644, |index| index.mode))?;
    match dir.rename(draft, &dir, lock) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            return dir.remove_file(draft).map(|()| false);
        }
        locked => locked?,
    }
    crash::point("direct.index-locked");
    match files::if_present(withy_os::file::read(git_dir.join("index"))) {
        Ok(now) if now.as_deref() == seen => dir.replace(lock, &dir, b"index").map(|()| true),
        other => dir.remove_file(lock).and(other).map(|_| false),
    }
}

/// Removes an index lock that a killed Withy left behind. The lock is created with its full
/// content, so it can be recognised by its bytes.
fn release_own_lock(git_dir: &Path, new: &Path) -> io::Result<()> {
    let lock = git_dir.join(LOCK);
    files::if_present(fs::remove_file(git_dir.join(DRAFT)))?;
    match (
        files::if_present(withy_os::file::read(&lock))?,
        files::if_present(withy_os::file::read(new))?,
    ) {
        (Some(held), Some(own)) if held == own && !own.is_empty() => fs::remove_file(lock),
        _ => Ok(()),
    }
}
