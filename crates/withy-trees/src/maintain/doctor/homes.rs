//! Updating the records that have no live directory, after the home was moved or copied.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use withy_os::Dir;
use withy_store::{Store, TreeRecord, TreeState};

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use super::locate::paths_in_this_home;
use super::relink::relink;
use crate::base::{Context, Flag, IoContext, Result, Verb, hint};
use crate::ops::remove::trash::Trash;
use crate::tree::{trees_root, worktrees};

/// Finds the removed trees, queued jobs and trash whose recorded paths are in a former home.
pub(super) fn find_moved_home(doctor: &mut Doctor<'_>) -> Result<()> {
    let cx = doctor.cx;
    let mut originals = BTreeSet::new();
    for record in worktrees(&cx.store.trees()?) {
        if let Some(original) = original_home(cx, &record.path) {
            originals.insert(original.to_owned());
            continue;
        }
        let has_dir = record.proof.is_some() && !record.state.is_gone();
        if !has_dir && let Some(path) = new_path(cx, record) {
            let what = format!("its path is {} now", path.display());
            let mut moved = record.clone();
            moved.path = path;
            doctor.add_repairable(Finding::about(record, FindingKind::Moved, what), || {
                let dir = moved.path.with_file_name("");
                withy_os::create_private_dir(&dir).at("create", &dir)?;
                relink(cx, record, &moved)
            });
        }
        for trash in cx.store.trash_of::<Trash>(&record.id)? {
            find_trash(doctor, record, trash);
        }
    }
    for original in originals {
        let original = original.display();
        let message = format!("this home is a copy of {original}, and still uses the trees there");
        let hint = hint![
            format!("to use this home, rename or delete {original}, and run "),
            Verb::Doctor.with(Flag::Yes)
        ];
        doctor.findings.push(Finding::new(FindingKind::CopiedHome, message).hint(hint));
    }
    Ok(())
}

/// Finds trash that was moved or copied. Its name is random, so a directory with that name must be
/// it.
fn find_trash(doctor: &mut Doctor<'_>, record: &TreeRecord, mut trash: Trash) {
    let cx = doctor.cx;
    let recorded = trash.path.as_path().to_owned();
    let moved = paths_in_this_home(cx, &recorded);
    let path = match moved.into_iter().next() {
        Some(moved) if !recorded.with_file_name("").is_dir() => moved,
        _ if recorded.is_dir() && !trash.holds_tree() => recorded,
        _ => return,
    };
    let what = format!("its trash has been moved or copied to {}", path.display());
    doctor.add_repairable(Finding::about(record, FindingKind::Moved, what), || {
        // It may have been emptied meanwhile.
        if cx.store.trash_of::<Trash>(&record.id)?.iter().all(|now| now.id != trash.id) {
            return Ok(());
        }
        if let Ok(stat) = Dir::open(&path).and_then(|dir| dir.own_stat()) {
            trash.proof.dir_id = stat.id;
        }
        trash.path = path.as_path().into();
        cx.store.transaction(|| {
            cx.store.set_trash(&trash.id, &record.id, &trash)?;
            Ok(cx.store.set_removal(&record.id, record.removal.as_ref())?)
        })
    });
}

/// Returns the other home that contains the tree at `path`, if this home is a copy of it.
pub(super) fn original_home<'a>(cx: &Context, path: &'a Path) -> Option<&'a Path> {
    let root = path.parent()?.parent().filter(|root| root.ends_with("trees"))?;
    let home = root.parent().filter(|home| *home != cx.home.path())?;
    (Store::is_in(home) && !paths_in_this_home(cx, path).is_empty()).then_some(home)
}

/// Returns the new path for a record that has no directory, if its old parent directory is gone.
fn new_path(cx: &Context, record: &TreeRecord) -> Option<PathBuf> {
    if !record.has_base() || record.path.with_file_name("").is_dir() {
        return None;
    }
    if let Some(moved) = paths_in_this_home(cx, &record.path).into_iter().next() {
        return Some(moved);
    }
    // A backup may have omitted the empty directory in which a queued job will create its tree.
    if record.state != TreeState::Pending {
        return None;
    }
    let parent = record.path.parent()?.file_name()?;
    Some(trees_root(cx).join(parent).join(record.path.file_name()?))
}
