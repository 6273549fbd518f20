//! Creating and adopting trees, and what that needs of the source.

use std::path::{Path, PathBuf};

use withy_git::{Oid, Repository};
use withy_store::{Id, TreeRecord};

use super::Trees;
use crate::base::{Error, Lease, Result};
use crate::maintain;
use crate::ops::adopt::{self, AdoptRequest};
use crate::ops::create::{self, Created, NewTree, RepoLayout, SetUp};
use crate::ops::trial_tree;
use crate::provision::include::{self, FrozenIncludes};
use crate::provision::spare::{self, Warmed};
use crate::provision::{self, Cone, RepositoryFile};
use crate::tree::{self, BranchTip, Found, Naming, Source};

impl Trees {
    /// Turns a linked worktree into a manual tree.
    pub fn adopt(&self, request: AdoptRequest<'_>) -> Result<TreeRecord> {
        adopt::adopt_worktree(&self.cx, request)
    }

    /// Commits the source's uncommitted changes on top of the base of `new`, and returns notes for
    /// the user.
    pub fn carry(&self, new: &mut NewTree) -> Result<Vec<String>> {
        create::carry(&self.cx, new)
    }

    /// Creates a manual tree.
    pub fn create(&self, new: &NewTree, set_up: SetUp<'_>) -> Result<Created> {
        create::create_manual(&self.cx, new, set_up)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Creates a trial tree at `commit`, from the source of the tree `of`.
    pub fn create_trial(
        &self,
        of: &TreeRecord,
        commit: &Oid,
        set_up: SetUp<'_>,
    ) -> Result<(Lease, TreeRecord)> {
        trial_tree::create(&self.cx, of, commit, set_up)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Puts HEAD, the index and the tracked files of a trial tree at `commit`.
    pub fn switch_trial(&self, lease: &Lease, commit: &Oid) -> Result<()> {
        trial_tree::switch(&self.cx, lease, commit)
    }

    /// Deletes a trial tree and its record.
    pub fn delete_trial(&self, lease: &Lease) -> Result<()> {
        trial_tree::delete(&self.cx, lease)
    }

    /// Refuses a tree that would not fit on the disk.
    pub fn check_space(&self, new: &NewTree, included: &FrozenIncludes) -> Result<()> {
        create::check_space(&self.cx, new, included)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Creates a tree that was reserved for a job.
    pub fn create_reserved(
        &self,
        lease: &Lease,
        cone: &Cone,
        set_up: SetUp<'_>,
    ) -> Result<Created> {
        create::create_reserved(&self.cx, lease, cone, set_up)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Reserves an incomplete or removed tree again.
    pub fn reserve_again(&self, lease: &Lease) -> Result<()> {
        create::reserve_again(&self.cx, lease)
    }

    /// Marks a reserved tree as one that will never be created.
    pub fn abandon(&self, id: &Id) -> Result<()> {
        create::abandon(&self.cx, id)
    }

    /// Reads what is needed to reserve trees in `repository`.
    pub fn repo_layout(&self, repository: &Repository) -> Result<RepoLayout> {
        create::repo_layout(&self.cx, repository)
    }

    /// Records the tree of a job as pending, in the caller's transaction.
    pub fn reserve_for_job(
        &self,
        id: &Id,
        new: &NewTree,
        layout: &RepoLayout,
        naming: &Naming,
    ) -> Result<TreeRecord> {
        create::reserve_for_job(&self.cx.store, id, new, layout, naming)
    }

    /// Keeps git from pruning the base of a reserved tree.
    pub fn pin_reserved(&self, record: &TreeRecord) -> Result<()> {
        create::pin_reserved(&self.cx.git, record)
    }

    /// Records a placeholder for a tree that cannot be created from `directory`, so that its job's
    /// failure can be recorded.
    pub fn reserve_placeholder(
        &self,
        id: &Id,
        directory: &Path,
        naming: &Naming,
    ) -> Result<TreeRecord> {
        create::reserve_placeholder(&self.cx, id, directory, naming)
    }

    /// Freezes the files that the include file of `repository` selects.
    pub fn freeze_included(&self, repository: &Repository) -> Result<FrozenIncludes> {
        include::freeze_included(&self.cx, repository)
    }

    /// Returns advice on getting the usual ignored files into new trees, once per repository.
    pub fn advice_on_including(&self, repository: &Repository) -> Option<String> {
        include::advice_on_including(&self.cx, repository)
    }

    /// Creates the spares of `repository` now, and has them maintained from then on.
    pub fn warm(&self, repository: &Repository) -> Result<Warmed> {
        spare::warm(&self.cx, repository)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Whether a refill has been requested, which [`Self::maintain_spares`] carries out.
    pub fn is_refill_due(&self) -> bool {
        spare::is_refill_due(&self.cx.store)
    }

    /// Refills the requested spares, or with `all`, those of every repository.
    pub fn maintain_spares(&self, all: bool) -> Result<Vec<Error>> {
        spare::maintain_spares(&self.cx, all)
    }

    /// Builds the cone of `directories`, which are relative to the user's current directory and
    /// must exist in `base`.
    pub fn cone(&self, source: &Source, base: &Oid, directories: &[PathBuf]) -> Result<Cone> {
        provision::sparse_cone(&self.cx.git, source, base, directories)
    }

    pub fn repository_file(
        &self,
        repository: &Repository,
        name: &str,
    ) -> Result<Option<RepositoryFile>> {
        provision::repository_file(&self.cx.git, repository, name)
    }

    /// Allows this exact content to run in the trees of its repository.
    pub fn trust(&self, script: &RepositoryFile) -> Result<()> {
        provision::trust(&self.cx.store, script)
    }

    pub fn is_trusted(&self, script: &RepositoryFile) -> Result<bool> {
        provision::is_trusted(&self.cx.store, script)
    }

    /// Finds the repositories at or below `directory`.
    pub fn search(&self, directory: &Path) -> Result<Found> {
        tree::search(&self.cx, directory)
    }

    /// Returns whether the checkout of `repository` is one of Withy's trees, in any home.
    pub fn is_tree(&self, repository: &Repository) -> Result<bool> {
        tree::is_tree(&self.cx.git, repository)
    }

    /// Like [`Self::discover`], and also checks that git is new enough.
    pub fn source(&self, directory: &Path) -> Result<Source> {
        tree::source(&self.cx.git, directory)
    }

    /// Finds the repository that contains `directory`.
    pub fn discover(&self, directory: &Path) -> Result<Source> {
        tree::discover(&self.cx.git, directory)
    }

    /// Resolves `base`, or by default the source's HEAD, to a commit.
    pub fn resolve_base(&self, source: &Source, base: Option<&str>) -> Result<Oid> {
        tree::resolve_base(&self.cx.git, source, base)
    }

    /// Returns the target of a new tree that starts from `base`, or else from the source's HEAD.
    pub fn choose_target(&self, source: &Source, base: Option<&str>) -> Result<Option<String>> {
        tree::choose_target(&self.cx, source, base)
    }

    /// Returns the local branch that a tree's work is to land on.
    pub fn require_target(&self, record: &TreeRecord) -> Result<BranchTip> {
        tree::require_target(&self.cx, record)
    }

    /// Returns the branch or commit that a tree's source is on, unless that is the tree's target.
    pub fn source_off_target(&self, record: &TreeRecord) -> Result<Option<String>> {
        tree::source_off_target(&self.cx.git, record)
    }

    /// Returns the target that `onto` names for a tree, without recording it.
    pub fn target_named(&self, record: &TreeRecord, onto: &str) -> Result<String> {
        tree::target_named(&self.cx.git, record, onto)
    }

    /// Returns the source's branches, remote branches and tags, as names that can serve as a base.
    pub fn bases(&self, source: &Source) -> Result<[Vec<String>; 3]> {
        tree::bases(&self.cx.git, source)
    }

    /// Counts the source's paths with uncommitted changes.
    pub fn uncommitted(&self, source: &Source) -> Option<usize> {
        tree::uncommitted(&self.cx.git, source)
    }
}
