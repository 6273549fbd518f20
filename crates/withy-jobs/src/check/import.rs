//! Checks that ran on a remote job's host. A result names the content that it is valid for, so it
//! is just as valid here.

use withy_os::LogFailure;
use withy_store::{Id, Store};
use withy_trees::{Lease, Result};

use crate::context::Context;
use crate::log::check_log;
use crate::model::{CheckPlan, CheckRun};
use crate::state::check::check_record;

pub(crate) fn finished_check(store: &Store, id: &Id) -> Result<Option<CheckRun>> {
    Ok(check_record(store, id)?.filter(|record| record.has_ended).map(|record| record.run))
}

/// Records `run` as the tree's last check, if it ran the command of `plan`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn import_check(
    cx: &Context,
    lease: &Lease,
    mut run: CheckRun,
    plan: &CheckPlan,
    output: &str,
) -> Result<()> {
    if run.plan.command != plan.command {
        return Ok(());
    }
    // A repeat of the check must run the local plan, never one that the host sent.
    run.plan = plan.clone();
    let id = lease.id();
    let store = cx.store();
    // The record has the end of the output too.
    check_log(&cx.home().data(id))
        .replace()
        .and_then(|mut log| log.write(output.as_bytes()))
        .or_warn("cannot write the log of a remote check");
    Ok(store.transaction(|| store.begin_check(id, &run).and(store.end_check(id, &run)))?)
}
