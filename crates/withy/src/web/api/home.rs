//! The home as a whole, and the server.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_jobs::{Code, Diagnosis, Result, Workload};
use withy_store::Id;
use withy_trees::{DiskUse, Expected};

use super::{Api, Call, Nothing, Outcome, jobs};
use crate::json::Collection;

pub(super) fn add(api: &mut Api) {
    api.get("/disk", "Measure what Withy takes of the disk", disk);
    api.get("/gc", "Say what gc would do", |call, Nothing {}| {
        Ok(Collection::new(&call.service.collect(false)?, false))
    });
    api.post("/gc", "Remove idle trees, restorably, and expired snapshots", collect);
    api.get("/doctor", "Find what is wrong", |call, Nothing {}| call.service.doctor(false));
    api.post("/doctor", "Mend what can be proven", mend);
    api.get("/workload", "Count what is under way", workload);
    api.post("/quit", "End the server, unless a job that was to stop does not", quit);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Quitting {
    /// Stop every job first. Otherwise they go on.
    stop: bool,
    /// The ids of the trees whose jobs and checks may be ended.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Collecting {
    /// The ids of the trees and snapshots that may go.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Mending {
    /// The fingerprints of the findings that may be mended.
    expect: Expected,
}

fn disk(call: &Call, _: Nothing) -> Result<DiskUse> {
    call.service.trees().disk()
}

fn collect(call: &Call, Collecting { expect }: Collecting) -> Result<Collection> {
    Ok(Collection::new(&call.service.collect_expected(&expect)?, true))
}

fn mend(call: &Call, Mending { expect }: Mending) -> Result<Diagnosis> {
    call.service.mend_expected(&expect)
}

fn workload(call: &Call, _: Nothing) -> Result<Workload> {
    call.service.workload()
}

fn quit(call: &Call, Quitting { stop, expect }: Quitting) -> Result<Workload> {
    if stop {
        let trees = call.service.stoppable()?;
        expect.require_trees(&trees)?;
        let outcomes = jobs::stop_all(call, &trees)?;
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed { .. })) {
            let error =
                withy_jobs::Error::failed(Code::Survivors, "some jobs could not be stopped");
            return Err(error.hint("see the jobs that need attention; the server is still up"));
        }
    }
    let checked = call.service.trees().store().unfinished_checks()?;
    expect.require("what is being checked", checked.iter().map(Id::as_str))?;
    let workload = call.service.workload()?;
    call.app.caller.cancel.cancel();
    Ok(workload)
}
