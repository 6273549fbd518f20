//! Launching again: a retry of one job, or a new convoy with the settings of an earlier one.

use std::collections::HashSet;

use withy_store::{Id, TreeRecord};
use withy_trees::Result;

use super::plan::{Plan, plan_launch};
use crate::context::Context;
use crate::model::{Launch, Work};
use crate::query::convoy::{convoy_entry, convoy_id};
use crate::query::resolve::{resolve, resolve_all};
use crate::state::authority::require_authority;

/// Returns the launch settings of the convoy or job `name`, without the name and base of that
/// run.
pub(crate) fn settings_to_reuse(cx: &Context, name: &str) -> Result<Launch> {
    let convoy = match convoy_id(cx.store(), name)? {
        Some(convoy) => convoy,
        None => cx.require_job(&resolve(cx, Some(name))?.id)?.convoy,
    };
    let mut launch = cx.saved_launch(&convoy)?;
    (launch.placement.name, launch.placement.base) = (None, None);
    Ok(launch)
}

/// Returns the jobs to retry for `names`. For a convoy, that is the last attempt of each
/// repository and agent that has no successful or unfinished one.
pub(crate) fn jobs_to_retry(cx: &Context, names: &[String]) -> Result<Vec<TreeRecord>> {
    let mut chosen = Vec::new();
    let mut jobs = Vec::new();
    for name in names {
        match convoy_id(cx.store(), name)? {
            Some(convoy) => chosen.extend(failed_attempts(cx, &convoy)?),
            None => jobs.push(name.clone()),
        }
    }
    if !jobs.is_empty() || names.is_empty() {
        chosen.extend(resolve_all(cx, &jobs)?);
    }
    let mut seen = HashSet::new();
    chosen.retain(|tree| seen.insert(tree.id.clone()));
    Ok(chosen)
}

/// Plans another attempt at the job of `tree`: in its convoy, from its base, in a fresh tree.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn plan_retry(cx: &Context, tree: &TreeRecord) -> Result<Plan> {
    require_authority(cx, &tree.id)?;
    let job = cx.require_job(&tree.id)?;
    let mut launch = cx.saved_launch(&job.convoy)?;
    let agent = job.spec.order.agent_name();
    let had_many_agents = launch.agents.len() > 1;
    if matches!(launch.work, Work::Task(_)) {
        launch.agents = vec![agent.into()];
    }
    launch.repos = vec![tree.source.join(job.spec.subdir.as_path()).as_path().into()];
    launch.attempts = 1;
    let keeps_base = tree.has_base() && !launch.direct;
    if keeps_base {
        (launch.placement.base, launch.placement.carry) = (Some(tree.base.to_string()), false);
    }
    let mut plan = plan_launch(cx, launch)?;
    for start in plan.sources.iter_mut().flat_map(|source| &mut source.start) {
        if keeps_base {
            start.tree.new.carried |= tree.carried;
            start.tree.new.target = tree.target.clone();
        }
    }
    let naming = if had_many_agents { plan.naming.with_suffix(agent)? } else { plan.naming };
    Ok(Plan { convoy: job.convoy, is_retry: true, naming: naming.again(), ..plan })
}

fn failed_attempts(cx: &Context, convoy: &Id) -> Result<Vec<TreeRecord>> {
    let entries = convoy_entry(cx, convoy)?.jobs;
    let attempts = entries.iter().filter_map(|entry| Some((entry, entry.job.as_ref()?)));
    let mut covered: HashSet<_> = attempts
        .clone()
        .filter(|(entry, job)| entry.is_success() || !job.status.has_ended())
        .map(|(entry, job)| (&entry.repo, &job.agent))
        .collect();
    let last: Vec<_> =
        attempts.rev().filter(|(entry, job)| covered.insert((&entry.repo, &job.agent))).collect();
    last.into_iter().rev().map(|(entry, _)| cx.trees.record(&entry.id)).collect()
}
