//! The routes that land trees on their target branches, and take that back.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use withy_jobs::{CheckCommand, Code, Error, LandRequest, LandResult, Result};

use super::{Api, Call, launch};

pub(super) fn add(api: &mut Api) {
    api.post("/land", "Land trees on their targets, each commit checked", land);
    api.post("/land/undo", "Take a land back, with all of its trees", undo);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct LandBody {
    /// Trees or convoys.
    names: Vec<String>,
    /// For a convoy, only this agent's attempts count.
    agent: Option<String>,
    /// The branch to land on, instead of their targets.
    onto: Option<String>,
    /// The shell command that each commit must pass; by default the jobs' own.
    check: Option<String>,
    check_preset: Option<String>,
    /// A duration, such as `10m`.
    check_timeout: Option<String>,
    /// How many times a conflict or a failure may be sent back to a job's agent.
    fix: u32,
    keep_commits: bool,
    /// One commit message for all, or one for each name; by default the agents'.
    messages: Vec<String>,
    /// Land without a check if there is none, and take jobs that have not succeeded.
    anyway: bool,
    /// How many checks run at once.
    limit: Option<NonZeroUsize>,
    /// Only show the order, the messages and the conflicts.
    dry_run: bool,
    /// Return at once. Each tree's entry gets its result as `land`.
    background: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UndoLandBody {
    /// Any tree that it has landed.
    name: String,
}

fn undo(call: &Call, UndoLandBody { name }: UndoLandBody) -> Result<Vec<LandResult>> {
    call.service.undo_land(Some(&call.service.resolve(Some(&name))?))
}

fn land(call: &Call, body: LandBody) -> Result<Vec<LandResult>> {
    if body.names.is_empty() {
        return Err(Error::usage(Code::NoName, "`names` is empty").hint("name the trees to land"));
    }
    if body.check.is_some() && body.check_preset.is_some() {
        return Err(Error::usage(Code::Usage, "`check` and `check_preset` exclude each other"));
    }
    let service = &call.service;
    let plan = service.plan_land(&LandRequest {
        names: body.names,
        agent: body.agent,
        onto: body.onto,
        check: body.check.map(CheckCommand::Line).or(body.check_preset.map(CheckCommand::Preset)),
        check_timeout: launch::duration(body.check_timeout)?,
        fixes: body.fix,
        keep_commits: body.keep_commits,
        messages: body.messages,
        anyway: body.anyway,
        limit: body.limit,
    })?;
    if body.dry_run {
        service.preview_land(&plan)
    } else if body.background {
        service.start_land(&plan)
    } else {
        service.land(&plan, |_| ())
    }
}
