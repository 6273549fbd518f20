//! Keeping new objects from a `git gc --prune=now` that is running in the repository.
//!
//! That decides what is unreachable, and then deletes all such loose objects, even one that a ref
//! has come to lead to in between. It leaves a kept pack alone.

use std::slice;

use withy_git::{Git, Oid};
use withy_os::LogFailure;
use withy_store::TreeRecord;

use crate::base::{Code, Error, Home, Result};
use crate::isolation::tips::pack_owner;
use crate::tree::{Checkout, InRepo};

/// The packs that one operation on a tree keeps. They become ordinary ones when this is dropped.
pub(super) struct PruneGuard<'a> {
    record: &'a TreeRecord,
    has_packs: bool,
}

impl<'a> PruneGuard<'a> {
    pub(super) fn new(record: &'a TreeRecord) -> Self {
        Self { record, has_packs: false }
    }

    /// If a `git gc` is running, packs the objects of the git tree that `stage` writes on top of
    /// `head`. Git then writes no loose ones when the same is staged in `checkout`.
    pub(super) fn stage_ahead(
        &mut self,
        home: &Home,
        checkout: &Checkout<'_>,
        head: &Oid,
        stage: impl FnOnce(&Git) -> Result<Oid>,
    ) -> Result<()> {
        if !self.is_gc_running() {
            return Ok(());
        }
        let scratch = home.scratch()?;
        let git = checkout.with_index_copy(&scratch.join("index"))?;
        let git = checkout.git_data.with_scratch_objects(&git, &scratch.join("objects"))?;
        let (new, known) = (stage(&git)?, git.tree_of(head)?);
        self.has_packs = true;
        let (repository, owner) =
            (checkout.git.in_repo_of(self.record), pack_owner(&self.record.id));
        let objects = (slice::from_ref(&new), slice::from_ref(&known));
        require(git.import_objects(&repository, &self.record.repo, &owner, objects)?)
    }

    /// If a `git gc` is running, packs `commit` and what it has beyond `parent`. Fails if any of
    /// that is gone, so call it just before a ref moves there.
    pub(super) fn keep(&mut self, git: &Git, parent: &Oid, commit: &Oid) -> Result<()> {
        if !self.is_gc_running() {
            return Ok(());
        }
        self.has_packs = true;
        let objects = git.objects_between(parent, commit)?;
        git.keep_pack(&self.record.repo, &pack_owner(&self.record.id), &objects)?;
        require(git.is_connected(slice::from_ref(commit), slice::from_ref(parent))?)
    }

    /// A `git gc` that begins later has several steps to take before it prunes.
    fn is_gc_running(&self) -> bool {
        self.record.repo.join("gc.pid").exists()
    }
}

fn require(is_whole: bool) -> Result<()> {
    if is_whole {
        return Ok(());
    }
    Err(Error::failed(Code::Git, "a running `git gc` has deleted new objects")
        .hint("try again when it has ended"))
}

impl Drop for PruneGuard<'_> {
    fn drop(&mut self) {
        if self.has_packs {
            Git::release_packs(&self.record.repo, &pack_owner(&self.record.id))
                .or_warn("cannot release the packs that were kept from `git gc`");
        }
    }
}
