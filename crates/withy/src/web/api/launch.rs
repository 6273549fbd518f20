//! The routes that launch convoys, at once or after a review of their plan.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::{Access, Reviewer, Rule};
use withy_jobs::{CheckCommand, Code, Entry, Error, Launch, Plan, PlannedRepo, Result, Work};
use withy_os::raw::Bytes;
use withy_store::{Id, Name};
use withy_trees::{Expected, Fingerprint};

use super::{Api, Call, NoInput, Outcome, each};
use crate::json::Refusal;
use crate::web::plans::StoredPlan;

pub(super) fn add(api: &mut Api) {
    api.post("/convoys", "Launch a convoy", launch);
    api.post("/plans", "Plan a convoy, and freeze its settings and bases for a review", plan);
    api.post("/plans/{id}/launch", "Launch a plan, once", launch_plan);
    api.post("/trees/{name}/retry", "Make another attempt, in a fresh tree", retry);
    api.post("/trees/{name}/plan", "Plan another attempt, for a review", |call, NoInput {}| {
        Ok(keep(call, call.service.plan_retry(&call.tree()?)?))
    });
    api.post("/convoys/{id}/retry", "Retry wherever no attempt has succeeded", retry);
}

/// The arguments of `withy run`. One of `task`, `template` and `command` is required.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NewConvoy {
    task: Option<String>,
    template: Option<String>,
    command: Option<Command>,
    /// A directory in each repository. Without these or groups, the server's own is used.
    repos: Vec<String>,
    groups: Vec<String>,
    /// Another machine to run on, by its name in the config.
    host: Option<String>,
    agents: Vec<String>,
    model: Option<String>,
    attempts: Option<u32>,
    limit: Option<u32>,
    name: Option<Name>,
    base: Option<String>,
    carry: bool,
    sparse: Vec<String>,
    access: Option<Access>,
    reviewer: Option<Reviewer>,
    /// `shell`, `shell:PATTERN` or `SERVER.TOOL`.
    #[schemars(with = "Vec<String>")]
    allow: Vec<Rule>,
    /// Paths of files, such as those that `/attachments` returns.
    attach: Vec<String>,
    /// A shell command that checks each result.
    check: Option<String>,
    check_preset: Option<String>,
    /// Durations are written as in `90s` or `2h`.
    check_timeout: Option<String>,
    fix: u32,
    timeout: Option<String>,
    direct: bool,
    /// Let a direct job work on uncommitted changes.
    yes: bool,
    /// The paths that a direct job may destroy, although they are too large to be saved.
    accept_loss: Vec<String>,
    no_branch: bool,
    no_checkpoint: bool,
    no_fence: bool,
    no_setup: bool,
}

/// A program and its arguments, or a line that is split into those. No shell runs it.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Command {
    Words(Vec<String>),
    Line(String),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Consent {
    /// Let a direct job work on uncommitted changes.
    yes: bool,
    /// The paths that a direct job may destroy, although they are too large to be saved.
    accept_loss: Vec<String>,
    /// The fingerprint of the plan, or the ids of the jobs that may be retried.
    expect: Expected,
}

/// A convoy that could be launched.
#[derive(Serialize, JsonSchema)]
struct PlanEntry {
    /// The id of the convoy that it creates or joins.
    id: Id,
    jobs: usize,
    agents: Vec<String>,
    fingerprint: Fingerprint,
    sources: Vec<PlannedSource>,
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct PlannedSource {
    repo: String,
    /// None if its jobs would fail, with the error.
    base: Option<String>,
    /// How many uncommitted paths stay out of its trees, if that is known.
    left_behind: Option<usize>,
    /// The uncommitted paths that a direct job would work on.
    dirt: Vec<String>,
    /// The paths that no snapshot would hold. A direct job needs them in `accept_loss`.
    unsaved: Vec<String>,
    notes: Vec<String>,
    #[serde(flatten)]
    refusal: Option<Refusal>,
}

fn launch(call: &Call, new: NewConvoy) -> Result<Vec<Entry>> {
    start(call, &new.plan(call)?)
}

fn plan(call: &Call, new: NewConvoy) -> Result<PlanEntry> {
    Ok(keep(call, new.plan(call)?))
}

fn keep(call: &Call, plan: Plan) -> PlanEntry {
    let kept = StoredPlan::new(call.service.left_behind(&plan), plan);
    let entry = PlanEntry::new(&kept);
    call.app.plans.keep(kept);
    entry
}

fn launch_plan(call: &Call, Consent { yes, accept_loss, expect }: Consent) -> Result<Vec<Entry>> {
    // A refused plan is kept, for another try.
    call.app.plans.with(&call.subject, |StoredPlan { plan, .. }| {
        plan.require_accepted_loss(&accept_loss)?;
        if yes { Ok(()) } else { plan.require_consent() }
    })??;
    let plan = call.app.plans.take(&call.subject, &expect)?.plan;
    start(call, &with_consent(plan, yes, &accept_loss)?)
}

fn retry(
    call: &Call,
    Consent { yes, accept_loss, expect }: Consent,
) -> Result<Vec<Outcome<Entry>>> {
    let trees = call.service.jobs_to_retry(std::slice::from_ref(&call.subject))?;
    expect.require_trees(&trees)?;
    each(&trees, |tree| {
        let started =
            start(call, &with_consent(call.service.plan_retry(tree)?, yes, &accept_loss)?)?;
        started
            .into_iter()
            .next()
            .ok_or_else(|| Error::failed(Code::UnknownName, "the new job is gone"))
    })
}

fn with_consent(mut plan: Plan, yes: bool, loss: &[String]) -> Result<Plan> {
    if yes {
        plan.consent();
    }
    plan.accept_loss(loss).map(|()| plan)
}

fn start(call: &Call, plan: &Plan) -> Result<Vec<Entry>> {
    call.service.entries_as_recorded(&call.service.launch(plan)?.jobs())
}

impl NewConvoy {
    fn plan(self, call: &Call) -> Result<Plan> {
        let (service, bytes) =
            (&call.service, |path: &std::path::PathBuf| Bytes::from(path.as_path()));
        let mut launch = Launch::new(match (self.task, self.template, self.command) {
            (Some(task), None, None) => Work::Task(task),
            (None, Some(template), None) => Work::Task(service.template(&template)?),
            (None, None, Some(command)) => command.work()?,
            (None, None, None) => {
                return Err(Error::usage(Code::Usage, "there is nothing to do")
                    .hint("give a task or a command"));
            }
            _ => {
                return Err(Error::usage(
                    Code::Usage,
                    "give one of a task, a template and a command",
                ));
            }
        });
        let mut repos = call.paths(&self.repos);
        for group in &self.groups {
            repos.extend(service.group(group)?);
        }
        launch.repos = repos.iter().map(bytes).collect();
        launch.attach = call.paths(&self.attach).iter().map(bytes).collect();
        (launch.agents, launch.model) = (self.agents, self.model);
        (launch.attempts, launch.limit) = (self.attempts.unwrap_or(1), self.limit);
        (launch.access, launch.reviewer, launch.allow) = (self.access, self.reviewer, self.allow);
        launch.check = check_command(self.check, self.check_preset)?;
        (launch.check_timeout, launch.fixes) = (duration(self.check_timeout)?, self.fix);
        (launch.timeout, launch.direct) = (duration(self.timeout)?, self.direct);
        (launch.checkpoint, launch.fence) = (!self.no_checkpoint, !self.no_fence);
        launch.host = self.host;
        let placement = &mut launch.placement;
        (placement.name, placement.base, placement.carry) = (self.name, self.base, self.carry);
        (placement.detached, placement.no_setup) = (self.no_branch, self.no_setup);
        placement.sparse = self.sparse.iter().map(|dir| dir.as_bytes().into()).collect();
        with_consent(service.plan(launch)?, self.yes, &self.accept_loss)
    }
}

impl Command {
    fn work(self) -> Result<Work> {
        let words = match self {
            Self::Words(words) => Some(words),
            Self::Line(line) => shlex::split(&line),
        };
        let mut words = words.into_iter().flatten().map(|word| Bytes::from(word.into_bytes()));
        let program = words.next().ok_or_else(|| {
            Error::usage(Code::Usage, "the command is empty, or has an open quote")
        })?;
        Ok(Work::Command { program, args: words.collect() })
    }
}

impl PlanEntry {
    fn new(StoredPlan { plan, left_behind, fingerprint }: &StoredPlan) -> Self {
        let source =
            |(planned @ PlannedRepo { root, start, .. }, &left_behind): (&PlannedRepo, _)| {
                PlannedSource {
                    repo: root.display().to_string(),
                    base: start.as_ref().ok().map(|start| start.base().to_string()),
                    left_behind,
                    dirt: start
                        .iter()
                        .flat_map(|start| start.uncommitted_changes())
                        .cloned()
                        .collect(),
                    unsaved: plan
                        .unsaved(planned)
                        .iter()
                        .map(|(path, _)| path.as_path().display().to_string())
                        .collect(),
                    notes: start.iter().flat_map(|start| start.notes()).cloned().collect(),
                    refusal: start.as_ref().err().map(Refusal::from),
                }
            };
        Self {
            id: plan.convoy().clone(),
            fingerprint: fingerprint.clone(),
            jobs: plan.job_count(),
            agents: plan.launch().agents.clone(),
            sources: plan.sources.iter().zip(left_behind).map(source).collect(),
            notes: plan.notes.clone(),
        }
    }
}

pub(super) fn check_command(
    line: Option<String>,
    preset: Option<String>,
) -> Result<Option<CheckCommand>> {
    if line.is_some() && preset.is_some() {
        return Err(Error::usage(Code::Usage, "there is both a check command and a preset")
            .hint("leave one of them out"));
    }
    Ok(line.map(CheckCommand::Line).or(preset.map(CheckCommand::Preset)))
}

pub(super) fn duration(text: Option<String>) -> Result<Option<Duration>> {
    let parse = |text: String| {
        humantime::parse_duration(&text).map_err(|error| {
            Error::usage(Code::Usage, format!("`{text}` is not a duration: {error}"))
                .hint("write it as in `90s` or `2h`")
        })
    };
    text.map(parse).transpose()
}
