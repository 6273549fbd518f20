//! Turning a spare into a tree, or leaving it if it would not give what plain git gives.

use std::fs;
use std::path::Path;

use withy_git::{Config, Git, Oid};
use withy_os::{Time, split_path};
use withy_store::TreeRecord;

use super::{Leftovers, Spare, Stock};
use crate::provide::{Provisions, ancestors};
use crate::snapshot::Overlap;
use crate::vault::{Digest, Vault};
use crate::{Context, Result, Trees, crash, files};

/// A change to one of these can change files that are the same in both commits.
const SHAPING_FILES: &[&[u8]] = &[b".gitattributes", b".lfsconfig"];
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
    /// Puts `spare` in the place of the empty worktree of `record`, with the files of its base and
    /// no provisions but `wanted` ones. In any doubt it gives none, and leaves the worktree empty.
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
            spare.stock.fits(git, &record.base, conditions, &provided).then_some(())?;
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
        }
        Ok(())
    }
}

impl Stock {
    /// Whether writing just the files that differ gives a true checkout of `commit`, and is worth it.
    pub(super) fn fits(
        &self,
        git: &Git,
        commit: &Oid,
        conditions: Digest,
        provided: &Provisions,
    ) -> bool {
        let is_harmless = |path: &[u8]| {
            let meets = |copied: &[u8]| {
                ancestors(path).any(|up| up == copied) || ancestors(copied).any(|up| up == path)
            };
            !SHAPING_FILES.contains(&split_path(path).1)
                && !provided.bundles.iter().any(|bundle| meets(&bundle.path))
        };
        self.conditions == conditions
            && git.changes(&self.commit, commit).is_ok_and(|changes| {
                changes.len() as u64 <= FEW_FILES.max(self.tracked.files / 4)
                    && changes.iter().all(|change| is_harmless(&change.path))
            })
    }
}

/// Stands for all that shapes a checkout by this process under `config`, apart from the commit.
pub(super) fn conditions(git: &Git, config: &Config, repo: &Path) -> Result<Digest> {
    let all = (git.checkout_conditions(config, repo)?, withy_os::umask().cannot("read the umask")?);
    let bytes = postcard::to_stdvec(&all).map_err(std::io::Error::other);
    bytes.and_then(|bytes| Digest::of(&bytes[..])).cannot("describe a checkout")
}

fn move_index(from: &Path, to: &Path) -> Result<()> {
    // The home and the repository may be on different volumes.
    fs::rename(from, to).or_else(|_| files::copy_with_time(from, to)).at("write", to)
}
