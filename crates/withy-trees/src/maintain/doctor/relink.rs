//! Linking a tree and its git data to each other again, after one of them has moved.

use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_os::{Dir, Kind, LogFailure};
use withy_store::{Proof, TreeRecord};

use super::examination::changed_meanwhile;
use super::locate::is_tree_dir;
use crate::base::{Context, IoContext, Result};
use crate::ops::create;
use crate::snapshot::{self, ObjectStore, Scan, ScanOptions};
use crate::tree::gitlink;
use crate::tree::record_file::write_record_file;
use crate::tree::{GitData, admin_path, has_token, relative_admin_path};

/// Makes the record, the tree and its git data agree on the paths and the proof in `now`. The
/// record is written last, so that `doctor` finds an interrupted repair again.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %now.id))]
pub(super) fn relink(cx: &Context, was: &TreeRecord, now: &TreeRecord) -> Result<()> {
    let live = if now.state.is_gone() { None } else { now.proof.as_ref() };
    let present = live.filter(|proof| is_tree_dir(&now.path, proof));
    // The tree was examined without its lease, and one that is being removed looks moved.
    let stored = cx.record(&was.id)?;
    if (stored.state, &stored.proof) != (was.state, &was.proof)
        || (now.path != was.path && live.is_some() && present.is_none())
    {
        return Err(changed_meanwhile());
    }
    if let Some(proof) = present.filter(|proof| has_token(&admin_path(now, proof), proof)) {
        link(&cx.git, now, proof)?;
        if now.proof != was.proof {
            rebuild_stat_cache(cx, now, proof)?;
        }
    }
    if let Some(proof) = &now.proof {
        write_record_file(&cx.home, now, Some(proof))?;
    }
    cx.store.transaction(|| {
        cx.store.set_proof(&now.id, now.proof.as_ref())?;
        cx.store.set_paths(now)
    })?;
    if present.is_some() && now.path != was.path {
        // As in a fork, files such as a virtualenv's contain the old path. The user can fix any
        // that remain.
        create::relocate_fork(&cx.home, now, &was.path)
            .or_warn("cannot update the paths in a moved tree");
    }
    Ok(())
}

/// Links a tree and its submodules to their git data, in both directions.
pub(super) fn link(git: &Git, record: &TreeRecord, proof: &Proof) -> Result<()> {
    let admin = admin_path(record, proof);
    gitlink::point_back(&admin, &record.path)?;
    let git_data = GitData::of_tree(record, proof);
    let is_in_turn = git_data.is_private() && git_data.git_dir().is_dir();
    if !is_in_turn && !record.path.join(".git").is_dir() {
        gitlink::point_at(&record.path, &admin)?;
    }
    for Submodule { path, git_dir: old, name } in submodules(&record.path, proof)? {
        let new = admin.join("modules").join(name);
        // A link that still leads to some other repository is not ours to change.
        if new.join("config").is_file() && (old == new || !old.exists()) {
            git.set_work_tree(&new, &path)?;
            gitlink::point_at(&path, &new)?;
        }
    }
    Ok(())
}

/// A directory whose `.git` file points into `modules` in the tree's current or former admin
/// directory.
pub(super) struct Submodule {
    pub(super) path: PathBuf,
    pub(super) git_dir: PathBuf,
    name: PathBuf,
}

pub(super) fn submodules(tree: &Path, proof: &Proof) -> Result<Vec<Submodule>> {
    let scan =
        Dir::open(tree).and_then(|dir| Scan::new(&dir, ScanOptions::default())).at("read", tree)?;
    let modules = relative_admin_path(proof).join("modules");
    let links = scan.entries.iter().filter(|entry| {
        gitlink::is_nested(&entry.path)
            && entry.stat.kind == Kind::File
            && entry.stat.size <= gitlink::MAX_BYTES
    });
    let mut submodules = Vec::new();
    for file in links.map(|entry| tree.join(entry.path.as_path())) {
        if let Some(git_dir) =
            gitlink::target(&file, &withy_os::file::read(&file).at("read", &file)?)
            && let Some(old_modules) = git_dir.ancestors().find(|up| up.ends_with(&modules))
            && let (Ok(name), Some(path)) = (git_dir.strip_prefix(old_modules), file.parent())
        {
            let name = name.into();
            submodules.push(Submodule { path: path.into(), git_dir, name });
        }
    }
    Ok(submodules)
}

/// Rebuilds the stat cache of a copied tree. No copied file matches the old one, so each snapshot
/// would save them all.
fn rebuild_stat_cache(cx: &Context, record: &TreeRecord, proof: &Proof) -> Result<()> {
    let Some((_, stat_cache)) =
        snapshot::stat_cache(&cx.home, &record.id, &ObjectStore::open(&cx.home)?)
    else {
        return Ok(());
    };
    let git = GitData::of_tree(record, proof).git(&cx.git, &record.path);
    let dir = Dir::open(&record.path).at("open", &record.path)?;
    // Without a stat cache, snapshots are only larger.
    git.refresh_index().or_warn("cannot refresh the index");
    let digest = snapshot::scan_into_stat_cache(&cx.home, &dir, &stat_cache.commit, &git)
        .or_warn("cannot rebuild the stat cache");
    snapshot::set_stat_cache(&cx.home, &record.id, digest)
}
