//! Trees that the database has lost.

use withy_os::LogFailure;
use withy_store::{Id, Name, Store, TreeRecord, TreeState};

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use super::locate::locate;
use crate::base::{Code, Context, Error, Flag, Result, Verb, hint};
use crate::maintain::targets::guess_target;
use crate::snapshot::{self, Reason};
use crate::tree::record_file::{self, read_record_file};

/// Returns an error that points to `doctor` if the home has trees that the database lacks.
pub(crate) fn lost_records(cx: &Context) -> Result<Option<Error>> {
    if !cx.store.may_lack_trees()? {
        return Ok(None);
    }
    let has_file = |id: &Id| {
        cx.store.saved_records(id).is_some()
            || matches!(read_record_file(&cx.home, id), Ok(Some(_)))
    };
    let (what, them) = match unrecorded(cx)?.iter().filter(|id| has_file(id)).count() {
        0 => {
            // If this fails, as on a full disk, the next command checks again.
            cx.store.mark_complete().or_debug("cannot record that the database is complete");
            return Ok(None);
        }
        1 => ("a tree or job".into(), "it"),
        many => (format!("{many} trees or jobs"), "them"),
    };
    let hint = hint![Verb::Doctor.with(Flag::Yes), format!(" brings {them} back")];
    Ok(Some(Error::failed(Code::LostRecord, format!("the database has lost {what}")).hint(hint)))
}

/// Finds the trees that the database has lost, and returns their records.
pub(super) fn find_lost_records(doctor: &mut Doctor<'_>) -> Result<Vec<TreeRecord>> {
    let cx = doctor.cx;
    let mut lost = Vec::new();
    for id in unrecorded(cx)? {
        match cx.store.saved_records(&id) {
            Some(saved) => lost.push((saved.tree.clone(), Some(saved))),
            None => match manual_record(cx, &id) {
                Ok(record) => lost.extend(record.map(|record| (record, None))),
                Err(error) => {
                    let dir = cx.home.data(&id);
                    let hint = format!("put a backup there, or move {} away", dir.display());
                    doctor.findings.push(Finding::of(FindingKind::LostRecord, error).hint(hint));
                }
            },
        }
    }
    // Listings and the queue follow the order in which records were added.
    lost.sort_by_key(|(record, saved)| (record.created_at, saved.as_ref().map(|it| it.position)));
    for (record, saved) in &lost {
        let what = format!(
            "the database has lost this {} tree of {}",
            record.state.as_str(),
            record.source.display()
        );
        // A runner may hold the lease, and it is not needed: nothing else writes a missing record.
        let finding = Finding::about(record, FindingKind::LostRecord, what);
        doctor.findings.push(finding.with_repair(doctor.repairs, doctor.expected, || {
            let mut record = record.clone();
            if !record.state.is_gone() {
                record.name = free_name(&cx.store, &record)?;
            }
            match saved {
                Some(saved) => cx.store.restore_records(saved, &record.name)?,
                None => _ = cx.store.add_tree(&record)?,
            }
            Ok(())
        }));
    }
    Ok(lost.into_iter().map(|(record, _)| record).collect())
}

/// Rebuilds a manual tree's record from `tree.json`, for when there is no full copy of its records.
fn manual_record(cx: &Context, id: &Id) -> Result<Option<TreeRecord>> {
    let Some(mut record) = read_record_file(&cx.home, id)? else { return Ok(None) };
    let is_there =
        record.proof.as_ref().is_some_and(|proof| locate(cx, &record, proof, None).is_some());
    let last = snapshot::list(&cx.home, id).unwrap_or_default().pop();
    let last = last.filter(|last| {
        !is_there && last.reason.precedes_deletion() && last.reason != Reason::Rewind
    });
    // Only a removal deletes the stat cache.
    let was_removed = last.is_some()
        || (!is_there
            && snapshot::stat_cache_digest(&cx.home, id)
                .is_ok_and(|stat_cache| stat_cache.is_none()));
    record.state = if was_removed { TreeState::Removed } else { TreeState::Ready };
    record.target = record.target.take().or_else(|| guess_target(&cx.git, &record));
    record.removal = last.map(|last| last.id);
    Ok(Some(record))
}

/// Returns the record's name, with its id appended if a live tree has taken the name meanwhile.
pub(super) fn free_name(store: &Store, record: &TreeRecord) -> Result<Name> {
    if !store.has_tree(&record.repo, &record.name, false)? {
        return Ok(record.name.clone());
    }
    let longer = format!("{}-{}", record.name, record.id).parse();
    let name = longer.or_else(|_| record.id.as_str().parse());
    name.map_err(|_| Error::failed(Code::NameTaken, "another tree has its name now"))
}

/// Returns the ids of the trees that have a data directory but no record.
fn unrecorded(cx: &Context) -> Result<Vec<Id>> {
    let mut ids = Vec::new();
    for id in record_file::ids_on_disk(&cx.home)? {
        if cx.store.tree(&id)?.is_none() {
            ids.push(id);
        }
    }
    // This deletes the copied records of a tree that was just forgotten.
    cx.store.save_copies().or_debug("cannot save the copies of the records");
    Ok(ids)
}
