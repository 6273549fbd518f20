//! Checking out a spare, updating one, and marking it ready.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use jiff::Timestamp;
use serde::Serialize;
use withy_git::{Git, Oid, Repository};
use withy_os::{Dir, LogFailure, Sharing, Time, Timestamps, split_path};

use super::conditions::{no_spares, require_pure_filters, settings_digest};
use super::pool::{
    LockedSpare, SpareEntry, SpareState, begin_spare, discard_if_free, discard_spare,
    try_lock_spare,
};
use crate::base::{Context, Error, Home, IoContext, Result, SizeEstimate, crash, files};
use crate::provision::estimate::{CHECKOUT_TIMEOUT, estimate_checkout};
use crate::provision::include::{
    self, CopyTarget, FileGroup, IncludedFiles, RECORD, Selection, select_included,
};
use crate::snapshot::{self, Digest, FreshCheckout, Scan, ScanOptions};
use crate::tree::trees_dir_for;

/// What the spares of one repository should currently contain.
#[derive(Debug)]
pub(super) struct SpareSpec {
    pub(super) repo: PathBuf,
    /// The parent directory of the repository's trees.
    pub(super) trees_dir: PathBuf,
    pub(super) commit: Oid,
    pub(super) tracked: SizeEstimate,
    /// The large included directories. Small files, where secrets live, are copied only into a real
    /// tree.
    pub(super) selection: Selection,
    source: Dir,
    settings_digest: Digest,
    git: Git,
}

/// How new spares are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    Checkout,
    /// By sharing the blocks of each file of a template.
    Clone,
    /// By a snapshot of a template that is a Btrfs subvolume.
    Snapshot,
}

/// Works out what the spares of `repository` should contain. Refuses if it can have none.
pub(super) fn spec(cx: &Context, repository: &Repository) -> Result<SpareSpec> {
    let repo = repository.common_dir.clone();
    let git = cx.git.within(CHECKOUT_TIMEOUT);
    let config = git.in_git_dir(&repo).config()?;
    if config.is_on("core.sparsecheckout") {
        return Err(no_spares("its checkouts are sparse"));
    }
    let commit = git
        .in_dir(repository.root())
        .resolve_commit("HEAD")?
        .ok_or_else(|| no_spares("it has no commits"))?;
    let mut selection = select_included(cx, repository)?;
    let is_large = |group: &FileGroup| group.size().files >= 100 || group.size().bytes >= 10 << 20;
    let source = Dir::open(repository.root()).at("open", repository.root())?;
    if source.timestamps() == Timestamps::InMemory {
        // Nothing would show that a copy has gone stale.
        selection.wanted.groups.clear();
    }
    // Skip a directory whose parent is untracked: if it went stale, the parent would be left
    // behind.
    let mut kept = Vec::new();
    for group in std::mem::take(&mut selection.wanted.groups) {
        if is_large(&group)
            && group.is_writable_dir()
            && git.in_git_dir(&repo).has_dir(&commit, split_path(&group.path).0)?
        {
            kept.push(group);
        }
    }
    selection.wanted.groups = kept;
    Ok(SpareSpec {
        trees_dir: trees_dir_for(cx, repository)?,
        tracked: estimate_checkout(&git, &repo, &commit, &Default::default())?,
        settings_digest: settings_digest(&git, &config, &repo)?,
        repo,
        commit,
        selection,
        source,
        git,
    })
}

/// Checks out a spare, or a template for a `method` that copies one.
#[tracing::instrument(level = "debug", skip_all, fields(?method))]
pub(super) fn check_out_spare(cx: &Context, spec: &SpareSpec, method: Method) -> Result<()> {
    let locked = begin_spare(cx, &spec.repo, &spec.trees_dir, method != Method::Checkout)?;
    let build = || {
        let dir = locked.entry.path();
        match method {
            Method::Snapshot => {
                files::open_parent(dir).and_then(|(parent, name)| parent.create_subvolume(name))
            }
            _ => fs::create_dir(dir),
        }
        .at("create", dir)?;
        let written = locked.entry.open()?.own_stat().at("read", dir)?.modified;
        let git = locked.git(&spec.git, &spec.repo);
        git.read_tree(&spec.commit)?;
        require_pure_filters(&git)?;
        git.check_out_movable(&spec.commit)?;
        crash::point("spare.checked-out");
        complete(&cx.home, &locked, spec, IncludedFiles::default(), just_before(written))
    };
    let built = build();
    mark_ready_or_discard(&cx.home, locked, built)
}

/// Updates a listed spare, or discards it. Leaves one that is in use alone.
#[tracing::instrument(name = "refresh_spare", level = "debug", skip_all, fields(spare = %entry.id))]
pub(super) fn refresh(home: &Home, entry: &SpareEntry, spec: &SpareSpec) -> Result<()> {
    // Inspect it without its lock, so that a new tree can take it meanwhile.
    let provided = entry.provided().or_debug("cannot read a spare");
    let usable = entry.state.as_ref().zip(provided).filter(|(state, provided)| {
        state.settings_digest == spec.settings_digest
            && state.update_cost(&spec.git.in_git_dir(&spec.repo), &spec.commit, provided).is_some()
            && entry.has(state)
            && contents(entry).is_ok_and(|now| Some(now) == state.contents)
    });
    let Some((state, mut provided)) = usable else {
        return discard_if_free(home, entry).map(drop);
    };
    if state.commit == spec.commit && provided.satisfy(&spec.selection.wanted) {
        return Ok(());
    }
    let Some(mut spare) =
        try_lock_spare(home, &entry.id, Sharing::Exclusive)?.and_then(LockedSpare::into_spare)
    else {
        return Ok(());
    };
    spare.locked.mark_not_ready()?;
    let git = spare.locked.git(&spec.git, &spec.repo);
    let built = spare.advance(&git, &spec.commit, &mut provided, &spec.selection.wanted);
    let built =
        built.and_then(|()| complete(home, &spare.locked, spec, provided, spare.state.written));
    mark_ready_or_discard(home, spare.locked, built)
}

/// Adds the included files and the stat cache to a checkout of the spec's commit.
fn complete(
    home: &Home,
    locked: &LockedSpare,
    spec: &SpareSpec,
    has: IncludedFiles,
    written: Time,
) -> Result<SpareState> {
    // Wait for the next second: git rereads every file modified in the same second as its index.
    // This also ensures that a later change to a included file shows in its ctime.
    let into_the_second =
        Duration::from_nanos(Timestamp::now().subsec_nanosecond().unsigned_abs().into());
    thread::sleep(Duration::from_millis(1020).saturating_sub(into_the_second));
    if !spec.selection.wanted.groups.is_empty() {
        // A write to a mapped page that is already dirty does not change the ctime.
        spec.source.sync_volume().cannot("sync the source")?;
    }

    let dir = locked.entry.open()?;
    let git = locked.git(&spec.git, &spec.repo);
    let target = CopyTarget { dir: &dir, git: &git, has, written: Some(written) };
    let (provided, _) = include::copy_selection(&spec.selection, target)?;
    provided.write(&locked.entry.data.join(RECORD))?;
    let index = &locked.entry.index();
    let commit = &spec.commit;
    let is_included = &|path: &[u8]| provided.has(path);
    let checkout = FreshCheckout { dir: &dir, index, commit, git: &git, is_included };
    Ok(SpareState {
        stat_cache: snapshot::record_stat_cache(home, checkout)?,
        dir_id: dir.own_stat().at("read", locked.entry.path())?.id,
        commit: commit.clone(),
        settings_digest: spec.settings_digest,
        contents: None,
        written,
        tracked: spec.tracked,
        provided: provided.size(),
    })
}

/// Marks a spare as ready if it was `built`, and otherwise deletes it.
pub(super) fn mark_ready_or_discard(
    home: &Home,
    locked: LockedSpare,
    built: Result<SpareState>,
) -> Result<()> {
    let mark_ready = |mut state: SpareState| {
        state.contents = Some(contents(&locked.entry)?);
        // After a power cut, an index could vouch for files that never reached the disk.
        for path in [locked.entry.path(), &locked.entry.data] {
            Dir::open(path).and_then(|dir| dir.sync_volume()).at("sync", path)?;
        }
        files::write_json(&locked.entry.data.join("stock.json"), &state)?;
        crash::point("spare.ready");
        Ok(())
    };
    built.and_then(mark_ready).or_else(|error: Error| discard_spare(home, locked).and(Err(error)))
}

/// Hashes the stat data of every entry of a spare. The hash changes if any is touched, such as by a
/// cleaner of old files. This also loads the inodes, which the first `git status` would have to do.
fn contents(entry: &SpareEntry) -> Result<Digest> {
    let scan = Scan::new(&entry.open()?, ScanOptions::default())
        .at("read", entry.path())?
        .require_complete()?;
    let entries = scan.entries.iter().skip(1);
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
