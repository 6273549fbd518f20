//! The tools that land jobs on their target branches, and take that back.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_jobs::{CheckCommand, Code, Error, LandProgress, LandRequest, LandResult, Result};

use super::control::HEARTBEAT;
use super::hints::Tools;
use super::tool::{Arguments, Call, Effect, ToolEntry, entry, to_json};
use crate::hints::Wording;

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<Land>(), entry::<UndoLand>()]
}

/// Commit jobs' work on the branch that it is meant for, one commit each, and only as far as each
/// commit passes the check. A job that conflicts or fails is left out, and the others land. Nothing
/// is pushed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Land {
    /// The names or ids of jobs or convoys.
    jobs: Vec<String>,
    /// Land on this branch instead.
    onto: Option<String>,
    /// The shell command that each commit must pass; by default the jobs' own.
    check: Option<String>,
    /// How many times a job's agent may be asked to fix a conflict or a failure.
    #[serde(default)]
    fix: u32,
    /// Keep the agents' own commits.
    #[serde(default)]
    keep_commits: bool,
    /// A commit message for each of `jobs`; by default their agents'.
    #[serde(default)]
    commit_messages: Vec<String>,
    /// Land without a check if there is none, and take jobs that have not succeeded. Set this only if
    /// the user wants that.
    #[serde(default)]
    anyway: bool,
    /// Only show the order, the messages and the conflicts.
    #[serde(default)]
    dry_run: bool,
    /// Return at once, as is best for long checks and with `fix`. Then `wait` for each job.
    #[serde(default)]
    background: bool,
}

/// Take a `land` back, with all of its jobs, unless something is built on it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UndoLand {
    /// The name or id of any job that it has landed.
    job: String,
}

impl Arguments for Land {
    const NAME: &str = "land";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        if self.jobs.is_empty() {
            return Err(Error::usage(Code::NoName, "`jobs` is empty").hint("name the jobs to land"));
        }
        let service = &call.service;
        let plan = service.plan_land(&LandRequest {
            names: self.jobs,
            onto: self.onto,
            check: self.check.map(CheckCommand::Line),
            fixes: self.fix,
            keep_commits: self.keep_commits,
            messages: self.commit_messages,
            anyway: self.anyway,
            ..LandRequest::default()
        })?;
        let mut last_progress = Instant::now();
        let report = |progress: &LandProgress| {
            match progress {
                LandProgress::Step(step) => call.say(&Tools::render(step)),
                _ if last_progress.elapsed() > HEARTBEAT => call.say("still at work"),
                _ => return,
            }
            last_progress = Instant::now();
        };
        Ok(results(if self.dry_run {
            service.preview_land(&plan)?
        } else if self.background {
            service.start_land(&plan)?
        } else {
            service.land(&plan, report)?
        }))
    }
}

impl Arguments for UndoLand {
    const NAME: &str = "undo_land";
    const EFFECT: Effect = Effect::Overwrites;

    fn run(self, call: &Call) -> Result<Value> {
        call.service.undo_land(Some(&call.service.resolve(Some(&self.job))?)).map(results)
    }
}

fn results(results: Vec<LandResult>) -> Value {
    json!({ "results": to_json(&results) })
}
