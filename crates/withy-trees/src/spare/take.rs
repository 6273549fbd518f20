//! Turning a spare into a tree, or leaving it if it would not give what plain git gives.

use std::fs;
use std::path::Path;

use withy_git::{Config, Git, Oid};
use withy_os::{Time, split_path};
use withy_store::TreeRecord;

use super::build::no_spares;
use super::{Leftovers, Spare, Stock};
use crate::create::Weight;
use crate::provide::{Provisions, ancestors};
use crate::snapshot::Overlap;
use crate::vault::{Digest, Vault};
use crate::{IoContext, Result, Trees, crash, files};

/// A change to one of these can change files that are the same in both commits.
const SHAPING_FILES: &[&[u8]] = &[b".gitattributes", b".lfsconfig"];
const PURE_FILTERS: &[&str] = &["lfs", "git-crypt"];
/// So many files may always differ. In a large checkout, a quarter of all may.
const FEW_FILES: u64 = 200;

/// What a tree has from its spare.
#[derive(Debug)]
pub(crate) struct Taken {
    pub(crate) birth: Digest,
    /// The commit of the birth record.
    pub(crate) commit: Oid,
    pub(crate) provided: Provisions,
    pub(crate) written: Time,
    /// Keeps the birth record from a sweep until the tree has it.
    _vault: Vault,
}

impl Trees {
    /// Puts `spare` in the place of the empty worktree of `record`, with the files of its base, to
    /// which it must have a [way](Spare::way_to), and no provisions but `wanted` ones. In any doubt
    /// it gives none, and leaves the worktree empty.
    pub(crate) fn take_spare(
        &self,
        spare: Spare,
        record: &TreeRecord,
        admin: &Path,
        git: &Git,
        config: &Config,
        wanted: &Provisions,
    ) -> Result<Option<Taken>> {
        let vault = Vault::open(&self.home)?;
        let fitting = || {
            let mut provided = spare.held.shelved.provided().ok()?;
            let conditions = conditions(git, config, &record.repo).ok()?;
            (spare.stock.conditions == conditions).then_some(())?;
            let mut spare = self.for_taking(spare).ok()?;
            let is_swapped = spare.swap_with(record, admin, git, &mut provided, wanted).is_ok();
            Some((spare, provided, is_swapped))
        };
        let Some((Spare { held, stock }, provided, is_swapped)) = fitting() else {
            return Ok(None);
        };
        if is_swapped {
            crash::point("spare.swapped");
            move_index(&held.shelved.index(), &admin.join("index"))?;
        }
        // What is at its place now is the empty worktree, or else what is left of the spare.
        self.discard_spare(held)?;
        let Stock { birth, commit, written, .. } = stock;
        Ok(is_swapped.then_some(Taken { birth, commit, provided, written, _vault: vault }))
    }

    /// Moves the files of `spare` to `place`, whatever they are. Gives what it has been provided, and
    /// when it was written. `overlap` then has the birth record of those very files.
    pub(crate) fn take_spare_files(
        &self,
        spare: Spare,
        place: &Path,
        vault: &Vault,
        overlap: &mut Overlap,
    ) -> Leftovers {
        let original_birth = spare.stock.birth;
        let spare = self.for_taking(spare).ok()?;
        let mut take = || {
            if spare.stock.birth != original_birth {
                overlap.follow(spare.birth(vault)?)?;
            }
            files::rename(spare.held.shelved.folder(), place).ok()?;
            Some((spare.held.shelved.provided().ok()?, spare.stock.written))
        };
        let taken = take();
        // Debris that stays is swept later.
        let _ = self.discard_spare(spare.held);
        taken
    }

    /// `spare` off the shelf, or if it is a template, a copy of it.
    fn for_taking(&self, mut spare: Spare) -> Result<Spare> {
        if spare.held.shelved.place.is_template {
            return self.duplicate(&spare);
        }
        spare.held.unshelve().map(|()| spare)
    }
}

impl Spare {
    fn swap_with(
        &mut self,
        record: &TreeRecord,
        admin: &Path,
        git: &Git,
        provided: &mut Provisions,
        wanted: &Provisions,
    ) -> Result<()> {
        self.advance(&self.held.git(git, admin), &record.base, provided, wanted)?;
        let swap = || {
            let folder = self.held.shelved.folder();
            fs::copy(record.path.join(".git"), folder.join(".git"))?;
            let ((parent, one), (_, other)) =
                (files::open_parent(folder)?, files::open_parent(&record.path)?);
            parent.exchange(one, other)
        };
        swap().at("move a spare to", &record.path)
    }

    /// Brings its files to `commit`, and deletes what is not `wanted` of what it has been `provided`.
    pub(super) fn advance(
        &self,
        git: &Git,
        commit: &Oid,
        provided: &mut Provisions,
        wanted: &Provisions,
    ) -> Result<()> {
        // First, so that git can remove a folder that this leaves empty.
        provided.prune(wanted, &self.held.shelved.open()?)?;
        if self.stock.commit != *commit {
            git.update_checkout(&self.stock.commit, commit)?;
            require_pure_filters(git)?;
        }
        Ok(())
    }
}

impl Spare {
    /// What it takes to bring it to `commit`. None if that would not give a true checkout.
    pub(crate) fn way_to(&self, git: &Git, commit: &Oid) -> Option<Weight> {
        self.stock.way_to(git, commit, &self.held.shelved.provided().ok()?)
    }
}

impl Stock {
    /// The files that differ in `commit`, if writing just those is right, and worth it.
    pub(super) fn way_to(&self, git: &Git, commit: &Oid, provided: &Provisions) -> Option<Weight> {
        let is_harmless = |path: &[u8]| {
            let meets = |copied: &[u8]| {
                ancestors(path).any(|up| up == copied) || ancestors(copied).any(|up| up == path)
            };
            !SHAPING_FILES.contains(&split_path(path).1)
                && !provided.bundles.iter().any(|bundle| meets(&bundle.path))
        };
        let changes = git.changes(&self.commit, commit).ok()?;
        let is_near = changes.len() as u64 <= FEW_FILES.max(self.tracked.files / 4);
        (is_near && changes.iter().all(|change| is_harmless(&change.path))).then_some(())?;
        let blobs: Vec<_> =
            changes.iter().filter_map(|change| Some(change.after.as_ref()?.oid.as_str())).collect();
        let found = if blobs.is_empty() { Vec::new() } else { git.look_up(&blobs).ok()? };
        Some(
            found
                .iter()
                .map(|blob| Weight::of_file(blob.as_ref().map_or(0, |blob| blob.size)))
                .sum(),
        )
    }
}

/// Refuses an index in which a file has a filter that may depend on the path, the branch or the time.
pub(super) fn require_pure_filters(git: &Git) -> Result<()> {
    // A filter that the config does not define does nothing, and this is far quicker to see.
    if git.config()?.filters().all(|name| PURE_FILTERS.iter().any(|pure| pure.as_bytes() == name)) {
        return Ok(());
    }
    git.file_with_other_filter(PURE_FILTERS)?.map_or(Ok(()), |path| {
        Err(no_spares(&format!(
            "{path} has a filter, which may write something else into each tree"
        )))
    })
}

/// Stands for all that shapes a checkout by this process under `config`, apart from the commit.
pub(super) fn conditions(git: &Git, config: &Config, repo: &Path) -> Result<Digest> {
    let all = (git.checkout_conditions(config, repo)?, withy_os::umask().cannot("read the umask")?);
    Digest::of_value(&all).cannot("describe a checkout")
}

fn move_index(from: &Path, to: &Path) -> Result<()> {
    // The home and the repository may be on different volumes.
    fs::rename(from, to).or_else(|_| files::copy_with_time(from, to)).at("write", to)
}
