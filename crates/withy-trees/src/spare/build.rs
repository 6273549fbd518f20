//! Checking out a spare, updating one, and marking it ready.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use jiff::Timestamp;
use withy_git::{Git, Oid, Repository};
use withy_os::{Dir, LogFailure, Sharing, Time, Timestamps, split_path};

use super::take::{conditions, require_pure_filters};
use super::{Held, Method, Shelved, Stock};
use crate::create::{CHECKOUT_LIMIT, Weight};
use crate::provide::{self, Bundle, Provisions, Recipient, Selection};
use crate::snapshot::{Newborn, Scan, Walk};
use crate::vault::Digest;
use crate::{Code, Error, IoContext, Result, Trees, crash, files};

/// What the spares of one repository should currently contain.
#[derive(Debug)]
pub(super) struct Model {
    pub(super) repo: PathBuf,
    /// The parent directory of the repository's trees.
    pub(super) folder: PathBuf,
    pub(super) commit: Oid,
    pub(super) tracked: Weight,
    /// The large directories to provision. Small files, where secrets live, are copied only into a
    /// real tree.
    pub(super) selection: Selection,
    source: Dir,
    conditions: Digest,
    git: Git,
}

impl Trees {
    pub(super) fn model(&self, repository: &Repository) -> Result<Model> {
        let (repo, git) = (repository.common_dir.clone(), self.git.within(CHECKOUT_LIMIT));
        let config = git.in_git_dir(&repo).config()?;
        if config.is_on("core.sparsecheckout") {
            return Err(no_spares("its checkouts are sparse"));
        }
        let commit = git
            .in_folder(repository.root())
            .resolve_commit("HEAD")?
            .ok_or_else(|| no_spares("it has no commits"))?;
        let mut selection = self.select_included(repository)?;
        let is_large =
            |bundle: &Bundle| bundle.weight().files >= 100 || bundle.weight().bytes >= 10 << 20;
        let source = Dir::open(repository.root()).at("open", repository.root())?;
        if source.timestamps() == Timestamps::InMemory {
            // Nothing would show that a copy has gone stale.
            selection.wanted.bundles.clear();
        }
        // Skip a bundle whose parent is untracked: if the bundle went stale, the parent would be
        // left behind.
        let mut kept = Vec::new();
        for bundle in std::mem::take(&mut selection.wanted.bundles) {
            if is_large(&bundle)
                && bundle.is_open_folder()
                && git.in_git_dir(&repo).has_folder(&commit, split_path(&bundle.path).0)?
            {
                kept.push(bundle);
            }
        }
        selection.wanted.bundles = kept;
        Ok(Model {
            folder: self.folder_for(repository)?,
            tracked: Weight::of_checkout(&git, &repo, &commit, &Default::default())?,
            conditions: conditions(&git, &config, &repo)?,
            repo,
            commit,
            selection,
            source,
            git,
        })
    }

    /// Checks out a spare, or a template for a `method` that copies one.
    #[tracing::instrument(level = "debug", skip_all, fields(?method))]
    pub(super) fn check_out_spare(&self, model: &Model, method: Method) -> Result<()> {
        let held = self.begin_spare(&model.repo, &model.folder, method != Method::Checkout)?;
        let build = || {
            let folder = held.shelved.folder();
            match method {
                Method::Snapshot => files::open_parent(folder)
                    .and_then(|(parent, name)| parent.create_subvolume(name)),
                _ => fs::create_dir(folder),
            }
            .at("create", folder)?;
            let written = held.shelved.open()?.own_stat().at("read", folder)?.modified;
            let git = held.git(&model.git, &model.repo);
            git.read_tree(&model.commit)?;
            require_pure_filters(&git)?;
            git.check_out_movable(&model.commit)?;
            crash::point("spare.checked-out");
            self.complete(&held, model, Provisions::default(), just_before(written))
        };
        let built = build();
        self.shelve_or_discard(held, built)
    }

    /// Updates a listed spare, or discards it. Leaves one that is in use alone.
    #[tracing::instrument(name = "refresh_spare", level = "debug", skip_all, fields(spare = %shelved.id))]
    pub(super) fn refresh(&self, shelved: &Shelved, model: &Model) -> Result<()> {
        // Inspect it without its lock, so that a new tree can take it meanwhile.
        let provided = shelved.provided().or_debug("cannot read a spare");
        let usable = shelved.stock.as_ref().zip(provided).filter(|(stock, provided)| {
            stock.conditions == model.conditions
                && stock
                    .way_to(&model.git.in_git_dir(&model.repo), &model.commit, provided)
                    .is_some()
                && shelved.has(stock)
                && contents(shelved).is_ok_and(|now| Some(now) == stock.contents)
        });
        let Some((stock, mut provided)) = usable else {
            return self.discard_if_free(shelved).map(drop);
        };
        if stock.commit == model.commit && provided.satisfy(&model.selection.wanted) {
            return Ok(());
        }
        let Some(mut spare) =
            self.hold_spare(&shelved.id, Sharing::Exclusive)?.and_then(Held::into_spare)
        else {
            return Ok(());
        };
        spare.held.unshelve()?;
        let git = spare.held.git(&model.git, &model.repo);
        let built = spare.advance(&git, &model.commit, &mut provided, &model.selection.wanted);
        let built =
            built.and_then(|()| self.complete(&spare.held, model, provided, spare.stock.written));
        self.shelve_or_discard(spare.held, built)
    }

    /// Adds the provisioned files and the stat cache to a checkout of the spec's commit.
    fn complete(
        &self,
        held: &Held,
        model: &Model,
        has: Provisions,
        written: Time,
    ) -> Result<Stock> {
        // Wait for the next second: git rereads every file modified in the same second as its
        // index. This also ensures that a later change to a provisioned file shows in its ctime.
        let into_the_second =
            Duration::from_nanos(Timestamp::now().subsec_nanosecond().unsigned_abs().into());
        thread::sleep(Duration::from_millis(1020).saturating_sub(into_the_second));
        if !model.selection.wanted.bundles.is_empty() {
            // A write to a mapped page that is already dirty does not change the ctime.
            model.source.sync_volume().cannot("sync the source")?;
        }

        let (dir, git) = (held.shelved.open()?, held.git(&model.git, &model.repo));
        let provided = model
            .selection
            .deliver(Recipient { dir: &dir, git: &git, has, written: Some(written) })?
            .0;
        provided.write(&held.shelved.data.join(provide::RECORD))?;
        let (index, commit) = (&held.shelved.index(), &model.commit);
        Ok(Stock {
            birth: self.witness_birth(Newborn {
                dir: &dir,
                index,
                commit,
                git: &git,
                provided: &provided,
            })?,
            folder: dir.own_stat().at("read", held.shelved.folder())?.id,
            commit: commit.clone(),
            conditions: model.conditions,
            contents: None,
            written,
            tracked: model.tracked,
            provided: provided.weight(),
        })
    }

    /// Marks a spare as ready if it was `built`, and otherwise deletes it.
    pub(super) fn shelve_or_discard(&self, held: Held, built: Result<Stock>) -> Result<()> {
        let shelve = |mut stock: Stock| {
            stock.contents = Some(contents(&held.shelved)?);
            // After a power cut, an index could vouch for files that never reached the disk.
            for place in [held.shelved.folder(), &held.shelved.data] {
                Dir::open(place).and_then(|dir| dir.sync_volume()).at("sync", place)?;
            }
            files::write_json(&held.shelved.data.join("stock.json"), &stock)?;
            crash::point("spare.shelved");
            Ok(())
        };
        built.and_then(shelve).or_else(|error: Error| self.discard_spare(held).and(Err(error)))
    }
}

/// Hashes the stat data of every entry of a spare. The hash changes if any is touched, such as by a
/// cleaner of old files. This also loads the inodes, which the first `git status` would have to do.
fn contents(shelved: &Shelved) -> Result<Digest> {
    let scan =
        Scan::new(&shelved.open()?, Walk::default()).at("read", shelved.folder())?.whole()?;
    let entries = scan.found.iter().skip(1);
    let stamps: Vec<_> =
        entries.map(|found| (&found.path, found.stat.id.inode, found.stat.changed)).collect();
    Digest::of_value(&stamps).cannot("describe a spare")
}

fn just_before(time: Time) -> Time {
    match time.nanos.checked_sub(1) {
        Some(nanos) => Time { nanos, ..time },
        None => Time { seconds: time.seconds - 1, nanos: 0 },
    }
}

pub(super) fn no_spares(why: &str) -> Error {
    Error::refused(Code::NoSpares, format!("this repository gets no spares: {why}"))
}
