//! Turning a spare into a tree, unless the result would differ from a plain git checkout.

use std::fs;
use std::path::Path;

use withy_git::{Config, Git, Oid};
use withy_os::{LogFailure, Time};
use withy_store::TreeRecord;

use super::conditions::settings_digest;
use super::duplicate;
use super::pool::{Spare, SpareContents, SpareState, discard_spare};
use crate::base::{Context, IoContext, Result, crash, files};
use crate::provision::include::IncludedFiles;
use crate::snapshot::{Digest, ObjectStore, Overlap};
use crate::tree::GitData;

/// What a tree inherits from the spare that it took.
#[derive(Debug)]
pub(crate) struct TakenSpare {
    pub(crate) stat_cache: Digest,
    /// The commit of the stat cache.
    pub(crate) commit: Oid,
    pub(crate) provided: IncludedFiles,
    pub(crate) written: Time,
    /// Keeps a sweep from deleting the stat cache before the tree records it.
    _object_store: ObjectStore,
}

/// Replaces the empty worktree of `record` with `spare`, updated to the tree's base and with only
/// the `wanted` included files. [`Spare::update_cost`] must have accepted that base. When in doubt,
/// returns `None` and leaves the worktree empty.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn take_spare(
    cx: &Context,
    spare: Spare,
    record: &TreeRecord,
    git_data: &GitData,
    git: &Git,
    config: &Config,
    wanted: &IncludedFiles,
) -> Result<Option<TakenSpare>> {
    let object_store = ObjectStore::open(&cx.home)?;
    let fitting = || {
        let mut provided = spare.locked.entry.provided().or_debug("cannot read the spare")?;
        let settings_digest = settings_digest(git, config, &record.repo)
            .or_debug("cannot read the checkout settings")?;
        if spare.state.settings_digest != settings_digest {
            tracing::debug!("the spare was checked out with other settings");
            return None;
        }
        let mut spare = claim_spare(cx, spare).or_debug("cannot take the spare")?;
        let is_swapped = swap_with(&mut spare, record, git_data, git, &mut provided, wanted)
            .or_debug("cannot use the spare")
            .is_some();
        Some((spare, provided, is_swapped))
    };
    let Some((Spare { locked, state }, provided, is_swapped)) = fitting() else {
        return Ok(None);
    };
    if is_swapped {
        crash::point("spare.swapped");
        move_index(&locked.entry.index(), &git_data.index())?;
    }
    // The spare's path has the empty worktree after a swap, and otherwise the rest of the spare.
    discard_spare(&cx.home, locked)?;
    let SpareState { stat_cache, commit, written, .. } = state;
    Ok(is_swapped.then_some(TakenSpare {
        stat_cache,
        commit,
        provided,
        written,
        _object_store: object_store,
    }))
}

/// Moves the files of `spare` to `path` as they are, and updates `overlap` to their stat cache.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn take_spare_files(
    cx: &Context,
    spare: Spare,
    path: &Path,
    object_store: &ObjectStore,
    overlap: &mut Overlap,
) -> SpareContents {
    let original_digest = spare.state.stat_cache;
    let spare = claim_spare(cx, spare).or_debug("cannot take the spare")?;
    let mut take = || {
        if spare.state.stat_cache != original_digest {
            overlap.use_copy(spare.stat_cache(object_store)?)?;
        }
        files::rename(spare.locked.entry.path(), path).or_debug("cannot move the spare")?;
        Some((spare.locked.entry.provided().ok()?, spare.state.written))
    };
    let taken = take();
    // Anything left behind is swept later.
    discard_spare(&cx.home, spare.locked).or_debug("cannot delete the rest of the spare");
    taken
}

/// Marks `spare` as not ready and returns it. For a template, returns a copy instead.
fn claim_spare(cx: &Context, mut spare: Spare) -> Result<Spare> {
    if spare.locked.entry.location.is_template {
        return duplicate::duplicate(cx, &spare);
    }
    spare.locked.mark_not_ready().map(|()| spare)
}

/// Updates `spare`, and atomically exchanges it with the empty worktree of `record`.
fn swap_with(
    spare: &mut Spare,
    record: &TreeRecord,
    git_data: &GitData,
    git: &Git,
    provided: &mut IncludedFiles,
    wanted: &IncludedFiles,
) -> Result<()> {
    spare.advance(&spare.locked.git(git, git_data.git_dir()), &record.base, provided, wanted)?;
    let swap = || {
        let dir = spare.locked.entry.path();
        fs::copy(record.path.join(".git"), dir.join(".git"))?;
        let (parent, one) = files::open_parent(dir)?;
        let (_, other) = files::open_parent(&record.path)?;
        parent.exchange(one, other)
    };
    swap().at("move a spare to", &record.path)
}

fn move_index(from: &Path, to: &Path) -> Result<()> {
    // The home and the repository may be on different volumes.
    fs::rename(from, to).or_else(|_| files::copy_with_time(from, to)).at("write", to)
}
