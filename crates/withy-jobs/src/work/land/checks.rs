//! Checking a commit, unless its content has passed before.

use jiff::Timestamp;
use withy_git::Oid;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Result, Work};

use super::stack::{Candidate, source_git};
use crate::check::run::{CheckOrigin, CheckOutcome, run_check};
use crate::check::trial::TrialTree;
use crate::context::Context;
use crate::model::{CheckState, LandCheck, Queue};
use crate::state::check::check_record;

/// A check that a commit has not passed.
#[derive(Debug, Clone)]
pub(super) struct Failure {
    pub(super) check: LandCheck,
    pub(super) cause: String,
    pub(super) output: String,
    pub(super) notes: Vec<String>,
}

/// Runs checks on commits with the work of one tree.
pub(super) struct Checker<'a> {
    cx: &'a Context,
    queue: &'a Queue,
    tree: &'a TreeRecord,
    /// With the files that it was set up for. For others, it may have the wrong dependencies.
    trial: Option<(Oid, TrialTree<'a>)>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(cx: &'a Context, queue: &'a Queue, tree: &'a TreeRecord) -> Self {
        Self { cx, queue, tree, trial: None }
    }

    pub(super) fn trial(&self) -> Option<&TrialTree<'a>> {
        self.trial.as_ref().map(|(_, trial)| trial)
    }

    pub(super) fn is_set_up_for(&self, files: &Oid) -> bool {
        self.trial.as_ref().is_some_and(|(its, _)| its == files)
    }

    /// Returns a trial tree at `commit`. The last one serves if it was set up for the same files, and
    /// no hook or check has added any.
    pub(super) fn set_up_for(&mut self, commit: &Oid) -> Result<&TrialTree<'a>> {
        let Self { cx, tree, .. } = *self;
        let files = source_git(cx, tree).tree_of(commit)?;
        let mut last = None;
        if let Some((_, trial)) = self.trial.take().filter(|(its, _)| *its == files) {
            trial.switch_to(commit)?;
            last = (cx.trees.content(trial.lease())?.id == files).then_some(trial);
        }
        let mut trial = last.map_or_else(|| TrialTree::create(cx, tree, commit), Ok)?;
        trial.is_unfenced &= self.queue.is_unfenced;
        Ok(&self.trial.insert((files, trial)).1)
    }

    /// Returns how `commit` has failed `check`, if it has. `on_start` is called if that has to run.
    pub(super) fn run(
        &mut self,
        commit: &Oid,
        check: &LandCheck,
        on_start: impl FnOnce(),
    ) -> Result<Option<Failure>> {
        let Self { cx, tree, .. } = *self;
        let files = source_git(cx, tree).tree_of(commit)?;
        if cx.store().has_passed(&tree.repo, &files, &check.key())? {
            return Ok(None);
        }
        on_start();
        let trial = self.set_up_for(commit)?;
        let origin = CheckOrigin::Trial { subdir: &check.subdir, is_lifted: trial.is_unfenced };
        let CheckOutcome { check: result, failure_output } =
            run_check(cx, trial.lease(), check.plan.clone(), origin, None, |_, _| ())?;
        match result.state {
            CheckState::Passed => {
                cx.store().add_pass(&tree.repo, &files, &check.key(), Timestamp::now())?;
                Ok(None)
            }
            CheckState::Cancelled => Err(Error::failed(Code::Cancelled, "it was stopped")),
            _ => Ok(Some(Failure {
                check: check.clone(),
                cause: result.cause.unwrap_or_default(),
                output: failure_output.unwrap_or(result.output),
                notes: result.notes,
            })),
        }
    }
}

/// Counts the last pass in the tree of `candidate` for `work`, if a trial tree would have had the
/// same files.
pub(super) fn import_pass(cx: &Context, candidate: &Candidate<'_>, work: &Work) -> Result<()> {
    let Candidate { tree, lease, .. } = candidate;
    let Some(run) = check_record(cx.store(), &tree.id)?.map(|record| record.run) else {
        return Ok(());
    };
    if let (CheckState::Passed, Some(at)) = (run.check.state, run.check.ended_at)
        && run.valid_for.contains(&work.to)
        && work.notes.is_empty()
        && cx.trees.is_like_a_fresh_tree(lease)?
    {
        let subdir = cx.job(&tree.id)?.map(|job| job.spec.subdir).unwrap_or_default();
        let check = LandCheck { plan: run.plan, subdir };
        cx.store().add_pass(&tree.repo, &work.to, &check.key(), at)?;
    }
    Ok(())
}
