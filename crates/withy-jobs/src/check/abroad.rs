//! Checks that ran on a remote job's host. A result names the content that it is valid for, so it
//! is just as valid here.

use withy_os::LogFailure;
use withy_store::Id;
use withy_trees::Lease;

use super::{CheckRun, Plan, check_log};
use crate::{Result, Service};

impl Plan {
    /// Returns this plan for a host, which has no record of what the user trusts.
    pub(crate) fn without_trust(self) -> Self {
        Self { digest: None, ..self }
    }
}

impl Service {
    pub(crate) fn finished_check(&self, id: &Id) -> Result<Option<CheckRun>> {
        Ok(self.check_record(id)?.filter(|record| record.has_ended).map(|record| record.run))
    }

    /// Records `run` as the tree's last check, if it ran the command of `plan`.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub(crate) fn import_check(
        &self,
        lease: &Lease,
        mut run: CheckRun,
        plan: &Plan,
        output: &str,
    ) -> Result<()> {
        if run.plan.command != plan.command {
            return Ok(());
        }
        // A repeat of the check must run the local plan, never one that the host sent.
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
