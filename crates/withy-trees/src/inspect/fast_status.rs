//! A fast check for changes in a tree, from its index and one pass over its files.
//!
//! Starting git for each of many trees takes longer than reading them directly. This answers only
//! where git would give the same answer, and leaves every doubtful case to git.

use std::io::Read;
use std::time::UNIX_EPOCH;

use bstr::ByteSlice;
use withy_git::{Git, IndexFile, IndexedFile, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Time, Timestamps};

use super::changes::Changes;
use crate::snapshot::StatCache;
use crate::tree::Owned;

/// The state of a pass that has found no changed tracked file so far.
struct Pass<'a> {
    /// Avoids listing the directories that are untouched.
    stat_cache: Option<&'a StatCache>,
    /// The index's mtime. A file that is as new as this may have changed without its stat data
    /// showing it.
    indexed_at: Time,
    untracked: Vec<(Bytes, Kind)>,
    is_uncertain: bool,
}

/// Why a pass ends early.
enum Stop {
    Changed,
    Unreadable,
}

/// Whether `owned` differs from the git tree `base`. Returns `None` if only git can tell.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %owned.record.id))]
pub(super) fn fast_status(
    owned: &Owned,
    base: &Oid,
    stat_cache: Option<&StatCache>,
    git: &Git,
) -> Option<Changes> {
    let mut file = withy_os::file::open(owned.git_data.index()).ok()?;
    let mut bytes = Vec::new();
    let age = file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    file.read_to_end(&mut bytes).ok()?;
    let index = IndexFile::parse(&bytes, base.raw_len()).filter(|index| !index.is_partial)?;
    if Oid::from_raw(index.tree?)? != *base {
        return Some(Changes::Changed);
    }

    let timestamps = owned.dir.timestamps();
    let seconds = age.as_secs().try_into().ok()?;
    let (stat_cache, indexed_at) = match timestamps {
        Timestamps::Exact => (stat_cache, Time { seconds, nanos: age.subsec_nanos() }),
        // Git rereads every file modified in the same second as its index.
        Timestamps::Inexact | Timestamps::InMemory => (None, Time { seconds, nanos: 0 }),
    };
    let is_uncertain = timestamps == Timestamps::InMemory;
    let mut pass = Pass { stat_cache, indexed_at, untracked: Vec::new(), is_uncertain };
    match pass.visit(&owned.dir, b"", &index.files) {
        Ok(()) => {}
        Err(Stop::Changed) => return Some(Changes::Changed),
        Err(Stop::Unreadable) => return None,
    }
    let ignored = git.ignored(pass.untracked.iter().map(|(path, _)| path)).ok()?;
    pass.untracked.retain(|(path, _)| !ignored.contains(path));
    if pass.untracked.iter().any(|(_, kind)| matches!(kind, Kind::File | Kind::Link)) {
        return Some(Changes::Changed);
    }
    (pass.untracked.is_empty() && !pass.is_uncertain).then_some(Changes::Unchanged)
}

impl Pass<'_> {
    /// Compares `dir` with `files`, whose paths all start with `prefix`.
    fn visit(
        &mut self,
        dir: &Dir,
        prefix: &[u8],
        mut files: &[IndexedFile<'_>],
    ) -> Result<(), Stop> {
        let cached_names = self.stat_cache.and_then(|stat_cache| {
            stat_cache.listing(
                stat_cache.dir(prefix.strip_suffix(b"/").unwrap_or(prefix))?,
                &dir.own_stat().ok()?,
            )
        });
        let read = if cached_names.is_some() {
            Vec::new()
        } else {
            dir.names().map_err(|_| Stop::Unreadable)?
        };
        let cached_names = cached_names.into_iter().flatten().map(|(name, _)| name);
        let mut names: Vec<_> = cached_names.chain(read.iter().map(|name| &name[..])).collect();
        names.sort();
        let mut is_tracked = vec![false; names.len()];
        while let Some(first) = files.first() {
            let rest = first.path.get(prefix.len()..).ok_or(Stop::Unreadable)?;
            let subdir = rest.find_byte(b'/').map(|end| &first.path[..=prefix.len() + end]);
            let name = subdir.map_or(rest, |subdir| &subdir[prefix.len()..subdir.len() - 1]);
            let count = subdir.map_or(1, |subdir| {
                files.iter().take_while(|file| file.path.starts_with(subdir)).count()
            });
            let (these, later) = files.split_at(count);
            files = later;

            let Ok(position) = names.binary_search(&name) else {
                // On a case-insensitive volume it may exist under another spelling.
                match dir.stat(name) {
                    Ok(None) if these.iter().all(|file| file.skips_worktree) => continue,
                    Ok(None) if first.object.is_some() => return Err(Stop::Changed),
                    _ => return Err(Stop::Unreadable),
                }
            };
            is_tracked[position] = true;
            match subdir {
                Some(subdir) => {
                    self.visit(&dir.open_dir(name).map_err(|_| Stop::Unreadable)?, subdir, these)?
                }
                None => self.compare(dir, name, first)?,
            }
        }
        for (name, _) in names.into_iter().zip(is_tracked).filter(|(_, is_tracked)| !is_tracked) {
            if name != b".git"
                && let Some(stat) = dir.stat(name).map_err(|_| Stop::Unreadable)?
            {
                self.untracked.push(([prefix, name].concat().into(), stat.kind));
            }
        }
        Ok(())
    }

    fn compare(&mut self, dir: &Dir, name: &[u8], file: &IndexedFile<'_>) -> Result<(), Stop> {
        let stat = dir.stat(name).ok().flatten().ok_or(Stop::Unreadable)?;
        let size = file.stat.size();
        // Git also treats a different size as a change, without reading the file.
        if stat.kind == Kind::File && size != 0 && size != stat.size as u32 {
            return Err(Stop::Changed);
        }
        self.is_uncertain |= !file.stat.matches(&stat) || stat.modified >= self.indexed_at;
        Ok(())
    }
}
