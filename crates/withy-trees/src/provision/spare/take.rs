//! Turning a spare into a tree, unless the result would differ from a plain git checkout.

use std::fs;
use std::path::Path;

use withy_git::{Config, Git, Oid};
use withy_os::{LogFailure, Time, split_path};
use withy_store::TreeRecord;

use super::build::no_spares;
use super::{Spare, SpareContents, SpareState};
use crate::create::SizeEstimate;
use crate::provide::{IncludedFiles, ancestors};
use crate::snapshot::Overlap;
use crate::vault::{Digest, ObjectStore};
use crate::{IoContext, Result, Trees, crash, files};

/// A change to one of these can change files that are the same in both commits.
const CHECKOUT_CONFIG_FILES: &[&[u8]] = &[b".gitattributes", b".lfsconfig"];
/// Filters whose output depends only on their input.
const PURE_FILTERS: &[&str] = &["lfs", "git-crypt"];
/// This many files may always differ. In a large checkout, up to a quarter may.
const MIN_CHANGED_FILES_LIMIT: u64 = 200;

/// What a tree inherits from the spare that it took.
#[derive(Debug)]
pub(crate) struct TakenSpare {
    pub(crate) birth: Digest,
    /// The commit of the stat cache.
    pub(crate) commit: Oid,
    pub(crate) provided: IncludedFiles,
    pub(crate) written: Time,
    /// Keeps a sweep from deleting the stat cache before the tree records it.
    _vault: ObjectStore,
}

impl Trees {
    /// Replaces the empty worktree of `record` with `spare`, updated to the tree's base and with
    /// only the `wanted` provisioned files. [`Spare::update_cost`] must have accepted that base.
    /// When in doubt, returns `None` and leaves the worktree empty.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(crate) fn take_spare(
        &self,
        spare: Spare,
        record: &TreeRecord,
        admin: &Path,
        git: &Git,
        config: &Config,
        wanted: &IncludedFiles,
    ) -> Result<Option<TakenSpare>> {
        let object_store = ObjectStore::open(&self.home)?;
        let fitting = || {
            let mut provided = spare.locked.entry.provided().or_debug("cannot read the spare")?;
            let settings_digest = settings_digest(git, config, &record.repo)
                .or_debug("cannot read the checkout settings")?;
            if spare.state.settings_digest != settings_digest {
                tracing::debug!("the spare was checked out with other settings");
                return None;
            }
            let mut spare = self.claim_spare(spare).or_debug("cannot take the spare")?;
            let is_swapped = spare
                .swap_with(record, admin, git, &mut provided, wanted)
                .or_debug("cannot use the spare")
                .is_some();
            Some((spare, provided, is_swapped))
        };
        let Some((Spare { locked, state }, provided, is_swapped)) = fitting() else {
            return Ok(None);
        };
        if is_swapped {
            crash::point("spare.swapped");
            move_index(&locked.entry.index(), &admin.join("index"))?;
        }
        // The spare's path has the empty worktree after a swap, and otherwise the rest of the
        // spare.
        self.discard_spare(locked)?;
        let SpareState { stat_cache, commit, written, .. } = state;
        Ok(is_swapped.then_some(TakenSpare {
            birth: stat_cache,
            commit,
            provided,
            written,
            _vault: object_store,
        }))
    }

    /// Moves the files of `spare` to `place` as they are, and updates `overlap` to their stat
    /// cache.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn take_spare_files(
        &self,
        spare: Spare,
        place: &Path,
        object_store: &ObjectStore,
        overlap: &mut Overlap,
    ) -> SpareContents {
        let original_digest = spare.state.stat_cache;
        let spare = self.claim_spare(spare).or_debug("cannot take the spare")?;
        let mut take = || {
            if spare.state.stat_cache != original_digest {
                overlap.use_copy(spare.stat_cache(object_store)?)?;
            }
            files::rename(spare.locked.entry.path(), place).or_debug("cannot move the spare")?;
            Some((spare.locked.entry.provided().ok()?, spare.state.written))
        };
        let taken = take();
        // Anything left behind is swept later.
        self.discard_spare(spare.locked).or_debug("cannot delete the rest of the spare");
        taken
    }

    /// Marks `spare` as not ready and returns it. For a template, returns a copy instead.
    fn claim_spare(&self, mut spare: Spare) -> Result<Spare> {
        if spare.locked.entry.place.is_template {
            return self.duplicate(&spare);
        }
        spare.locked.mark_not_ready().map(|()| spare)
    }
}

impl Spare {
    fn swap_with(
        &mut self,
        record: &TreeRecord,
        admin: &Path,
        git: &Git,
        provided: &mut IncludedFiles,
        wanted: &IncludedFiles,
    ) -> Result<()> {
        self.advance(&self.locked.git(git, admin), &record.base, provided, wanted)?;
        let swap = || {
            let dir = self.locked.entry.path();
            fs::copy(record.path.join(".git"), dir.join(".git"))?;
            let (parent, one) = files::open_parent(dir)?;
            let (_, other) = files::open_parent(&record.path)?;
            parent.exchange(one, other)
        };
        swap().at("move a spare to", &record.path)
    }

    /// Updates the spare's files to `commit`, and deletes the `provided` files that are not
    /// `wanted`.
    pub(super) fn advance(
        &self,
        git: &Git,
        commit: &Oid,
        provided: &mut IncludedFiles,
        wanted: &IncludedFiles,
    ) -> Result<()> {
        // Prune first, so that git can remove a directory that this leaves empty.
        provided.prune(wanted, &self.locked.entry.open()?)?;
        if self.state.commit != *commit {
            git.update_checkout(&self.state.commit, commit)?;
            require_pure_filters(git)?;
        }
        Ok(())
    }
}

impl Spare {
    /// Estimates the writes that update the spare to `commit`. Returns `None` if the result would
    /// not be a correct checkout.
    pub(crate) fn update_cost(&self, git: &Git, commit: &Oid) -> Option<SizeEstimate> {
        self.state.update_cost(git, commit, &self.locked.entry.provided().ok()?)
    }
}

impl SpareState {
    /// Returns the size of the files that differ in `commit`, if writing only those is correct and
    /// worthwhile.
    pub(super) fn update_cost(
        &self,
        git: &Git,
        commit: &Oid,
        provided: &IncludedFiles,
    ) -> Option<SizeEstimate> {
        let is_harmless = |path: &[u8]| {
            let meets = |copied: &[u8]| {
                ancestors(path).any(|up| up == copied) || ancestors(copied).any(|up| up == path)
            };
            !CHECKOUT_CONFIG_FILES.contains(&split_path(path).1)
                && !provided.groups.iter().any(|bundle| meets(&bundle.path))
        };
        let changes = git.changes(&self.commit, commit).or_debug("cannot compare the spare")?;
        let is_near = changes.len() as u64 <= MIN_CHANGED_FILES_LIMIT.max(self.tracked.files / 4);
        if !is_near || !changes.iter().all(|change| is_harmless(&change.path)) {
            tracing::debug!(changes = changes.len(), "the spare cannot be updated to {commit}");
            return None;
        }
        let blobs: Vec<_> =
            changes.iter().filter_map(|change| Some(change.after.as_ref()?.oid.as_str())).collect();
        let found = if blobs.is_empty() { Vec::new() } else { git.look_up(&blobs).ok()? };
        Some(
            found
                .iter()
                .map(|blob| SizeEstimate::of_file(blob.as_ref().map_or(0, |blob| blob.size)))
                .sum(),
        )
    }
}

/// Refuses an index in which a file has a filter that may depend on the path, the branch or the time.
pub(super) fn require_pure_filters(git: &Git) -> Result<()> {
    // Check the config first, which is much faster: a filter that it does not define does nothing.
    if git.config()?.filters().all(|name| PURE_FILTERS.iter().any(|pure| pure.as_bytes() == name)) {
        return Ok(());
    }
    git.file_with_other_filter(PURE_FILTERS)?.map_or(Ok(()), |path| {
        Err(no_spares(&format!(
            "{path} has a filter, which may write something else into each tree"
        )))
    })
}

/// Hashes everything but the commit that affects a checkout by this process under `config`.
pub(super) fn settings_digest(git: &Git, config: &Config, repo: &Path) -> Result<Digest> {
    let all = (git.checkout_inputs(config, repo)?, withy_os::umask().cannot("read the umask")?);
    Digest::of_value(&all).cannot("describe a checkout")
}

fn move_index(from: &Path, to: &Path) -> Result<()> {
    // The home and the repository may be on different volumes.
    fs::rename(from, to).or_else(|_| files::copy_with_time(from, to)).at("write", to)
}
