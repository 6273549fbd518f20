//! Updating the records after a repository was moved, or cloned again at another path.

use std::path::Path;
use std::slice;

use withy_git::Repository;
use withy_store::{TreeRecord, TreeState};

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use super::locate::git_dir_of;
use super::relink::relink;
use crate::base::{Context, Result};
use crate::ops::restore;
use crate::tree::{TreeKind, admin_path, admin_root, base_pin, has_token, worktree_path};

/// Finds the records whose repository has moved, and returns them as they were.
pub(super) fn find_moved_sources(doctor: &mut Doctor<'_>) -> Result<Vec<TreeRecord>> {
    let cx = doctor.cx;
    let here = doctor.here.and_then(|here| cx.git.discover(here).ok());
    let mut records = cx.store.trees()?;
    // Live trees come first: they can prove a move, which the repository's other records then
    // follow.
    records.sort_by_key(|record| record.state.is_gone() || record.proof.is_none());
    let mut moves: Vec<(TreeRecord, Repository)> = Vec::new();
    for record in records {
        let known = moves.iter().find(|(other, _)| other.repo == record.repo);
        let found = match known {
            Some((_, found)) if !record.repo.is_dir() => Some(found.clone()),
            _ => find_source(cx, &record, here.as_ref()),
        };
        let Some(found) = found else { continue };
        let mut moved = record.clone();
        moved.repo.clone_from(&found.common_dir);
        if !record.source.is_dir() || record.repo.starts_with(&record.source) {
            moved.source = cx.git.discover(&moved.repo)?.root().into();
        }
        moved.path = TreeKind::of(&record).work_dir(&moved.source, record.path.clone());
        let what = format!(
            "its source has moved from {} to {}",
            record.source.display(),
            moved.source.display()
        );
        doctor.add_repairable(Finding::about(&record, FindingKind::MovedSource, what), || {
            cx.store.transaction(|| cx.store.move_repository(&record, &moved))?;
            relink(cx, &record, &moved)
        });
        moves.push((record, found));
    }
    Ok(moves.into_iter().map(|(record, _)| record).collect())
}

/// Finds a record's moved repository: the one around the caller, or the one that the tree links to.
fn find_source(cx: &Context, record: &TreeRecord, here: Option<&Repository>) -> Option<Repository> {
    let live = if record.state.is_gone() { None } else { record.proof.as_ref() };
    // A copy of the repository has the token too, so it counts only if the original has lost it.
    let is_in_place = match live {
        Some(proof) => has_token(&admin_path(record, proof), proof),
        None => record.repo.is_dir(),
    };
    if is_in_place || !record.has_base() {
        return None;
    }
    let linked =
        git_dir_of(&record.path).and_then(|admin| cx.git.discover(admin.parent()?.parent()?).ok());
    let others = here.cloned().into_iter().chain(linked);
    others.filter(|found| found.common_dir != record.repo).find(|found| {
        let worktrees = admin_root(&found.common_dir);
        live.is_some_and(|proof| has_token(&worktrees.join(proof.admin.as_path()), proof))
            || (!record.repo.is_dir() && can_replace_repo(cx, record, &found.common_dir))
    })
}

/// Whether `repo` is the repository that `record` has lost, or a clone of it.
fn can_replace_repo(cx: &Context, record: &TreeRecord, repo: &Path) -> bool {
    let git = cx.git.in_git_dir(repo);
    if git.tip(base_pin(&record.id).as_bytes()).is_ok_and(|pin| pin.is_some()) {
        return true;
    }
    // A clone cannot replace a source on an unmounted disk, nor one that a direct job has worked
    // in.
    let was_deleted = record.source.parent().is_some_and(Path::is_dir);
    let has_worked_there = worktree_path(record).is_none() && record.state != TreeState::Pending;
    let has_base = || git.present(slice::from_ref(&record.base)).is_ok_and(|it| !it.is_empty());
    let fits_snapshot = || matches!(restore::find_in_clone(cx, record, repo), Ok(Some(_)));
    was_deleted && !has_worked_there && (has_base() || fits_snapshot())
}
