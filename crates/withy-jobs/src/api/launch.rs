//! Planning a launch or a retry. A front end can show the [`Plan`] before it launches it.

use std::path::PathBuf;
use std::time::Duration;

use withy_agents::{Access, Reviewer, Rule};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Result};

use super::consent::{self, Consent, Prompt, with_trust};
use crate::context::Context;
use crate::model::{CheckCommand, Launch, Placement, Work};
use crate::work::group::group;
use crate::work::launch::plan::{Plan, plan_launch};
use crate::work::launch::retry::{self, settings_to_reuse};
use crate::work::template::template;

/// A request to launch one job, or a convoy of them.
///
/// Whatever is not set comes from the convoy in `from`, or else from the config. A list replaces
/// the earlier convoy's list, and a switch can only be turned on.
#[derive(Debug, Clone, Default)]
pub struct LaunchRequest {
    /// Required, unless there is `from`.
    pub work: Option<WorkRequest>,
    /// The convoy, or a job of it, whose settings to start from. Its name and base are not reused.
    pub from: Option<String>,
    /// A directory in each repository. Without these and `groups`, the caller's directory.
    pub repos: Vec<PathBuf>,
    pub groups: Vec<String>,
    pub host: Option<String>,
    pub agents: Vec<String>,
    pub model: Option<String>,
    pub attach: Vec<PathBuf>,
    pub attempts: Option<u32>,
    /// How many of the jobs may run at once.
    pub limit: Option<u32>,
    pub placement: Placement,
    pub access: Option<Access>,
    pub reviewer: Option<Reviewer>,
    pub allow: Vec<Rule>,
    pub timeout: Option<Duration>,
    pub check: Option<CheckCommand>,
    /// Run no check, not even the repository's default.
    pub no_check: bool,
    pub check_timeout: Option<Duration>,
    /// How many times in a row an agent is asked to fix a failing check.
    pub fixes: Option<u32>,
    pub direct: bool,
    pub no_fence: bool,
    pub no_checkpoint: bool,
    pub consent: Consent,
}

/// What the jobs of a [`LaunchRequest`] are to do.
#[derive(Debug, Clone)]
pub enum WorkRequest {
    Task(String),
    /// The task that is saved under this name.
    Template(String),
    /// A program and its arguments. No shell runs them.
    Command(Vec<Bytes>),
}

pub(super) fn plan(cx: &Context, request: &LaunchRequest, prompt: Prompt<'_>) -> Result<Plan> {
    let launch = settings(cx, request.clone())?;
    let plan_in = |repos: &[Bytes]| {
        with_trust(cx, repos.first().map(Bytes::as_path), prompt, || {
            plan_launch(cx, Launch { repos: repos.into(), ..launch.clone() })
        })
    };
    let mut plan = plan_in(&launch.repos)?;
    // Among several repositories, an untrusted one fails only its own jobs and not the plan, so
    // each is planned alone to ask about it.
    let mut is_newly_trusted = false;
    for source in &plan.sources {
        if let Err(error) = &source.start
            && matches!(error.code, Code::Untrusted | Code::UntrustedPreset)
            && prompt.is_some()
        {
            is_newly_trusted |= plan_in(&[source.root.as_path().into()]).is_ok();
        }
    }
    if is_newly_trusted {
        plan = plan_launch(cx, launch)?;
    }
    consent::obtain(plan, &request.consent, prompt)
}

pub(super) fn plan_retry(
    cx: &Context,
    tree: &TreeRecord,
    consent: &Consent,
    prompt: Prompt<'_>,
) -> Result<Plan> {
    let plan = with_trust(cx, Some(&tree.source), prompt, || retry::plan_retry(cx, tree))?;
    consent::obtain(plan, consent, prompt)
}

/// Resolves the names in `request`, and lays it over the earlier convoy's settings or the defaults.
fn settings(cx: &Context, mut request: LaunchRequest) -> Result<Launch> {
    let work = request.work.take().map(|work| resolve_work(cx, work)).transpose()?;
    let base = match (&request.from, work) {
        (Some(from), Some(work)) => Launch { work, ..settings_to_reuse(cx, from)? },
        (Some(from), None) => {
            let earlier = settings_to_reuse(cx, from)?;
            require_agent_for_its_options(&earlier.work, &request)?;
            earlier
        }
        (None, Some(work)) => Launch::new(work),
        (None, None) => {
            return Err(Error::usage(Code::Usage, "there is nothing to do")
                .hint("give a task or a command"));
        }
    };
    for name in &request.groups {
        request.repos.extend(group(cx.store(), name)?);
    }
    Ok(overlay(base, request))
}

fn resolve_work(cx: &Context, work: WorkRequest) -> Result<Work> {
    match work {
        WorkRequest::Task(task) => Ok(Work::Task(task)),
        WorkRequest::Template(name) => template(cx.store(), &name).map(Work::Task),
        WorkRequest::Command(words) => match words.split_first() {
            Some((program, args)) => {
                Ok(Work::Command { program: program.clone(), args: args.into() })
            }
            None => Err(Error::usage(Code::Usage, "the command is empty")),
        },
    }
}

fn require_agent_for_its_options(earlier: &Work, request: &LaunchRequest) -> Result<()> {
    let has_agent_options = !request.agents.is_empty()
        || !request.attach.is_empty()
        || request.model.is_some()
        || request.reviewer.is_some();
    if has_agent_options && matches!(earlier, Work::Command { .. }) {
        let message = "that convoy ran a command, which has no agent, model or attachment";
        return Err(Error::usage(Code::Usage, message).hint("give a task as well"));
    }
    Ok(())
}

fn overlay(mut base: Launch, request: LaunchRequest) -> Launch {
    if request.no_check {
        (base.check, base.check_timeout, base.fixes) = (None, None, 0);
    }
    let bytes = |paths: Vec<PathBuf>| paths.iter().map(|path| path.as_path().into()).collect();
    // Agents do not know each other's models.
    let has_new_agent = request.agents.iter().any(|agent| !base.agents.contains(agent));
    let placement = request.placement;
    Launch {
        work: base.work,
        repos: unless_empty(bytes(request.repos), base.repos),
        host: request.host.or(base.host),
        agents: unless_empty(request.agents, base.agents),
        model: if has_new_agent { request.model } else { request.model.or(base.model) },
        attach: unless_empty(bytes(request.attach), base.attach),
        attempts: request.attempts.unwrap_or(base.attempts),
        limit: request.limit.or(base.limit),
        placement: Placement {
            name: placement.name,
            base: placement.base,
            detached: placement.detached || base.placement.detached,
            carry: placement.carry || base.placement.carry,
            sparse: unless_empty(placement.sparse, base.placement.sparse),
            no_setup: placement.no_setup || base.placement.no_setup,
        },
        access: request.access.or(base.access),
        reviewer: request.reviewer.or(base.reviewer),
        allow: unless_empty(request.allow, base.allow),
        timeout: request.timeout.or(base.timeout),
        no_check: request.no_check || (base.no_check && request.check.is_none()),
        check: request.check.or(base.check),
        check_timeout: request.check_timeout.or(base.check_timeout),
        fixes: request.fixes.unwrap_or(base.fixes),
        direct: request.direct || base.direct,
        fence: base.fence && !request.no_fence,
        checkpoint: base.checkpoint && !request.no_checkpoint,
    }
}

fn unless_empty<T>(given: Vec<T>, fallback: Vec<T>) -> Vec<T> {
    if given.is_empty() { fallback } else { given }
}
