//! The routes that launch convoys, at once or after a review of their plan.

use std::collections::HashMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::{Access, Reviewer, Rule};
use withy_jobs::{
    CheckCommand, Code, Consent, Entry, Error, Hint, LaunchRequest, Placement, Plan, PlannedRepo,
    Result, WorkRequest,
};

use withy_store::{Id, Name};
use withy_trees::{Expected, Fingerprint};

use super::{Api, Call, NoInput, Noted, Outcome, each};
use crate::json::Refusal;
use crate::term::count;
use crate::web::plans::StoredPlan;

pub(super) fn add(api: &mut Api) {
    api.post("/convoys", "Launch a convoy", launch);
    api.post("/plans", "Plan a convoy, and freeze its settings and bases for a review", plan);
    api.post("/plans/{id}/launch", "Launch a plan, once", launch_plan);
    api.post("/trees/{name}/retry", "Make another attempt, in a fresh tree", retry);
    api.post("/trees/{name}/plan", "Plan another attempt, for a review", |call, NoInput {}| {
        Ok(keep(call, call.service.plan_retry(&call.tree()?, &Consent::default(), None)?))
    });
    api.post("/convoys/{id}/retry", "Retry wherever no attempt has succeeded", retry);
}

/// The arguments of `withy run`. One of `task`, `template`, `command` and `from` is required.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NewConvoy {
    task: Option<String>,
    template: Option<String>,
    command: Option<Command>,
    /// A convoy to repeat from the current commits. The other fields override its settings.
    from: Option<String>,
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
    fix: Option<u32>,
    timeout: Option<String>,
    direct: bool,
    /// Let a direct job work on uncommitted changes.
    yes: bool,
    /// The paths that a direct job may destroy, although they are too large to be saved.
    accept_loss: Vec<String>,
    no_branch: bool,
    /// Leave out the repository's default check.
    no_check: bool,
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
#[schemars(rename = "Consent")]
struct ConsentBody {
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
    #[serde(rename = "dirt")]
    uncommitted: Vec<String>,
    /// The paths that no snapshot would hold. A direct job needs them in `accept_loss`.
    unsaved: Vec<String>,
    notes: Vec<String>,
    #[serde(flatten)]
    refusal: Option<Refusal>,
}

fn launch(call: &Call, new: NewConvoy) -> Result<Vec<Noted>> {
    start_with_notes(call, &call.service.plan(&new.into_request(call)?, None)?)
}

fn plan(call: &Call, new: NewConvoy) -> Result<PlanEntry> {
    Ok(keep(call, call.service.plan(&new.into_request(call)?, None)?))
}

fn keep(call: &Call, plan: Plan) -> PlanEntry {
    let kept = StoredPlan::new(call.service.left_behind(&plan), plan);
    let entry = PlanEntry::new(&kept);
    call.app.plans.keep(kept);
    entry
}

fn launch_plan(call: &Call, body: ConsentBody) -> Result<Vec<Entry>> {
    let consent = consent(body.yes, body.accept_loss);
    // A refused plan is kept, for another try.
    call.app.plans.with(&call.subject, |stored| consent.require_enough_for(&stored.plan))??;
    let mut plan = call.app.plans.take(&call.subject, &body.expect)?.plan;
    consent.grant(&mut plan)?;
    start(call, &plan)
}

fn retry(call: &Call, body: ConsentBody) -> Result<Vec<Outcome<Noted>>> {
    let consent = consent(body.yes, body.accept_loss);
    let trees = call.service.jobs_to_retry(std::slice::from_ref(&call.subject))?;
    body.expect.require_trees(&trees)?;
    each(&trees, |tree| {
        let started = start_with_notes(call, &call.service.plan_retry(tree, &consent, None)?)?;
        started
            .into_iter()
            .next()
            .ok_or_else(|| Error::failed(Code::UnknownName, "the new job is gone"))
    })
}

fn consent(yes: bool, accept_loss: Vec<String>) -> Consent {
    Consent { uncommitted_changes: yes, loss: accept_loss.into_iter().map(Into::into).collect() }
}

fn start(call: &Call, plan: &Plan) -> Result<Vec<Entry>> {
    call.service.entries_as_recorded(&call.service.launch(plan)?.jobs())
}

/// Launches a plan that the client has not reviewed. Each job has the notes on its repository, and
/// those on the whole plan.
fn start_with_notes(call: &Call, plan: &Plan) -> Result<Vec<Noted>> {
    let entries = start(call, plan)?;
    let mut by_repo = HashMap::new();
    for (source, left_behind) in plan.sources.iter().zip(call.service.left_behind(plan)) {
        let Ok(start) = &source.start else { continue };
        let uncommitted = match left_behind {
            Some(0) => None,
            Some(paths) => Some(format!("uncommitted changes ({}) stay out", count(paths, "file"))),
            None => Some("any uncommitted changes stay out".into()),
        };
        let notes = uncommitted.iter().chain(start.notes()).chain(&plan.notes);
        by_repo.insert(&source.root, notes.cloned().map(Hint::from).collect::<Vec<_>>());
    }
    let with_notes = |entry: Entry| {
        let remarks = by_repo.get(&entry.repo).cloned().unwrap_or_default();
        Noted { entry, remarks }
    };
    Ok(entries.into_iter().map(with_notes).collect())
}

impl NewConvoy {
    fn into_request(self, call: &Call) -> Result<LaunchRequest> {
        let work = match (self.task, self.template, self.command) {
            (None, None, None) => None,
            (Some(task), None, None) => Some(WorkRequest::Task(task)),
            (None, Some(template), None) => Some(WorkRequest::Template(template)),
            (None, None, Some(command)) => Some(command.into_work()?),
            _ => {
                return Err(Error::usage(
                    Code::Usage,
                    "give one of a task, a template and a command",
                ));
            }
        };
        Ok(LaunchRequest {
            work,
            from: self.from,
            repos: call.paths(&self.repos),
            groups: self.groups,
            host: self.host,
            agents: self.agents,
            model: self.model,
            attach: call.paths(&self.attach),
            attempts: self.attempts,
            limit: self.limit,
            placement: Placement {
                name: self.name,
                base: self.base,
                detached: self.no_branch,
                carry: self.carry,
                sparse: self.sparse.iter().map(|dir| dir.as_bytes().into()).collect(),
                no_setup: self.no_setup,
            },
            access: self.access,
            reviewer: self.reviewer,
            allow: self.allow,
            timeout: duration(self.timeout)?,
            check: check_command(self.check, self.check_preset)?,
            check_timeout: duration(self.check_timeout)?,
            fixes: self.fix,
            direct: self.direct,
            no_check: self.no_check,
            no_fence: self.no_fence,
            no_checkpoint: self.no_checkpoint,
            consent: consent(self.yes, self.accept_loss),
        })
    }
}

impl Command {
    fn into_work(self) -> Result<WorkRequest> {
        let words = match self {
            Self::Words(words) => words,
            Self::Line(line) => shlex::split(&line)
                .ok_or_else(|| Error::usage(Code::Usage, "the command has an open quote"))?,
        };
        Ok(WorkRequest::Command(words.into_iter().map(|word| word.into_bytes().into()).collect()))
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
                    uncommitted: start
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
