//! Protecting the source during a turn: with the fence, and by watching what the fence cannot
//! cover.

use withy_agents::Access;
use withy_os::{Environment, Fence};
use withy_store::TreeRecord;
use withy_trees::{Lease, Result};

use super::Runner;
use super::kind::TurnRules;
use crate::agent::fence::{self, Fencing, Purpose, Request};

impl Runner<'_> {
    /// Starts to watch the source, and returns the fence for this turn, if it has one.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(super) fn guard(
        &mut self,
        lease: &Lease,
        tree: &TreeRecord,
        environment: &Environment,
    ) -> Result<Option<Fence>> {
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
        let mut watch = self.cx.trees.watch(lease)?;
        let watches_files = fence.is_none() && rules.watches_source_files;
        if let Err(error) =
            watch.begin().and_then(|()| if watches_files { watch.include_files() } else { Ok(()) })
        {
            self.report.notes.push(format!("the source was not watched: {error}"));
        }
        self.watch = Some(watch);
        Ok(fence)
    }
}
