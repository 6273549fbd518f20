//! Protecting the source during a turn: with a private git directory and the fence, and by
//! watching what those do not cover.

use withy_agents::Access;
use withy_os::Environment;
use withy_store::TreeRecord;
use withy_trees::{Lease, Result, Returned, Trees};

use super::Runner;
use super::kind::TurnRules;
use crate::agent::fence::{self, Fencing, HeldFence, Purpose, Request};
use crate::model::Report;

impl Runner<'_> {
    /// Isolates the tree, and returns the fence for this turn, if it has one.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(super) fn guard(
        &mut self,
        lease: &Lease,
        tree: &TreeRecord,
        environment: &Environment,
    ) -> Result<Option<HeldFence>> {
        self.cx.trees.enter_private_git(lease)?;
        let request = Request {
            purpose: Purpose::Turn(&self.spec),
            tree,
            environment,
            may_write: self.spec.access != Access::Read,
            is_lifted: !self.spec.is_fenced,
        };
        let rules = TurnRules::of(&self.spec);
        let fence = match fence::prepare(self.cx, &request)? {
            Fencing::Fenced(fence) => Some(fence),
            Fencing::Lifted => None,
            Fencing::Unavailable(why) => {
                let note = format!("no fence keeps this job out of {}: {why}", rules.fenced_off);
                self.logs.say(&note);
                self.report.notes.push(note);
                None
            }
        };
        if fence.is_none() && rules.watches_source {
            let watch = self.watch.insert(self.cx.trees.watch(lease)?);
            if let Err(error) = watch.begin().and_then(|()| watch.include_files()) {
                self.report.notes.push(format!("the source was not watched: {error}"));
            }
        }
        Ok(fence)
    }
}

/// Brings the turn's git data back to its tree, and reports what stays there.
pub(super) fn leave_private_git(trees: &Trees, lease: &Lease, report: &mut Report) {
    match trees.leave_private_git(lease) {
        Ok(Returned { problems, kept, .. }) => {
            report.notes.extend(problems.into_iter().chain(kept))
        }
        Err(error) => {
            tracing::warn!("cannot bring the git data back: {error}");
            report.notes.extend(report.error.take().map(|earlier| earlier.message));
            let hint = "fix that; nothing is lost, and the next command tries again";
            report.fail(format!("its commits were not brought back: {error}"), Some(hint.into()));
        }
    }
}
