//! Checking that each tree is where its record says, and is registered with its repository.

use std::collections::HashSet;
use std::path::PathBuf;
use std::slice;

use withy_git::Oid;
use withy_os::{Dir, file};
use withy_store::{Proof, TreeRecord, TreeState};

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use super::locate::{git_dir_of, is_tree_dir, locate};
use super::locks::find_stale_locks;
use super::register::{find_base, register_again};
use super::relink::relink;
use crate::base::{Flag, IoContext, Result, Verb, files, hint};
use crate::isolation::private;
use crate::snapshot;
use crate::tree::{
    InRepo, LOCK_FILE, TOKEN_FILE, admin_path, gitlink, has_token, lock_reason, private_marker,
    worktree_path,
};

/// The base commits already found in their repositories. Most trees share their base with others.
type Bases = HashSet<(PathBuf, Oid)>;

/// Examines every record except those in `moved`, whose repository is not at the recorded path.
pub(super) fn examine_trees(doctor: &mut Doctor<'_>, moved: &[TreeRecord]) -> Result<()> {
    let mut bases = Bases::new();
    for record in doctor.cx.store.trees()? {
        if !moved.iter().any(|was| was.id == record.id && was.repo == record.repo) {
            examine_record(doctor, record, &mut bases)?;
        }
    }
    Ok(())
}

fn examine_record(
    doctor: &mut Doctor<'_>,
    mut record: TreeRecord,
    bases: &mut Bases,
) -> Result<()> {
    // A job that was stopped in the queue has left nothing.
    if record.state == TreeState::Incomplete
        && let Some(path) = worktree_path(&record)
        && (record.proof.is_some() || files::exists(path)?)
    {
        let what = format!("creating {} failed", path.display());
        let hint = hint![Verb::Rm.on(record.handle()), " saves and removes what is there"];
        doctor.findings.push(Finding::about(&record, FindingKind::Incomplete, what).hint(hint));
    }
    // A tree with an intent may be in the middle of a move.
    if record.state == TreeState::Pending
        || record.proof.is_none()
        || doctor.cx.store.trees_with_intent()?.contains(&record.id)
    {
        return Ok(());
    }
    let is_gone = record.state.is_gone();
    let is_in_place = !is_gone && check_tree_path(doctor, &mut record)?;
    if !record.repo.is_dir() {
        report_missing_source(doctor, &record);
    } else if let Some(proof) = &record.proof
        && is_in_place
    {
        examine_git_data(doctor, &record, proof, bases)?;
    }
    Ok(())
}

fn report_missing_source(doctor: &mut Doctor<'_>, record: &TreeRecord) {
    let handle = record.handle();
    let fallback = if !record.state.is_gone() {
        hint![Verb::Rm.on(handle).with(Flag::Force), " sets its files aside"]
    } else if snapshot::latest(&doctor.cx.home, &record.id).is_ok_and(|last| last.is_some()) {
        hint![Verb::Restore.on(handle).with(Flag::To).value("DIR"), " exports its files"]
    } else {
        return;
    };
    let what = format!("its repository {} is gone", record.repo.display());
    doctor.findings.push(Finding::about(record, FindingKind::MissingSource, what).hint(hint![
        "run ",
        Verb::Doctor.with(Flag::Yes).in_terminal(),
        format!(" in its new place, or in a new clone at {}; otherwise, ", record.source.display()),
        fallback
    ]));
}

/// Checks the tree's path, and updates `record` if that is repaired. Returns whether `record` then
/// points at the tree.
fn check_tree_path(doctor: &mut Doctor<'_>, record: &mut TreeRecord) -> Result<bool> {
    let cx = doctor.cx;
    let Some(proof) = record.proof.clone() else { return Ok(false) };
    if is_tree_dir(&record.path, &proof) {
        return Ok(true);
    }
    let path = record.path.display().to_string();
    let Some(found) = locate(cx, record, &proof, doctor.here) else {
        let (kind, what) = if files::exists(&record.path)? {
            (FindingKind::Replaced, format!("{path} is not the directory that Withy made"))
        } else {
            (FindingKind::Missing, format!("{path} is gone"))
        };
        let handle = record.handle();
        let hint = hint![
            "if it was moved, run ",
            Verb::Doctor.with(Flag::Yes).in_terminal(),
            " in its new place; if it was deleted, ",
            Verb::Rm.on(handle).with(Flag::Force),
            " saves what git has of it, and ",
            Verb::Restore.on(handle).with(Flag::As).value("NEW"),
            " restores its last snapshot"
        ];
        if record.repo.is_dir() {
            doctor.findings.push(Finding::about(record, kind, what).hint(hint));
        }
        return Ok(false);
    };
    let finding = if found == record.path {
        Finding::about(
            record,
            FindingKind::Copied,
            format_args!("{path} is a copy, as from a backup"),
        )
    } else {
        let what = format!("it has moved from {path} to {}", found.display());
        Finding::about(record, FindingKind::Moved, what)
    };
    let dir_id = Dir::open(&found).and_then(|dir| dir.own_stat()).at("read", &found)?.id;
    let mut now = record.clone();
    now.path = found;
    if !dir_id.is_same(&proof.dir_id) {
        now.proof = Some(Proof { dir_id, ..proof });
    }
    doctor.found_trees.push(now.path.clone());
    let is_repaired = doctor.add_repairable(finding, || relink(cx, record, &now));
    *record = cx.record(&record.id)?;
    Ok(is_repaired)
}

fn examine_git_data(
    doctor: &mut Doctor<'_>,
    record: &TreeRecord,
    proof: &Proof,
    bases: &mut Bases,
) -> Result<()> {
    let admin = admin_path(record, proof);
    let cx = doctor.cx;
    let handle = record.handle();
    let set_aside = hint![Verb::Rm.on(handle).with(Flag::Force), " sets its files aside"];
    if !has_token(&admin, proof) {
        let what = format!(
            "its files are in {}, but its git data in {} is gone or not Withy's",
            record.path.display(),
            admin.display()
        );
        let finding = Finding::about(record, FindingKind::Unregistered, what).hint(set_aside);
        // Someone else has turned it into their own worktree or repository.
        let is_taken = record.path.join(".git").is_dir()
            || git_dir_of(&record.path).is_some_and(|other| {
                gitlink::registered_worktree(&other).as_ref() == Some(&record.path)
                    && !other.join(TOKEN_FILE).exists()
                    && !file::read_to_string(other.join(LOCK_FILE))
                        .is_ok_and(|reason| reason.contains(&proof.token))
            });
        if is_taken {
            doctor.findings.push(finding);
        } else {
            doctor.add_repairable(finding, || register_again(cx, record, proof));
        }
        return Ok(());
    }
    examine_links(doctor, record, proof);
    find_stale_locks(doctor, record, proof);
    let git = cx.git.in_repo_of(record);
    let key = (record.repo.clone(), record.base.clone());
    if bases.contains(&key) {
        return Ok(());
    }
    if git.present(slice::from_ref(&record.base)).is_ok_and(|found| found.is_empty()) {
        let what = format!("its repository has lost its base {}", record.base.short());
        doctor.add_repairable(
            Finding::about(record, FindingKind::MissingBase, what).hint(set_aside),
            || find_base(cx, record).map(drop),
        );
    } else {
        bases.insert(key);
    }
    Ok(())
}

/// Checks the links that let git find the tree, and the lock that keeps git from pruning it.
fn examine_links(doctor: &mut Doctor<'_>, record: &TreeRecord, proof: &Proof) {
    let admin = admin_path(record, proof);
    let cx = doctor.cx;
    let lock = admin.join(LOCK_FILE);
    if !lock.exists() {
        let what = "git may prune it, because it has been unlocked";
        doctor.add_repairable(Finding::about(record, FindingKind::Unlocked, what), || {
            file::write(&lock, lock_reason(&record.name, &proof.token)).at("write", &lock)
        });
    }
    if private::is_lost(&cx.home, record) {
        let what = "the git directory of its last turn is gone";
        doctor.add_repairable(Finding::about(record, FindingKind::Unlinked, what), || {
            // A turn may have begun since, and has then recovered this.
            if private::is_lost(&cx.home, record) {
                files::remove(&private_marker(&admin))?;
            }
            relink(cx, record, record)
        });
        return;
    }
    // During a turn, `.git` names the private git directory.
    let target = git_dir_of(&record.path);
    if (target.as_ref() == Some(&admin) || private::exists(&cx.home, &record.id))
        && gitlink::registered_worktree(&admin).as_ref() == Some(&record.path)
    {
        return;
    }
    let what = "its `.git` and its git data do not point to each other";
    let finding = Finding::about(record, FindingKind::Unlinked, what);
    if record.path.join(".git").is_dir() {
        doctor.findings.push(finding.hint(hint![
            "it has become a repository of its own; rename that `.git` and run ",
            Verb::Doctor.with(Flag::Yes),
            ", or save it all with ",
            Verb::Rm.on(record.handle())
        ]));
    } else {
        doctor.add_repairable(finding, || relink(cx, record, record));
    }
}
