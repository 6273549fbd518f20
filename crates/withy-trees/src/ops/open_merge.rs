//! A tree's base, and the open merge, if any, that will bring the tree up to that base.
//!
//! A sync pins the new base immediately, even while its conflicts are open. The merge is an
//! ordinary git merge that anyone may commit or abort, so the record is updated to follow its
//! outcome.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid, Stage};
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{EventKind, Id, TreeRecord};

use super::base::Base;
use super::resolution::Resolution;
use crate::create::{base_pin, stat_cache_pin};
use crate::owned::Owned;
use crate::{Error, IoContext, Lease, Result, Trees};

/// The prefix of the labels in a sync's conflict markers, which are refs of Withy's own.
pub(super) const MARKER_LABEL: &str = "refs/withy/trees/";

/// A tree's base, and its open merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct BaseState {
    pub(crate) base: Oid,
    pub(crate) merge: Option<OpenMerge>,
}

/// A merge of the base into the tree that has stopped at conflicts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OpenMerge {
    /// The base to restore if the merge is aborted.
    pub(super) former_base: Oid,
    pub(crate) message: String,
    pub(crate) conflicts: Vec<Conflict>,
    #[serde(default)]
    pub(crate) resolution: Resolution,
}

/// A file that a tree and its source have changed in ways that do not go together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Conflict {
    pub path: Bytes,
    /// Whether each side has a file at that path. One that has none has deleted or moved it.
    pub in_tree: bool,
    pub in_source: bool,
}

impl Conflict {
    pub(super) fn all(stages: &[Stage]) -> Vec<Self> {
        let conflict = |versions: &[Stage]| {
            let has = |wanted| versions.iter().any(|(_, stage, _)| *stage == wanted);
            Self { path: versions[0].0.clone(), in_tree: has(2), in_source: has(3) }
        };
        stages.chunk_by(|a, b| a.0 == b.0).map(conflict).collect()
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match (self.in_tree, self.in_source) {
            (true, true) => "changed on both sides",
            (true, false) => "the source has no such file",
            (false, true) => "the tree has no such file",
            (false, false) => "moved on both sides",
        };
        write!(f, "{} ({how})", self.path)
    }
}

impl Trees {
    /// Returns the conflicts of the tree's last sync, while its merge is open.
    pub fn open_conflicts(&self, tree: &Id) -> Result<Option<Vec<Conflict>>> {
        Ok(self.store.merge::<OpenMerge>(tree)?.map(|merge| merge.conflicts))
    }

    /// Records that the next turn of the tree's agent is meant to resolve its open merge.
    pub fn hand_over_merge(&self, lease: &Lease) -> Result<()> {
        self.update_merge(lease, |merge| {
            merge.resolution.ask_agent();
            Ok(())
        })
    }

    /// Records the start of a turn in the tree's open merge, if it has one.
    pub fn note_turn_in_merge(&self, lease: &Lease) -> Result<()> {
        self.update_merge(lease, |merge| {
            let owned = Owned::usable(self.record(lease.id())?)?;
            let git = owned.checkout(&self.git_for(lease)).git;
            merge.resolution.begin_turn(&merge.conflicts, &git)
        })
    }

    /// Accepts what is staged or committed as the resolution of the tree's open merge.
    pub fn confirm_resolution(&self, lease: &Lease) -> Result<()> {
        self.update_merge(lease, |merge| {
            merge.resolution.confirm();
            Ok(())
        })
    }

    fn update_merge(
        &self,
        lease: &Lease,
        update: impl FnOnce(&mut OpenMerge) -> Result<()>,
    ) -> Result<()> {
        let Some(mut merge) = self.refresh_merge(lease)? else { return Ok(()) };
        update(&mut merge)?;
        let base_state = BaseState { base: self.record(lease.id())?.base, merge: Some(merge) };
        self.store.transaction(|| self.set_base_state(lease.id(), &base_state))
    }

    pub(crate) fn base_state(&self, record: &TreeRecord) -> Result<BaseState> {
        Ok(BaseState { base: record.base.clone(), merge: self.store.merge(&record.id)? })
    }

    /// Records `base_state`, in the caller's transaction.
    pub(crate) fn set_base_state(&self, tree: &Id, base_state: &BaseState) -> Result<()> {
        Ok(self.store.set_base(tree, &base_state.base, base_state.merge.as_ref())?)
    }

    /// Pins a new base and updates the tree's record file. It is idempotent, and leaves the
    /// database's base to the caller.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %owned.record.id, %base))]
    pub(super) fn pin_new_base(&self, git: &Git, owned: &Owned, base: &Oid) -> Result<()> {
        let mut record = owned.record.clone();
        // Snapshots still rely on git for the files of the first base.
        if git.tip(stat_cache_pin(&record.id).as_bytes())?.is_none() {
            Base::read(git, &record.base)?.pin(git, &record, &stat_cache_pin(&record.id))?;
        }
        Base::read(git, base)?.pin(git, &record, &base_pin(&record.id))?;
        record.base = base.clone();
        self.set_proof(&record, &owned.proof)
    }

    /// Returns the tree's open merge, after updating the record if it has been committed or
    /// aborted.
    pub(crate) fn refresh_merge(&self, lease: &Lease) -> Result<Option<OpenMerge>> {
        let Some(merge) = self.store.merge::<OpenMerge>(lease.id())? else { return Ok(None) };
        let owned = Owned::usable(self.record(lease.id())?)?;
        let (git, base) = (owned.checkout(&self.git_for(lease)).git, &owned.record.base);
        // Read these in this order, because a commit moves HEAD before it ends the merge.
        let is_open = Git::is_merging(&owned.admin, base).at("read", &owned.admin)?;
        let head = git.resolve_commit("HEAD")?;
        let has_base = head.map(|head| git.is_ancestor(base, &head)).transpose()? == Some(true);
        let (base, outcome) = match (has_base, is_open) {
            (true, _) if merge.resolution.awaits_confirmation() => return Ok(Some(merge)),
            (true, _) => {
                Git::abandon_merge(&owned.admin, base).at("end the merge in", &owned.admin)?;
                (base, "concluded")
            }
            (false, true) => return Ok(Some(merge)),
            (false, false) => {
                self.pin_new_base(&git, &owned, &merge.former_base)?;
                (&merge.former_base, "aborted")
            }
        };
        self.store.transaction(|| {
            self.set_base_state(lease.id(), &BaseState { base: base.clone(), merge: None })?;
            let text = format!("the merge was {outcome}; the base is {base}");
            self.store.add_event(lease.id(), EventKind::Synced, &text)?;
            Ok(None)
        })
    }

    /// Updates the records of merges that git no longer has open. Returns the errors of those that
    /// failed.
    pub fn refresh_merges(&self) -> Result<Vec<Error>> {
        let settle = |id: &Id| -> Result<()> {
            let Some(owned) = Owned::idle(self.record(id)?).or_debug("cannot check an open merge")
            else {
                return Ok(());
            };
            if !Git::is_merging(&owned.admin, &owned.record.base)
                .or_warn("cannot read MERGE_HEAD")
                .unwrap_or(true)
                && let Some(lease) = self.try_lease(id)?
            {
                self.refresh_merge(&lease)?;
            }
            Ok(())
        };
        Ok(self.store.trees_with_merge()?.iter().filter_map(|id| settle(id).err()).collect())
    }
}
