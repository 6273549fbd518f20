//! Directories and registered worktrees that no record accounts for.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use withy_store::{EventKind, TreeRecord};

use super::examination::{Doctor, changed_meanwhile};
use super::finding::{Finding, FindingKind};
use super::homes::original_home;
use super::locate::{entries, git_dir_of, is_tree_dir, paths_in_this_home};
use super::salvage::{lost_and_found, recover_worktree};
use crate::base::locks::lock_worktrees;
use crate::base::{Code, Error, Flag, Home, IoContext, Result, Verb, files, hint};
use crate::maintain::recover::recover_tree;
use crate::ops::remove::trash::{Trash, empty_trash_of};
use crate::provision::spare::spare_dirs;
use crate::tree::{TOKEN_FILE, admin_path, admin_root, gitlink, trees_root};

/// Reports trash that could not be emptied. When repairing, tries to empty it first.
pub(super) fn examine_trash(doctor: &mut Doctor<'_>) -> Result<()> {
    let cx = doctor.cx;
    let store = &cx.store;
    for id in store.trees_with_trash()? {
        let record = cx.record(&id)?;
        let hint =
            hint![Verb::Rm.on(record.handle()).with(Flag::Force), " sets that directory aside"];
        let problem = if doctor.repairs {
            let lease = doctor.wait_for_lease(&id);
            lease
                .and_then(|lease| {
                    recover_tree(cx, &lease).and_then(|()| empty_trash_of(cx, &lease))
                })
                .err()
        } else {
            let last = store.events(&id)?.pop().filter(|last| last.kind == EventKind::Kept);
            last.map(|last| Error::failed(Code::Trash, last.text))
        };
        let Some(problem) = problem else { continue };
        // For a live tree, `rm` would remove the tree instead of this trash. Only the first entry
        // matters, since emptying stops at the first one that fails.
        let displaced = store.trash_of::<Trash>(&id)?.into_iter().next().filter(|trash| {
            !record.state.is_gone() && problem.code != Code::InUse && trash.holds_tree()
        });
        let finding = Finding { tree: Some(id), ..Finding::of(FindingKind::Trash, problem) };
        match displaced {
            Some(trash) => set_displaced_aside(doctor, finding, &record, &trash),
            None => doctor.findings.push(finding.hint(hint)),
        }
    }
    Ok(())
}

/// Hands a live tree's earlier directory over to the user, since it may hold work that no snapshot
/// has.
fn set_displaced_aside(
    doctor: &mut Doctor<'_>,
    finding: Finding,
    record: &TreeRecord,
    trash: &Trash,
) {
    let cx = doctor.cx;
    let dir = trash.path.as_path();
    let aside = lost_and_found(&cx.home, &format!("{}-{}", record.name, trash.id));
    let path = if dir.starts_with(cx.home.path()) { aside.as_path() } else { dir };
    let finding = finding.note(format_args!("Its files are yours to keep, in {}.", path.display()));
    doctor.add_repairable(finding, || {
        if !trash.holds_tree() {
            return Err(changed_meanwhile());
        }
        if path != dir {
            files::create_parent(path).and_then(|()| files::rename(dir, path))?;
        }
        Ok(cx.store.clear_trash(&trash.id)?)
    });
}

#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn find_orphans(doctor: &mut Doctor<'_>, lost: &[TreeRecord]) -> Result<()> {
    let cx = doctor.cx;
    let store = &cx.store;
    // List the disk before reading the records, so that a tree being created is not an orphan.
    let first = store.trees()?;
    let roots = [trees_root(cx), own_root(&cx.home)];
    let roots: BTreeSet<_> = roots.iter().flat_map(|root| withy_os::real_path(root)).collect();
    let dirs = roots.iter().flat_map(|root| entries(root));
    let dirs: Vec<_> = dirs.flat_map(|dir| entries(&dir)).collect();
    let here =
        doctor.here.and_then(|here| cx.git.discover(here).ok()).map(|found| found.common_dir);
    let linked = dirs.iter().filter_map(|dir| git_dir_of(dir));
    let linked = linked.filter_map(|admin| Some(admin.parent()?.parent()?.to_owned()));
    let recorded = first.iter().chain(lost).map(|record| record.repo.clone());
    let repos: BTreeSet<_> = recorded.chain(here).chain(linked).collect();
    let admins: Vec<_> = repos.iter().flat_map(|repo| entries(&admin_root(repo))).collect();

    let was_busy = !store.trees_with_intent()?.is_empty();
    let records = [store.trees()?, store.trial_trees()?, lost.to_vec()].concat();
    let live = || records.iter().filter(|record| !record.state.is_gone());
    let proofs = || live().filter_map(|record| record.proof.as_ref());
    let mut known: HashSet<_> = live().map(|record| record.path.clone()).collect();
    for id in store.trees_with_trash()? {
        known.extend(store.trash_of::<Trash>(&id)?.iter().map(|trash| trash.path.as_path().into()));
    }
    // Until a moved or copied home is repaired, its records point to the former one.
    let is_former = |path: &&PathBuf| !path.exists() || original_home(cx, path).is_some();
    let former = known.iter().filter(is_former);
    let moved: Vec<_> = former.flat_map(|path| paths_in_this_home(cx, path)).collect();
    known.extend(moved.into_iter().chain(doctor.found_trees.iter().cloned()));
    known.extend(live().filter_map(|record| Some(admin_path(record, record.proof.as_ref()?))));
    known.extend(spare_dirs(&cx.home)?);
    let is_busy = was_busy || !store.trees_with_intent()?.is_empty();

    for admin in admins {
        if !is_busy
            && !known.contains(&admin)
            && let Ok(token) = withy_os::file::read_to_string(admin.join(TOKEN_FILE))
            && proofs().all(|proof| proof.token != token)
        {
            let has_it = |it: &&TreeRecord| it.proof.as_ref().is_some_and(|it| it.token == token);
            known.insert(report_worktree(doctor, &admin, records.iter().find(has_it)));
        }
    }
    for dir in dirs {
        let is_hidden =
            dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !(known.contains(&dir) || (is_busy && is_hidden))
            && dir.exists()
            && !proofs().any(|proof| is_tree_dir(&dir, proof))
        {
            report_dir(doctor, &dir);
        }
    }
    Ok(())
}

/// Reports an admin directory that Withy created, possibly for a `removed` tree. Returns the path
/// of its worktree.
fn report_worktree(doctor: &mut Doctor<'_>, admin: &Path, removed: Option<&TreeRecord>) -> PathBuf {
    let cx = doctor.cx;
    let path = gitlink::registered_worktree(admin).unwrap_or_else(|| admin.into());
    let place = path.display();
    let is_stale = || git_dir_of(&path).as_deref() != Some(admin);
    if let Some(record) = removed
        && is_stale()
    {
        let what = format!("it has been removed, but git still has a worktree {place} for it");
        doctor.add_repairable(Finding::about(record, FindingKind::Orphaned, what), || {
            let _lock = lock_worktrees(&cx.home, &cx.git, &record.repo)?;
            if !is_stale() || cx.store.trees_with_intent()?.contains(&record.id) {
                return Err(changed_meanwhile());
            }
            let name = withy_os::random_name(8).cannot("make a name")?;
            let aside = record.repo.join(format!("withy-lost+found/{}-{name}", record.name));
            files::create_parent(&aside).and_then(|()| files::rename(admin, &aside))
        });
        return path;
    }
    let message =
        format!("git has a worktree {place} that Withy made, but this home has no record of");
    let finding = Finding::new(FindingKind::Orphaned, message);
    if path.starts_with(own_root(&cx.home)) {
        doctor.add_repairable(finding, || recover_worktree(cx, admin, &path));
    } else {
        doctor.findings.push(finding.hint(hint![
            "it may belong to another WITHY_HOME; if not, ",
            "run `git worktree unlock` on it, and then ",
            Verb::Adopt,
            ", or `git worktree prune` if its directory is gone"
        ]));
    }
    path
}

/// Reports a directory among the trees that has no record.
fn report_dir(doctor: &mut Doctor<'_>, path: &Path) {
    let cx = doctor.cx;
    let message = format!("{} is among the trees, but has no record", path.display());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_own = path.starts_with(own_root(&cx.home));
    let is_named = |prefixes: [&str; 2]| {
        let id = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
        is_own && id.is_some_and(|id| id.parse::<withy_store::Id>().is_ok())
    };
    if is_own && path.is_dir() && entries(path).next().is_none() {
        let finding = Finding::new(FindingKind::Orphaned, format!("{message}; it is empty"));
        doctor.add_repairable(finding, || fs::remove_dir(path).at("remove", path));
    } else if is_named([".spare-", ".template-"]) {
        let finding = Finding::new(FindingKind::Orphaned, format!("{message}; it was a spare"));
        doctor.add_repairable(finding, || files::remove_dir_all(path));
    } else if is_named([".trash-", ".restore-"]) {
        let aside = lost_and_found(&cx.home, name.trim_start_matches('.'));
        let message = format!("{message}; it belongs in {}", aside.display());
        doctor.add_repairable(Finding::new(FindingKind::Orphaned, message), || {
            files::create_parent(&aside).and_then(|()| files::rename(path, &aside))
        });
    } else {
        let hint = "nothing shows that it is Withy's; move it to a place of your own";
        doctor.findings.push(Finding::new(FindingKind::Orphaned, message).hint(hint));
    }
}

/// The home's own trees directory. No other home uses it, whereas a configured root may be shared.
fn own_root(home: &Home) -> PathBuf {
    home.path().join("trees")
}
