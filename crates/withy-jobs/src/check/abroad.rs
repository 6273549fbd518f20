//! A job's own check that has run on another machine. It names the content that it holds for, so its
//! result is as good here.

use withy_os::LogFailure;
use withy_store::Id;
use withy_trees::Lease;

use super::{Plan, Run, check_log};
use crate::{Result, Service};

impl Plan {
    /// The same, for a machine that has no record of the user's trust in it.
    pub(crate) fn without_trust(self) -> Self {
        Self { digest: None, ..self }
    }
}

impl Service {
    pub(crate) fn ended_run(&self, id: &Id) -> Result<Option<Run>> {
        Ok(self.check_record(id)?.filter(|record| record.has_ended).map(|record| record.run))
    }

    /// Records `run`, if it is one of `plan`, as the tree's last check.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub(crate) fn adopt_run(
        &self,
        lease: &Lease,
        mut run: Run,
        plan: &Plan,
        output: &str,
    ) -> Result<()> {
        if run.plan.command != plan.command {
            return Ok(());
        }
        // What may run here again is never the host's word.
        run.plan = plan.clone();
        let (id, store) = (lease.id(), self.trees.store());
        // The record has the end of the output too.
        check_log(&self.trees.home().data(id))
            .replace()
            .and_then(|mut log| log.write(output.as_bytes()))
            .or_warn("cannot write the log of a remote check");
        Ok(store.transaction(|| store.begin_check(id, &run).and(store.end_check(id, &run)))?)
    }
}
