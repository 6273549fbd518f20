//! The routes for the whole home, and for the server itself.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_jobs::{Code, Diagnosis, DoctorRequest, GcRequest, Result, StopRequest, Workload};
use withy_store::Id;
use withy_trees::{DiskUse, Expected};

use super::{Api, Call, NoInput};
use crate::json::Collection;

pub(super) fn add(api: &mut Api) {
    api.get("/disk", "Measure Withy's disk use", disk);
    api.get("/gc", "Preview what gc would do", |call, NoInput {}| {
        Ok(Collection::new(&call.service.gc(&GcRequest::default())?, false))
    });
    api.post("/gc", "Remove idle trees, restorably, and expired snapshots", collect);
    api.get("/doctor", "Find problems", |call, NoInput {}| {
        call.service.doctor(&DoctorRequest::default())
    });
    api.post("/doctor", "Repair what can be repaired without loss", repair);
    api.get("/workload", "Count unfinished jobs, checks and requests", workload);
    api.post("/quit", "End the server, unless a job fails to stop", quit);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct QuitBody {
    /// Stop every job first. Otherwise they keep running.
    stop: bool,
    /// The ids of the trees whose jobs and checks may be ended.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct GcBody {
    /// The ids of the trees and snapshots that may be removed.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RepairBody {
    /// The fingerprints of the findings that may be repaired.
    expect: Expected,
}

fn disk(call: &Call, _: NoInput) -> Result<DiskUse> {
    call.service.disk_use()
}

fn collect(call: &Call, GcBody { expect }: GcBody) -> Result<Collection> {
    Ok(Collection::new(&call.service.gc(&GcRequest { remove: true, expected: expect })?, true))
}

fn repair(call: &Call, RepairBody { expect }: RepairBody) -> Result<Diagnosis> {
    call.service.doctor(&DoctorRequest { repair: true, expected: expect })
}

fn workload(call: &Call, _: NoInput) -> Result<Workload> {
    call.service.workload()
}

fn quit(call: &Call, QuitBody { stop, expect }: QuitBody) -> Result<Workload> {
    if stop {
        let trees = call.service.stoppable()?;
        let results = call.service.stop(&trees, &StopRequest { expected: expect.clone() })?;
        if let [Err(error)] = &results[..] {
            return Err(error.clone());
        }
        if results.iter().any(Result::is_err) {
            let error =
                withy_jobs::Error::failed(Code::Survivors, "some jobs could not be stopped");
            return Err(error.hint("see the jobs that need attention; the server is still up"));
        }
    }
    let checked = call.service.unfinished_checks()?;
    expect.require("what is being checked", checked.iter().map(Id::as_str))?;
    let workload = call.service.workload()?;
    call.app.caller.cancel.cancel();
    Ok(workload)
}
