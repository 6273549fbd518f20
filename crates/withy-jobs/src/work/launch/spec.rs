//! Building the spec of each agent in a convoy: its task and its access.

use withy_agents::{Access, Rules};
use withy_trees::{Code, Error, Flag, Result, hint};

use crate::agent::attachment;
use crate::agent::drives::resolve_drives;
use crate::config::{AgentTable, Config};
use crate::context::Context;
use crate::model::{Job, JobKind, Launch, Location, Spec, Work, validate_text};
use crate::state::authority::{require_right_to_check, require_right_to_start};
use crate::work::location::LaunchTarget;

/// Returns one spec for each agent of `launch`, without the parts that depend on the
/// repository.
pub(super) fn specs(
    cx: &Context,
    target: &LaunchTarget,
    launch: &Launch,
    parent: Option<&Job>,
) -> Result<Vec<Spec>> {
    validate_check(launch, parent)?;
    let max_access = parent.map_or(Access::Full, |parent| parent.spec.access);
    let spec = |(mut order, defaults): (JobKind, AgentTable)| {
        let drives;
        match &mut order {
            JobKind::Task { text, .. } => (*text, drives) = resolve_drives(&cx.caller, text),
            JobKind::Command { .. } => (_, drives) = resolve_drives(&cx.caller, ""),
        }
        let mut spec = Spec {
            order,
            access: launch.access.unwrap_or(defaults.access.unwrap_or_default().min(max_access)),
            rules: Rules { allow: launch.allow.clone(), deny: Vec::new() },
            reviewer: launch.reviewer.or(defaults.reviewer).unwrap_or_default(),
            is_fenced: launch.fence,
            is_direct: launch.direct,
            baseline: None,
            timeout: launch.timeout,
            checkpoint: launch.checkpoint,
            subdir: Default::default(),
            cone: Default::default(),
            setup: None,
            check: None,
            fixes: launch.fixes,
            location: Location::Local,
            policy: parent.and_then(|parent| parent.spec.policy.clone()),
            drives,
        };
        validate_fence(&cx.config, &spec)?;
        if let Some(parent) = parent {
            require_right_to_start(cx, parent, &spec)?;
        }
        // The user's own rules apply to every job, whoever started it.
        let own = defaults.allow.into_iter().chain(cx.config.approvals.allow.clone());
        spec.rules.allow.extend(own);
        Ok(spec)
    };
    orders(cx, target, launch)?.into_iter().map(spec).collect()
}

/// Returns what each agent is to run, with that agent's defaults. Refuses work that could not
/// run.
fn orders(
    cx: &Context,
    target: &LaunchTarget,
    launch: &Launch,
) -> Result<Vec<(JobKind, AgentTable)>> {
    let text = match launch.work.clone() {
        Work::Task(text) => text,
        Work::Command { program, args } => {
            return Ok(vec![(JobKind::Command { program, args }, AgentTable::default())]);
        }
    };
    validate_text(&text, "task")?;
    let mut names = Vec::new();
    for name in launch.agents.iter().map(|name| Some(name.as_str())) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        names.push(None);
    }
    let agents: Vec<_> =
        names.into_iter().map(|name| target.agent(cx, name)).collect::<Result<_>>()?;
    let paths: Vec<_> = launch.attach.iter().map(|path| path.as_path().into()).collect();
    let attachments = attachment::attach(&paths, cx.caller.cwd.as_deref())?;
    let order = |(profile, defaults): (_, AgentTable)| {
        let model = launch.model.clone().or(defaults.model.clone());
        let text = text.clone();
        let attachments = attachments.clone();
        (JobKind::Task { profile, text, model, attachments }, defaults)
    };
    Ok(agents.into_iter().map(order).collect())
}

pub(crate) fn validate_fence(config: &Config, spec: &Spec) -> Result<()> {
    let why = match spec.order {
        _ if spec.is_fenced => return Ok(()),
        _ if config.fence.required => "`[fence] required` is set",
        // Refuse, rather than promise read access that nothing enforces.
        JobKind::Command { .. } if spec.access == Access::Read => {
            "nothing else limits a plain command to read access"
        }
        _ => return Ok(()),
    };
    Err(Error::usage(Code::Unenforceable, format!("the fence cannot be lifted: {why}"))
        .hint(hint!["leave ", Flag::NoFence, " out"]))
}

/// Refuses check or fix settings that the jobs of `launch` could not use.
fn validate_check(launch: &Launch, parent: Option<&Job>) -> Result<()> {
    if launch.no_check && launch.check.is_some() {
        return Err(Error::usage(Code::Usage, "a check is both given and turned off").hint(hint![
            "leave ",
            Flag::NoCheck,
            " out"
        ]));
    }
    if launch.fixes > 0 && matches!(launch.work, Work::Command { .. }) {
        return Err(Error::usage(
            Code::NoConversation,
            "a plain command cannot be asked for a fix",
        )
        .hint(hint!["give an agent a task, or use ", Flag::Fix.value(0)]));
    }
    let Some(command) = &launch.check else { return Ok(()) };
    parent.into_iter().try_for_each(require_right_to_check).and(command.validate())
}
