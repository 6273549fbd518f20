//! The two ends of a direct job's turn, and keeping others out of the source in between.
//!
//! A turn is in the journal while it lasts. So if its runner dies, the next command notes its end.

use std::collections::BTreeSet;

use withy_git::{Git, Oid};
use withy_store::{TreeRecord, TreeState};

use super::ledger::{Ledger, Moment, Turn, View, sum, with_own_objects};
use super::{Baseline, Place};
use crate::checkout::some_of;
use crate::create::base_pin;
use crate::journal::Intent;
use crate::{DroppedKind, Error, Ignored, Lease, Reason, Result, Snapshot, Trees, crash};

impl Trees {
    /// Saves the source before a turn of a direct job, and gives what the user should know. Before
    /// the first turn, the source must still be at `baseline`.
    pub fn begin_turn(&self, lease: &Lease, baseline: Option<Baseline>) -> Result<Vec<String>> {
        let record = self.record(lease.id())?;
        let is_first = record.state == TreeState::Pending;
        let require_unchanged = |now| match is_first && baseline != Some(now) {
            true => Err(changed_since_launch(&record)),
            false => Ok(()),
        };
        let place = self.occupy_source(lease, &record)?;
        self.require_no_direct_job(&record)?;
        self.close_turn(lease, &record, &place)?;
        if is_first {
            let survey = place.checkout().survey(&self.home)?;
            require_unchanged(Baseline::of(&survey, &place.dir)?)?;
            if survey.status.head.commit.as_ref() != Some(&record.base) {
                return Err(changed_since_launch(&record));
            }
            self.copy_to_disk(&record, None)?;
            place.git.pin(&base_pin(&record.id), &record.base)?;
            self.set_birth(&record.id, Some(self.witness_source(&place, &survey, &record.base)?))?;
        }
        let (snapshot, mut start) = self.note_moment(lease, &record, &place, Reason::Start)?;
        require_unchanged(start.baseline)?;
        start.tip = start.view.head.branch.as_ref().and(start.view.head.commit.clone());

        let (mut ledger, mut notes) = (Ledger::read(&self.home, &record.id)?, Vec::new());
        let git = with_own_objects(&place.git, &record, &self.home)?;
        if std::mem::take(&mut ledger.is_undone) {
            ledger.turns.truncate(ledger.undo_from);
        } else if is_built_on(&git, ledger.undoable(), &start.view)? {
            ledger.undo_from = ledger.turns.len();
            notes.push("you have built on its earlier turns, so an undo stops at this one".into());
        }
        let unsaved =
            snapshot.dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Ignored);
        let unsaved: Vec<_> = unsaved.map(|dropped| &dropped.path).collect();
        if !unsaved.is_empty() {
            let paths = some_of(unsaved);
            notes.push(format!("ignored files exceed the budget, so no undo covers {paths}"));
        }
        ledger.open = Some(start);
        ledger.write(&self.home, &record.id)?;
        crash::point("direct.noted");
        self.store.transaction(|| {
            self.store.set_intent(&record.id, &Intent::Turn)?;
            self.lease_ports(&record.id)?;
            Ok::<_, Error>(self.store.set_tree_state(&record.id, TreeState::Ready)?)
        })?;
        crash::point("direct.begun");
        Ok(notes)
    }

    /// Saves the source after a turn of a direct job, unless no turn is open.
    pub fn end_turn(&self, lease: &Lease) -> Result<Option<Snapshot>> {
        let record = self.record(lease.id())?;
        let place = self.occupy_source(lease, &record);
        self.store.clear_intent(&record.id)?;
        self.close_turn(lease, &record, &place?)
    }

    pub(crate) fn recover_turn(&self, lease: &Lease) -> Result<()> {
        // A dying runner frees the lease before anyone has looked for its processes. So the job must
        // have ended, and only then does the state say whether they are gone.
        let has_ended = !self.store.unfinished_jobs()?.contains(lease.id());
        if has_ended && self.record(lease.id())?.state != TreeState::Quarantined {
            // A failure must not lock the job's record up. Whatever needs this end tries again.
            let _ = self.end_turn(lease);
        }
        Ok(())
    }

    /// Refuses if another direct job may be at work in the source of `record`, around it or in it.
    pub fn require_no_direct_job(&self, record: &TreeRecord) -> Result<()> {
        let busy = self.store.trees_with_intent()?;
        let mut others = self.store.trees_at(&record.source)?;
        for id in &busy {
            others.extend(self.store.tree(id)?);
        }
        for other in others.iter().filter(|other| other.is_direct() && other.id != record.id) {
            let (id, name, source) = (&other.id, &other.name, other.source.display());
            let (what, hint) = match (other.state, self.store.intent(id)?) {
                _ if !other.source.starts_with(&record.source)
                    && !record.source.starts_with(&other.source) =>
                {
                    continue;
                }
                (TreeState::Quarantined, _) => {
                    ("may have left processes", format!("run `withy stop {id}` to end them"))
                }
                (_, Some(Intent::Turn)) => {
                    ("is at work", format!("run `withy wait {id}` or `withy stop {id}` first"))
                }
                _ => continue,
            };
            let message = format!("the direct job {name} {what} in {source}");
            return Err(Error::refused("source-busy", message).hint(hint));
        }
        Ok(())
    }

    /// The source, locked against landings.
    pub(super) fn occupy_source(&self, lease: &Lease, record: &TreeRecord) -> Result<Place> {
        Place::open(record, &self.occupy(&self.git_for(lease), &record.source)?)
    }

    pub(super) fn close_turn(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        place: &Place,
    ) -> Result<Option<Snapshot>> {
        let mut ledger = Ledger::read(&self.home, &record.id)?;
        let branch = ledger.branch().cloned();
        let Some(before) = ledger.open.take() else { return Ok(None) };
        let (snapshot, mut after) = self.note_moment(lease, record, place, Reason::Turn)?;
        after.tip = branch.map(|branch| place.git.tip(&branch)).transpose()?.flatten();
        ledger.turns.push(Turn { before, after });
        ledger.write(&self.home, &record.id)?;
        crash::point("direct.ended");
        Ok(Some(snapshot))
    }

    fn note_moment(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        place: &Place,
        reason: Reason,
    ) -> Result<(Snapshot, Moment)> {
        let snapshot = self.snapshot(lease, reason, Ignored::SaveIfFitting);
        let snapshot = snapshot.map_err(|error| error.during("the source could not be saved"))?;
        let survey = place.checkout().survey(&self.home)?;
        let moment = Moment {
            snapshot: snapshot.id.clone(),
            baseline: Baseline::of(&survey, &place.dir)?,
            view: View::of(&survey, record, &self.home)?,
            tip: None,
        };
        Ok((snapshot, moment))
    }
}

/// Whether, since `turns`, HEAD has moved, or a file that they changed has been edited or staged.
fn is_built_on(git: &Git, turns: &[Turn], now: &View) -> Result<bool> {
    let Some(last) = turns.last().map(|turn| &turn.after.view) else { return Ok(false) };
    let paths = |steps: &[[&View; 2]]| {
        let trees: [fn(&View) -> &Oid; 2] = [|view| &view.staged, |view| &view.working];
        let [staged, working] = trees.map(|tree| sum(git, steps, tree));
        Ok::<BTreeSet<_>, Error>(staged?.0.into_keys().chain(working?.0.into_keys()).collect())
    };
    let turns: Vec<_> = turns.iter().map(Turn::views).collect();
    Ok(last.head != now.head || !paths(&[[last, now]])?.is_disjoint(&paths(&turns)?))
}

fn changed_since_launch(record: &TreeRecord) -> Error {
    let source = record.source.display();
    Error::failed(
        "source-changed",
        format!("{source} has changed since the launch, so nothing ran"),
    )
    .hint("look at it, and launch the job again")
}
