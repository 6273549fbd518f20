//! What a job may do through Withy: start jobs with no more rights than its own, and control only
//! those.

use std::iter;

use withy_agents::Access;
use withy_os::{LogFailure, Mark};
use withy_store::{Id, JobStatus, TreeRecord};
use withy_trees::{Code, Error, Reach, Result};

use crate::context::{Context, require_own_home};
use crate::model::{Job, JobKind, Spec};

/// The calling job, or `None` if the caller is the user.
pub(crate) fn calling_job(cx: &Context) -> Result<Option<Job>> {
    match &cx.caller.on_behalf_of {
        Some(id) => cx.require_job(id).map(Some),
        None if Mark::is_any_on_caller() => match find_job_by_mark(cx, Mark::is_on_caller)? {
            None => require_own_home(&cx.caller).map(|()| None),
            job => Ok(job),
        },
        None => Ok(None),
    }
}

pub(crate) fn find_job_by_mark(cx: &Context, fits: impl Fn(&Mark) -> bool) -> Result<Option<Job>> {
    let entries = cx.store().queue_entries()?;
    for entry in entries.iter().filter(|job| job.status != JobStatus::Queued) {
        if let Some(job) = cx.job(&entry.id)?.filter(|job| job.mark.as_ref().is_some_and(&fits)) {
            return Ok(Some(job));
        }
    }
    Ok(None)
}

/// Fails if the caller is a job. `what` completes "a job cannot".
pub(crate) fn require_user(cx: &Context, what: &str) -> Result<()> {
    calling_job(cx)?.map_or(Ok(()), |_| Err(not_permitted(what)))
}

/// Fails if the caller is a job that did not start the job `id`, directly or through others.
pub(crate) fn require_authority(cx: &Context, id: &Id) -> Result<()> {
    match calling_job(cx)? {
        Some(caller) if !ancestors(cx, id).any(|ancestor| ancestor == caller.id) => {
            Err(not_permitted("act on itself, or on a job or tree that it has not started"))
        }
        _ => Ok(()),
    }
}

/// Fails if the caller is a job that could not write to the source of `tree` itself.
pub(crate) fn require_right_to_land(cx: &Context, tree: &TreeRecord) -> Result<()> {
    match calling_job(cx)? {
        Some(caller)
            if caller.spec.access == Access::Read
                || cx.trees.record(&caller.id)?.path != tree.source =>
        {
            Err(not_permitted(
                "apply work anywhere but in its own tree, and only with write access",
            ))
        }
        _ => Ok(()),
    }
}

/// Where the caller may move a branch. A job can switch its tree at any moment, so this is decided
/// when the branch moves.
pub(crate) fn reach(cx: &Context) -> Result<Reach> {
    Ok(if calling_job(cx)?.is_some() { Reach::Source } else { Reach::Anywhere })
}

/// Fails if a job with `spec` would have more rights than `parent`, or exceed its delegation
/// limits.
pub(crate) fn require_right_to_start(cx: &Context, parent: &Job, spec: &Spec) -> Result<()> {
    let own = &parent.spec;
    let limits = &cx.config.delegation;
    let has = |rule| {
        own.access == Access::Full
            || own
                .rules
                .allow
                .iter()
                .chain(&cx.config.approvals.allow_read)
                .any(|own| own.includes(rule))
    };
    require_access(parent, spec.access)?;
    let refusal = if own.is_fenced && !spec.is_fenced {
        "lift the fence".into()
    } else if let Some(rule) = spec.rules.allow.iter().find(|rule| !has(rule)) {
        format!("allow `{rule}`, which it is not allowed itself")
    } else if matches!(spec.order, JobKind::Command { .. }) && !runs_any_command(own) {
        "start a plain command unless it may run any".into()
    } else if ancestors(cx, &parent.id).count() >= limits.depth {
        format!("start another at this depth; `[delegation] depth` is {}", limits.depth)
    } else {
        return require_room_for_child(cx, parent);
    };
    Err(not_permitted(&refusal))
}

pub(crate) fn require_room_for_child(cx: &Context, parent: &Job) -> Result<()> {
    let max = cx.config.delegation.children;
    if cx.store().unfinished_children(&parent.id)? >= max {
        return Err(not_permitted(&format!(
            "have more than {max} unfinished jobs; see `[delegation] children`"
        )));
    }
    Ok(())
}

/// The job that started `id`, the one that started that, and so on.
pub(crate) fn ancestors(cx: &Context, id: &Id) -> impl Iterator<Item = Id> {
    iter::successors(Some(id.clone()), |id| {
        cx.job(id).or_warn("cannot read a job's parent")??.parent
    })
    .skip(1)
}

pub(crate) fn require_access(parent: &Job, access: Access) -> Result<()> {
    if access > parent.spec.access {
        Err(not_permitted("give more access than it has"))
    } else {
        Ok(())
    }
}

/// Fails unless `job` may run any command. Even a preset runs code that the job has written,
/// outside its agent's sandbox.
pub(crate) fn require_right_to_check(job: &Job) -> Result<()> {
    if runs_any_command(&job.spec) {
        Ok(())
    } else {
        Err(not_permitted("run a check unless it may run any command"))
    }
}

fn runs_any_command(spec: &Spec) -> bool {
    spec.access == Access::Full
        || matches!(spec.order, JobKind::Command { .. })
        || spec.rules.allows_all_commands(spec.access)
}

fn not_permitted(what: &str) -> Error {
    Error::refused(Code::NotPermitted, format!("a job cannot {what}"))
        .hint("leave that to the user")
}
