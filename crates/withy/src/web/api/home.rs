//! The home as a whole, and the server.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_jobs::{Diagnosis, Result, Workload};
use withy_trees::DiskUse;

use super::{Api, Call, Nothing, Outcome, jobs};
use crate::json::Collection;

pub(super) fn add(api: &mut Api) {
    api.get("/disk", "Measure what Withy takes of the disk", disk);
    api.get("/gc", "Say what gc would do", |call, Nothing {}| collect(call, false));
    api.post("/gc", "Remove idle trees, restorably, and expired snapshots", |call, Nothing {}| {
        collect(call, true)
    });
    api.get("/doctor", "Find what is wrong", |call, Nothing {}| doctor(call, false));
    api.post("/doctor", "Mend what can be proven", |call, Nothing {}| doctor(call, true));
    api.get("/workload", "Count what is under way", workload);
    api.post("/quit", "End the server, unless a job that was to stop does not", quit);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Quitting {
    /// Stop every job first. Otherwise they go on.
    stop: bool,
}

fn disk(call: &Call, _: Nothing) -> Result<DiskUse> {
    call.service.trees().disk()
}

fn collect(call: &Call, acts: bool) -> Result<Collection> {
    Ok(Collection::new(&call.service.collect(acts)?, acts))
}

fn doctor(call: &Call, mends: bool) -> Result<Diagnosis> {
    call.service.doctor(mends)
}

fn workload(call: &Call, _: Nothing) -> Result<Workload> {
    call.service.workload()
}

fn quit(call: &Call, Quitting { stop }: Quitting) -> Result<Workload> {
    if stop {
        let outcomes = jobs::stop_all(call, &call.service.stoppable()?)?;
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed { .. })) {
            let error = withy_jobs::Error::failed("survivors", "some jobs could not be stopped");
            return Err(error.hint("see the jobs that need attention; the server is still up"));
        }
    }
    let workload = call.service.workload()?;
    call.app.caller.cancel.cancel();
    Ok(workload)
}
