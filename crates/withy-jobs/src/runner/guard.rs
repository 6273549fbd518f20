//! Guarding the source during a turn: by the fence, and by watching what that cannot cover.

use withy_agents::Access;
use withy_os::{Environment, Fence};
use withy_store::TreeRecord;
use withy_trees::{Lease, beside};

use super::Runner;
use crate::job::Order;
use crate::{Diffstat, Error, Report, Result, Service};

impl Runner<'_> {
    /// Gives the fence for this turn, if it has one, and begins to watch the source.
    pub(super) fn guard(
        &mut self,
        lease: &Lease,
        tree: &TreeRecord,
        environment: &Environment,
    ) -> Result<Option<Fence>> {
        let (trees, is_read_only) = (&self.service.trees, self.spec.access == Access::Read);
        let above: Vec<_> =
            self.service.ancestors(self.id).filter_map(|id| trees.record(&id).ok()).collect();
        let wants_fence = self.spec.is_fenced || self.service.config.fence.required;
        let fence = wants_fence.then(|| trees.fence(tree, &above, !is_read_only)).transpose()?;
        let mut watch = trees.watch(lease)?;
        let (probed, begun) = beside(
            || fence.map(|fence| fence.probe(environment).map(|()| fence)),
            || watch.begin(),
        );
        let is_fenced = matches!(probed, Some(Ok(_)));
        if let Err(error) = begun.and_then(|()| {
            if is_fenced || tree.is_direct() { Ok(()) } else { watch.include_files() }
        }) {
            self.report.notes.push(format!("the source was not watched: {error}"));
        }
        self.watch = Some(watch);

        // Nothing else would hold a plain command to read access.
        let is_required = self.service.config.fence.required
            || (is_read_only && matches!(self.spec.order, Order::Command { .. }));
        match probed.transpose() {
            Ok(fence) => Ok(fence),
            Err(why) if is_required => {
                Err(Error::failed("no-fence", format!("the job needs the fence, and {why}"))
                    .hint("install bubblewrap, and allow it user namespaces"))
            }
            Err(why) => {
                let closed =
                    if tree.is_direct() { "Withy's home and trees" } else { "your checkout" };
                let note = format!("no fence keeps this job out of {closed}: {why}");
                self.logs.say(&note);
                self.report.notes.push(note);
                Ok(None)
            }
        }
    }
}

impl Service {
    /// Saves the source at the end of a direct job's turn, and measures its work.
    pub(super) fn wrap_up_direct(&self, lease: &Lease, tree: &TreeRecord, report: &mut Report) {
        match self.trees.end_turn(lease) {
            Ok(snapshot) => report.snapshot = snapshot.map(|snapshot| snapshot.id),
            Err(error) => {
                report.notes.push(format!("until this is mended, it cannot be undone: {error}"))
            }
        }
        report.diffstat =
            self.trees.quick_stat(tree).ok().map(|files| Diffstat::new(files).shortened());
    }
}
