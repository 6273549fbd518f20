//! Checking a commit, unless its content has passed before.

use withy_git::Oid;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Result, Work};

use super::stack::source_git;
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

/// Runs the checks of one commit, in a trial tree that is created when the first one needs it.
pub(super) struct Checker<'a> {
    pub(super) cx: &'a Context,
    pub(super) queue: &'a Queue,
    pub(super) tree: &'a TreeRecord,
    pub(super) commit: &'a Oid,
    pub(super) trial: Option<TrialTree<'a>>,
}

impl Checker<'_> {
    /// Returns how the commit has failed `check`, if it has. `on_start` is called if it has to run.
    pub(super) fn run(
        &mut self,
        check: &LandCheck,
        on_start: impl FnOnce(),
    ) -> Result<Option<Failure>> {
        let Self { cx, tree, commit, .. } = *self;
        let files = source_git(cx, tree).tree_of(commit)?;
        if cx.store().has_passed(&tree.repo, &files, &check.key())? {
            return Ok(None);
        }
        on_start();
        let trial = match &self.trial {
            // An earlier check may have edited its files.
            Some(trial) => trial.switch_to(commit).map(|()| trial)?,
            None => self.trial.insert(TrialTree::create(cx, tree, commit)?),
        };
        let origin =
            CheckOrigin::Trial { subdir: &check.subdir, is_lifted: self.queue.is_unfenced };
        let CheckOutcome { check: result, failure_output } =
            run_check(cx, trial.lease(), check.plan.clone(), origin, None, |_, _| ())?;
        match result.state {
            CheckState::Passed => {
                cx.store().add_pass(&tree.repo, &files, &check.key())?;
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

/// Counts the tree's own last pass for `work`, unless that leaves out files which the check saw.
pub(super) fn import_pass(cx: &Context, tree: &TreeRecord, work: &Work) -> Result<()> {
    let Some(run) = check_record(cx.store(), &tree.id)?.map(|record| record.run) else {
        return Ok(());
    };
    if run.check.state == CheckState::Passed
        && run.valid_for.contains(&work.to)
        && work.notes.is_empty()
    {
        let subdir = cx.job(&tree.id)?.map(|job| job.spec.subdir).unwrap_or_default();
        cx.store().add_pass(&tree.repo, &work.to, &LandCheck { plan: run.plan, subdir }.key())?;
    }
    Ok(())
}
